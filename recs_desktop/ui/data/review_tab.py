"""The Review tab: every decision of the setup with its evidence, the doubtful ones first."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import cast

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QLabel, QWidget

from recs_desktop.core.text_formatting import join_with_and, to_mid_sentence_case
from recs_desktop.preprocessing.setup.file_roles import FileRole
from recs_desktop.preprocessing.setup.review.decision import Decision, SetupState
from recs_desktop.preprocessing.setup.review.registry import list_decisions
from recs_desktop.project.loading import LoadResult
from recs_desktop.ui.data.controls import DataSection
from recs_desktop.ui.data.decision_row import DecisionRow
from recs_desktop.ui.data.edit_session import SchemaEditSession
from recs_desktop.ui.data.error_list import SuspectedErrorList
from recs_desktop.ui.data.file_opening import add_files, set_file_role
from recs_desktop.ui.data.files_tab import prompt_for_data_files
from recs_desktop.ui.screens import wrap_in_scroll_area
from recs_desktop.ui.widgets import build_button, build_column, build_label, build_row
from recs_desktop.validation.suspected_errors import SuspectedError

REVIEW_CHANNEL = "review the setup"
DOUBTFUL_TITLE = "Check these first"


class ReviewTab(DataSection):
    issue_selected = Signal(object)
    settings_requested = Signal(object)
    """Emitted with the `Decision` whose other settings the user wants to see."""

    def __init__(self, session: SchemaEditSession) -> None:
        super().__init__(session)
        self.rows: dict[str, DecisionRow] = {}
        """By the decision's key, in the order shown."""
        self._headings: dict[str, QLabel] = {}
        self._shown_result: LoadResult | None = None
        self._leading_keys: set[str] = set()
        """The decisions that have been doubtful. They stay at the top, so that an edit moves no row."""
        self._confirmed_values: dict[str, str] = {}
        self.title_label = build_label(role="title", wrap=True)
        self.status_label = build_label(role="secondary", wrap=True)
        self.add_button = build_button("Add files…", self._add_files)
        self.accept_button = build_button("Accept and fit", session.workspace.start_fit, "primary")
        self.error_list = SuspectedErrorList(session)
        self._row_layout = build_column()
        self._row_layout.setSpacing(0)
        self._body = QWidget()
        self._body.setLayout(body_layout := build_column(self.error_list, self._row_layout, None))
        body_layout.setContentsMargins(0, 0, 4, 0)
        texts = build_column(self.title_label, self.status_label)
        texts.setSpacing(2)
        heading = build_row(texts, self.add_button, self.accept_button)
        heading.setStretchFactor(texts, 1)
        self.set_page_layout(layout := build_column(heading, wrap_in_scroll_area(self._body)))
        layout.setStretch(1, 1)
        self.error_list.error_selected.connect(self.issue_selected)
        session.workspace.tasks.changed.connect(self._update_accept_button)

    def refresh(self) -> None:
        session = self.session
        load_result = session.load_result
        assert load_result
        self._update_accept_button()
        if session.is_validating or load_result is self._shown_result:
            return
        self._shown_result = load_result
        self.error_list.show_errors(
            [issue for issue in load_result.issues if isinstance(issue, SuspectedError)]
        )
        fuel_names = [to_mid_sentence_case(fuel.name) for fuel in session.schema.fuels]
        subject = f"{len(session.raw_table.frame):,} {session.schema.survey_unit[1]}"
        self.title_label.setText(f"{subject}: {join_with_and(fuel_names)}" if fuel_names else subject)
        state = SetupState(session.data, session.unfiltered_table, load_result.unused_files)
        session.workspace.tasks.start(REVIEW_CHANNEL, lambda _: list_decisions(state), self._show_decisions)

    def _update_accept_button(self) -> None:
        self.accept_button.setEnabled(self.session.workspace.can_fit and not self.session.is_pending)

    def _add_files(self) -> None:
        if paths := prompt_for_data_files(self, "Add files"):
            add_files(self.session, paths)

    def _needs_review(self, decision: Decision) -> bool:
        return decision.is_doubtful and self._confirmed_values.get(decision.key) != decision.value

    def _show_decisions(self, groups: Mapping[str, Sequence[Decision]]) -> None:
        decisions = [decision for group in groups.values() for decision in group]
        self._leading_keys |= {decision.key for decision in decisions if decision.is_doubtful}
        ordered_groups = {
            DOUBTFUL_TITLE: [decision for decision in decisions if decision.key in self._leading_keys]
        }
        for title, group in groups.items():
            ordered_groups[title] = [decision for decision in group if decision.key not in self._leading_keys]
        terminology = self.session.workspace.terminology
        previous_rows = self.rows
        self.rows = {}
        widgets: list[QWidget] = []
        for title, group in ordered_groups.items():
            heading = self._get_heading(title)
            heading.setVisible(bool(group))
            for decision in group:
                is_known = decision.key in previous_rows
                row = previous_rows.pop(decision.key) if is_known else self._create_row(decision)
                self.rows[decision.key] = row
                translated = dataclasses.replace(decision, evidence=terminology.translate(decision.evidence))
                row.show_decision(translated, self._needs_review(decision))
            widgets += [heading, *(self.rows[decision.key] for decision in group)]
        for row in previous_rows.values():
            row.setParent(None)
            row.deleteLater()
        for title in self._headings.keys() - ordered_groups.keys():
            self._headings[title].hide()
        for index, widget in enumerate(widgets):
            if self._row_layout.indexOf(widget) != index:
                self._row_layout.insertWidget(index, widget)
        controls = [control for row in self.rows.values() for control in (row.options, row.settings_button)]
        for previous, control in zip([self.accept_button, *controls], controls, strict=False):
            self.setTabOrder(previous, control)
        self._show_status()

    def _show_status(self) -> None:
        doubtful_count = sum(self._needs_review(row.decision) for row in self.rows.values())
        if not self.session.data.datasets:
            status = "The setup is not complete yet."
        elif doubtful_count:
            status = f"{doubtful_count} of {len(self.rows)} decisions may need your judgement."
        else:
            status = "Nothing is in doubt."
        self.status_label.setText(f"{status} You can change any decision here, and undo any change.")

    def _get_heading(self, title: str) -> QLabel:
        if title not in self._headings:
            heading = self._headings[title] = build_label(title, "heading")
            heading.setParent(self._body)
            heading.setContentsMargins(0, 12, 0, 5)
        return self._headings[title]

    def _create_row(self, decision: Decision) -> DecisionRow:
        row = DecisionRow(decision)
        row.option_selected.connect(self._select_option)
        row.settings_requested.connect(self.settings_requested)
        return row

    def _select_option(self, decision: Decision, value: str) -> None:
        self._confirmed_values[decision.key] = value
        if value == decision.value:
            self.rows[decision.key].show_decision(decision, needs_review=False)
            self._show_status()
        elif decision.location:
            set_file_role(self.session, decision.location, cast(FileRole, value))
        elif edit := decision.edit:
            self.session.compute_edit(decision.key, lambda schema: edit(schema, value))
