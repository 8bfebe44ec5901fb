"""Controls for the breakdown columns and the publication thresholds."""

from msgspec.structs import replace
from PySide6.QtCore import QSignalBlocker, Signal
from PySide6.QtWidgets import QDoubleSpinBox, QSpinBox, QWidget

from recs_desktop.core.progress import Progress
from recs_desktop.engineering.questionnaire.input_columns import INPUT_PREFIX
from recs_desktop.io.levels import get_column_label
from recs_desktop.reporting.results.breakdowns import format_breakdown_name, validate_breakdown
from recs_desktop.schema.fuel_dataset import FuelDataset
from recs_desktop.specification import Reporting
from recs_desktop.ui.widgets import ValueComboBox, build_button, build_label, build_row
from recs_desktop.ui.workspace import Workspace


class BreakdownBar(QWidget):
    breakdown_added = Signal(str)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace = workspace
        self._displayed_name = ""
        self.first_combo = ValueComboBox("Column to break down by")
        self.second_combo = ValueComboBox("Second column")
        self.add_button = build_button("Add", self._add_breakdown, "primary")
        self.remove_button = build_button("Remove", self._remove_breakdown)
        self.max_rse_box = QDoubleSpinBox(minimum=1, maximum=1000, decimals=0, suffix="%")
        self.min_cases_box = QSpinBox(minimum=0, maximum=10_000)
        self.max_rse_box.setKeyboardTracking(False)
        self.min_cases_box.setKeyboardTracking(False)
        self.max_rse_box.setAccessibleName("Largest RSE that is not flagged")
        self.min_cases_box.setAccessibleName("Fewest cases that are not flagged")
        for combo in (self.first_combo, self.second_combo):
            combo.setSizeAdjustPolicy(ValueComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
            combo.setMinimumContentsLength(17)
            combo.setMinimumWidth(70)
            combo.activated.connect(self._update_buttons)
        column_widgets = (
            build_label("Break down by"),
            self.first_combo,
            build_label("and"),
            self.second_combo,
        )
        threshold_widgets = (
            build_label("Flag RSE over"),
            self.max_rse_box,
            build_label("or cases under"),
            self.min_cases_box,
        )
        layout = build_row(*column_widgets, self.add_button, self.remove_button, None, *threshold_widgets)
        layout.setContentsMargins(0, 0, 0, 0)
        self.setLayout(layout)
        self.max_rse_box.valueChanged.connect(lambda value: self._update_reporting(max_rse=value))
        self.min_cases_box.valueChanged.connect(lambda value: self._update_reporting(min_cases=value))
        workspace.displayed_run_changed.connect(self._refresh)
        self._refresh()

    @property
    def _dataset(self) -> FuelDataset | None:
        context = self.workspace.table_context
        return context.dataset if context and context.run.calibrations else None

    @property
    def _reporting(self) -> Reporting:
        return self.workspace.reporting

    @property
    def _columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(filter(None, (self.first_combo.value, self.second_combo.value))))

    def _refresh(self) -> None:
        self.setEnabled(self._dataset is not None)
        if (dataset := self._dataset) and (run := self.workspace.displayed_run):
            schema = run.specification.layout
            raw_table = dataset.raw_table
            excluded_columns = {schema.id, schema.weight, *schema.replicates}
            excluded_columns |= {name for name in raw_table.frame.columns if name.startswith(INPUT_PREFIX)}
            for fuel in schema.fuels:
                excluded_columns |= {fuel.bill, *(end_use.column for end_use in fuel.end_uses)}
                excluded_columns |= {name for official in fuel.officials for name in official.columns}
            names = dict.fromkeys(
                (*schema.cells, *filter(raw_table.find_column, raw_table.value_labels), *raw_table.frame)
            )
            labels = {
                name: get_column_label(raw_table, name) for name in names if name not in excluded_columns
            }
            options = {name: name if text == name else f"{text} ({name})" for name, text in labels.items()}
            self.first_combo.set_options(options)
            self.second_combo.set_options({"": "nothing else", **options})
        with QSignalBlocker(self.max_rse_box), QSignalBlocker(self.min_cases_box):
            self.max_rse_box.setValue(self._reporting.max_rse)
            self.min_cases_box.setValue(self._reporting.min_cases)
        self._update_buttons()

    def select_breakdown(self, name: str) -> None:
        """Select the columns of the displayed breakdown `name`, so that Remove applies to it."""
        breakdowns = self._reporting.breakdowns
        columns = next((columns for columns in breakdowns if format_breakdown_name(columns) == name), None)
        if columns and name != self._displayed_name:
            self._displayed_name = name
            for combo, column in zip((self.first_combo, self.second_combo), (*columns, ""), strict=False):
                combo.select_value(column)
            self._update_buttons()

    def _update_buttons(self) -> None:
        self.add_button.setEnabled(bool(self._columns))
        self.remove_button.setEnabled(self._columns in self._reporting.breakdowns)

    def _update_reporting(self, **fields: object) -> None:
        self.workspace.set_reporting(replace(self._reporting, **fields))

    def _add_breakdown(self) -> None:
        dataset = self._dataset
        columns = self._columns

        def validate_columns(progress: Progress) -> None:
            assert dataset
            validate_breakdown(dataset, columns)

        def handle_validated(_: None) -> None:
            self._update_reporting(breakdowns=tuple(dict.fromkeys((*self._reporting.breakdowns, columns))))
            self.breakdown_added.emit(format_breakdown_name(columns))

        self.workspace.tasks.start("breakdown", validate_columns, handle_validated)

    def _remove_breakdown(self) -> None:
        self._update_reporting(
            breakdowns=tuple(
                breakdown for breakdown in self._reporting.breakdowns if breakdown != self._columns
            )
        )
