"""The likelihood of meter readings, given their homes' bills.

A reading is modelled as a share of its bill. Any factor on all of a home's use then cancels, so volunteers
who use more or less than others do not bias the totals. With sₖ = mₖ / Σm and Q = Σ (c s)², the delta method
gives the share a mean of sₖ exp(Q − cₖ² sₖ), and a relative variance of cₖ² (1 − 2 sₖ) + Q.
"""

import numpy as np
import scipy

from recs_desktop.core.arrays import FloatArray, IndexArray
from recs_desktop.models.measurement_error.distributions import (
    GammaBills,
    MixtureBills,
)
from recs_desktop.models.measurement_error.home_size import estimate_home_sizes
from recs_desktop.models.measurement_error.mixture_density import (
    compute_log_density,
    compute_outlier_log_density,
)
from recs_desktop.models.model import ParameterDraws
from recs_desktop.schema.fuel_dataset import FuelDataset

METER_ERROR = 0.03
OUTLIER_READING_ODDS = 0.01
# A reading can be 0 but a Gamma variable cannot, so this fraction of the estimated share is added to both
# the observed share and its mean.
OFFSET = 0.05


class MeterLikelihood:
    """The readings of some billed homes. A reading of an end use with no estimate says nothing about β."""

    def __init__(self, dataset: FuelDataset, home_indices: IndexArray) -> None:
        positions, readings = dataset.meters.find_metered_homes(home_indices)
        is_usable = ~np.isnan(readings) & (dataset.estimates[home_indices[positions]] > 0)
        has_reading = is_usable.any(axis=1)
        self.positions = positions[has_reading]
        """The indices in `home_indices` of the homes with a usable reading."""
        self.rows, self.end_uses = np.nonzero(is_usable[has_reading])
        """For each reading, its index in `positions` and its end use."""
        metered_homes = home_indices[self.positions]
        sizes = estimate_home_sizes(dataset)
        estimates = dataset.estimates[metered_homes]
        reading_index = (self.rows, self.end_uses)
        self.relative_estimates = sizes.compute_relative_estimates(estimates, metered_homes)
        self.mean_estimates = sizes.mean_estimates
        self.estimated_shares = (estimates / estimates.sum(axis=1, keepdims=True))[reading_index]
        self.offsets = OFFSET * self.estimated_shares
        metered_shares = readings[has_reading] / dataset.annual_bills[metered_homes, None]
        self.shares = metered_shares[reading_index] + self.offsets
        self.outlier_log_densities = compute_outlier_log_density(self.shares, self.estimated_shares)

        self._x = self.relative_estimates * self.mean_estimates
        self._p = (estimates > 0) * self.mean_estimates
        self._squares = np.hstack([self._x**2, 2 * self._x * self._p, self._p**2])
        reading_numbers = np.arange(len(self.rows))
        ones = np.ones(len(self.rows))
        self._home_indicator = scipy.sparse.csr_array(
            (ones, (self.rows, reading_numbers)), (len(metered_homes), len(reading_numbers))
        )
        self._end_use_indicator = np.eye(len(self.mean_estimates))[self.end_uses]

    def __len__(self) -> int:
        return len(self.rows)

    def build_distribution(self, draws: ParameterDraws) -> MixtureBills:
        """Return the distribution of `shares`, with arrays of (draws, readings)."""
        _, share, cv_squared, total_variance = self._compute_moments(draws)
        mean, variance = self._compute_mean_and_variance(share, cv_squared, total_variance[:, self.rows])
        return MixtureBills(
            GammaBills(mean, 1 / variance),
            np.array(OUTLIER_READING_ODDS / (1 + OUTLIER_READING_ODDS)),
            self.estimated_shares,
        )

    def compute_log_likelihood(self, draws: ParameterDraws) -> FloatArray:
        """Return the log likelihood of each home's readings: (draws, metered homes)."""
        return (self._home_indicator @ self.build_distribution(draws).log_density(self.shares).T).T

    def __call__(self, draws: ParameterDraws) -> tuple[FloatArray, ParameterDraws]:
        """Return the summed log likelihood (draws,) up to a constant, and its gradient by parameter group."""
        sums, share, cv_squared, total_variance = self._compute_moments(draws)
        mean, variance = self._compute_mean_and_variance(share, cv_squared, total_variance[:, self.rows])
        odds = np.array(OUTLIER_READING_ODDS)
        density, gradient = compute_log_density(
            np.log(self.shares / mean), variance, odds, self.outlier_log_densities, True
        )
        assert gradient is not None
        grad_exponent = -gradient.log_ratio * (1 - self.offsets / mean)
        grad_variance = gradient.relative_variance
        grad_log_share = grad_exponent - (grad_exponent + 2 * grad_variance) * cv_squared * share
        grad_cv_squared = (grad_variance * (1 - 2 * share) - grad_exponent * share) @ self._end_use_indicator
        grad_total_variance = (self._home_indicator @ (grad_exponent + grad_variance).T).T
        grad_sums = (
            -((self._home_indicator @ grad_log_share.T).T + 2 * grad_total_variance * total_variance) / sums
        )
        grad_value = grad_log_share / (share * sums[:, self.rows])

        beta, reliability, cv = draws["beta"], draws["reliability"], draws["spread"]
        x_weights, p_weights = beta * reliability, beta * (1 - reliability)
        reading_index = (self.rows, self.end_uses)
        grad_xx, grad_xp, grad_pp = np.hsplit((grad_total_variance / sums**2) @ self._squares, 3)
        half_grad_x = grad_xx * x_weights + grad_xp * p_weights / 2
        half_grad_p = grad_xp * x_weights / 2 + grad_pp * p_weights
        grad_x = (
            grad_sums @ self._x
            + (grad_value * self._x[reading_index]) @ self._end_use_indicator
            + 2 * cv**2 * half_grad_x
        )
        grad_p = (
            grad_sums @ self._p
            + (grad_value * self._p[reading_index]) @ self._end_use_indicator
            + 2 * cv**2 * half_grad_p
        )
        return density.sum(axis=1), {
            "beta": grad_p + (grad_x - grad_p) * reliability,
            "reliability": (grad_x - grad_p) * beta,
            "spread": 2 * cv * (grad_cv_squared + half_grad_x * x_weights + half_grad_p * p_weights),
        }

    def _compute_moments(
        self, draws: ParameterDraws
    ) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
        """Return Σm for each home, s and c² for each reading, and Q for each home. Axis 0 is draws."""
        x_weights = draws["beta"] * draws["reliability"]
        p_weights = draws["beta"] - x_weights
        cv_squared = draws["spread"] ** 2
        reading_index = (self.rows, self.end_uses)
        sums = x_weights @ self._x.T + p_weights @ self._p.T
        values = (
            x_weights[:, self.end_uses] * self._x[reading_index]
            + p_weights[:, self.end_uses] * self._p[reading_index]
        )
        variances = (
            np.hstack(
                [cv_squared * x_weights**2, cv_squared * x_weights * p_weights, cv_squared * p_weights**2]
            )
            @ self._squares.T
        )
        return sums, values / sums[:, self.rows], cv_squared[:, self.end_uses], variances / sums**2

    def _compute_mean_and_variance(
        self, share: FloatArray, cv_squared: FloatArray, total_variance: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        mean = share * np.exp(total_variance - cv_squared * share) + self.offsets
        return mean, cv_squared * (1 - 2 * share) + total_variance + METER_ERROR**2
