"""Declarations of which homes a table's values are computed from. Exports suppress cells by them.

Only columns of floats are suppressed. Columns of integers are sample counts or row identifiers, and are
always released. See docs/disclosure.md.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from recs_desktop.core.arrays import BoolArray
from recs_desktop.schema.fuel_dataset import FuelDataset
from recs_desktop.specification import Reporting

SummedQuantity = Literal["energy", "fuel", "owners", "homes"]
"""A weighted sum over the homes of a level. A ratio discloses both of its sums.

- energy: an end use's energy, or its cost or emissions.
- fuel: the energy of all end uses.
- owners: the weights of the homes that have the end use.
- homes: the weights of all the homes.
"""

HomeSubset = Literal["", "billed", "fitted"]


@dataclass(frozen=True)
class LevelSums:
    """Values computed from sums over the homes of a breakdown level that have an end use.

    A row's end use is given by its `end_use` column (x3, or x3+x4 for several), or else by its `label`, or
    else by the table's selections. With none of these it is the whole fuel. A column whose key is an end
    use's key holds that end use. A row's level is given by `by` and `level`, and is all homes without them.
    """

    quantities: tuple[SummedQuantity, ...] = ("energy",)
    columns: tuple[str, ...] = ()
    """The keys of the columns that this applies to. Empty for every column of floats."""
    subset: HomeSubset = ""
    """Restricts the sums to the homes with a bill, or to the fitted homes."""
    method: str = ""
    """A method, such as "official", whose sums are used although no column or selection names it."""
    is_across_fuels: bool = False
    """Whether the values add up the end uses of one label across the fuels."""


@dataclass(frozen=True)
class SubsetSums:
    """Values that sum over only some homes, or give such a sum when another table is subtracted."""

    select_masks: Callable[[FuelDataset, Reporting], Iterable[BoolArray]]
    """Yields a mask for each subset. A (homes,) mask is for a table whose end uses add up to a known total.
    A (homes, end uses) mask gives each end use a subset of its own."""
    quantity: Literal["energy", "value", "homes", "weight", "residual"]
    """What is summed over a subset.

    - energy: the row's end use, or the whole fuel. The sum can be subtracted from a level's.
    - value: another quantity of the homes with the row's end use, such as a cost.
    - homes: a statistic of all its homes that every row depends on, such as an average price.
    - weight: its homes' weights. The sum can be subtracted from a level's households.
    - residual: the difference between the total of this table's end uses and another exported total.
    """
    rows: tuple[int, ...] = ()
    """The indices of the rows that this applies to. Empty for every row."""
    columns: tuple[str, ...] = ()
    """The keys of the columns that this applies to. Empty for every column of floats."""
    method: str = ""
    """As in `LevelSums`."""


@dataclass(frozen=True)
class PeriodSums:
    """Sums of the row's end use over one month, or over the day in the row's `date` column."""

    period: Literal["month", "day"]


@dataclass(frozen=True)
class BalanceCells:
    """Cells of the energy balance, identified by a `fuel` column and by `end_use` or the column's key."""


@dataclass(frozen=True)
class HomeDistribution:
    """A density of the values of the homes that have the selected end use, or of the fitted homes' bills."""


@dataclass(frozen=True)
class CountedRows:
    """Each row is computed from a set of homes that the table defines, such as those with a meter."""

    count_column: str
    """The key of the column that holds each row's number of homes."""
    columns: tuple[str, ...] = ()
    """The keys of the columns that this applies to. Empty for every column of floats."""
    protect_complement: bool = False
    """Whether the same sum is also exported over all homes, or over all that have the row's end use. The
    homes that a row omits must then meet the threshold too.
    """


@dataclass(frozen=True)
class FitStatistics:
    """Parameters and diagnostics, which depend on all the fitted homes.

    A value that concerns one end use or one cell must be identified by an `end_use` or `parameter` column, a
    column key, a selection or `Table.row_subjects`.
    """


@dataclass(frozen=True)
class ScenarioChanges:
    """Sums of the homes' changes under a scenario, and their baselines.

    A row is identified by the columns `scenario`, `fuel`, `end_use` and perhaps `by` and `level`.
    """


@dataclass(frozen=True)
class NoHouseholdData:
    """Settings, priors and counts, which depend on no home's values."""


@dataclass(frozen=True)
class PerHome:
    """A row for each home. Such a table is exported only when requested by key, and is never suppressed."""


ScopePart = (
    LevelSums
    | SubsetSums
    | PeriodSums
    | BalanceCells
    | HomeDistribution
    | CountedRows
    | FitStatistics
    | ScenarioChanges
    | NoHouseholdData
    | PerHome
)
DisclosureScope = tuple[ScopePart, ...] | Callable[[Mapping[str, str]], tuple[ScopePart, ...]]
"""A cell is suppressed if any part requires it. A function receives the table's selections."""

END_USE_SUMS: tuple[ScopePart, ...] = (LevelSums(),)
FIT_STATISTICS: tuple[ScopePart, ...] = (FitStatistics(),)
SCENARIO_CHANGES: tuple[ScopePart, ...] = (ScenarioChanges(),)
NO_HOUSEHOLD_DATA: tuple[ScopePart, ...] = (NoHouseholdData(),)
PER_HOME: tuple[ScopePart, ...] = (PerHome(),)
