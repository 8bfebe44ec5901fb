"""The regression of each area's sales on its weather, which reduces them to two shares of the study year.

They are the shares of the use that follows cold and hot weather. In logs, a month's sales per day are

    log((1 − lag) u[month] + lag u[month − 1]) + year effect + calendar-month effect + AR(1) noise,

where u is base load plus the two shares times the basis functions at the area's own balance points.
"""

from dataclasses import dataclass, replace

import numpy as np

from recs_desktop.core.arrays import FloatArray, IndexArray
from recs_desktop.core.cache import memoize_on_instance
from recs_desktop.models.weather_response import weather_basis
from recs_desktop.models.weather_response.weather_basis import WeatherBasis
from recs_desktop.schema.sales import Sales

# The coefficients of an area. The offsets are those of its balance points from their prior means, in °F.
SHARES, OFFSETS, LAG = slice(0, 2), slice(2, 4), 4
LAG_MEAN, LAG_SD = 0.15, 0.15
"""The weight of the previous month's use, since sales are often booked when meters are read."""
SHARED_OFFSET_SD, MODE_OFFSET_SD = 4.0, 3.0
"""An area's mean temperature may differ from that at its homes, which moves both balance points together."""
HOME_BALANCE_SD = 5.0
"""The sd in °F of the balance points and local temperatures of an area's homes, which smooths the basis."""
NOISE_SD, NOISE_PRIOR_MONTHS, NOISE_AUTOCORRELATION = 0.03, 8, 0.1
SEASONAL_NOISE_RATIO = 1.0
"""The sd of the calendar-month effects, as a multiple of the noise's."""
OUTLIER_THRESHOLD = 4.0
STEP_COUNTS = (12, 6, 4)

PRIOR_MEAN = np.array([0.2, 0.1, 0.0, 0.0, LAG_MEAN])
PRIOR_COVARIANCE = np.diag([1.0, 0.5**2, MODE_OFFSET_SD**2, MODE_OFFSET_SD**2, LAG_SD**2])
PRIOR_COVARIANCE[OFFSETS, OFFSETS] += SHARED_OFFSET_SD**2
_PRIOR_PRECISION = np.linalg.inv(PRIOR_COVARIANCE)
_STEP_FRACTIONS = np.array([1.0, 0.5, 0.2, 0.05, 0.0])
_LOWER_BOUNDS = np.array([-0.3, -0.2, -14.0, -14.0, -0.1])
_UPPER_BOUNDS = np.array([1.0, 1.0, 14.0, 14.0, 0.8])
# A variance that removes a year's level from the regression.
_DIFFUSE_VARIANCE = 1e6


@dataclass(frozen=True, eq=False)
class AreaResponses:
    """The estimates of every area. An area without sales has the prior's."""

    basis: WeatherBasis
    daily_means: FloatArray
    """(areas, months + 1, basis functions), from the month before the sales. The base load is 1."""
    coefficients: FloatArray
    """(areas, 5): the posterior mode."""
    covariance: FloatArray
    """(areas, 2, 2): that of the two shares."""
    minor_projections: FloatArray
    """(areas, 2, 3): the shares that the regression attributes to a unit of each minor basis function."""
    noise_sds: FloatArray
    """(areas,): in logs."""


def evaluate_curves(basis_values: FloatArray, offsets: FloatArray, order: int = 0) -> FloatArray:
    """Return the heating and cooling curves (…, periods, 2), or a derivative of `order` in `offsets`.

    `basis_values` is (…, periods, basis functions), and `offsets` (…, 2).
    """
    weights = weather_basis.compute_knot_weights(offsets, order + 1)[order]
    curves = [
        np.matvec(basis_values[..., knots], weights[..., mode, :])
        for mode, knots in enumerate((weather_basis.HEATING, weather_basis.COOLING))
    ]
    return np.stack(curves, axis=-1)


def apply_lag(values: FloatArray, lags: FloatArray) -> FloatArray:
    """Mix each month of `values` (…, months + 1, columns) with the previous one, weighted by `lags` (…)."""
    return values[..., 1:, :] - lags[..., None, None] * np.diff(values, axis=-2)


def predict_daily_sales(daily_means: FloatArray, coefficients: FloatArray) -> FloatArray:
    """Return the sales per day (…, months), as multiples of the study year's mean use."""
    excess = evaluate_curves(daily_means, coefficients[..., OFFSETS]) - 1
    daily_sales = 1 + np.matvec(apply_lag(excess, coefficients[..., LAG]), coefficients[..., SHARES])
    return daily_sales.clip(0.01)


def build_noise_correlation(months: IndexArray) -> FloatArray:
    """Return the covariance of the calendar-month effects and the noise, for a noise sd of 1."""
    distances = np.abs(months - months[:, None])
    seasonal = np.exp(-8 * np.sin(np.pi * distances / 12) ** 2)
    return NOISE_AUTOCORRELATION**distances + SEASONAL_NOISE_RATIO**2 * (seasonal + (distances % 12 == 0)) / 2


class _Regression:
    """The penalised generalised least squares problem of all areas, at given noise sds."""

    def __init__(self, daily_means: FloatArray, daily_sales: FloatArray, noise_sds: FloatArray) -> None:
        """`daily_sales` is (areas, months), with NaN for the months that are not used."""
        self.daily_means = daily_means
        is_used = np.isfinite(daily_sales)
        self.log_sales = np.nan_to_num(np.log(daily_sales))
        months = np.arange(is_used.shape[1])
        # Years start at the first month with sales, so that twelve consecutive months have one level.
        years = (months - is_used.any(axis=0).argmax()) // 12
        correlation = build_noise_correlation(months) + _DIFFUSE_VARIANCE * (years == years[:, None])
        is_pair_used = is_used[:, None] & is_used[..., None]
        precision = np.linalg.inv(np.where(is_pair_used, correlation, np.eye(len(months))))
        self.precision = precision * is_pair_used / noise_sds[:, None, None] ** 2

    def compute_residuals(self, coefficients: FloatArray) -> FloatArray:
        return self.log_sales - np.log(predict_daily_sales(self.daily_means, coefficients))

    def compute_gain(self, coefficients: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the coefficients' covariance, and their derivative (areas, 5, months) in the log sales."""
        shares, offsets, lags = coefficients[:, SHARES], coefficients[:, OFFSETS], coefficients[:, LAG]
        excess = evaluate_curves(self.daily_means, offsets) - 1
        slopes = evaluate_curves(self.daily_means, offsets, order=1) * shares[:, None]
        derivatives = [
            apply_lag(excess, lags),
            apply_lag(slopes, lags),
            -np.diff(excess, axis=1) @ shares[..., None],
        ]
        jacobian = np.concatenate(derivatives, axis=-1)
        jacobian /= predict_daily_sales(self.daily_means, coefficients)[..., None]
        weighted_jacobian = jacobian.mT @ self.precision
        covariance = np.linalg.inv(weighted_jacobian @ jacobian + _PRIOR_PRECISION)
        return covariance, covariance @ weighted_jacobian

    def take_step(self, coefficients: FloatArray) -> FloatArray:
        """Return `coefficients` after the best of several fractions of a Gauss-Newton step."""
        covariance, gain = self.compute_gain(coefficients)
        steps = np.matvec(gain, self.compute_residuals(coefficients))
        steps += np.matvec(covariance, (PRIOR_MEAN - coefficients) @ _PRIOR_PRECISION)
        candidates = np.clip(
            coefficients + _STEP_FRACTIONS[:, None, None] * steps, _LOWER_BOUNDS, _UPPER_BOUNDS
        )
        residuals = self.compute_residuals(candidates)
        losses = np.vecdot(residuals, np.matvec(self.precision, residuals))
        losses += np.vecdot(candidates - PRIOR_MEAN, (candidates - PRIOR_MEAN) @ _PRIOR_PRECISION)
        return candidates[losses.argmin(axis=0), np.arange(len(coefficients))]


@memoize_on_instance
def fit_area_responses(sales: Sales, balance_points: tuple[float, ...]) -> AreaResponses:
    """Fit all areas together. `balance_points` are the two prior means in °F.

    After each round of steps, an area's noise is re-estimated and its outlying months are dropped.
    """
    weather = replace(sales.weather, daily_sd=np.hypot(sales.weather.daily_sd, HOME_BALANCE_SD))
    basis = weather_basis.build_weather_basis(weather, sales.year, np.array(balance_points))
    area_count = len(sales.amounts)
    boundaries = sales.month_boundaries
    sums = basis.sum_between(np.arange(area_count)[:, None], boundaries[:-1], boundaries[1:])
    daily_means = sums / sums[..., [weather_basis.BASE_LOAD]]
    daily_sales = sales.amounts / np.diff(boundaries)[1:]
    month_counts = np.isfinite(daily_sales).sum(axis=1)
    daily_sales /= (np.nansum(daily_sales, axis=1) / month_counts.clip(1))[:, None]

    coefficients: FloatArray = np.tile(PRIOR_MEAN, (area_count, 1))
    noise_sds = np.full(area_count, NOISE_SD)
    regression = _Regression(daily_means, daily_sales, noise_sds)
    for step_count in STEP_COUNTS:
        for _ in range(step_count):
            coefficients = regression.take_step(coefficients)
        residuals = regression.compute_residuals(coefficients)
        scores = np.matvec(regression.precision, residuals)
        # Each year's level and about three coefficients take a degree of freedom.
        degrees_of_freedom = (np.isfinite(daily_sales).sum(axis=1) * 11 / 12 - 3).clip(0)
        squares = noise_sds**2 * np.vecdot(residuals, scores) + NOISE_PRIOR_MONTHS * NOISE_SD**2
        previous_sds, noise_sds = noise_sds, np.sqrt(squares / (degrees_of_freedom + NOISE_PRIOR_MONTHS))
        # Each month's standardised residual, given all the other months.
        z_scores = scores / np.sqrt(np.einsum("att->at", regression.precision).clip(1e-9))
        daily_sales[np.abs(z_scores) > OUTLIER_THRESHOLD * (noise_sds / previous_sds)[:, None]] = np.nan
        regression = _Regression(daily_means, daily_sales, noise_sds)

    covariance, gain = regression.compute_gain(coefficients)
    # The summer function replaces base load, whereas the other two sum to 0 over the year.
    minor_columns = apply_lag(daily_means[..., weather_basis.MINOR_COLUMNS] - [0, 0, 1], coefficients[:, LAG])
    projections = gain[:, SHARES] @ (
        minor_columns / predict_daily_sales(daily_means, coefficients)[..., None]
    )
    return AreaResponses(
        basis, daily_means, coefficients, covariance[:, SHARES, SHARES], projections, noise_sds
    )
