"""The `Specification` type: every input of a run apart from the data."""

from typing import Annotated, Literal, get_args

from msgspec import Meta

from recs_desktop.core.record import Record
from recs_desktop.inference.fit import SamplingSettings
from recs_desktop.models.model import ReconciliationRule
from recs_desktop.models.priors import Priors
from recs_desktop.schema.data_schema import DataSchema
from recs_desktop.schema.parameter_space import PriorOverrides
from recs_desktop.schema.scenario import Scenario

ReportSection = Literal[
    "findings",
    "main_totals",
    "end_uses",
    "breakdowns",
    "appliances",
    "monthly",
    "costs",
    "why",
    "scenarios",
    "data",
    "method",
    "diagnostics",
]
ALL_SECTIONS: tuple[ReportSection, ...] = get_args(ReportSection)
DEFAULT_SECTIONS: tuple[ReportSection, ...] = ("findings", "main_totals", "breakdowns", "why", "scenarios")
"""The last three appear only if the user has added a breakdown, Model VI or a scenario."""
APPENDICES: tuple[ReportSection, ...] = ("data", "method", "diagnostics")


class EmissionFactor(Record, frozen=True):
    kg_per_unit: Annotated[float, Meta(ge=0, le=1e9)]
    """Kilograms of CO₂ per unit of the fuel."""
    source: str = ""


BalanceCategory = Literal["SH", "SC", "WH", "CK", "LE", "OE", "excluded"]
"""Eurostat's code of an end use of households, or "excluded" for energy that the balance omits."""
MAX_CONTROL_TOTAL = 1e21


class BalanceSettings(Record, frozen=True):
    """The settings of the energy balance. Each dictionary is by fuel name."""

    end_uses: dict[str, dict[str, BalanceCategory]] = {}
    """The categories that override the defaults, by the end use's label."""
    calorific_value: Literal["gross", "net"] = "gross"
    net_ratios: dict[str, Annotated[float, Meta(gt=0, le=1)]] = {}
    """Ratios of the net calorific value to the billed energy, which override the defaults."""
    control_totals: dict[str, Annotated[float, Meta(gt=0, le=MAX_CONTROL_TOTAL)]] = {}
    """The totals to which fuels are scaled, in `control_unit` and on `calorific_value`."""
    control_unit: Annotated[str, Meta(min_length=1)] = "TJ"


class Reporting(Record, frozen=True):
    """Settings that can change without a refit."""

    breakdowns: tuple[tuple[str, ...], ...] = ()
    """Each is one column or a pair."""
    max_rse: Annotated[float, Meta(gt=0)] = 50.0
    min_cases: Annotated[int, Meta(ge=0)] = 10
    checks: bool = False
    """Whether exports include the model checks."""
    headlines: dict[str, str] = {}
    """The primary model by fuel name. The default is the fitted model of highest rank."""
    prices: dict[str, Annotated[float, Meta(gt=0, le=1e9)]] = {}
    """The price per unit by fuel name, for homes with no reported cost."""
    currency: str = "dollars"
    emission_factors: dict[str, EmissionFactor] = {}
    """By fuel name. They override the default factors."""
    disclose_small_groups: bool = False
    """Whether exports include values based on fewer than three households. A copy for sharing never does."""
    title: str = ""
    author: str = ""
    """`title` and `author` are those of the report. An empty title selects the default one."""
    sections: tuple[ReportSection, ...] = DEFAULT_SECTIONS
    unit: str = ""
    """The energy unit of the tables that combine fuels. If empty, each has its own default."""
    balance: BalanceSettings = BalanceSettings()
    scenarios: tuple[Scenario, ...] = ()
    """A specification file has them at its top level, as `[[scenarios]]`."""


class Specification(Record, frozen=True):
    models: tuple[str, ...] = ()
    """Empty for the default study."""
    reconciliation: ReconciliationRule | Literal["default"] = "default"
    sampling: SamplingSettings = SamplingSettings()
    reporting: Reporting = Reporting()
    layout: DataSchema = DataSchema()
    """The data schema. If it has no fuels, they are inferred from the file's column names."""
    priors: dict[str, Priors] = {}
    """By fuel name."""
    assumption_priors: PriorOverrides = {}
    """Changes to the sd and bounds of the engineering assumptions' priors, by the assumption's key."""
