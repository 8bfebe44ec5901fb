"""The Checks tab: a summary of valid data, or else its validation issues."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFrame, QHBoxLayout, QLabel, QPlainTextEdit, QSizePolicy, QWidget

from recs_desktop.reporting.results.inputs import data_overview
from recs_desktop.schema.fuel_dataset import FuelDataset
from recs_desktop.schema.issues import ValidationIssue
from recs_desktop.tables.conversion import convert_table
from recs_desktop.tables.table import Table, format_value
from recs_desktop.ui.data.controls import DataSection
from recs_desktop.ui.data.dialogs import Dialog
from recs_desktop.ui.data.edit_session import SchemaEditSession
from recs_desktop.ui.data.error_list import review_corrections
from recs_desktop.ui.tables.panel import TablePanel
from recs_desktop.ui.widgets import Banner, build_button, build_column, build_label, build_row
from recs_desktop.validation.corrections import describe_correction

MAX_VISIBLE_WARNINGS = 3
KEYS_WITHOUT_CARD = ("end_uses", "cells")
"""The summary's columns that get no card, because the tables show them."""


def _list_data_warnings(dataset: FuelDataset) -> list[str]:
    """Return the data warnings, with those that cast doubt on the totals first, and then the exclusions."""
    data_warnings = sorted(dataset.data_warnings, key=lambda warning: not warning.casts_doubt)
    return [warning.message for warning in data_warnings] + [
        f"Keeping homes where {exclusion.reason} drops {exclusion.homes:,}, "
        f"with a weight of {exclusion.weight:,.0f}."
        for exclusion in dataset.raw_table.history.exclusions
    ]


class ChecksTab(DataSection):
    issue_selected = Signal(object)

    def __init__(self, session: SchemaEditSession) -> None:
        super().__init__(session)
        self.summary_cards: dict[str, tuple[QLabel, QLabel]] = {}
        self.warning_banner = Banner()
        self._card_layout = QHBoxLayout()
        self.more_button = build_button("", self._show_all_warnings)
        self.corrections_button = build_button("Corrections…", lambda: review_corrections(self, session))
        self.warning_banner.row_layout.addWidget(self.more_button)
        self.warning_banner.row_layout.addWidget(self.corrections_button)
        self.status_panel, self.estimate_panel, self.cell_panel, self.issue_panel = (
            TablePanel(session.workspace, is_compact=True) for _ in range(4)
        )
        self._overview = QWidget()
        right_column = build_column(self.status_panel, self.cell_panel, None)
        right_column.setStretchFactor(self.cell_panel, 1)
        # This panel shrinks when banners appear, so that the page need not scroll.
        self.cell_panel.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Ignored)
        panels = build_row(self.estimate_panel, right_column)
        panels.setSpacing(18)
        panels.setStretch(0, 6)
        panels.setStretch(1, 7)
        self._overview.setLayout(layout := build_column(self._card_layout, panels))
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(12)
        layout.setStretchFactor(panels, 1)
        self._views = (self._overview, self.issue_panel)
        self.set_page_layout(page_layout := build_column(self.warning_banner, *self._views))
        for view in self._views:
            page_layout.setStretchFactor(view, 1)
        self.issue_panel.cell_activated.connect(self._select_issue)
        self._issues: tuple[ValidationIssue, ...] = ()

    def refresh(self) -> None:
        load_result = self.session.load_result
        dataset = self.session.dataset
        self._issues = load_result.issues if load_result else ()
        current_view = self._overview if dataset else self.issue_panel
        for candidate in self._views:
            candidate.setVisible(candidate is current_view)
        self._show_warnings()
        if dataset:
            system = self.session.schema.unit_system
            self._show_summary(convert_table(data_overview.build_data_summary(dataset), system))
            self.estimate_panel.show_table(
                convert_table(data_overview.build_estimates_table(dataset), system)
            )
            self.cell_panel.show_table(data_overview.build_cells_table(dataset))
            self.cell_panel.setVisible(len(dataset.cells.codes) > 1)
            self.status_panel.show_table(data_overview.build_home_status_table(dataset))
            view = self.status_panel.table_view
            content_height = view.verticalHeader().length() + view.horizontalHeader().sizeHint().height()
            self.status_panel.views.setFixedHeight(
                content_height + view.horizontalScrollBar().sizeHint().height() + 4
            )
        elif self._issues:
            title = "Problems (double-click one, or press Enter, to see it in the preview)"
            self.issue_panel.show_table(data_overview.build_issues_table(self._issues, title))
        else:
            self.issue_panel.show_message(
                "The checks appear here once the data has its roles and is accepted."
            )

    def _list_warnings(self) -> list[str]:
        dataset = self.session.dataset
        return (
            _list_data_warnings(dataset)
            if dataset
            else list(map(describe_correction, self.session.schema.corrections))
        )

    def _show_warnings(self) -> None:
        messages = self._list_warnings()
        self.warning_banner.show_text("\n".join(messages[:MAX_VISIBLE_WARNINGS]))
        self.more_button.setText(f"All {len(messages)} data warnings…")
        self.more_button.setVisible(len(messages) > MAX_VISIBLE_WARNINGS)
        self.corrections_button.setVisible(bool(self.session.schema.corrections))

    def _show_all_warnings(self) -> None:
        text = QPlainTextEdit("\n\n".join(self._list_warnings()), readOnly=True)
        text.setAccessibleName("Data warnings")
        Dialog(self, "Data warnings", text, lambda: None, (720, 440)).open()

    def _show_summary(self, summary: Table) -> None:
        for column in (column for column in summary.columns if column.key not in KEYS_WITHOUT_CARD):
            if column.key not in self.summary_cards:
                value_label = build_label(role="title")
                name_label = build_label(role="secondary")
                self.summary_cards[column.key] = (value_label, name_label)
                card = QFrame()
                card.setProperty("role", "card")
                card.setLayout(layout := build_column(value_label, name_label))
                layout.setSpacing(0)
                self._card_layout.addWidget(card)
            value_label, name_label = self.summary_cards[column.key]
            unit = column.unit if column.unit == "%" else f" {column.unit}".rstrip()
            value_label.setText(format_value(summary.data[column.key].iloc[0], column) + unit)
            name_label.setText(column.label)

    def _select_issue(self, row_index: int) -> None:
        self.issue_selected.emit(self._issues[row_index])
