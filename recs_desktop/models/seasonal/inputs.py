"""The inputs of Model V and its baseline that depend on no parameter: bills, weather and load shapes."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from recs_desktop.core.arrays import FloatArray, IndexArray
from recs_desktop.core.cache import memoize_on_instance
from recs_desktop.core.calendar import get_year_boundaries
from recs_desktop.models.measurement_error.home_size import estimate_home_sizes
from recs_desktop.models.seasonal import bill_statistics
from recs_desktop.models.seasonal.bill_statistics import BillStatistics, PaddedBills
from recs_desktop.models.seasonal.reads.aggregation import sum_reads_by_month
from recs_desktop.models.seasonal.reads.contrasts import compute_contrasts
from recs_desktop.models.seasonal.reads.daily_grid import select_daily_reads
from recs_desktop.models.seasonal.reads.thermal_lag import estimate_thermal_lags
from recs_desktop.models.seasonal.seasonal_design import SeasonalDesign
from recs_desktop.models.weather_response import weather_basis
from recs_desktop.models.weather_response.priors import (
    FIRST_REVISION,
    LATEST_REVISION,
    SUMMER_SHARE,
    UNREPORTED_SHARES,
    SeasonalRevision,
)
from recs_desktop.models.weather_response.shapes import LoadShape
from recs_desktop.models.weather_response.weather_basis import WeatherBasis
from recs_desktop.schema.bills import Bills
from recs_desktop.schema.fuel_dataset import FuelDataset

# A longer bill, such as a fuel delivery or an annual total, has almost no seasonal information.
MAX_BILL_DAYS = 135
MIN_BILL_COUNT = 3


@memoize_on_instance
def select_seasonal_bills(dataset: FuelDataset) -> Bills:
    """Return the bills of occupied periods of at most `MAX_BILL_DAYS`, with reads summed by month."""
    return sum_reads_by_month(select_short_occupied_bills(dataset))


def select_short_occupied_bills(dataset: FuelDataset) -> Bills:
    assert dataset.bills is not None
    return dataset.bills.select_bills(~dataset.bills.is_vacant & (dataset.bills.days <= MAX_BILL_DAYS))


def get_unmet_seasonal_requirement(dataset: FuelDataset) -> str:
    """Return a message on what the seasonal methods require and `dataset` lacks, or "" if nothing."""
    if dataset.bills is None:
        return "Model V needs each home's bills through the year. Add a file of bills."
    if dataset.weather is None:
        return "Model V needs the weather. Add a file of temperatures, or a column of the homes' states."
    if select_seasonal_bills(dataset).bill_counts[dataset.fitted_homes].max(initial=0) < MIN_BILL_COUNT:
        return (
            f"Model V needs homes with {MIN_BILL_COUNT} or more bills of at most {MAX_BILL_DAYS} days each."
        )
    return ""


@dataclass(frozen=True, eq=False)
class SeasonalData:
    """One fuel's dataset, with the design of its load shapes and its weather basis."""

    dataset: FuelDataset
    design: SeasonalDesign
    basis: WeatherBasis
    bills: Bills
    """The bills in the likelihood."""
    revision: SeasonalRevision
    lags: FloatArray | None
    """(homes,): the thermal lags in days, which `basis` applies. None if no home has daily reads."""
    contrasts: FloatArray | None
    """From `compute_contrasts`. None if no home has daily reads."""

    def replace_bills(self, bills: Bills) -> SeasonalData:
        """Return the data with `bills` as its only observations, and so with no contrasts."""
        return replace(self, bills=bills, contrasts=None)

    def get_contrasts(self, home_indices: IndexArray, totals: FloatArray) -> FloatArray:
        """Return the homes' rows (homes, contrasts, columns) for a regression on shares of their `totals`.

        They are 0 for a home with no daily reads or a single bill.
        """
        if self.contrasts is None:
            return np.zeros((len(home_indices), 0, bill_statistics.COLUMN_COUNT))
        contrasts = self.contrasts[home_indices]
        contrasts[..., : bill_statistics.OBSERVED_COLUMN] *= totals[:, None, None]
        bill_counts = self.bills.offsets[home_indices + 1] - self.bills.offsets[home_indices]
        contrasts[bill_counts < 2] = 0.0
        return contrasts

    @cached_property
    def year_boundaries(self) -> tuple[int, int]:
        return get_year_boundaries(self.bills.year)

    def pad_bills(self, home_indices: IndexArray, bills: Bills | None = None) -> PaddedBills:
        return bill_statistics.build_padded_bills(
            self.bills if bills is None else bills, home_indices, self.year_boundaries[0]
        )

    def compute_predictors(self, home_indices: IndexArray) -> tuple[FloatArray, FloatArray]:
        """Return the estimates x and their predictions p from ownership and size, each (homes, end uses).

        A home with no estimate is given the residual end use alone.
        """
        x = self.dataset.estimates[home_indices]
        sizes = estimate_home_sizes(self.dataset)
        p = np.outer(sizes.sizes[home_indices], sizes.mean_estimates) * (x > 0)
        has_no_estimate = ~x.any(axis=1)
        residual_index = self.dataset.fuel.unknown_index
        x[has_no_estimate, residual_index] = p[has_no_estimate, residual_index] = self.dataset.mean_bill
        return x, p

    def compute_exposure(
        self, home_indices: IndexArray, revision: SeasonalRevision | None = None
    ) -> tuple[FloatArray, FloatArray]:
        """Return the fixed part of the residual end use's heating and cooling shares, and their slope.

        Both are (2, homes), and the slope is on the parameter `unreported`.
        """
        revision = revision or self.revision
        is_owner = self.design.is_single_mode @ (self.dataset.estimates[home_indices] > 0).T
        severity = self.basis.compute_climate_severity(home_indices)
        fixed_shares = severity * is_owner * revision.owner_unreported_share
        return fixed_shares, severity * np.where(is_owner, revision.owner_unreported_factor, 1.0)

    def compute_prior_loadings(self, home_indices: IndexArray) -> FloatArray:
        """Return the end uses' nominal loadings, (6, homes, end uses), for noise scales and the baseline.

        The rows are base load, heating, cooling, temperature anomaly, daylight and summer. They are the first
        revision's prior means in every revision, so that a saved run's baseline does not change.
        """
        design = self.design
        minor_means = np.array(list(FIRST_REVISION.minor_shapes.values()))[:, [0, 2]]
        _, exposure = self.compute_exposure(home_indices, FIRST_REVISION)
        unreported = np.array(UNREPORTED_SHARES)[:, None] * exposure
        heating, cooling = (
            design.compute_fixed_weights(self.basis.compute_degree_day_shares(home_indices))
            + design.is_learned * unreported[..., None]
        )
        summer = SUMMER_SHARE * design.is_summer
        loadings = (
            1 - heating - cooling - summer,
            heating,
            cooling,
            *minor_means.T @ design.minor_shape_indicator[: len(minor_means)],
            summer,
        )
        return np.array(np.broadcast_arrays(*loadings))

    def evaluate_prior_basis(self, basis_sums: FloatArray) -> FloatArray:
        """Reduce `basis_sums` (…, basis functions) to (6, …), at the prior balance points.

        The rows are those of `compute_prior_loadings`.
        """
        weights = weather_basis.compute_knot_weights(np.zeros(1))[0, 0]
        seasonal = (
            np.maximum(basis_sums[..., knots] @ weights, 0.0)
            for knots in (weather_basis.HEATING, weather_basis.COOLING)
        )
        return np.array(
            [
                basis_sums[..., weather_basis.BASE_LOAD],
                *seasonal,
                *(basis_sums[..., column] for column in weather_basis.MINOR_COLUMNS),
            ]
        )

    def compute_noise_scales(
        self, home_indices: IndexArray, basis_sums: FloatArray, day_counts: IndexArray
    ) -> FloatArray:
        """Return the noise scales (homes, periods) of periods with these `basis_sums` and `day_counts`."""
        x = self.compute_predictors(home_indices)[0]
        weights = (self.compute_prior_loadings(home_indices) * x).sum(axis=-1) / x.sum(axis=-1)
        basis_values = self.evaluate_prior_basis(basis_sums)
        return bill_statistics.compute_bill_noise_scales(
            (weights[..., None] * basis_values).sum(axis=0), basis_values[0], day_counts
        )

    def build_whitened_columns(
        self, home_indices: IndexArray, totals: FloatArray
    ) -> tuple[PaddedBills, FloatArray]:
        """Return the homes' bills and their `compute_whitened_columns`, given their annual `totals`."""
        padded_bills = self.pad_bills(home_indices)
        basis_sums = self.basis.sum_between(home_indices[:, None], padded_bills.start, padded_bills.end)
        scales = self.compute_noise_scales(home_indices, basis_sums, padded_bills.end - padded_bills.start)
        columns = bill_statistics.compute_whitened_columns(padded_bills, basis_sums, scales, totals)
        return padded_bills, columns

    def summarize_bills(
        self, home_indices: IndexArray, totals: FloatArray | None = None, dtype: type = np.float32
    ) -> BillStatistics:
        """Return the sufficient statistics of the homes' bills. `totals` replaces the annual bills."""
        x, p = self.compute_predictors(home_indices)
        totals = self.dataset.annual_bills[home_indices] if totals is None else totals
        has_total = totals > 0
        totals = np.where(has_total, totals, x.sum(axis=1))
        padded_bills, columns = self.build_whitened_columns(home_indices, totals)
        climate_severity = self.basis.compute_climate_severity(home_indices)
        bill_counts = padded_bills.is_valid.sum(axis=1)
        # Below this floor a smaller bill changes nothing, and the squares would overflow.
        unit = np.maximum(totals, 1e-6 * x.sum(axis=1))[:, None]
        cross_products = bill_statistics.compute_cross_products(columns, padded_bills.is_consecutive)
        contrasts = self.get_contrasts(home_indices, totals)
        if contrasts.any():
            cross_products = np.vstack([cross_products, bill_statistics.compute_contrast_products(contrasts)])
        parts = (
            cross_products,
            self.design.build_matrix(
                x / unit,
                p / unit,
                self.basis.compute_degree_day_shares(home_indices),
                *self.compute_exposure(home_indices),
            ),
            climate_severity,
            bill_counts * (bill_counts > 1),
            padded_bills.is_consecutive.sum(axis=1),
            contrasts.any(axis=-1).sum(axis=1),
            has_total,
        )
        return BillStatistics(*(np.ascontiguousarray(part, dtype) for part in parts))


@memoize_on_instance
def build_seasonal_data(
    dataset: FuelDataset,
    shapes: tuple[LoadShape, ...],
    balance_points: tuple[float, ...],
    revision: SeasonalRevision = LATEST_REVISION,
) -> SeasonalData:
    """`dataset` must pass `get_unmet_seasonal_requirement`."""
    present_end_uses = np.union1d(np.flatnonzero(dataset.estimates.any(axis=0)), [dataset.fuel.unknown_index])
    design = SeasonalDesign(shapes, present_end_uses, np.array(balance_points), tuple(revision.minor_shapes))
    basis, lags, contrasts = _build_basis_and_contrasts(dataset, balance_points, revision.models_reads)
    bills = select_seasonal_bills(dataset) if revision.models_reads else select_short_occupied_bills(dataset)
    return SeasonalData(dataset, design, basis, bills, revision, lags, contrasts)


@memoize_on_instance
def _build_basis_and_contrasts(
    dataset: FuelDataset, balance_points: tuple[float, ...], models_reads: bool
) -> tuple[WeatherBasis, FloatArray | None, FloatArray | None]:
    """Return the basis, the lags and the contrasts of `SeasonalData`."""
    assert dataset.weather is not None
    reads = select_daily_reads(dataset)
    prior_means = np.array(balance_points)
    lags = estimate_thermal_lags(reads, dataset.weather, prior_means) if models_reads and len(reads) else None
    basis = weather_basis.build_weather_basis(dataset.weather, reads.year, prior_means, lags)
    return basis, lags, None if lags is None else compute_contrasts(reads, basis)
