"""The daily basis functions from which every load shape is built, and their sums over any period.

The base load, heating, cooling and summer functions each sum to 1 over the study year. The temperature
anomaly and the daylight harmonic sum to 0. Heating and cooling are evaluated at a few balance points, the
knots, and interpolated by a polynomial. Every load shape is therefore linear in a fixed basis.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.polynomial import polynomial

from recs_desktop.core.arrays import FloatArray, IndexArray
from recs_desktop.core.calendar import DAYS_PER_YEAR, get_year_boundaries
from recs_desktop.schema.weather import Weather

KNOT_COUNT = 6
BASE_LOAD, TEMPERATURE_ANOMALY, DAYLIGHT_HARMONIC = range(3)
HEATING, COOLING = slice(3, 3 + KNOT_COUNT), slice(3 + KNOT_COUNT, 3 + 2 * KNOT_COUNT)
BASIS_COUNT = COOLING.stop
SUMMER = COOLING.start + 4
"""Fans and pumps start before air conditioning: at the knot 11 °F below the prior cooling balance point."""
MINOR_COLUMNS = [TEMPERATURE_ANOMALY, DAYLIGHT_HARMONIC, SUMMER]

MAX_OFFSET = 16.0
"""The largest offset of a balance point from its prior mean, in °F."""
SOFTPLUS_SCALE = 2.0
"""The scale, in °F, of the softplus that smooths the change point at a balance point."""
ANOMALY_UNIT, MAX_ANOMALY = 10.0, 3.5
"""The anomaly is the temperature minus the year's mean, in units of 10 °F, clipped at ±`MAX_ANOMALY`."""
# The degree days at which the climate severity is 0.5. Unreported heating and cooling scale with it.
HALF_SEVERITY_DEGREE_DAYS = (1000.0, 500.0)

WINTER_SOLSTICE = -10
ANOMALY_LAG = 15.0
"""In days. Where lags are modelled, this is that of the minor shapes, which follow mains and ground."""

_CHEBYSHEV_NODES = np.cos(np.pi * (np.arange(KNOT_COUNT) + 0.5) / KNOT_COUNT)
_LAGRANGE_COEFFICIENTS = np.linalg.inv(np.vander(_CHEBYSHEV_NODES, increasing=True))
# (derivatives 0 to 3, powers, knots)
KNOT_POLYNOMIALS = np.array(
    [
        np.pad(polynomial.polyder(_LAGRANGE_COEFFICIENTS, order, 1 / MAX_OFFSET), ((0, order), (0, 0)))
        for order in range(4)
    ]
)


def compute_knot_weights(offsets: FloatArray, order_count: int = 1) -> FloatArray:
    """Return the weights (`order_count`, …, knots) that interpolate the knots' basis functions.

    `offsets` (…) are balance points in °F from the prior mean. Row i gives the derivative of order i in the
    balance point.
    """
    scaled_offsets = (offsets.ravel() / MAX_OFFSET).clip(-1, 1)
    powers = np.vander(scaled_offsets, KNOT_COUNT, increasing=True).astype(offsets.dtype)
    weights = powers @ KNOT_POLYNOMIALS[:order_count].astype(offsets.dtype)
    return weights.reshape(order_count, *offsets.shape, KNOT_COUNT)


def compute_degrees(
    temperatures: FloatArray, mode: int, balance_point: float, softplus_scale: FloatArray | float
) -> FloatArray:
    """Return the smoothed degrees below `balance_point` if `mode` is 0, or above it if `mode` is 1."""
    excess = (temperatures - balance_point) * (1 if mode else -1) / softplus_scale
    return softplus_scale * (np.maximum(excess, 0) + np.log1p(np.exp(-abs(excess))))


def apply_lag(temperatures: FloatArray, lags: FloatArray | float) -> FloatArray:
    """Return the exponential moving average of `temperatures` (…, days) whose mean age is `lags` (…) days."""
    weights = 1 / (1 + np.asarray(lags))
    lagged = np.empty((temperatures.shape[-1], *np.broadcast_shapes(temperatures.shape[:-1], weights.shape)))
    average = temperatures[..., 0]
    for day in range(len(lagged)):
        lagged[day] = average = average + weights * (temperatures[..., day] - average)
    return np.ascontiguousarray(np.moveaxis(lagged, 0, -1))


@dataclass(frozen=True, eq=False)
class WeatherBasis:
    """The basis functions at each weather station, stored as cumulative sums over the days."""

    weather: Weather
    cumulative_sums: FloatArray
    """(stations, days + 1, basis functions): the sums over the days before each day of `weather`."""
    normal_year_sums: FloatArray | None
    """(stations, basis functions): the sums over a year of normal weather, on the study year's scale."""
    degree_days: FloatArray
    """(stations, 2): the study year's heating and cooling degree days at the prior balance points."""

    def sum_between(self, home_indices: IndexArray, start: IndexArray, end: IndexArray) -> FloatArray:
        """Return the sums (…, basis functions) at each home's station over the days [`start`, `end`).

        The three arguments broadcast together.
        """
        stations, first_day = self.weather.station_by_home[home_indices], self.weather.first_day
        return (
            self.cumulative_sums[stations, end - first_day].astype(float)
            - self.cumulative_sums[stations, start - first_day]
        )

    def get_daily_values(self, home_indices: IndexArray, days: IndexArray) -> FloatArray:
        """Return the basis functions (homes, days, basis functions) on the consecutive `days`."""
        first = days[0] - self.weather.first_day
        stations = self.weather.station_by_home[home_indices]
        return np.diff(self.cumulative_sums[stations, first : first + len(days) + 1], axis=1)

    def compute_climate_severity(self, home_indices: IndexArray) -> FloatArray:
        """Return the demand for heating and for cooling on a scale from 0 to 1, (2, homes)."""
        degree_days = self.degree_days[self.weather.station_by_home[home_indices]]
        return (degree_days / (degree_days + HALF_SEVERITY_DEGREE_DAYS)).T

    def compute_degree_day_shares(self, home_indices: IndexArray) -> FloatArray:
        """Return the heating and cooling shares of the year's degree days, (2, homes)."""
        degree_days = self.degree_days[self.weather.station_by_home[home_indices]].T
        return degree_days / degree_days.sum(axis=0)


def build_weather_basis(
    weather: Weather, year: int, balance_points: FloatArray, lags: FloatArray | None = None
) -> WeatherBasis:
    """Return the basis for the study year `year`. `balance_points` (2,) are the prior means in °F.

    `lags` (homes,) are the days by which heating and cooling lag the temperature. With them, the result's
    weather repeats a station for each distinct lag of its homes.
    """
    in_year = slice(*(day - weather.first_day for day in get_year_boundaries(year)))
    if lags is not None:
        weather, lags = _split_stations_by_lag(weather, lags)
    actual = weather.temperatures
    normal = actual[:, in_year] if weather.normal_temperatures is None else weather.normal_temperatures
    station_count, day_count = actual.shape
    year_length = in_year.stop - in_year.start
    normal_length = normal.shape[1]
    mean_temperatures = actual[:, in_year].mean(axis=1, keepdims=True)

    # The normal year follows the actual days on one axis.
    thermal_temperatures = minor_temperatures = np.hstack([actual, normal])
    if lags is not None:
        thermal_temperatures, minor_temperatures = (
            np.hstack([apply_lag(actual, lag), apply_lag(np.tile(normal, 2), lag)[:, normal_length:]])
            for lag in (lags, ANOMALY_LAG)
        )
    cumulative_sums = np.zeros((station_count, day_count + 1, BASIS_COUNT), np.float32)
    normal_sums = np.zeros((station_count, BASIS_COUNT))

    def store_column(column: int, daily_values: FloatArray) -> None:
        cumulative_sums[:, 1:, column] = daily_values[:, :day_count].cumsum(axis=1)
        normal_sums[:, column] = daily_values[:, day_count:].sum(axis=1)

    store_column(BASE_LOAD, np.full(thermal_temperatures.shape, 1 / year_length))

    daylight = np.cos(2 * np.pi * (weather.days - WINTER_SOLSTICE) / DAYS_PER_YEAR)
    is_southern = (actual[:, in_year] - mean_temperatures) @ daylight[in_year] > 0
    signs = np.where(is_southern, -1.0, 1.0)
    store_column(DAYLIGHT_HARMONIC, np.outer(signs, daylight - daylight[in_year].mean()) / year_length)

    anomalies = ((minor_temperatures - mean_temperatures) / ANOMALY_UNIT).clip(-MAX_ANOMALY, MAX_ANOMALY)
    anomalies -= anomalies[:, in_year].mean(axis=1, keepdims=True)
    store_column(TEMPERATURE_ANOMALY, anomalies / year_length)

    # Daily variation around interpolated temperatures widens the softplus. The variance of a logistic
    # distribution is (π × scale)² / 3.
    softplus_scales = np.sqrt(SOFTPLUS_SCALE**2 + 3 * (weather.daily_sd[:, None] / np.pi) ** 2)
    degree_days = np.empty((station_count, 2))
    for mode, knots in enumerate((HEATING, COOLING)):
        for column, node in enumerate(_CHEBYSHEV_NODES, knots.start):
            balance_point = balance_points[mode] + MAX_OFFSET * node
            degrees = compute_degrees(thermal_temperatures, mode, balance_point, softplus_scales)
            store_column(column, degrees / degrees[:, in_year].sum(axis=1, keepdims=True))
        degrees = compute_degrees(actual[:, in_year], mode, balance_points[mode], softplus_scales)
        degree_days[:, mode] = degrees.sum(axis=1)
    has_normal_year = weather.normal_temperatures is not None
    return WeatherBasis(weather, cumulative_sums, normal_sums if has_normal_year else None, degree_days)


def _split_stations_by_lag(weather: Weather, lags: FloatArray) -> tuple[Weather, FloatArray]:
    """Return `weather` with a station for each distinct pair of station and lag, and those stations' lags."""
    pairs, pair_by_home = np.unique([weather.station_by_home, lags], axis=1, return_inverse=True)
    stations = pairs[0].astype(np.intp)
    normal = weather.normal_temperatures
    split_weather = replace(
        weather,
        stations=tuple(weather.stations[station] for station in stations),
        station_by_home=pair_by_home,
        temperatures=weather.temperatures[stations],
        daily_sd=weather.daily_sd[stations],
        normal_temperatures=None if normal is None else normal[stations],
    )
    return split_weather, pairs[1]
