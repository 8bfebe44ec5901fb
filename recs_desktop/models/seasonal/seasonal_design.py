"""The coefficients of the share likelihood: fourteen global ones, and the terms of twelve sums in each home.

Each sum is linear in its terms' coefficients, as in a regression. The log likelihood is nearly quadratic in
the coefficients even where the underlying parameters are confounded, which the built-in sampler relies on.

In Model IV's notation, m is an end use's calibrated value and c its coefficient of variation. m is linear in
the estimate x and in p, the prediction of x from ownership and home size.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recs_desktop.core.arrays import BoolArray, FloatArray, IndexArray
from recs_desktop.models.model import ParameterDraws
from recs_desktop.models.weather_response.priors import DAILY_NOISE, DAILY_RESPONSE, SUMMER_SHARE
from recs_desktop.models.weather_response.shapes import LoadShape

# Indices of a home's sums over its end uses. First the sum of m, then of m times the loadings on heating,
# cooling, temperature anomaly, daylight and summer.
SUM_TOTAL, SUM_LOADINGS = 0, slice(1, 6)
# Then the sum of (c m)², of that times the two modes' weights, and of that times their three products.
SUM_VARIANCE, SUM_COVARIANCES, SUM_PRODUCTS = 6, slice(7, 9), slice(9, 12)
SUM_COUNT = SUM_PRODUCTS.stop

# Indices of the global coefficients, which come first. They are scaled to similar posterior sds.
GLOBAL_BALANCE, GLOBAL_SMOOTHING, GLOBAL_BALANCE_SD, GLOBAL_UNREPORTED_VARIANCE = (
    slice(start, start + 2) for start in range(0, 8, 2)
)
GLOBAL_LOG_NOISE, GLOBAL_AUTOCORRELATION, GLOBAL_HOME_VARIANCE, GLOBAL_SLOPE_SD = range(8, 12)
GLOBAL_LOG_DAILY_RESPONSE, GLOBAL_LOG_DAILY_NOISE = 12, 13
GLOBAL_COUNT = 14
TEMPERATURE_UNIT, SHARE_UNIT = 10.0, 0.1
"""The units of the global coefficients that are temperatures (°F) and shares of a home's use."""
MIN_BILL_NOISE = 0.02

_LOADING_GROUPS = ("unreported", "summer_share", "warmth", "darkness")
_DAILY_GROUPS = {"daily_response": GLOBAL_LOG_DAILY_RESPONSE, "daily_noise": GLOBAL_LOG_DAILY_NOISE}


@dataclass(frozen=True, eq=False)
class SeasonalDesign:
    """The terms of the sums. Each is an annual coefficient times a loading times a feature of the home.

    The annual coefficients are Model IV's. They multiply the features x and p in m, and the features x², xp
    and p² in (c m)².
    """

    shapes: tuple[LoadShape, ...]
    present_end_uses: IndexArray
    """The indices of the end uses that at least one home has."""
    balance_points: FloatArray
    """(2,): the prior means in °F, which are the origin of the weather basis's offsets."""
    minor_shapes: tuple[LoadShape, ...]
    """The shapes that the groups `warmth` and `darkness` are for."""

    @cached_property
    def _term_table(self) -> IndexArray:
        """(4, terms): each term's indices of sum, feature, end use and loading.

        Loading 0 is the constant 1, and the others are the parameters of `_LOADING_GROUPS` in order.
        """
        minor_shapes = self.minor_shapes
        rows = []
        for end_use in self.present_end_uses:
            shape = self.shapes[end_use]
            modes = [
                mode for mode in range(2) if self.is_single_mode[mode, end_use] or self.is_dual_mode[end_use]
            ]
            mean_terms = [(SUM_TOTAL, 0), *((1 + mode, 0) for mode in modes)]
            if shape == LoadShape.LEARNED:
                mean_terms += [(1, 0), (2, 0), (1, 1), (2, 2)]
            if shape in minor_shapes:
                warmth_loading = 4 + minor_shapes.index(shape)
                mean_terms += [(3, warmth_loading), (4, warmth_loading + len(minor_shapes))]
            if shape == LoadShape.SUMMER:
                mean_terms.append((5, 3))
                modes = [1]
            variance_sums = [SUM_VARIANCE, *(SUM_COVARIANCES.start + mode for mode in modes)]
            variance_sums += {SUM_PRODUCTS.start + first + second for first in modes for second in modes}
            rows += [
                (sum_index, feature, end_use, loading)
                for sum_index, loading in mean_terms
                for feature in (0, 1)
            ]
            rows += [(sum_index, feature, end_use, 0) for sum_index in variance_sums for feature in (2, 3, 4)]
        return np.array(sorted(rows)).T

    @cached_property
    def is_single_mode(self) -> BoolArray:
        """(2, end uses): whether the load shape is heating alone, and whether it is cooling alone."""
        return np.array(
            [[shape == mode for shape in self.shapes] for mode in (LoadShape.HEATING, LoadShape.COOLING)]
        )

    @cached_property
    def is_dual_mode(self) -> BoolArray:
        return np.array([shape == LoadShape.HEATING_AND_COOLING for shape in self.shapes])

    @cached_property
    def is_learned(self) -> BoolArray:
        return np.array([shape == LoadShape.LEARNED for shape in self.shapes])

    @cached_property
    def is_summer(self) -> BoolArray:
        return np.array([shape == LoadShape.SUMMER for shape in self.shapes])

    @cached_property
    def minor_shape_indicator(self) -> FloatArray:
        """(minor shapes, end uses): 1 where the end use has that shape."""
        return np.array([[shape == minor for shape in self.shapes] for minor in self.minor_shapes], float)

    @cached_property
    def term_slices(self) -> list[slice]:
        """The range of terms of each sum."""
        edges = np.searchsorted(self._term_table[0], np.arange(SUM_COUNT + 1))
        return list(map(slice, edges[:-1], edges[1:], strict=True))

    def compute_fixed_weights(self, degree_day_shares: FloatArray) -> FloatArray:
        """Return the loadings on heating and cooling that no parameter changes, (2, homes, end uses).

        `degree_day_shares` (2, homes) divides the end uses that both heat and cool.
        """
        return self.is_single_mode[:, None, :] + self.is_dual_mode * degree_day_shares[..., None]

    def compute_deviation_weights(self, degree_day_shares: FloatArray) -> FloatArray:
        """Return the loadings (2, homes, end uses) of a home's deviation from its calibrated values.

        They add the summer end uses to `compute_fixed_weights`, because one home's bills cannot distinguish
        extra summer use from extra cooling.
        """
        return (
            self.compute_fixed_weights(degree_day_shares)
            + np.outer([0, SUMMER_SHARE], self.is_summer)[:, None]
        )

    def build_matrix(
        self,
        x: FloatArray,
        p: FloatArray,
        degree_day_shares: FloatArray,
        fixed_shares: FloatArray,
        exposure: FloatArray,
    ) -> FloatArray:
        """Return the design matrix (terms, homes).

        `x` and `p` are (homes, end uses). The others are (2, homes), and the last two come from
        `SeasonalData.compute_exposure`.
        """
        sum_index, feature, end_use, loading = self._term_table
        heating, cooling = self.compute_deviation_weights(degree_day_shares)
        mean_weights = (
            self.compute_fixed_weights(degree_day_shares) + self.is_learned * fixed_shares[..., None]
        )
        ones = np.ones_like(x)
        mean_factors = [ones, *mean_weights, ones, ones, ones]
        variance_factors = [ones, heating, cooling, heating**2, heating * cooling, cooling**2]
        weights = np.array([*mean_factors, *variance_factors])[sum_index, :, end_use]
        for mode in range(2):
            weights[loading == 1 + mode] = exposure[mode]
        return weights * np.array([x, p, x * x, x * p, p * p])[feature, :, end_use]

    def compute_coefficients(self, draws: ParameterDraws) -> FloatArray:
        """Return the global coefficients followed by those of the terms, (draws, coefficients)."""
        ones = np.ones_like(draws["bill_noise"])
        global_coefficients = (
            (draws["balance_point"] - self.balance_points) / TEMPERATURE_UNIT,
            draws["rounding"] / TEMPERATURE_UNIT**2,
            draws["balance_spread"] / TEMPERATURE_UNIT,
            (draws["shape_spread"] / SHARE_UNIT) ** 2,
            np.log(draws["bill_noise"] ** 2 + MIN_BILL_NOISE**2) / 2,
            draws["persistence"],
            draws["home_spread"] ** 2,
            draws["warmth_spread"] / SHARE_UNIT,
            # A fit without daily reads can be applied to homes that have them.
            np.log(draws.get("daily_response", DAILY_RESPONSE * ones)),
            np.log(draws.get("daily_noise", DAILY_NOISE * ones)),
        )
        annual_coefficients = _compute_annual_coefficients(draws)[:, self._annual_indices]
        return np.hstack([*global_coefficients, annual_coefficients * self._gather_loadings(draws)])

    def backpropagate(self, draws: ParameterDraws, gradient: FloatArray) -> ParameterDraws:
        """Convert `gradient` (draws, coefficients) to the gradient in each parameter group at `draws`."""
        noise = draws["bill_noise"]
        grad_terms = gradient[:, GLOBAL_COUNT:]
        to_annual, to_loadings = self._scatter_matrices
        annual_coefficients = _compute_annual_coefficients(draws)[:, self._annual_indices]
        grad_loadings = (grad_terms * annual_coefficients) @ to_loadings
        return {
            "balance_point": gradient[:, GLOBAL_BALANCE] / TEMPERATURE_UNIT,
            "rounding": gradient[:, GLOBAL_SMOOTHING] / TEMPERATURE_UNIT**2,
            "balance_spread": gradient[:, GLOBAL_BALANCE_SD] / TEMPERATURE_UNIT,
            "shape_spread": gradient[:, GLOBAL_UNREPORTED_VARIANCE]
            * 2
            * draws["shape_spread"]
            / SHARE_UNIT**2,
            "bill_noise": gradient[:, [GLOBAL_LOG_NOISE]] * noise / (noise**2 + MIN_BILL_NOISE**2),
            "persistence": gradient[:, [GLOBAL_AUTOCORRELATION]],
            "home_spread": gradient[:, [GLOBAL_HOME_VARIANCE]] * 2 * draws["home_spread"],
            "warmth_spread": gradient[:, [GLOBAL_SLOPE_SD]] / SHARE_UNIT,
            "unreported": grad_loadings[:, 1:3],
            "summer_share": grad_loadings[:, 3:4],
            "warmth": grad_loadings[:, 4 : -len(self.minor_shapes)],
            "darkness": grad_loadings[:, -len(self.minor_shapes) :],
            **{
                name: gradient[:, [index]] / draws[name]
                for name, index in _DAILY_GROUPS.items()
                if name in draws
            },
            **_backpropagate_annual(draws, (grad_terms * self._gather_loadings(draws)) @ to_annual),
        }

    @cached_property
    def unique_indices(self) -> tuple[IndexArray, IndexArray]:
        """The first index of each distinct coefficient, and the inverse mapping. Several sums share some."""
        keys = np.r_[
            np.arange(-GLOBAL_COUNT, 0), self._annual_indices + 5 * len(self.shapes) * self._term_table[3]
        ]
        _, first_indices, inverse_indices = np.unique(keys, return_index=True, return_inverse=True)
        return first_indices, inverse_indices

    @cached_property
    def _annual_indices(self) -> IndexArray:
        return self._term_table[1] * len(self.shapes) + self._term_table[2]

    @cached_property
    def _scatter_matrices(self) -> tuple[FloatArray, FloatArray]:
        to_annual = np.eye(5 * len(self.shapes))[self._annual_indices]
        to_loadings = np.eye(4 + 2 * len(self.minor_shapes))[self._term_table[3]]
        return to_annual, to_loadings

    def _gather_loadings(self, draws: ParameterDraws) -> FloatArray:
        ones = np.ones((len(draws["warmth"]), 1))
        return np.hstack([ones, *(draws[name] for name in _LOADING_GROUPS)])[:, self._term_table[3]]


def _compute_annual_coefficients(draws: ParameterDraws) -> FloatArray:
    """Return the coefficients of x, p, x², xp and p², (draws, 5 × end uses)."""
    x_coefficients = draws["beta"] * draws["reliability"]
    p_coefficients = draws["beta"] - x_coefficients
    variance = draws["spread"] ** 2
    return np.hstack(
        [
            x_coefficients,
            p_coefficients,
            variance * x_coefficients**2,
            2 * variance * x_coefficients * p_coefficients,
            variance * p_coefficients**2,
        ]
    )


def _backpropagate_annual(draws: ParameterDraws, gradient: FloatArray) -> ParameterDraws:
    """Convert `gradient` in `_compute_annual_coefficients` to the gradient in its parameter groups."""
    beta, reliability, cv = draws["beta"], draws["reliability"], draws["spread"]
    x_coefficients, p_coefficients = beta * reliability, beta * (1 - reliability)
    grad_x, grad_p, grad_xx, grad_xp, grad_pp = gradient.reshape(len(gradient), 5, -1).swapaxes(0, 1)
    quadratic_x = grad_xx * x_coefficients + grad_xp * p_coefficients
    quadratic_p = grad_xp * x_coefficients + grad_pp * p_coefficients
    total_grad_x, total_grad_p = grad_x + 2 * cv**2 * quadratic_x, grad_p + 2 * cv**2 * quadratic_p
    return {
        "beta": total_grad_x * reliability + total_grad_p * (1 - reliability),
        "reliability": (total_grad_x - total_grad_p) * beta,
        "spread": 2 * cv * (quadratic_x * x_coefficients + quadratic_p * p_coefficients),
    }
