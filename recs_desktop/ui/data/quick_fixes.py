"""Quick fixes: the actions that the Data page's banner offers for a validation error."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from PySide6.QtWidgets import QWidget

from recs_desktop.billing.attachments import get_file_settings
from recs_desktop.billing.errors import BillsError
from recs_desktop.core.errors import UserError
from recs_desktop.io.codes import UnresolvedCodesError
from recs_desktop.io.dates import AmbiguousDateOrder
from recs_desktop.io.reading import EncodingError
from recs_desktop.schema.data_schema import DataSchema
from recs_desktop.schema.issues import DataValidationError
from recs_desktop.survey_design.schemes import SchemeError
from recs_desktop.survey_design.strata import SINGLETON_POLICY_LABELS, SingletonStratumError
from recs_desktop.ui.billing.tab import BillsTab
from recs_desktop.ui.data.checks_tab import ChecksTab
from recs_desktop.ui.data.controls import ENCODING_LABELS, DataSection, build_form
from recs_desktop.ui.data.dialogs import Dialog
from recs_desktop.ui.data.edit_session import SchemaEditSession
from recs_desktop.ui.data.missing_tab import ask_for_code_amounts
from recs_desktop.ui.data.review_tab import ReviewTab
from recs_desktop.ui.data.sample_tab import SampleTab
from recs_desktop.ui.widgets import ValueComboBox, build_column, build_label
from recs_desktop.validation.suspected_errors import SuspectedErrorsDetected

DIALOG_SIZE = (480, 150)
DATE_ORDER_LABELS = {"day-first": "3 April", "month-first": "March 4"}


@dataclass(frozen=True)
class QuickFix:
    """A button's `title` and its action: a section to show, or else `start`."""

    title: str
    start: Callable[[QWidget], object] = lambda parent: None
    section_class: type[DataSection] | None = None


def _ask_for_option(
    parent: QWidget, message: str, name: str, options: dict[str, str], on_selected: Callable[[str], object]
) -> None:
    combo_box = ValueComboBox(name, options)
    combo_box.setMaximumWidth(420)
    body = build_column(build_label(message, wrap=True), build_form((name, combo_box)), None)
    Dialog(parent, name, body, lambda: on_selected(combo_box.value), DIALOG_SIZE).open()


def ask_for_encoding(parent: QWidget, file_name: str, on_selected: Callable[[str], object]) -> None:
    message = f"The text in {file_name} could not be read. Choose the encoding that it was saved in."
    _ask_for_option(
        parent,
        message,
        "Text encoding",
        {key: text for key, text in ENCODING_LABELS.items() if key},
        on_selected,
    )


def _set_encoding(session: SchemaEditSession, path: Path, encoding: str) -> None:
    schema: DataSchema = session.schema

    def apply_encoding(file: Any) -> Any:
        is_target = Path(file.path).name == path.name
        return replace(file, reading=replace(file.reading, encoding=encoding)) if is_target else file

    session.edit_schema(
        reading=replace(schema.reading, encoding=encoding) if path == session.data.path else schema.reading,
        joins=tuple(map(apply_encoding, schema.joins)),
        **{role: apply_encoding(file) for role, file in get_file_settings(schema).items()},
    )


def _ask_for_singleton_policy(session: SchemaEditSession, parent: QWidget) -> None:
    message = "One cluster gives no measure of its stratum's variance. What should such a stratum count for?"
    options = {str(key): text for key, text in SINGLETON_POLICY_LABELS.items() if key != "stop"}
    _ask_for_option(
        parent,
        message,
        "Single-cluster strata",
        options,
        lambda choice: session.edit_schema(lone_cluster=choice),
    )


def _build_file_fix(
    session: SchemaEditSession, title: str, role: str, changes: Mapping[str, Any]
) -> QuickFix:
    """Return a fix that makes `changes` to the settings of the attached file `role`."""

    def apply_changes(_: QWidget) -> None:
        session.edit_schema(**{role: replace(get_file_settings(session.schema)[role], **changes)})

    return QuickFix(title, apply_changes)


def _list_date_order_fixes(session: SchemaEditSession, file_name: str) -> list[QuickFix]:
    weather = session.data.source.attached.get("weather")
    is_weather = weather and weather.name == file_name and not session.schema.weather.date_order
    return [
        _build_file_fix(session, label, "weather" if is_weather else "bills", {"date_order": order})
        for order, label in DATE_ORDER_LABELS.items()
    ]


def list_quick_fixes(session: SchemaEditSession) -> list[QuickFix]:
    show_bills = QuickFix("Show", section_class=BillsTab)
    match session.load_result.failure if session.load_result else None:
        case SuspectedErrorsDetected():
            return [QuickFix("Show", section_class=ReviewTab)]
        case BillsError(resolutions=resolutions):
            fixes = (
                _build_file_fix(session, title, "bills", changes) for title, changes in resolutions.items()
            )
            return [*fixes, show_bills]
        case AmbiguousDateOrder(file_name=file_name):
            return [*_list_date_order_fixes(session, file_name), show_bills]
        case EncodingError(path=path):
            set_encoding = partial(_set_encoding, session, path)
            return [
                QuickFix(
                    "Choose the encoding…", lambda parent: ask_for_encoding(parent, path.name, set_encoding)
                )
            ]
        case SchemeError():
            return [QuickFix("Show", section_class=SampleTab)]
        case SingletonStratumError():
            return [QuickFix("Choose…", partial(_ask_for_singleton_policy, session))]
        case UnresolvedCodesError(column=name):
            return [
                QuickFix("Say what they mean…", lambda parent: ask_for_code_amounts(parent, session, name))
            ]
        case UserError(is_billing_error=True):
            return [show_bills]
        case DataValidationError():
            return [QuickFix("List the problems", section_class=ChecksTab)]
    return []
