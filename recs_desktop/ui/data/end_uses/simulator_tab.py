"""The editor of the user's own simulator: its table of runs, its inputs, and its outputs for each fuel."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from recs_desktop.core.errors import UserError
from recs_desktop.core.text_formatting import format_count
from recs_desktop.emulation.homes import RUNS_ROLE, find_fuel_outputs
from recs_desktop.emulation.inputs import NumericInput, describe_input
from recs_desktop.preprocessing.setup.simulator import (
    assign_simulator_outputs,
    remove_simulator,
    select_simulator_inputs,
)
from recs_desktop.reporting.results.inputs.emulator import build_validation_table
from recs_desktop.schema.data_schema import ReadOptions
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.ui.data.controls import ColumnComboBox, DataSection, EditableTable
from recs_desktop.ui.data.dialogs import ask_for_columns
from recs_desktop.ui.data.edit_session import SchemaEditSession
from recs_desktop.ui.data.files_tab import DATA_FILE_FILTER
from recs_desktop.ui.widgets import (
    ValueComboBox,
    build_button,
    build_column,
    build_label,
    build_row,
    prompt_for_open_path,
)

HELP = (
    "An emulator learns from a table with a row for each run of your simulator, and gives every home its "
    "estimates. Model VI calibrates the inputs that the survey did not ask."
)
INPUT_HEADINGS = ("Input", "In the runs", "Categorical", "Calibrate", "Survey column")
SETTING_BY_COLUMN = {2: "categorical", 3: "calibrated"}
OUTPUT_HEADINGS = ("Output", "R², held out", "R², linear")
OUTPUT_UNITS = ("kWh", "MWh", "MJ", "GJ", "therms", "kBtu", "MMBtu")


def _get_runs(session: SchemaEditSession) -> RawTable | None:
    return session.data.source.attached.get(RUNS_ROLE)


class SimulatorTab(DataSection):
    def __init__(self, session: SchemaEditSession) -> None:
        super().__init__(session)
        self.file_button = build_button("Choose the runs…", self._choose_runs)
        self.inputs_button = build_button("Inputs…", self._choose_inputs)
        self.outputs_button = build_button("Outputs…", self._choose_outputs)
        self.remove_button = build_button("Remove", lambda: session.compute_edit("runs", remove_simulator))
        self.unit = ValueComboBox("Unit of the outputs")
        self.inputs_table = EditableTable("Inputs of the simulator", INPUT_HEADINGS)
        self.outputs_table = EditableTable("Outputs of the simulator", OUTPUT_HEADINGS)
        self.column = ColumnComboBox("Survey column of the selected input")
        self.column.setMinimumWidth(180)
        inputs = build_column(
            build_row(self.file_button, self.inputs_button, None, build_label("Survey column"), self.column),
            self.inputs_table,
        )
        outputs = build_column(
            build_row(self.outputs_button, self.unit, None, self.remove_button), self.outputs_table
        )
        tables = build_row(inputs, outputs)
        tables.setStretch(0, 3)
        tables.setStretch(1, 2)
        self.set_page_layout(build_column(tables, build_label(HELP, "secondary", wrap=True)))
        self.unit.activated.connect(lambda: self._edit_settings(unit=self.unit.value))
        self.inputs_table.currentCellChanged.connect(self._show_survey_column)
        self.inputs_table.edited.connect(self._toggle_input_setting)
        self.column.column_selected.connect(self._set_survey_column)

    @staticmethod
    def summarize(session: SchemaEditSession) -> str:
        runs = _get_runs(session)
        return f"{format_count(len(runs.frame), 'run')} in {runs.name}" if runs else "None"

    def refresh(self) -> None:
        settings = self.session.schema.simulator
        runs = _get_runs(self.session)
        self.inputs_button.setEnabled(runs is not None)
        self.remove_button.setEnabled(bool(settings.path))
        for control in (self.outputs_button, self.unit):
            control.setEnabled(bool(runs and settings.inputs))
        units = {unit: f"in {unit}" for unit in (*OUTPUT_UNITS, settings.unit)}
        self.unit.set_options(units | {"": "in the bill's unit"}, settings.unit)
        self.inputs_table.show_rows(
            [self._build_input_row(runs, name) for name in settings.inputs] if runs else []
        )
        self.outputs_table.show_rows(self._build_output_rows())
        self._show_survey_column()

    def _build_input_row(self, runs: RawTable, name: str) -> tuple[str | bool, ...]:
        settings = self.session.schema.simulator
        is_categorical = name in settings.categorical
        try:
            entry = describe_input(runs, name, is_categorical)
        except UserError:
            description = "(invalid)"
        else:
            if isinstance(entry, NumericInput):
                description = f"{entry.low:.4g} to {entry.high:.4g}"
            else:
                description = f"{len(entry.categories):,} categories"
                is_categorical = True
        is_calibrated = name in settings.calibrated
        column = self.session.raw_table.find_column(settings.columns.get(name, name))
        return name, description, is_categorical, is_calibrated, "" if is_calibrated else column or "(none)"

    def _build_output_rows(self) -> list[tuple[str, ...]]:
        session = self.session
        settings = session.schema.simulator
        outputs = find_fuel_outputs(session.fuel, settings)
        dataset = session.dataset
        if not (outputs and dataset and dataset.fuel.name == session.fuel.name) or session.is_validating:
            return [(output, "", "") for output in outputs]
        rows = build_validation_table(dataset, settings).data.itertuples()
        return [(str(row.output), f"{row.r_squared:.3f}", f"{row.linear_r_squared:.3f}") for row in rows]

    def _get_current_input(self) -> str:
        inputs = self.session.schema.simulator.inputs
        row_index = self.inputs_table.currentRow()
        return inputs[row_index] if 0 <= row_index < len(inputs) else ""

    def _show_survey_column(self) -> None:
        settings = self.session.schema.simulator
        name = self._get_current_input()
        raw_table = self.session.raw_table
        self.column.setEnabled(bool(name) and name not in settings.calibrated)
        self.column.set_columns(raw_table, raw_table.find_column(settings.columns.get(name, name)))

    def _edit_settings(self, **fields: Any) -> None:
        self.session.edit_schema(simulator=replace(self.session.schema.simulator, **fields))

    def _set_survey_column(self, column: str) -> None:
        name = self._get_current_input()
        columns = self.session.schema.simulator.columns | {name: column or name}
        self._edit_settings(columns={key: value for key, value in columns.items() if key != value})

    def _toggle_input_setting(self, row_index: int, column_index: int, is_checked: object) -> None:
        settings = self.session.schema.simulator
        name = settings.inputs[row_index]
        field = SETTING_BY_COLUMN[column_index]
        names = [other for other in getattr(settings, field) if other != name]
        self._edit_settings(**{field: (*names, name) if is_checked else tuple(names)})
        self.refresh()

    def _choose_runs(self) -> None:
        if path := prompt_for_open_path(self, "The simulator's runs", DATA_FILE_FILTER):
            self._edit_settings(path=str(path), reading=ReadOptions())

    def _choose_inputs(self) -> None:
        settings = self.session.schema.simulator

        def set_inputs(names: Sequence[str]) -> None:
            self.session.edit_schema(simulator=select_simulator_inputs(settings, names))

        if runs := _get_runs(self.session):
            ask_for_columns(self, "Inputs of the simulator", runs, settings.inputs, set_inputs)

    def _choose_outputs(self) -> None:
        session = self.session

        def set_outputs(names: Sequence[str]) -> None:
            fuel, settings = assign_simulator_outputs(session.schema, session.fuel, names)
            session.set_fuel(fuel, simulator=settings)

        if runs := _get_runs(session):
            outputs = find_fuel_outputs(session.fuel, session.schema.simulator)
            ask_for_columns(
                self, f"Outputs that are end uses of {session.fuel.name}", runs, outputs, set_outputs
            )
