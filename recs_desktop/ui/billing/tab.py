"""The Bills and weather tab: settings on the left, and cleaning results or a file preview on the right."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame, QScrollArea, QStackedWidget, QTableView, QWidget

from recs_desktop.billing.columns import BILL_COLUMN_ROLES, resolve_bill_columns
from recs_desktop.billing.sales.reader import resolve_sales_columns
from recs_desktop.billing.weather.columns import resolve_weather_columns
from recs_desktop.io.dates import AmbiguousDateOrder
from recs_desktop.reporting.results.inputs import bill_coverage
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.tables.conversion import convert_table
from recs_desktop.ui.billing.forms import BillsForm, SalesForm, WeatherForm
from recs_desktop.ui.data.controls import DataSection
from recs_desktop.ui.data.edit_session import SchemaEditSession
from recs_desktop.ui.data.preview_tab import PreviewModel
from recs_desktop.ui.tables.panel import TablePanel
from recs_desktop.ui.widgets import ValueComboBox, build_column, build_row

CLEANING_VIEW = "Cleaning steps"
ENERGY_VIEW = "Energy reconciliation"
COVERAGE_VIEW = "Each home's coverage"
BILLS_FILE_VIEW = "The file of bills"
WEATHER_FILE_VIEW = "The file of weather"
SALES_FILE_VIEW = "The file of sales"
BILL_VIEWS = (CLEANING_VIEW, ENERGY_VIEW, COVERAGE_VIEW, BILLS_FILE_VIEW)
EMPTY_STATE_TEXT = (
    "Monthly bills separate heating and cooling from a home's base load.\n\n"
    "Choose a file with each bill's home, dates and amount. The homes then need no annual total."
)


class BillsTab(DataSection):
    def __init__(self, session: SchemaEditSession) -> None:
        super().__init__(session)
        self.bills = BillsForm(session)
        self.weather = WeatherForm(session)
        self.sales = SalesForm(session)
        forms = QWidget()
        forms.setLayout(layout := build_column(self.bills, self.weather, self.sales, None))
        layout.setContentsMargins(0, 0, 10, 0)
        layout.setSpacing(16)
        scroll_area = QScrollArea(widgetResizable=True)
        scroll_area.setFrameShape(QFrame.Shape.NoFrame)
        scroll_area.setWidget(forms)
        scroll_area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        scroll_area.setFixedWidth(self.fontMetrics().horizontalAdvance("n" * 50))

        self.views = ValueComboBox("Show")
        self.fuel = ValueComboBox("Fuel shown")
        self.panel = TablePanel(session.workspace, is_compact=True)
        self.preview = QTableView()
        self.preview.setAccessibleName("The file's rows")
        self.preview.setTabKeyNavigation(False)
        self.preview.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 8)
        self._had_failure = False
        self._preview_model: PreviewModel | None = None
        self._stack = QStackedWidget()
        self._stack.addWidget(self.panel)
        self._stack.addWidget(self.preview)
        results = build_column(
            build_row(self.views, None, self.fuel),
            self._stack,
        )
        self.set_page_layout(main_layout := build_row(scroll_area, results))
        main_layout.setStretchFactor(results, 1)
        self.views.activated.connect(lambda: self.refresh())
        self.fuel.activated.connect(session.select_fuel)

    def _follow_failure(self) -> None:
        """Show the file in which an error has appeared, and the reconciliation once the error is resolved."""
        failure = self.session.load_result and self.session.load_result.failure
        if self.session.is_validating or bool(failure) == self._had_failure:
            return
        self._had_failure = bool(failure)
        weather = self.weather.file
        if isinstance(failure, AmbiguousDateOrder) and weather and failure.file_name == weather.name:
            self.views.select_value(WEATHER_FILE_VIEW)
        else:
            self.views.select_value(BILLS_FILE_VIEW if failure else ENERGY_VIEW)

    def refresh(self) -> None:
        session = self.session
        has_bills = self.bills.file is not None
        self.bills.refresh()
        self.weather.setVisible(has_bills or bool(self.weather.settings.path or self.sales.file))
        self.weather.refresh()
        self.sales.refresh()
        views = [*BILL_VIEWS] if has_bills else []
        views += [
            view
            for view, form in ((WEATHER_FILE_VIEW, self.weather), (SALES_FILE_VIEW, self.sales))
            if form.file
        ]
        self.views.set_options({view: view for view in views})
        self._follow_failure()
        self.views.setVisible(bool(views))
        self.fuel.set_options({fuel.name: fuel.name for fuel in session.schema.fuels}, session.fuel.name)
        self.fuel.setVisible(has_bills and len(session.schema.fuels) > 1)
        view = self.views.value
        if (file := self.weather.file) and view == WEATHER_FILE_VIEW:
            settings = resolve_weather_columns(file, session.schema.weather, session.raw_table)
            self._show_file(file, settings, ("station", "date", "temperature"))
        elif (file := self.sales.file) and view == SALES_FILE_VIEW:
            fields = tuple(self.sales.columns.keys() - {"home_area"})
            self._show_file(file, resolve_sales_columns(file, session.schema.sales), fields)
        elif (file := self.bills.file) and view == BILLS_FILE_VIEW:
            self._show_file(file, resolve_bill_columns(file, session.schema), BILL_COLUMN_ROLES)
        else:
            self._show_table(view)

    def _show_table(self, view: str) -> None:
        self._stack.setCurrentWidget(self.panel)
        dataset = self.session.dataset
        if dataset and dataset.bills is not None:
            system = self.session.schema.unit_system
            if view == COVERAGE_VIEW:
                self.panel.show_table(convert_table(bill_coverage.build_coverage_table(dataset), system))
            elif view != ENERGY_VIEW:
                self.panel.show_table(bill_coverage.build_cleaning_table(dataset))
            elif bill_coverage.has_reconciliation(dataset):
                self.panel.show_table(convert_table(bill_coverage.build_reconciliation(dataset), system))
            else:
                self.panel.show_message("This project has no reconciliation. Import its data again.")
        elif self.bills.file is None:
            self.panel.show_message(EMPTY_STATE_TEXT)
        elif dataset:
            self.panel.show_message(
                f"The file has no bills for {dataset.fuel.name}, so its annual totals are used."
            )
        else:
            self.panel.show_message(
                "This table appears once the columns have their roles and the data is valid."
            )

    def _show_file(self, file: RawTable, settings: object, fields: tuple[str, ...]) -> None:
        roles = {
            file.find_column(getattr(settings, field)): field.capitalize().replace("Id", "ID")
            for field in fields
        }
        model = self._preview_model
        if not model or (model.raw_table, model.roles) != (file, roles):
            self._preview_model = PreviewModel(file, roles)
            self.preview.setModel(self._preview_model)
        self._stack.setCurrentWidget(self.preview)
