"""The sufficient statistics of each home's bills, whose size does not depend on the number of bills."""

from dataclasses import dataclass

import numpy as np

from recs_desktop.core.arrays import BoolArray, FloatArray, IndexArray
from recs_desktop.models.weather_response import weather_basis
from recs_desktop.schema.bills import Bills

OBSERVED_COLUMN = weather_basis.BASIS_COUNT
"""The column of the bill amounts, which follows those of the basis functions."""
COLUMN_COUNT = OBSERVED_COLUMN + 1
DAYS_PER_MONTH = 30.4
# This share of a bill's noise is proportional to its days, because a home may have unreported end uses.
BASE_LOAD_NOISE_SHARE = 0.2
# The noise of two successive bills is autocorrelated if at most this many days lie between them.
MAX_GAP_DAYS = 15


@dataclass(frozen=True)
class PaddedBills:
    """The bills of several homes. Arrays are (homes, bills), and `is_valid` is false in the padding."""

    start: IndexArray
    end: IndexArray
    amount: FloatArray
    is_valid: BoolArray

    @property
    def is_consecutive(self) -> BoolArray:
        """Whether each bill starts within `MAX_GAP_DAYS` of the end of the previous one."""
        is_adjacent = self.is_valid[:, 1:] & (self.start[:, 1:] - self.end[:, :-1] <= MAX_GAP_DAYS)
        return np.pad(is_adjacent, ((0, 0), (1, 0)))


def build_padded_bills(bills: Bills, home_indices: IndexArray, padding_day: int) -> PaddedBills:
    """Return the bills of `home_indices`, padded with empty bills that start and end on `padding_day`."""
    first_rows = bills.offsets[home_indices]
    bill_counts = bills.offsets[home_indices + 1] - bills.offsets[home_indices]
    positions = np.arange(bill_counts.max(initial=1))
    is_valid = positions < bill_counts[:, None]
    rows = (first_rows[:, None] + positions)[is_valid]

    def pad_values(values: np.ndarray, padding: float) -> np.ndarray:
        table = np.full(is_valid.shape, padding, values.dtype)
        table[is_valid] = values[rows]
        return table

    start, end = pad_values(bills.start, padding_day), pad_values(bills.end, padding_day)
    return PaddedBills(start, end, pad_values(bills.amount, 0), is_valid)


def compute_bill_noise_scales(
    expected_shares: FloatArray, base_load: FloatArray, day_counts: IndexArray
) -> FloatArray:
    """Return each bill's noise sd per unit of `bill_noise`, as a share of the annual total.

    It is proportional to a mixture of `expected_shares`, the bill's prior share of the year, and `base_load`,
    its share of the days. It falls with `day_counts`, since a long bill averages out some noise.
    """
    use = (1 - BASE_LOAD_NOISE_SHARE) * np.maximum(expected_shares, 0.0) + BASE_LOAD_NOISE_SHARE * base_load
    return use * (DAYS_PER_MONTH / np.maximum(day_counts, 1)) ** 0.25


@dataclass(frozen=True)
class BillStatistics:
    """The statistics of a batch of homes. Homes are on the last axis, where NumPy is fastest."""

    cross_products: FloatArray
    """(3 or 6, columns, columns, homes): with AR(1) noise of unit variance, the bills' weighted
    cross-products are (products[0] + ρ products[1] + ρ² products[2]) / (1 − ρ²). If there are daily reads,
    their contrasts add products[3] + products[4] / r + products[5] / r², where r is `daily_response`."""
    design_matrix: FloatArray
    """(terms, homes): from `SeasonalDesign.build_matrix`, in units of each home's annual total."""
    climate_severity: FloatArray
    """(2, homes): from `WeatherBasis.compute_climate_severity`."""
    bill_counts: FloatArray
    """(homes,): 0 for a home with a single bill, which has no seasonal information."""
    consecutive_counts: FloatArray
    """(homes,): the number of bills whose noise is autocorrelated with the previous bill's."""
    contrast_counts: FloatArray
    """(homes,): the number of within-month contrasts of daily reads."""
    has_total: FloatArray
    """(homes,): 1 where the annual total is known, otherwise 0."""


def compute_whitened_columns(
    padded_bills: PaddedBills, basis_sums: FloatArray, noise_scales: FloatArray, totals: FloatArray
) -> FloatArray:
    """Return `basis_sums` and the bills' shares of `totals` (homes,), divided by `noise_scales`.

    The result is (homes, bills, columns). It is 0 in the padding and for a home with a single bill.
    """
    is_usable = padded_bills.is_valid & (padded_bills.is_valid.sum(axis=1, keepdims=True) > 1)
    columns = np.concatenate([basis_sums, (padded_bills.amount / totals[:, None])[..., None]], axis=-1)
    return columns * np.divide(1.0, noise_scales, out=np.zeros_like(noise_scales), where=is_usable)[..., None]


def compute_cross_products(columns: FloatArray, is_consecutive: BoolArray) -> FloatArray:
    """Return the first three `BillStatistics.cross_products` for `columns` (homes, bills, columns)."""
    # The base load level has a flat prior, so its column can be projected out of the others. That keeps
    # the products small enough for single precision.
    base_load = columns[..., [weather_basis.BASE_LOAD]]
    levels = (base_load.mT @ columns) / np.maximum(base_load.mT @ base_load, 1e-300)
    levels[..., weather_basis.BASE_LOAD] = 0.0
    columns = columns - base_load * levels
    neighbor_counts = is_consecutive + np.roll(is_consecutive, -1, axis=1).astype(float)
    lagged = (columns[:, 1:] * is_consecutive[:, 1:, None]).mT @ columns[:, :-1]
    products = [
        columns.mT @ columns,
        -(lagged + lagged.mT),
        (columns * (neighbor_counts - 1)[..., None]).mT @ columns,
    ]
    return np.moveaxis(np.array(products), 1, -1)


def compute_contrast_products(contrasts: FloatArray) -> FloatArray:
    """Return the last three `BillStatistics.cross_products` for `contrasts` (homes, contrasts, columns)."""
    is_observed = 1 * (np.arange(COLUMN_COUNT) == OBSERVED_COLUMN)
    powers = is_observed[:, None] + is_observed
    products = np.moveaxis(contrasts.mT @ contrasts, 0, -1)
    return np.array([products * (powers == power)[..., None] for power in range(3)])
