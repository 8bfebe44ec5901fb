"""The dialog that edits one scenario."""

from collections.abc import Callable, Iterable, Sequence

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QComboBox, QCompleter, QDoubleSpinBox, QLineEdit, QWidget

from recs_desktop.core.errors import UserError
from recs_desktop.schema.data_schema import UnitSystem
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.schema.scenario import MAX_NAME_LENGTH, Scenario
from recs_desktop.ui.data.dialogs import Dialog
from recs_desktop.ui.scenarios.clauses import (
    Clause,
    Subject,
    iter_changes,
    iter_conditions,
    list_change_subjects,
    list_condition_subjects,
    parse_changes,
    parse_conditions,
)
from recs_desktop.ui.screens import wrap_in_scroll_area
from recs_desktop.ui.widgets import ValueComboBox, build_button, build_column, build_label, build_row

_UNLABELLED_UNITS = ("share", "count", "year")


def _build_editable_combo(name: str) -> QComboBox:
    combo = QComboBox(editable=True, maxVisibleItems=18, minimumContentsLength=12)
    combo.setAccessibleName(name)
    combo.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
    combo.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    return combo


class ClauseRow(QWidget):
    def __init__(
        self, subjects: Sequence[Subject], system: UnitSystem, on_remove: Callable[[ClauseRow], object]
    ) -> None:
        super().__init__()
        self._subjects = subjects
        self._system = system
        self.subject_combo = _build_editable_combo("Subject")
        self.subject_combo.addItems([subject.label for subject in subjects])
        self.subject_combo.setCurrentIndex(-1)
        completer = self.subject_combo.completer()
        line_edit = self.subject_combo.lineEdit()
        assert completer and line_edit
        completer.setFilterMode(Qt.MatchFlag.MatchContains)
        completer.setCompletionMode(QCompleter.CompletionMode.PopupCompletion)
        line_edit.setPlaceholderText("Choose, or type to search")
        self.operator_combo = ValueComboBox("Operator")
        self.value_combo = _build_editable_combo("Value")
        self.unit_label = build_label(role="secondary")
        self.remove_button = build_button("Remove", lambda: on_remove(self), "link")
        self.remove_button.setAutoDefault(False)
        character_width = self.fontMetrics().horizontalAdvance("n")
        self.operator_combo.setFixedWidth(19 * character_width)
        self.unit_label.setMinimumWidth(6 * character_width)
        controls = (self.subject_combo, self.operator_combo, self.value_combo, self.unit_label)
        self.setLayout(layout := build_row(*controls, self.remove_button))
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setStretch(0, 2)
        layout.setStretch(2, 1)
        self.subject_combo.currentIndexChanged.connect(self._show_subject)
        self.operator_combo.currentIndexChanged.connect(self._show_unit)

    @property
    def _subject(self) -> Subject:
        return self._subjects[self.subject_combo.currentIndex()]

    def _show_subject(self) -> None:
        self.operator_combo.set_options(self._subject.operators)
        self.value_combo.clear()
        self.value_combo.addItems(self._subject.choices)
        self._show_unit()

    def _show_unit(self) -> None:
        symbol = self._subject.get_unit(self.operator_combo.value, self._system).symbol
        self.unit_label.setText("" if symbol in _UNLABELLED_UNITS else symbol)

    def show_clause(self, clause: Clause) -> None:
        self.subject_combo.setCurrentIndex(self._subjects.index(clause.subject))
        self.operator_combo.select_value(clause.operator)
        self.value_combo.setEditText(clause.text)

    def read_clause(self) -> Clause | None:
        """Return the row's clause, or None if it has no subject."""
        if not (text := self.subject_combo.currentText().strip()):
            return None
        if self.subject_combo.currentIndex() < 0 or text != self._subject.label:
            raise UserError(f"“{text}” is not in the list. Choose one of its entries.")
        return Clause(self._subject, self.operator_combo.value, self.value_combo.currentText().strip())


class ClauseList(QWidget):
    def __init__(
        self, add_label: str, subjects: Sequence[Subject], system: UnitSystem, clauses: Iterable[Clause]
    ) -> None:
        super().__init__()
        self._subjects = subjects
        self._system = system
        self.rows: list[ClauseRow] = []
        self.add_button = build_button(add_label, lambda: self._add_row().subject_combo.setFocus())
        self.add_button.setAutoDefault(False)
        self._layout = build_column(build_row(self.add_button, None))
        self._layout.setContentsMargins(0, 0, 0, 10)
        self.setLayout(self._layout)
        for clause in clauses:
            self._add_row().show_clause(clause)

    def _add_row(self) -> ClauseRow:
        row = ClauseRow(self._subjects, self._system, self._remove_row)
        self._layout.insertWidget(len(self.rows), row)
        self.rows.append(row)
        return row

    def _remove_row(self, row: ClauseRow) -> None:
        self.rows.remove(row)
        self._layout.removeWidget(row)
        row.deleteLater()

    def read_clauses(self) -> list[Clause]:
        return [clause for row in self.rows if (clause := row.read_clause())]


class ScenarioEditor(Dialog):
    def __init__(
        self,
        parent: QWidget,
        scenario: Scenario,
        raw_table: RawTable,
        system: UnitSystem,
        apply: Callable[[Scenario], object],
    ) -> None:
        """`apply` receives the edited scenario. If it raises `UserError`, the dialog stays open."""
        self._system = system
        self.name_edit = QLineEdit(scenario.name, maxLength=MAX_NAME_LENGTH)
        self.name_edit.setAccessibleName("Name of the scenario")
        self.uptake_box = QDoubleSpinBox(maximum=100, decimals=2, suffix="%", value=100 * scenario.uptake)
        self.uptake_box.setAccessibleName("Uptake")
        self.uptake_box.setToolTip("The share of the selected homes that make the change")
        subjects = list_condition_subjects(raw_table, system)
        self.conditions = ClauseList(
            "Add a condition", subjects, system, iter_conditions(scenario, subjects, system)
        )
        subjects = list_change_subjects(system)
        self.changes = ClauseList("Add a change", subjects, system, iter_changes(scenario, subjects, system))
        condition_help = (
            "A home must meet every condition. Several categories of one characteristic are alternatives."
        )
        change_help = "Equipment that is replaced is new. Each home keeps its own calibration."
        body = QWidget()
        body.setLayout(
            build_column(
                build_row(build_label("Name"), self.name_edit, build_label("Uptake"), self.uptake_box),
                build_label("Homes", "heading"),
                build_label(condition_help, "secondary", wrap=True),
                self.conditions,
                build_label("Changes", "heading"),
                build_label(change_help, "secondary", wrap=True),
                self.changes,
                None,
            )
        )
        super().__init__(
            parent, "Scenario", wrap_in_scroll_area(body), lambda: apply(self._read_scenario()), (860, 540)
        )

    def _read_scenario(self) -> Scenario:
        if not (name := self.name_edit.text().strip()):
            raise UserError("The scenario needs a name.")
        return Scenario(
            name,
            uptake=round(self.uptake_box.value() / 100, 4),
            **parse_conditions(self.conditions.read_clauses(), self._system),
            **parse_changes(self.changes.read_clauses(), self._system),
        )
