"""`TableSpec`, which defines a result table, and `TableContext`, which it is built from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum

from recs_desktop.core.cache import get_or_compute
from recs_desktop.core.errors import UserError
from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.inference.fit import Fit
from recs_desktop.models.priors import Priors
from recs_desktop.run import Run, TableKey
from recs_desktop.schema.data_schema import UnitSystem
from recs_desktop.schema.fuel_dataset import FuelDataset
from recs_desktop.tables.conversion import convert_table
from recs_desktop.tables.disclosure_scope import PER_HOME, DisclosureScope, ScopePart
from recs_desktop.tables.table import Table


class Section(StrEnum):
    """A page of the window."""

    SUMMARY = "Summary"
    NATIONAL = "Totals"
    SEASONS = "Seasons"
    BREAKDOWNS = "Breakdowns"
    WHY = "Why"
    SCENARIOS = "Scenarios"
    INTERVALS = "Intervals"
    CORRELATIONS = "Correlations"
    PREDICTIVE = "Predictive checks"
    CHECKS = "Model checks"
    RECORD = "Data and settings"


@dataclass(frozen=True)
class TableContext:
    """A run, one of its fuels, and the selected value of each of a table's options, by option key."""

    run: Run
    fuel: str
    selections: Mapping[str, str] = field(default_factory=dict)
    progress: Progress = SILENT

    @property
    def dataset(self) -> FuelDataset:
        return self.run.calibrations[self.fuel].survey

    @property
    def fits(self) -> Mapping[str, Fit]:
        return self.run.calibrations[self.fuel].fits

    @property
    def primary_model(self) -> str:
        return self.run.provenance.fuels[self.fuel].headline

    @property
    def fit(self) -> Fit:
        """The fit of the selected model, or else of the primary model."""
        return self.fits[self.selections.get(MODEL.key, self.primary_model)]

    @property
    def priors(self) -> Priors:
        return self.run.specification.priors[self.fuel]

    @property
    def unit_system(self) -> UnitSystem:
        return self.run.specification.layout.unit_system


@dataclass(frozen=True)
class TableOption:
    """A parameter of a table, such as the model. The window shows it as a combo box."""

    key: str
    label: str
    get_choices: Callable[[TableContext], Mapping[str, str]]
    """Returns the labels by value, the default first. It receives the selections of the earlier options, and
    must be fast because the GUI thread calls it.
    """
    export_count: int | None = 1
    """How many of the first choices an export includes. None includes all."""


def _get_model_choices(context: TableContext) -> dict[str, str]:
    names = sorted(
        context.run.provenance.fuels[context.fuel].models, key=lambda model: model != context.primary_model
    )
    return {name: f"Model {name}" for name in names}


MODEL = TableOption("model", "Model", _get_model_choices, export_count=None)


@dataclass(frozen=True)
class TableSpec:
    """The definition of a result table: how it is built, when it applies and what it discloses."""

    key: str
    """Also the name of its CSV file and its figures."""
    title: str
    """It names a list entry and a worksheet, so it must be short."""
    section: Section
    build: Callable[[TableContext], Table]
    """Returns the table in model units. `get_table` converts its columns to the user's unit system."""
    options: tuple[TableOption, ...] = ()
    group: str = ""
    """Tables of one group share a tab of their page."""
    is_applicable: Callable[[TableContext], bool] = lambda context: True
    """It must be fast, because an export calls it for each combination of selections."""
    disclosure_scope: DisclosureScope = field(kw_only=True)
    """What the values disclose, which decides the cells that exports suppress."""
    depends_on: tuple[str, ...] = ()
    """The fields of `Reporting` that `build` reads. Any table may also read the choice of primary model."""
    combines_fuels: bool = False
    """Whether it has values of other fuels than its context's, whose ratings are then among its warnings."""

    @property
    def is_per_home(self) -> bool:
        """Whether it has a row for each home, and so is exported only when requested by key."""
        return self.disclosure_scope == PER_HOME

    def get_disclosure_scope(self, selections: Mapping[str, str]) -> tuple[ScopePart, ...]:
        """Return `disclosure_scope` for the table that `selections` identifies."""
        return self.disclosure_scope(selections) if callable(self.disclosure_scope) else self.disclosure_scope

    def get_table_key(self, context: TableContext) -> TableKey:
        return (
            context.fuel,
            self.key,
            tuple((option.key, context.selections[option.key]) for option in self.options),
        )

    def get_table(self, context: TableContext) -> Table:
        """Return the table, which is built once and cached in the run. `context` must select every option."""

        def build() -> Table:
            if not context.run.calibrations:
                raise UserError(f"“{self.title}” needs the household data, which this copy leaves out.")
            table = convert_table(self.build(context), context.unit_system)
            return replace(table, depends_on=self.depends_on)

        return get_or_compute(context.run.tables, self.get_table_key(context), build, context.progress)
