"""The forms for the settings of the files of bills, weather and monthly sales."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from PySide6.QtWidgets import QCheckBox, QFormLayout, QSizePolicy, QWidget

from recs_desktop.billing.attachments import get_file_settings
from recs_desktop.billing.cleaning import is_delivered
from recs_desktop.billing.column_names import NO_COLUMN, resolve_column
from recs_desktop.billing.columns import resolve_source_columns
from recs_desktop.billing.reads.importer import describe_reads
from recs_desktop.billing.reads.timestamps import load_time_zone
from recs_desktop.billing.sales.reader import resolve_sales_columns
from recs_desktop.billing.sales.shipped import load_survey_regions
from recs_desktop.billing.weather.columns import resolve_weather_columns
from recs_desktop.billing.weather.matching import resolve_home_columns
from recs_desktop.billing.weather.units import UNIT_LABELS
from recs_desktop.core.errors import UserError
from recs_desktop.preprocessing.setup.file_roles import FileRole
from recs_desktop.schema.data_schema import BillCheck, ReadOptions, UnitSystem, WeatherFile
from recs_desktop.schema.quantities import get_heat_content_unit
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.ui.data.controls import (
    DECIMAL_MARK_LABELS,
    ENCODING_LABELS,
    ColumnComboBox,
    DataSection,
    EditableTable,
    TextField,
    split_values,
)
from recs_desktop.ui.data.edit_session import SchemaEditSession
from recs_desktop.ui.data.file_opening import add_files
from recs_desktop.ui.data.files_tab import DATA_FILE_FILTER
from recs_desktop.ui.widgets import (
    ValueComboBox,
    build_button,
    build_column,
    build_label,
    build_row,
    prompt_for_directory,
    prompt_for_open_path,
)

FROM_FILE = "From the file"
DATE_ORDERS = {"": FROM_FILE, "day-first": "Day first: 31/12/2020", "month-first": "Month first: 12/31/2020"}
PERIODS = {
    "": FROM_FILE,
    "up-to-end": "Its start date only",
    "through-end": "Both of its dates",
    "after-start": "Its end date only",
}
TIME_LABELS = {"": FROM_FILE, "start": "Its interval's start", "end": "Its interval's end"}
OVERLAP_POLICIES = {"": FROM_FILE, "add": "Add them up", "count-once": "Count once"}
CHECK_LABELS: dict[BillCheck, str] = {
    "codes": "Values such as 9999 are real",
    "dates": "Irregular dates and short gaps are real",
    "exports": "Count imports only, if generation is unknown",
    "credits": "Leave out corrections with no bill to join",
    "meter-gaps": "Estimate long gaps in one of several meters",
}
TEMPERATURE_UNITS = {"": FROM_FILE} | {str(unit): label for unit, label in UNIT_LABELS.items()}
FUEL_COLUMN, ALIASES_COLUMN, AMOUNT_COLUMN, DELIVERED_COLUMN = range(4)
EXCLUDED_FUEL_LABEL = "(leave out)"


class FileForm(DataSection):
    """A file chooser with its common settings, and advanced settings that a link expands."""

    def __init__(self, session: SchemaEditSession, role: FileRole, placeholder_text: str) -> None:
        super().__init__(session)
        self.role = role
        self._placeholder_text = placeholder_text
        self.file_label = build_label(role="secondary", wrap=True)
        self.file_label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.choose_button = build_button("Choose…", self._prompt_for_file)
        self.remove_button = build_button("Remove", self._remove_file)
        self.more_button = build_button("More settings", self.refresh, "link")
        self.more_button.setCheckable(True)
        for control in (self.choose_button, self.remove_button, self.more_button):
            control.setAccessibleDescription(f"Of the {role}")
        self.columns: dict[str, ColumnComboBox] = {}
        self.option_boxes: dict[str, ValueComboBox] = {}
        self._advanced_controls = set[QWidget]()
        self.form = QFormLayout()
        self.form.setVerticalSpacing(4)
        self.heading = heading = build_row(
            build_label(role.capitalize(), "heading"), None, self.remove_button, self.choose_button
        )
        self.setLayout(
            layout := build_column(heading, self.file_label, self.form, build_row(self.more_button, None))
        )
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(6)

    @property
    def settings(self) -> Any:
        return get_file_settings(self.session.schema)[self.role]

    @property
    def file(self) -> RawTable | None:
        return self.session.data.source.attached.get(self.role)

    def edit_settings(self, **fields: Any) -> None:
        self.session.edit_schema(**{self.role: replace(self.settings, **fields)})

    def add_row(self, title: str, control: QWidget, advanced: bool = False) -> None:
        if title:
            self.form.addRow(title, control)
        else:
            self.form.addRow(control)
        if advanced:
            self._advanced_controls.add(control)

    def add_columns(self, titles: Mapping[str, str], advanced: bool = False) -> None:
        for field, title in titles.items():
            combo_box = self.columns[field] = ColumnComboBox(f"{self.role.capitalize()}: {title}")
            combo_box.column_selected.connect(
                lambda name, field=field: self.edit_settings(**{field: name or NO_COLUMN})
            )
            self.add_row(title, combo_box, advanced)

    def add_option_box(
        self, field: str, title: str, options: Mapping[str, str], advanced: bool = True
    ) -> None:
        combo_box = self.option_boxes[field] = ValueComboBox(f"{self.role.capitalize()}: {title}", options)
        combo_box.setMinimumWidth(1)
        combo_box.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        combo_box.activated.connect(lambda: self._set_option(field, combo_box.value))
        self.add_row(title, combo_box, advanced)

    def add_read_options(self) -> None:
        self.add_option_box("sheet", "Sheet", {})
        self.add_option_box("decimal", "Decimal mark", DECIMAL_MARK_LABELS)
        self.add_option_box("encoding", "Text encoding", ENCODING_LABELS)

    def _set_option(self, field: str, value: str) -> None:
        if field in ReadOptions.__struct_fields__:
            self.edit_settings(reading=replace(self.settings.reading, **{field: value}))
        else:
            self.edit_settings(**{field: value})

    def _prompt_for_file(self) -> None:
        if path := prompt_for_open_path(self, f"Choose the {self.role}", DATA_FILE_FILTER):
            add_files(self.session, [path], self.role)

    def _remove_file(self) -> None:
        defaults = {self.role: type(self.settings)()}
        if self.role != "weather" and not self.session.data.source.attached.keys() - {self.role, "weather"}:
            defaults["weather"] = WeatherFile()
        self.session.edit_schema(**defaults)

    def is_control_applicable(self, control: QWidget) -> bool:
        if control is self.option_boxes["sheet"]:
            return bool(self.file and self.file.history.sheets[1:])
        is_read_option = control in (self.option_boxes["decimal"], self.option_boxes["encoding"])
        return bool(self.settings.path if is_read_option else self.file)

    def refresh(self) -> None:
        file = self.file
        settings = self.settings
        name = Path(settings.path).name or (file.name if file else "")
        if file and file.history.reads:
            name = f"{file.name}: {describe_reads(file.history.reads, len(file.frame))}"
        elif file and not file.history.is_excerpt:
            name = f"{name}, {len(file.frame):,} rows"
        self.file_label.setText(name or self._placeholder_text)
        self.remove_button.setVisible(bool(settings.path))
        self.more_button.setVisible(bool(file or settings.path))
        self.more_button.setText("Fewer settings" if self.more_button.isChecked() else "More settings")
        self.option_boxes["sheet"].set_options(
            {sheet: sheet for sheet in (file.history.sheets if file else ())}
        )
        for field, combo_box in self.option_boxes.items():
            combo_box.select_value(
                getattr(settings.reading if field in ReadOptions.__struct_fields__ else settings, field)
            )
        for row_index in range(self.form.rowCount()):
            item = self.form.itemAt(row_index, QFormLayout.ItemRole.FieldRole)
            if item and (control := item.widget()):
                is_expanded = control not in self._advanced_controls or self.more_button.isChecked()
                self.form.setRowVisible(row_index, is_expanded and self.is_control_applicable(control))


class BillsForm(FileForm):
    def __init__(self, session: SchemaEditSession) -> None:
        super().__init__(session, "bills", "Bills or smart-meter reads: one table, or a file for each home.")
        self.directory_button = build_button("Directory…", self._prompt_for_directory)
        self.directory_button.setToolTip("Choose a directory with a file of bills or reads for each home")
        self.heading.addWidget(self.directory_button)
        self.year = TextField("Study year")
        self.heat_contents = TextField("Heat contents")
        self.fuels = EditableTable(
            "The bills of each fuel",
            ("Fuel", "Called", "Own column", "Tank"),
            (ALIASES_COLUMN, AMOUNT_COLUMN),
        )
        self.fuels.setFixedHeight(6 * self.fontMetrics().height() + 24)
        self.fuels.setColumnWidth(DELIVERED_COLUMN, 1)  # The last column stretches to the remaining width.
        self.fuels.setToolTip(
            "Called: its names in the file's column of fuels, with semicolons between them.\n"
            "Own column: its amounts, where one row holds several fuels.\nTank: its rows are deliveries."
        )
        self.add_columns({"id": "Home's ID", "start": "Start", "end": "End or read date", "amount": "Amount"})
        self.add_columns({"fuel": "Fuel", "unit": "Unit"})
        self.add_row("Study year", self.year)
        self.add_columns(
            {"cost": "Cost", "status": "Estimated or vacant", "days": "Days billed"}, advanced=True
        )
        self.add_columns({"register": "Cumulative reading", "change": "Date of change"}, advanced=True)
        self.add_columns(
            {"meter": "Meter", "tariff": "Tariff", "direction": "Import or export"}, advanced=True
        )
        self.add_columns({"exported": "Amount exported", "time": "Time of day"}, advanced=True)
        self.add_columns({"delivery": "Delivery date"}, advanced=True)
        self.add_option_box("time_label", "A read's time is", TIME_LABELS)
        self.time_zone = TextField("Time zone of the homes", "For times in UTC: Europe/Zurich")
        self.time_zone.entered.connect(lambda text: self.try_edit(lambda: self._set_time_zone(text)))
        self.add_row("Time zone", self.time_zone, advanced=True)
        self.add_option_box("overlaps", "Overlapping bills", OVERLAP_POLICIES)
        self.missing = TextField("Missing-value codes of the bills", "9999; -999")
        self.missing.entered.connect(lambda text: self.edit_settings(missing=split_values(text)))
        self.add_row("Missing codes", self.missing, advanced=True)
        self.add_option_box("period", "A bill includes", PERIODS)
        self.add_option_box("date_order", "Dates", DATE_ORDERS)
        self.add_read_options()
        self.add_row("Heat contents", self.heat_contents, advanced=True)
        self.add_row("", self.fuels, advanced=True)
        self.checks = {check: QCheckBox(text) for check, text in CHECK_LABELS.items()}
        for checkbox in self.checks.values():
            checkbox.clicked.connect(self._edit_confirmed)
            self.add_row("", checkbox, advanced=True)
        self.year.entered.connect(
            lambda text: self.try_edit(lambda: self.edit_settings(year=_parse_year(text)))
        )
        self.heat_contents.entered.connect(lambda text: self.try_edit(lambda: self._set_heat_contents(text)))
        self.fuels.edited.connect(self._edit_fuel)

    @property
    def _fuel_names(self) -> list[str]:
        return [*(fuel.name for fuel in self.session.schema.fuels), ""]

    def _set_heat_contents(self, text: str) -> None:
        system = self.session.schema.unit_system
        pairs = [part.partition("=") for part in text.split(";") if part.strip()]
        try:
            contents = {
                unit.strip(): get_heat_content_unit(system).revert(float(value)) for unit, _, value in pairs
            }
        except ValueError:
            raise UserError(
                f"Give each unit and its heat content {_format_heat_content_example(system)}"
            ) from None
        self.edit_settings(btu_per_unit=contents)

    def _prompt_for_directory(self) -> None:
        if path := prompt_for_directory(self, "Choose the directory with a file for each home"):
            add_files(self.session, [path], self.role)

    def _set_time_zone(self, name: str) -> None:
        self.edit_settings(time_zone=name and load_time_zone(name).key)

    def _edit_confirmed(self) -> None:
        self.edit_settings(
            confirmed=tuple(check for check, checkbox in self.checks.items() if checkbox.isChecked())
        )

    def _edit_fuel(self, row_index: int, column_index: int, value: Any) -> None:
        name = self._fuel_names[row_index]
        settings = self.settings
        if column_index == ALIASES_COLUMN:
            other_aliases = {text: fuel for text, fuel in settings.fuel_names.items() if fuel != name}
            self.edit_settings(fuel_names=other_aliases | dict.fromkeys(split_values(value), name))
        elif column_index == AMOUNT_COLUMN and name:
            amounts = settings.amounts | {name: value}
            self.edit_settings(amounts={fuel: heading for fuel, heading in amounts.items() if heading})
        elif name:
            self.edit_settings(delivered=settings.delivered | {name: value})
        self.refresh()

    def refresh(self) -> None:
        super().refresh()
        if not (file := self.file):
            return
        file, settings = resolve_source_columns(file, self.session.schema)
        self.time_zone.show_text(settings.time_zone)
        dataset = self.session.dataset
        for field in self.columns.keys() - {"change"}:
            self.columns[field].set_columns(file, getattr(settings, field))
        home_table = self.session.raw_table
        self.columns["change"].set_columns(home_table, resolve_column(home_table, settings.change, "change"))
        prefix = f"{dataset.bills.year}: the" if dataset and dataset.bills is not None else "The"
        self.year.setPlaceholderText(f"{prefix} most billed days")
        self.missing.show_text("; ".join(settings.missing))
        for check, checkbox in self.checks.items():
            checkbox.setChecked(check in settings.confirmed)
        self.year.show_text(str(settings.year or ""))
        system = self.session.schema.unit_system
        convert = get_heat_content_unit(system).convert_reversibly
        self.heat_contents.setPlaceholderText(_format_heat_content_example(system))
        self.heat_contents.show_text(
            "; ".join(f"{unit} = {convert(btu):.10g}" for unit, btu in settings.btu_per_unit.items())
        )
        self.fuels.show_rows(
            [
                (
                    name or EXCLUDED_FUEL_LABEL,
                    "; ".join(text for text, fuel in settings.fuel_names.items() if fuel == name),
                    settings.amounts.get(name, ""),
                    is_delivered(name, settings.delivered) if name else "",
                )
                for name in self._fuel_names
            ]
        )


class WeatherForm(FileForm):
    def __init__(self, session: SchemaEditSession) -> None:
        super().__init__(
            session, "weather", "With no file, homes take NOAA's monthly temperatures for their state."
        )
        self.add_columns({"home_state": "Homes' state", "home_station": "Homes' station"})
        self.add_columns({"station": "Station", "date": "Date", "temperature": "Temperature"})
        self.add_option_box("unit", "Unit", TEMPERATURE_UNITS, advanced=False)
        self.add_option_box("date_order", "Dates", DATE_ORDERS)
        self.add_read_options()

    def is_control_applicable(self, control: QWidget) -> bool:
        return control is self.columns["home_state"] or super().is_control_applicable(control)

    def refresh(self) -> None:
        super().refresh()
        home_table = self.session.raw_table
        home_settings = resolve_home_columns(home_table, self.settings)
        for field in ("home_state", "home_station"):
            self.columns[field].set_columns(home_table, getattr(home_settings, field))
        if file := self.file:
            file_settings = resolve_weather_columns(file, self.settings, home_table)
            for field in ("station", "date", "temperature"):
                self.columns[field].set_columns(file, getattr(file_settings, field))


class SalesForm(FileForm):
    def __init__(self, session: SchemaEditSession) -> None:
        super().__init__(session, "sales", "The territory's sales by month narrow heating and cooling.")
        self.shipped_box = QCheckBox("Use EIA's sales by state")
        self.year = TextField("Year of the annual bills", "from the sales")
        self.add_row("", self.shipped_box)
        self.add_columns(
            {"month": "Month or date", "amount": "Amount", "area": "Area", "home_area": "Homes' area"}
        )
        self.add_row("Study year", self.year)
        self.add_columns(
            {"year": "Year", "fuel": "Fuel", "unit": "Unit", "customers": "Customers"}, advanced=True
        )
        self.add_read_options()
        self.shipped_box.clicked.connect(
            lambda is_checked: self.edit_settings(source="eia" if is_checked else "none")
        )
        self.year.entered.connect(lambda text: self.try_edit(lambda: self._set_year(text)))

    def _set_year(self, text: str) -> None:
        self.session.edit_schema(bills=replace(self.session.schema.bills, year=_parse_year(text)))

    def is_control_applicable(self, control: QWidget) -> bool:
        if control is self.shipped_box:
            return not (self.file or load_survey_regions(self.session.schema.recognised).empty)
        has_bills = "bills" in self.session.data.source.attached
        return super().is_control_applicable(control) and not (control is self.year and has_bills)

    def refresh(self) -> None:
        super().refresh()
        self.shipped_box.setChecked(self.settings.source == "eia")
        self.year.show_text(str(self.session.schema.bills.year or ""))
        if file := self.file:
            settings = resolve_sales_columns(file, self.settings)
            for field, combo_box in self.columns.items():
                table = self.session.raw_table if field == "home_area" else file
                combo_box.set_columns(table, getattr(settings, field))


def _parse_year(text: str) -> int:
    if text and not (text.isdecimal() and len(text) == 4):
        raise UserError(
            "Give the year in four digits, or leave it empty for the one with the most billed days."
        )
    return int(text or 0)


def _format_heat_content_example(system: UnitSystem) -> str:
    return "in MJ, as m3 = 38.6; kg = 16" if system == "metric" else "in Btu, as ccf = 103700; gal = 91452"
