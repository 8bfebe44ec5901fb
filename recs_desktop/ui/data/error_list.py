"""The list of suspected data errors with their correction buttons, and the dialog that undoes corrections."""

from collections.abc import Sequence

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFrame, QLineEdit, QWidget

from recs_desktop.core.errors import UserError
from recs_desktop.schema.data_schema import Correction, CorrectionAction
from recs_desktop.ui.data.dialogs import CheckList, Dialog
from recs_desktop.ui.data.edit_session import SchemaEditSession
from recs_desktop.ui.data.end_uses.fuel_tab import FuelTab
from recs_desktop.ui.priors.columns import parse_number
from recs_desktop.ui.widgets import build_button, build_column, build_label, build_row
from recs_desktop.validation.corrections import describe_correction
from recs_desktop.validation.suspected_errors import SuspectedError

ACTION_LABELS: dict[CorrectionAction, str] = {
    "rescale": "Multiply by",
    "missing": "Treat as missing",
    "leave out": "Leave out",
    "confirm": "It is right",
}
HELP = "Your file is never changed. What you choose is kept with the settings, and noted in every export."


class SuspectedErrorCard(QFrame):
    def __init__(self, suspected_error: SuspectedError, owner: SuspectedErrorList) -> None:
        super().__init__()
        self.setProperty("role", "card")
        self.suspected_error = suspected_error
        self._session = owner.session
        self._last_correction: Correction | None = None
        self.factor = QLineEdit(f"{suspected_error.suggested_correction.factor:.10g}")
        self.factor.setAccessibleName("Factor to multiply by")
        self.factor.setFixedWidth(90)
        self.factor.returnPressed.connect(lambda: self._apply_action("rescale"))
        self.buttons = {
            action: build_button(ACTION_LABELS[action], lambda action=action: self._apply_action(action))  # type: ignore[misc]
            for action in suspected_error.actions
        }
        if "leave out" in self.buttons:
            self.buttons["leave out"].setText(
                f"Leave out the home{'s' * (len(suspected_error.suggested_correction.rows) != 1)}"
            )
        other_buttons = [button for action, button in self.buttons.items() if action != "rescale"]
        tools = build_row()
        if "rescale" in self.buttons:
            tools.addWidget(self.buttons["rescale"])
            tools.addWidget(self.factor)
            tools.addSpacing(18)
        if suspected_error.is_indicator_column:
            other_buttons.insert(
                0,
                build_button("Start from answers", lambda: owner.session.section_requested.emit(FuelTab)),
            )
        for button in other_buttons:
            tools.addWidget(button)
        tools.addStretch()
        tools.addWidget(
            build_button("Show in the data", lambda: owner.error_selected.emit(suspected_error), "link")
        )
        self.setLayout(build_column(build_label(suspected_error.message, wrap=True), tools))

    def _apply_action(self, action: CorrectionAction) -> None:
        try:
            factor = parse_number(self.factor.text(), "The factor") if action == "rescale" else 1.0
            if action == "rescale" and (factor <= 0 or factor == 1):
                raise UserError("The factor must be above 0, and other than 1.")
        except UserError as error:
            self._session.workspace.failed.emit(str(error))
            return
        # A second click, before the data has been checked again, must not apply the correction twice.
        other_corrections = [
            correction
            for correction in self._session.schema.corrections
            if correction is not self._last_correction
        ]
        self._last_correction = self.suspected_error.build_correction(action, factor)
        self._session.edit_schema(corrections=(*other_corrections, self._last_correction))


class SuspectedErrorList(QWidget):
    error_selected = Signal(object)

    def __init__(self, session: SchemaEditSession) -> None:
        super().__init__()
        self.session = session
        self.cards: list[SuspectedErrorCard] = []
        self._layout = build_column(build_label(HELP, "secondary", wrap=True))
        self._layout.setContentsMargins(0, 8, 0, 0)
        self._layout.setSpacing(10)
        self.setLayout(self._layout)

    def show_errors(self, suspected_errors: Sequence[SuspectedError]) -> None:
        for card in self.cards:
            card.setParent(None)
            card.deleteLater()
        self.cards = [SuspectedErrorCard(suspected_error, self) for suspected_error in suspected_errors]
        for index, card in enumerate(self.cards):
            self._layout.insertWidget(index, card)
        self.setVisible(bool(self.cards))


def review_corrections(parent: QWidget, session: SchemaEditSession) -> None:
    corrections = {str(index): entry for index, entry in enumerate(session.schema.corrections)}
    texts = {key: describe_correction(correction) for key, correction in corrections.items()}
    check_list = CheckList("Corrections: untick one to undo it", texts, list(corrections))
    Dialog(
        parent,
        "Corrections",
        check_list,
        lambda: session.edit_schema(corrections=tuple(corrections[key] for key in check_list.checked_keys)),
        (680, 380),
    ).open()
