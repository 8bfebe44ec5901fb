"""The choice of tables and figures that an export writes."""

from collections.abc import Collection
from dataclasses import dataclass

from recs_desktop.core.progress import Progress
from recs_desktop.reporting.disclosure.release import iter_released_tables
from recs_desktop.reporting.registry import RESULT_SECTIONS, ExportedTable, list_section_keys
from recs_desktop.reporting.results.table_spec import Section
from recs_desktop.run import Run

_MAIN_SHEET_KEYS = (
    "summary",
    "end_uses",
    "national",
    "differences",
    "energy_balance",
    "costs",
    "emissions",
    "solar",
    "appliances",
    "monthly",
    "extreme_days",
    "normal_year",
    "sales",
    "savings",
    "breakdown",
    "calibrated_assumptions",
    "scenarios",
    "parameters",
)
_MAIN_CSV_KEYS = (
    *_MAIN_SHEET_KEYS,
    "findings",
    "precision",
    "groups",
    "all_fuels",
    "valuation_totals",
    "meters",
    "data_energy",
    "daily",
    "waterfall",
    "assumption_effects",
    "emulator_error",
    "emulator_validation",
    "scenario_impacts",
)
_MAIN_FIGURE_KEYS = (
    "summary",
    "beta",
    "energy_balance",
    "monthly_chart",
    "daily_chart",
    "sales",
    "breakdown_chart",
    "waterfall",
    "scenario_chart",
)


@dataclass(frozen=True)
class ExportSelection:
    """By default, the main tables and figures. A run has only those of them that apply to it."""

    include_all: bool = False
    """Every result, except the model checks and the tables with a row for each home."""
    checks: bool = False
    included_keys: Collection[str] = ()
    """Further tables, with their figures."""

    @property
    def sheet_keys(self) -> set[str]:
        return {*_MAIN_SHEET_KEYS, *self._list_requested_keys()}

    @property
    def csv_keys(self) -> set[str]:
        return {*_MAIN_CSV_KEYS, *self._list_requested_keys()}

    @property
    def figure_keys(self) -> set[str]:
        return {*_MAIN_FIGURE_KEYS, *self._list_requested_keys()}

    @property
    def figure_formats(self) -> tuple[str, ...]:
        return ("png", "svg", "pdf") if self.include_all else ("png",)

    def _list_requested_keys(self) -> list[str]:
        sections = RESULT_SECTIONS * self.include_all + (Section.CHECKS,) * self.checks
        return [*list_section_keys(sections), *self.included_keys]


MAIN_RESULTS = ExportSelection()


def collect_tables(run: Run, keys: Collection[str], progress: Progress) -> list[ExportedTable]:
    """Return those of the tables `keys` that `run` has, after suppression."""
    return list(iter_released_tables(run, (), keys, progress))
