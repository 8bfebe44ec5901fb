"""The `Run` type: the immutable result of fitting a specification to a survey."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime

import msgspec

from recs_desktop.core.record import Record
from recs_desktop.inference.fit import Fit
from recs_desktop.schema.data_schema import PRESENTATION_FIELDS, DataSchema
from recs_desktop.schema.fuel_dataset import FuelDataset
from recs_desktop.specification import Reporting, ReportSection, Specification
from recs_desktop.tables.quotation import Quotation
from recs_desktop.tables.table import Table

TableKey = tuple[str, str, tuple[tuple[str, str], ...]]
"""A fuel's name, the key of a `TableSpec`, and the selected value of each of its options."""


def create_run_id() -> str:
    return uuid.uuid4().hex[:12]


def get_current_timestamp() -> str:
    """Return the local time in ISO 8601, with the time zone."""
    return datetime.now().astimezone().isoformat(timespec="seconds")


class FitRecord(Record, frozen=True):
    """The summary of one model's fit. `verdict` is the message of its convergence check."""

    engine: str
    sampling_seconds: float
    converged: bool
    verdict: str
    quotations: tuple[Quotation, ...] = ()
    """The sentences of `verdict` that quote the diagnostics of one end use's or cell's parameter."""


class FuelRecord(Record, frozen=True):
    """The summary of one fuel's fits. `headline` is the name of its primary model."""

    data_hash: str
    headline: str
    models: dict[str, FitRecord]
    notes: tuple[str, ...] = ()


class Provenance(Record, frozen=True):
    """The metadata of a run, which a copy without household data retains."""

    id: str
    created: str
    """ISO 8601, with the time zone."""
    source: str
    simulated: bool
    versions: dict[str, str]
    fuels: dict[str, FuelRecord]
    """By fuel name, the main fuel first."""
    screened: bool = False
    """Whether its tables have been suppressed already, as those of a copy for sharing have."""
    applied_from: str = ""
    """The ID of the run whose calibration this run applies to other homes without a fit."""


@dataclass(frozen=True, eq=False)
class Calibration:
    """One fuel's dataset and its fits, by model name."""

    survey: FuelDataset
    fits: Mapping[str, Fit]

    def select_primary_model(self, reporting: Reporting) -> str:
        """Return the model that `reporting` selects, or else the fitted model of highest rank."""
        requested = reporting.headlines.get(self.survey.fuel.name, "")
        if requested in self.fits:
            return requested
        return max(self.fits, key=lambda name: self.fits[name].model.primary_rank)


@dataclass(frozen=True, eq=False)
class Run:
    specification: Specification
    """With every default model and prior resolved."""
    provenance: Provenance
    calibrations: Mapping[str, Calibration]
    """By fuel name. Empty in a copy without household data, which has only its tables."""
    tables: dict[TableKey, Table] = field(default_factory=dict)
    """The cache of built tables. It is saved with the run, so a later version shows the same numbers."""

    @property
    def converged(self) -> bool:
        return all(fit.converged for fuel in self.provenance.fuels.values() for fit in fuel.models.values())

    def replace_presentation(self, schema: DataSchema) -> Run:
        """Return a run with the same fits, and the unit system and survey unit of `schema`."""
        previous = self.specification.layout
        fields = {name: getattr(schema, name) for name in PRESENTATION_FIELDS}
        layout = msgspec.structs.replace(previous, **fields)
        if layout == previous or not self.calibrations:
            return self
        has_same_units = (layout.unit_system == "metric") == (previous.unit_system == "metric")
        return replace(
            self,
            specification=msgspec.structs.replace(self.specification, layout=layout),
            tables=self.tables if has_same_units else {},
        )

    def with_report_sections(self, sections: tuple[ReportSection, ...]) -> Run:
        """Return a run whose report has `sections`. No table depends on them, so the cache is shared."""
        if sections == self.specification.reporting.sections:
            # A copy would lose what is memoized on this run, such as its suppression plans.
            return self
        reporting = msgspec.structs.replace(self.specification.reporting, sections=sections)
        return replace(self, specification=msgspec.structs.replace(self.specification, reporting=reporting))

    def get_fits(self, model: str) -> list[Fit]:
        """Return the fit of the model named `model` for each fuel that has one."""
        return [fuel.fits[model] for fuel in self.calibrations.values() if model in fuel.fits]

    def with_reporting(self, reporting: Reporting) -> Run:
        """Return a run with the same fits and new `reporting`, without the tables that this invalidates."""
        previous = self.specification.reporting
        changed_fields = {
            name
            for name in reporting.__struct_fields__
            if getattr(previous, name) != getattr(reporting, name)
        }
        provenance = self.provenance
        tables = self.tables
        # A copy without household data could not build its tables again.
        if self.calibrations:
            fuels = {
                name: msgspec.structs.replace(
                    record, headline=self.calibrations[name].select_primary_model(reporting)
                )
                for name, record in provenance.fuels.items()
            }
            reassigned_fuels = {
                name for name in fuels if fuels[name].headline != provenance.fuels[name].headline
            }
            provenance = msgspec.structs.replace(provenance, fuels=fuels)
            # The main fuel has the tables that add all fuels up.
            stale_fuels = reassigned_fuels | {next(iter(fuels))} if reassigned_fuels else set()
            tables = {
                (fuel, key, selections): table
                for (fuel, key, selections), table in tables.copy().items()
                if changed_fields.isdisjoint(table.depends_on)
                and (fuel not in stale_fuels or "model" in dict(selections))
            }
        specification = msgspec.structs.replace(self.specification, reporting=reporting)
        return replace(self, specification=specification, provenance=provenance, tables=tables)
