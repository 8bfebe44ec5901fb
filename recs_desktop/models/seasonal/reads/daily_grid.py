"""The daily reads of a batch of homes on a common calendar, for regressions within months."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recs_desktop.billing.solar import read_generation
from recs_desktop.core.arrays import FloatArray, IndexArray, iter_chunks
from recs_desktop.core.cache import memoize_on_instance
from recs_desktop.core.calendar import to_month_number
from recs_desktop.models.seasonal.reads.aggregation import find_interval_reads
from recs_desktop.schema.bills import Bills
from recs_desktop.schema.fuel_dataset import FuelDataset

MIN_DAY_COUNT = 56
MAX_GRID_ELEMENTS = 40_000
# A day's noise sd is proportional to its month's mean use plus this multiple of the home's mean use.
NOISE_OFFSET = 0.5
DAYS_PER_WEEK = 7
# Relative to the diagonal. It keeps a regression solvable where a regressor does not vary.
RIDGE = 1e-4


@memoize_on_instance
def select_daily_reads(dataset: FuelDataset) -> Bills:
    """Return the one-day reads that can show how a home responds to each day's temperature.

    That excludes vacancies, homes with under `MIN_DAY_COUNT` reads or no use, homes whose temperatures are
    interpolated from monthly means, and homes with solar panels, whose reads follow the sunshine.
    """
    bills, weather = dataset.bills, dataset.weather
    assert bills is not None and weather is not None
    is_read = find_interval_reads(bills, max_days=1) & ~bills.is_vacant
    if not is_read.any():
        return bills.select_bills(is_read)
    is_eligible = (bills.sum_by_home(is_read) >= MIN_DAY_COUNT) & (
        bills.sum_by_home(is_read * bills.amount) > 0
    )
    is_eligible &= weather.daily_sd[weather.station_by_home] == 0
    if (generation := read_generation(dataset.raw_table, dataset.fuel)) is not None:
        is_eligible &= generation == 0
    if bills.is_exporter is not None:
        is_eligible &= ~bills.is_exporter
    return bills.select_bills(is_read & is_eligible[bills.home_index])


@dataclass(frozen=True, eq=False)
class DailyGrid:
    """Arrays end in (homes, days), and are in single precision."""

    home_indices: IndexArray
    days: IndexArray
    """(days,): consecutive day numbers."""
    mean_use: FloatArray
    """(homes,): the mean read, in the fuel's unit."""
    use: FloatArray
    """Each read over `mean_use`, or 0 on a day with no read."""
    is_observed: FloatArray
    """1 on a day with a read, otherwise 0."""

    @cached_property
    def _month_indicator(self) -> FloatArray:
        months = to_month_number(self.days)
        return (months[:, None] == np.unique(months)).astype(np.float32)

    @cached_property
    def _weekday_indicator(self) -> FloatArray:
        return np.eye(DAYS_PER_WEEK, dtype=np.float32)[self.days % DAYS_PER_WEEK]

    @cached_property
    def weights(self) -> FloatArray:
        """The reciprocal of each read's noise variance, up to a factor for each home."""
        monthly_means = _compute_group_means(self.use, self.is_observed, self._month_indicator)
        return self.is_observed / (monthly_means + NOISE_OFFSET) ** 2

    @cached_property
    def adjusted_use(self) -> FloatArray:
        """`use` less the home's effect of each weekday."""
        deviations = self.center_by_month(self.use, self.weights)
        return self.use - _compute_group_means(deviations, self.weights, self._weekday_indicator)

    def center_by_month(self, values: FloatArray, weights: FloatArray) -> FloatArray:
        """Return `values` less their weighted mean over each home's calendar month."""
        return values - _compute_group_means(values, weights, self._month_indicator)


def _compute_group_means(values: FloatArray, weights: FloatArray, indicator: FloatArray) -> FloatArray:
    """Return for each day the weighted mean of `values` in its group of `indicator` (days, groups)."""
    means = (values * weights) @ indicator / np.maximum(weights @ indicator, 1e-20)
    return means @ indicator.T


def iter_daily_grids(reads: Bills) -> Iterator[DailyGrid]:
    """Yield the result of `select_daily_reads` in batches of homes."""
    read_homes = np.flatnonzero(reads.bill_counts)
    for chunk in iter_chunks(len(read_homes), int(np.ptp(reads.start)) + 1, MAX_GRID_ELEMENTS):
        home_indices = read_homes[chunk]
        rows = slice(reads.offsets[home_indices[0]], reads.offsets[home_indices[-1] + 1])
        days = np.arange(reads.start[rows].min(), reads.end[rows].max())
        grid_rows = np.searchsorted(home_indices, reads.home_index[rows])
        amounts = reads.amount[rows]
        mean_use = np.bincount(grid_rows, amounts) / np.bincount(grid_rows)
        use, is_observed = np.zeros((2, len(home_indices), len(days)), np.float32)
        cells = grid_rows, reads.start[rows] - days[0]
        use[cells] = amounts / mean_use[grid_rows]
        is_observed[cells] = 1.0
        yield DailyGrid(home_indices, days, mean_use, use, is_observed)


def fit_weighted_regressions(
    regressors: FloatArray, response: FloatArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Regress each home's `response` (homes, days) on its `regressors` (regressors, homes, days).

    Returns the coefficients (homes, regressors) and the residuals (homes, days).
    """
    design = regressors.swapaxes(0, 1)
    weighted = design * weights[:, None]
    gram = (weighted @ design.mT).astype(float)
    diagonal = np.einsum("hii->hi", gram)
    diagonal += RIDGE * diagonal + 1e-12
    coefficients = np.linalg.solve(gram, weighted @ response[..., None])[..., 0].astype(np.float32)
    return coefficients, response - np.einsum("hi,ihd->hd", coefficients, regressors)
