"""Each home's load profile given its bills: its end uses' annual shares and their seasonal loadings.

An axis of length 6 indexes base load, heating, cooling, temperature anomaly, daylight and summer.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from recs_desktop.core.arrays import FloatArray, IndexArray, iter_chunks
from recs_desktop.models.model import ParameterDraws
from recs_desktop.models.seasonal.bill_statistics import BillStatistics
from recs_desktop.models.seasonal.home_regressions import (
    MIN_SHIFTED_SHARE,
    SHARE_COLUMNS,
    SHIFT_COLUMNS,
    SLOPE_COLUMN,
    HomeRegressions,
)
from recs_desktop.models.seasonal.inputs import SeasonalData
from recs_desktop.models.seasonal.seasonal_design import GLOBAL_BALANCE, TEMPERATURE_UNIT
from recs_desktop.models.weather_response import weather_basis

CHUNK_ELEMENTS = 4096
# The lower bound of an end use's conditional share, as a fraction of its calibrated share.
MIN_RETAINED_FRACTION = 1e-3
# The lower bound of heating, cooling and summer relative to the base load, so that any bill can be allocated.
MIN_BASIS_FRACTION = 1e-4
MAX_RELATIVE_AMPLITUDE = 0.9


class HomeProfiles:
    """The profiles of a batch of homes under a batch of draws. Energy is a share of the annual total."""

    def __init__(
        self,
        seasonal_data: SeasonalData,
        draws: ParameterDraws,
        home_indices: IndexArray,
        statistics: BillStatistics,
    ) -> None:
        self._draws = draws = {name: values.astype(np.float32) for name, values in draws.items()}
        self._design = design = seasonal_data.design
        self.regressions = HomeRegressions(design.compute_coefficients(draws), statistics, design.term_slices)
        x, p = (predictor.astype(np.float32) for predictor in seasonal_data.compute_predictors(home_indices))
        x_coefficients = draws["beta"] * draws["reliability"]
        self._prior_shares = prior_shares = (
            x_coefficients[:, None] * x + (draws["beta"] - x_coefficients)[:, None] * p
        )
        prior_shares /= _sum_last_axis(prior_shares)[..., None]
        self._variances = (draws["spread"][:, None] * prior_shares) ** 2
        self._fixed_weights, self._deviation_weights = (
            weights(seasonal_data.basis.compute_degree_day_shares(home_indices)).astype(np.float32)[:, None]
            for weights in (design.compute_fixed_weights, design.compute_deviation_weights)
        )
        self._has_total = statistics.has_total
        fixed_shares, exposure = np.array(seasonal_data.compute_exposure(home_indices), np.float32)[
            :, :, None
        ]
        self._unreported_shares = fixed_shares + draws["unreported"].T[..., None] * exposure

    @cached_property
    def _covariances(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The covariances of the end uses' shares, and their response to unreported heating and cooling.

        The first (draws, homes, end uses) is with the log total. The second (2, …) is with the heating and
        cooling shares, given the total. The third (2, …) is the direction in which unreported heating or
        cooling moves the shares: from all end uses to those that load on that mode.
        """
        moments, prior_shares = self.regressions.moments, self._prior_shares
        with_total = self._variances - prior_shares * moments.component_variance[..., None]
        learned_weights = self._unreported_shares[..., None] * self._design.is_learned
        mode_shares = prior_shares * (self._deviation_weights + learned_weights)
        sums = _sum_last_axis(mode_shares)[..., None]
        unreported = mode_shares / np.maximum(sums, 1e-30) - prior_shares * (sums > 0)
        with_shares = self._variances * (self._deviation_weights - moments.loadings[:2, ..., None])
        with_shares -= (
            prior_shares + with_total / moments.total_variance[..., None]
        ) * moments.covariance_with_total[..., None]
        with_shares += unreported * moments.unreported_variance[..., None]
        return with_total, with_shares, unreported

    @cached_property
    def shares(self) -> FloatArray:
        """(draws, homes, end uses): the conditional mean of the shares given the bills, bounded above 0."""
        with_total, with_shares, _ = self._covariances
        shares = self._prior_shares + with_total * self.regressions.moments.total_score[..., None]
        for mode in range(2):
            shares += with_shares[mode] * self.regressions.share_score[mode, ..., None]
        shares = np.maximum(shares, MIN_RETAINED_FRACTION * self._prior_shares)
        shares *= np.exp(-self._draws["overlap"] @ self._design.is_single_mode)[:, None]
        return shares / _sum_last_axis(shares)[..., None]

    def compute_share_covariance(self) -> FloatArray:
        """Return the mean over the draws of the conditional covariance, (homes, end uses, end uses)."""
        regressions, moments = self.regressions, self.regressions.moments
        with_total, with_shares, unreported = self._covariances
        prior_shares, variances = self._prior_shares, self._variances
        explained = np.einsum("ijdh,jdhk->idhk", regressions.share_information, with_shares)
        pairs = (
            (-prior_shares, with_total),
            (-variances, prior_shares),
            (-with_total, with_total * (self._has_total / moments.total_variance)[..., None]),
            *zip(unreported, unreported * moments.unreported_variance[..., None], strict=True),
            *zip(-with_shares, explained, strict=True),
        )
        left, right = (np.concatenate(factors).astype(float) for factors in zip(*pairs, strict=True))
        covariance = left.transpose(1, 2, 0) @ right.swapaxes(0, 1) / len(prior_shares)
        np.einsum("hkk->hk", covariance)[...] += variances.mean(axis=0)
        return covariance

    @cached_property
    def loadings(self) -> FloatArray:
        """(6, draws, homes, end uses): each end use's share times its weights on the basis functions."""
        design, shares = self._design, self.shares
        loadings = np.empty((6, *shares.shape), np.float32)
        loadings[1:3] = self._fixed_weights * shares
        summer_shares = self._draws["summer_share"] * design.is_summer
        loadings[5] = summer_shares[:, None] * shares
        # Heating and cooling that no such end use explains go to the learned end uses, up to their shares.
        mode_shares = self.regressions.moments.mean + self.regressions.random_effects[SHARE_COLUMNS]
        unexplained = np.maximum(mode_shares - _sum_last_axis(loadings[1:3]), 0.0)
        learned_shares = shares[..., design.is_learned]
        unexplained /= np.maximum(np.maximum(unexplained.sum(axis=0), learned_shares.sum(axis=-1)), 1e-30)
        loadings[1:3, ..., design.is_learned] = unexplained[..., None] * learned_shares
        loadings[0] = np.maximum(shares - loadings[1] - loadings[2] - loadings[5], 0.0)
        minor_parameters = np.array([self._draws["warmth"], self._draws["darkness"]])
        minor_loadings = minor_parameters @ design.minor_shape_indicator.astype(np.float32)
        minor_loadings /= np.maximum(
            (weather_basis.MAX_ANOMALY * abs(minor_loadings[0]) + abs(minor_loadings[1]))
            / (MAX_RELATIVE_AMPLITUDE * (1 - summer_shares) + 1e-6),
            1.0,
        )
        loadings[3:5] = minor_loadings[:, :, None] * shares
        # The home's temperature slope applies to all of its base load, and is clipped to keep that positive.
        max_loading = (
            np.maximum(MAX_RELATIVE_AMPLITUDE * loadings[0] - abs(loadings[4]), 0.0)
            / weather_basis.MAX_ANOMALY
        )
        temperature_slope = self.regressions.random_effects[SLOPE_COLUMN] / np.maximum(
            _sum_last_axis(loadings[0]), 1e-6
        )
        loadings[3] = np.clip(
            loadings[3] + temperature_slope[..., None] * loadings[0], -max_loading, max_loading
        )
        return loadings

    @cached_property
    def total_loadings(self) -> FloatArray:
        """(6, draws, homes): `loadings` summed over the end uses."""
        return _sum_last_axis(self.loadings)

    @cached_property
    def balance_offsets(self) -> FloatArray:
        """(2, draws, homes): the home's own balance points, in °F from the prior means."""
        regressions = self.regressions
        # The random effect is the shift multiplied by the share of heating or cooling.
        shares = np.maximum(
            self.total_loadings[1:3], np.hypot(regressions.moments.loadings[:2], MIN_SHIFTED_SHARE)
        )
        return TEMPERATURE_UNIT * (
            regressions.global_coefficients[GLOBAL_BALANCE]
            + regressions.random_effects[SHIFT_COLUMNS] / shares
        )

    @cached_property
    def _knot_weights(self) -> FloatArray:
        knots = weather_basis.compute_knot_weights(self.balance_offsets, 3)
        smoothing = self._draws["rounding"].T / 2
        return knots[0] + smoothing[..., None, None] * knots[2]

    def evaluate_basis(self, basis_sums: FloatArray) -> FloatArray:
        """Return the basis functions at each home's balance points, (6, draws, homes, periods).

        `basis_sums` (homes, periods, basis functions) comes from `WeatherBasis.sum_between`.
        """
        basis_sums = basis_sums.astype(np.float32)
        basis_values = np.empty((6, *self._prior_shares.shape[:2], basis_sums.shape[1]), np.float32)
        basis_values[0] = basis_sums[..., weather_basis.BASE_LOAD]
        basis_values[3:] = basis_sums.transpose(2, 0, 1)[weather_basis.MINOR_COLUMNS, None]
        for mode, knots in enumerate((weather_basis.HEATING, weather_basis.COOLING)):
            np.matmul(
                self._knot_weights[mode].swapaxes(0, 1),
                basis_sums[..., knots].mT,
                out=basis_values[1 + mode].swapaxes(0, 1),
            )
        basis_values[[1, 2, 5]] = np.maximum(basis_values[[1, 2, 5]], MIN_BASIS_FRACTION * basis_values[0])
        return basis_values

    def predict_total_use(self, basis_values: FloatArray) -> FloatArray:
        """Return each home's total use (draws, homes, periods), given the result of `evaluate_basis`."""
        return np.einsum("jdh,jdhp->dhp", self.total_loadings, basis_values)


def iter_home_profiles(
    seasonal_data: SeasonalData,
    draws: ParameterDraws,
    home_indices: IndexArray,
    totals: FloatArray | None = None,
) -> Iterator[tuple[slice, HomeProfiles]]:
    """Yield a slice of `draws` and its profiles, in chunks. Pass at most a few hundred homes.

    `totals` (homes,) replaces the annual bills.
    """
    statistics = seasonal_data.summarize_bills(home_indices, totals)
    for draw_slice in iter_chunks(len(draws["beta"]), len(home_indices), CHUNK_ELEMENTS):
        chunk = {name: values[draw_slice] for name, values in draws.items()}
        yield draw_slice, HomeProfiles(seasonal_data, chunk, home_indices, statistics)


def _sum_last_axis(values: FloatArray) -> FloatArray:
    # A product with ones is several times faster than summing along a short last axis.
    sums = values.reshape(-1, values.shape[-1]) @ np.ones(values.shape[-1], values.dtype)
    return sums.reshape(values.shape[:-1])
