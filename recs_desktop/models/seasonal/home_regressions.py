"""The likelihood of each home's bills given its annual total, with its random effects integrated out.

As shares of the year, a home's bills are a regression on eight basis functions. Six coefficients are random
effects: a base load level with a flat prior, the heating and cooling shares, the shifts of the two balance
points, and a temperature slope. Without that slope, heating and cooling would broaden to absorb it. The noise
is AR(1), and daily reads add the independent rows of `reads.contrasts`. The marginal distribution is
Student's t. Eliminating the random effects from the cross-products gives the density, their conditional means
and the gradient. Arrays end in (draws, homes).
"""

from functools import cached_property

import numpy as np
import scipy

from recs_desktop.core.arrays import FloatArray
from recs_desktop.models.seasonal.bill_statistics import COLUMN_COUNT, OBSERVED_COLUMN, BillStatistics
from recs_desktop.models.seasonal.seasonal_design import (
    GLOBAL_AUTOCORRELATION,
    GLOBAL_BALANCE,
    GLOBAL_BALANCE_SD,
    GLOBAL_COUNT,
    GLOBAL_HOME_VARIANCE,
    GLOBAL_LOG_DAILY_NOISE,
    GLOBAL_LOG_DAILY_RESPONSE,
    GLOBAL_LOG_NOISE,
    GLOBAL_SLOPE_SD,
    GLOBAL_SMOOTHING,
    GLOBAL_UNREPORTED_VARIANCE,
    SHARE_UNIT,
    TEMPERATURE_UNIT,
)
from recs_desktop.models.seasonal.share_moments import ShareMoments, apply_matrices, compute_inner_products
from recs_desktop.models.weather_response import weather_basis

DEGREES_OF_FREEDOM = 5
# The regression's columns. A shift's column is the basis function's derivative in the balance point, per
# 10 °F. The minor shape columns are temperature anomaly, which the slope shares, daylight and summer.
LEVEL_COLUMN = 0
SHARE_COLUMNS = slice(1, 3)
SHIFT_COLUMNS = slice(3, 5)
SLOPE_COLUMN = 5
MINOR_SHAPE_COLUMNS = slice(5, 8)
RESPONSE_COLUMN = 8
# The coefficients of the first columns are the random effects.
EFFECT_COUNT = SLOPE_COLUMN + 1
REGRESSION_COLUMN_COUNT = RESPONSE_COLUMN + 1
_PRIOR_MEAN_COLUMNS = np.r_[SHARE_COLUMNS, MINOR_SHAPE_COLUMNS]
# The regression's columns that no parameter changes, and the columns of `BillStatistics` that they copy.
_COPIED_COLUMNS = np.r_[LEVEL_COLUMN, MINOR_SHAPE_COLUMNS, RESPONSE_COLUMN]
_SOURCE_COLUMNS = np.array([weather_basis.BASE_LOAD, *weather_basis.MINOR_COLUMNS, OBSERVED_COLUMN])
# A home whose expected share is near 0 may still heat or cool, with a shifted balance point.
MIN_SHIFTED_SHARE = 0.01


def compute_column_weights(global_coefficients: FloatArray, derivative: int = 0) -> FloatArray:
    """Return the map from the columns of `BillStatistics` to the regression's columns.

    `global_coefficients` is (coefficients, draws, 1), and the result is (regression columns, draws,
    statistics columns). With `derivative` 1, it is differentiated in the balance points.
    """
    offsets = TEMPERATURE_UNIT * global_coefficients[GLOBAL_BALANCE, :, 0]
    # Smoothing a function over balance points with variance v adds v / 2 times its second derivative.
    smoothing = TEMPERATURE_UNIT**2 / 2 * global_coefficients[GLOBAL_SMOOTHING]
    knots = weather_basis.compute_knot_weights(offsets, 4)[derivative:]
    weights = np.zeros(
        (REGRESSION_COLUMN_COUNT, global_coefficients.shape[1], COLUMN_COUNT), global_coefficients.dtype
    )
    for mode, knot_columns in enumerate((weather_basis.HEATING, weather_basis.COOLING)):
        weights[SHARE_COLUMNS.start + mode, :, knot_columns] = (
            knots[0, mode] + smoothing[mode] * knots[2, mode]
        )
        weights[SHIFT_COLUMNS.start + mode, :, knot_columns] = TEMPERATURE_UNIT * knots[1, mode]
    if not derivative:
        weights[_COPIED_COLUMNS, :, _SOURCE_COLUMNS] = 1.0
    return weights


class HomeRegressions:
    """The regressions of a batch of homes under a batch of draws."""

    def __init__(
        self,
        coefficients: FloatArray,
        statistics: BillStatistics,
        term_slices: list[slice],
        sum_offsets: FloatArray | None = None,
    ) -> None:
        """`coefficients` (draws, coefficients) and `term_slices` come from `SeasonalDesign`.

        `sum_offsets` (sums, draws, 1) are added to every home's sums, for finite differences.
        """
        coefficients = coefficients.astype(statistics.design_matrix.dtype, copy=False)
        self._statistics = statistics
        self._term_slices = term_slices
        self.global_coefficients = global_coefficients = coefficients[:, :GLOBAL_COUNT].T[..., None]
        terms = coefficients[:, GLOBAL_COUNT:]
        sums = np.array(
            [terms[:, term_slice] @ statistics.design_matrix[term_slice] for term_slice in term_slices]
        )
        if sum_offsets is not None:
            sums += sum_offsets
        self.moments = moments = ShareMoments(
            sums, global_coefficients, statistics.climate_severity, statistics.has_total
        )

        (heating_variance, cross_covariance), (_, cooling_variance) = moments.covariance
        self._determinant = heating_variance * cooling_variance - cross_covariance**2
        self.precision = (
            np.array([[cooling_variance, -cross_covariance], [-cross_covariance, heating_variance]])
            / self._determinant
        )
        """(2, 2, draws, homes): the prior precision of the heating and cooling shares."""
        self._squared_shares = moments.loadings[:2] ** 2 + MIN_SHIFTED_SHARE**2
        self._shift_variance = global_coefficients[GLOBAL_BALANCE_SD] ** 2 * self._squared_shares

        self._products = products = self._compute_weighted_products()
        self._prior_mean = np.concatenate([moments.mean, moments.loadings[2:]])
        """The prior means of the coefficients of `_PRIOR_MEAN_COLUMNS`."""
        residual_products = products[RESPONSE_COLUMN] - np.einsum(
            "i...,ij...->j...", moments.mean, products[SHARE_COLUMNS]
        )
        residual_products -= np.einsum(
            "i...,ij...->j...", moments.loadings[2:], products[MINOR_SHAPE_COLUMNS]
        )
        self._system = system = np.empty((EFFECT_COUNT + 1, EFFECT_COUNT + 1, *sums.shape[1:]), sums.dtype)
        system[:EFFECT_COUNT, :EFFECT_COUNT] = products[:EFFECT_COUNT, :EFFECT_COUNT]
        system[EFFECT_COUNT, :EFFECT_COUNT] = residual_products[:EFFECT_COUNT]
        system[:EFFECT_COUNT, EFFECT_COUNT] = residual_products[:EFFECT_COUNT]
        mean_product = compute_inner_products(self._prior_mean, residual_products[_PRIOR_MEAN_COLUMNS])
        system[EFFECT_COUNT, EFFECT_COUNT] = residual_products[RESPONSE_COLUMN] - mean_product
        system[LEVEL_COLUMN, LEVEL_COLUMN] += statistics.bill_counts == 0
        system[SHARE_COLUMNS, SHARE_COLUMNS] += self.precision
        for mode, column in enumerate(range(SHIFT_COLUMNS.start, SHIFT_COLUMNS.stop)):
            system[column, column] += 1 / self._shift_variance[mode]
        self._slope_variance = (SHARE_UNIT * global_coefficients[GLOBAL_SLOPE_SD]) ** 2
        system[SLOPE_COLUMN, SLOPE_COLUMN] += 1 / self._slope_variance
        self._residual_products = residual_products
        self._pivots = _eliminate_random_effects(system)
        self.squared_distance = np.maximum(system[EFFECT_COUNT, EFFECT_COUNT], 0.0)
        """The squared Mahalanobis distance of the bills from their prior mean."""
        self._dimensions = np.maximum(statistics.bill_counts - 1, 0) + statistics.contrast_counts

    def _compute_weighted_products(self) -> FloatArray:
        """Return the cross-products under the noise's precision, (columns, columns, draws, homes)."""
        rho = self.global_coefficients[GLOBAL_AUTOCORRELATION]
        products = self._statistics.cross_products
        self._innovation_precision = np.exp(-2 * self.global_coefficients[GLOBAL_LOG_NOISE]) / (1 - rho**2)
        powers = np.arange(3, dtype=products.dtype)
        contrast_weights = np.exp(
            -2 * self.global_coefficients[GLOBAL_LOG_DAILY_NOISE]
            - powers * self.global_coefficients[GLOBAL_LOG_DAILY_RESPONSE]
        )
        bill_weights = self._innovation_precision * rho**powers
        self._product_weights = np.hstack([bill_weights, contrast_weights])[:, : len(products)]
        self._column_weights = weights = compute_column_weights(self.global_coefficients)
        draw_count, home_count = weights.shape[1], products.shape[-1]
        weighted_products = np.empty(
            (REGRESSION_COLUMN_COUNT, REGRESSION_COLUMN_COUNT, draw_count, home_count), products.dtype
        )
        # The rows of `weights` for heating and cooling read only that mode's knots, and the others copy one
        # column. Working by blocks takes a quarter of the arithmetic of the dense product.
        for mode, knot_columns in enumerate((weather_basis.HEATING, weather_basis.COOLING)):
            rows = slice(SHARE_COLUMNS.start + mode, SHIFT_COLUMNS.stop, 2)
            left = self._product_weights[:, :, None] * weights[rows, :, None, knot_columns]
            knot_products = products[:, knot_columns].reshape(-1, COLUMN_COUNT * home_count)
            left_products = left.reshape(2 * draw_count, -1) @ knot_products
            np.matmul(
                weights.swapaxes(0, 1),
                left_products.reshape(2, draw_count, COLUMN_COUNT, home_count),
                out=weighted_products[rows].swapaxes(1, 2),
            )
            weighted_products[_COPIED_COLUMNS, rows] = weighted_products[rows, _COPIED_COLUMNS].swapaxes(0, 1)
        source_products = np.moveaxis(products, 0, 2)[np.ix_(_SOURCE_COLUMNS, _SOURCE_COLUMNS)]
        weighted_products[np.ix_(_COPIED_COLUMNS, _COPIED_COLUMNS)] = self._product_weights @ source_products
        return weighted_products

    def compute_log_densities(self) -> FloatArray:
        """Return the log densities (draws, homes), up to a constant for each home."""
        statistics = self._statistics
        coefficients = self.global_coefficients
        log_determinants = np.log(
            self._pivots[SHARE_COLUMNS].prod(axis=0) * self._determinant * self._pivots[LEVEL_COLUMN]
        )
        log_determinants += np.log(
            (self._pivots[SHIFT_COLUMNS] * self._shift_variance).prod(axis=0)
            * self._pivots[SLOPE_COLUMN]
            * self._slope_variance
        )
        log_determinants += statistics.bill_counts * 2 * coefficients[GLOBAL_LOG_NOISE]
        log_determinants += statistics.consecutive_counts * np.log1p(
            -(coefficients[GLOBAL_AUTOCORRELATION] ** 2)
        )
        log_contrast_scale = coefficients[GLOBAL_LOG_DAILY_RESPONSE] + coefficients[GLOBAL_LOG_DAILY_NOISE]
        log_determinants += statistics.contrast_counts * 2 * log_contrast_scale
        log_kernels = (DEGREES_OF_FREEDOM + self._dimensions) * np.log1p(
            self.squared_distance / (DEGREES_OF_FREEDOM - 2)
        )
        return -0.5 * (log_determinants + log_kernels)

    def compute_log_normalizers(self) -> FloatArray:
        """Return the constants (homes,) of Student's t that `compute_log_densities` omits."""
        half_degrees = DEGREES_OF_FREEDOM / 2
        half_dimensions = self._dimensions.astype(float) / 2
        log_gamma_ratio = scipy.special.gammaln(half_degrees + half_dimensions)
        log_gamma_ratio -= scipy.special.gammaln(half_degrees)
        return log_gamma_ratio - half_dimensions * np.log(np.pi * (DEGREES_OF_FREEDOM - 2))

    @cached_property
    def random_effects(self) -> FloatArray:
        """(6, draws, homes): the conditional means of the random effects, minus their prior means."""
        factor = self._system
        solution = factor[:EFFECT_COUNT, EFFECT_COUNT].copy()
        for row in range(EFFECT_COUNT - 2, -1, -1):
            solution[row] -= compute_inner_products(factor[row, row + 1 : EFFECT_COUNT], solution[row + 1 :])
        return solution

    @cached_property
    def random_effect_covariance(self) -> FloatArray:
        """(6, 6, draws, homes): the conditional covariance of the random effects under normal noise."""
        factor = self._system
        inverse = np.empty_like(factor[:EFFECT_COUNT, :EFFECT_COUNT])
        inverse[-1, -1] = 1 / self._pivots[-1]
        for row in range(EFFECT_COUNT - 2, -1, -1):
            trailing = slice(row + 1, EFFECT_COUNT)
            inverse[row, trailing] = inverse[trailing, row] = -apply_matrices(
                inverse[trailing, trailing], factor[row, trailing]
            )
            inverse[row, row] = 1 / self._pivots[row] - compute_inner_products(
                factor[row, trailing], inverse[row, trailing]
            )
        return inverse

    @cached_property
    def relative_precision(self) -> FloatArray:
        """(draws, homes): the conditional mean of a home's precision factor, low for erratic bills."""
        return (DEGREES_OF_FREEDOM + self._dimensions) / (DEGREES_OF_FREEDOM - 2 + self.squared_distance)

    @cached_property
    def share_score(self) -> FloatArray:
        """(2, draws, homes): times a variable's covariance with the two shares, its conditional shift."""
        return apply_matrices(self.precision, self.random_effects[SHARE_COLUMNS])

    @cached_property
    def share_information(self) -> FloatArray:
        """(2, 2, draws, homes): its quadratic form in such covariances is the variance explained."""
        scaled = np.einsum(
            "ij...,jk...->ik...", self.precision, self.random_effect_covariance[SHARE_COLUMNS, SHARE_COLUMNS]
        )
        return self.precision - np.einsum("ij...,jk...->ik...", scaled, self.precision)

    def compute_gradient(self) -> FloatArray:
        """Return the gradient (draws, coefficients) of the log densities' sum over the homes."""
        grad_globals, grad_sums = self.compute_partial_gradients()
        grad_terms = (
            grad_sum @ self._statistics.design_matrix[term_slice].T
            for grad_sum, term_slice in zip(grad_sums, self._term_slices, strict=True)
        )
        return np.hstack([grad_globals.T, *grad_terms])

    def compute_partial_gradients(self) -> tuple[FloatArray, FloatArray]:
        """Return the gradients in the global coefficients and in each home's sums.

        The shapes are (global coefficients, draws) and (sums, draws, homes).
        """
        effects = self.random_effects
        weight = self.relative_precision
        score = self.share_score
        moments = self.moments
        grad_globals = np.empty((GLOBAL_COUNT, effects.shape[1]), effects.dtype)

        shift_squares = (
            np.einsum("ii...->i...", self.random_effect_covariance)[SHIFT_COLUMNS]
            + weight * effects[SHIFT_COLUMNS] ** 2
        )
        grad_log_shift = (shift_squares / self._shift_variance - 1) / 2
        grad_globals[GLOBAL_BALANCE_SD] = (
            2 * grad_log_shift.sum(axis=-1) / self.global_coefficients[GLOBAL_BALANCE_SD, :, 0]
        )
        grad_log_slope = (
            self.random_effect_covariance[SLOPE_COLUMN, SLOPE_COLUMN] + weight * effects[SLOPE_COLUMN] ** 2
        ) / self._slope_variance - 1
        grad_globals[GLOBAL_SLOPE_SD] = (
            grad_log_slope.sum(axis=-1) / self.global_coefficients[GLOBAL_SLOPE_SD, :, 0]
        )
        grad_minor = self._residual_products[MINOR_SHAPE_COLUMNS] - apply_matrices(
            self._products[MINOR_SHAPE_COLUMNS, :EFFECT_COUNT], effects
        )
        grad_shares = 2 * grad_log_shift * moments.loadings[:2] / self._squared_shares
        grad_mean = weight * score
        grad_covariance = (grad_mean[:, None] * score - self.share_information) / 2
        grad_sums, grad_globals[GLOBAL_HOME_VARIANCE], grad_globals[GLOBAL_UNREPORTED_VARIANCE] = (
            moments.backpropagate(
                grad_mean, grad_covariance, np.concatenate([grad_shares, weight * grad_minor])
            )
        )
        self._backpropagate_products(grad_globals)
        return grad_globals, grad_sums

    def _backpropagate_products(self, grad_globals: FloatArray) -> None:
        """Fill the rows of `grad_globals` whose coefficients act through the cross-products."""
        statistics = self._statistics
        weights = self._column_weights
        rho = self.global_coefficients[GLOBAL_AUTOCORRELATION, :, 0]
        residual = np.zeros_like(self._residual_products)
        residual[:EFFECT_COUNT] = -self.random_effects
        residual[RESPONSE_COLUMN] = 1.0
        residual[_PRIOR_MEAN_COLUMNS] -= self._prior_mean
        # Minus twice the gradient in the weighted products.
        outer = (self.relative_precision * residual)[:, None] * residual
        outer[:EFFECT_COUNT, :EFFECT_COUNT] += self.random_effect_covariance
        draw_count, product_count = self._product_weights.shape
        left_products = weights.transpose(1, 2, 0) @ outer.swapaxes(1, 2)
        traces = (
            left_products.reshape(REGRESSION_COLUMN_COUNT * draw_count, -1)
            @ statistics.cross_products.reshape(product_count * COLUMN_COUNT, -1).T
        )
        traces = traces.reshape(REGRESSION_COLUMN_COUNT, draw_count, product_count, COLUMN_COUNT)

        grad_product_weights = -0.5 * np.einsum("idpc,idc->dp", traces, weights)
        grad_log_weights = np.zeros((6, draw_count))
        grad_log_weights[:product_count] = (grad_product_weights * self._product_weights).T
        contrast_count = statistics.contrast_counts.sum()
        grad_globals[GLOBAL_LOG_DAILY_NOISE] = -2 * grad_log_weights[3:].sum(axis=0) - contrast_count
        grad_globals[GLOBAL_LOG_DAILY_RESPONSE] = -np.arange(3) @ grad_log_weights[3:] - contrast_count
        grad_log_scale = grad_log_weights[:3].sum(axis=0)
        grad_globals[GLOBAL_LOG_NOISE] = -2 * grad_log_scale - statistics.bill_counts.sum()
        grad_globals[GLOBAL_AUTOCORRELATION] = (
            (2 * grad_log_scale + statistics.consecutive_counts.sum()) * rho / (1 - rho**2)
        )
        grad_globals[GLOBAL_AUTOCORRELATION] += self._innovation_precision[:, 0] * (
            grad_product_weights[:, 1] + 2 * rho * grad_product_weights[:, 2]
        )

        grad_weights = -np.einsum("idpc,dp->idc", traces, self._product_weights)
        grad_by_column = (grad_weights * compute_column_weights(self.global_coefficients, 1)).sum(axis=-1)
        offsets = TEMPERATURE_UNIT * self.global_coefficients[GLOBAL_BALANCE, :, 0]
        grad_globals[GLOBAL_BALANCE] = (
            TEMPERATURE_UNIT
            * (grad_by_column[SHARE_COLUMNS] + grad_by_column[SHIFT_COLUMNS])
            * (abs(offsets) < weather_basis.MAX_OFFSET)
        )
        second_derivatives = weather_basis.compute_knot_weights(offsets, 3)[2]
        for mode, knot_columns in enumerate((weather_basis.HEATING, weather_basis.COOLING)):
            grad_smoothing = (
                grad_weights[SHARE_COLUMNS.start + mode, :, knot_columns] * second_derivatives[mode]
            ).sum(axis=-1)
            grad_globals[GLOBAL_SMOOTHING.start + mode] = TEMPERATURE_UNIT**2 / 2 * grad_smoothing


def _eliminate_random_effects(system: FloatArray) -> FloatArray:
    """Eliminate all rows of `system` (7, 7, draws, homes) but the last, in place, and return the pivots.

    In the factorisation LDLᵀ, the pivots are D, and Lᵀ is left above the diagonal.
    """
    for row in range(EFFECT_COUNT):
        upper_row = system[row, row + 1 :]
        multipliers = upper_row / system[row, row]
        system[row + 1 :, row + 1 :] -= multipliers[:, None] * upper_row
        upper_row[...] = multipliers
    return np.einsum("ii...->i...", system)[:EFFECT_COUNT]
