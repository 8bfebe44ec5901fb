"""Simulated weather stations, and the daily response of each end use to their temperatures.

The load shapes deliberately differ from Model V's, so that benchmarks test it under misspecification.
"""

import numpy as np

from recs_desktop.core.arrays import FloatArray, IndexArray
from recs_desktop.core.calendar import DAYS_PER_YEAR

# For each division of the annual simulation: the annual mean and the seasonal amplitude, in °F.
CLIMATES = ((48, 23), (52, 22), (50, 24), (50, 26), (64, 16), (61, 18), (67, 17), (48, 22), (66, 20), (60, 9))
STATIONS_PER_DIVISION = 2


def compute_annual_harmonic(days: IndexArray, peak_day: float | FloatArray) -> FloatArray:
    """Return a cosine with a period of one year that has its maximum on `peak_day`."""
    return np.cos(2 * np.pi * (days - peak_day) / DAYS_PER_YEAR)


def draw_ar1_noise(
    rng: np.random.Generator, series_count: int, step_count: int, autocorrelation: float
) -> FloatArray:
    """Draw stationary AR(1) noise with standard deviation 1, of shape (series_count, step_count)."""
    noise = rng.standard_normal((step_count, series_count))
    for step in range(1, step_count):
        noise[step] = autocorrelation * noise[step - 1] + np.sqrt(1 - autocorrelation**2) * noise[step]
    return noise.T


def simulate_temperatures(rng: np.random.Generator, days: IndexArray) -> FloatArray:
    """Return (stations, days) temperatures in °F, with autocorrelated anomalies that are larger in winter."""
    mean, amplitude = np.repeat(CLIMATES, STATIONS_PER_DIVISION, axis=0).T
    mean = mean + rng.normal(0, 2.5, len(mean))
    harmonic = compute_annual_harmonic(days, 203)
    noise = draw_ar1_noise(rng, len(mean), len(days), 0.72)
    anomalies = noise * (amplitude[:, None] / 20) ** 0.5 * (6 - 2 * harmonic)
    return (mean[:, None] + amplitude[:, None] * harmonic + anomalies).round(1)


def _smooth_exponentially(temperature: FloatArray, time_constant: int) -> FloatArray:
    """Return the exponentially weighted trailing mean of `temperature`, with `time_constant` in days."""
    weights = np.exp(-np.arange(4 * time_constant) / time_constant)
    padded = np.pad(temperature, (len(weights) - 1, 0), mode="edge")
    return np.convolve(padded, weights / weights.sum(), mode="valid")


def simulate_thermal_loads(
    rng: np.random.Generator, temperature: FloatArray, days: IndexArray, home_count: int, is_heavy: bool
) -> tuple[FloatArray, FloatArray]:
    """Return the heating and cooling loads in degrees, each of shape (homes, days).

    Each home has its own sharp balance points, thermal mass and solar gain. A third have heat pumps, whose
    efficiency falls in the cold. Cooling efficiency falls on hot days, and some homes do not cool until the
    smoothed temperature passes a threshold. If `is_heavy`, the homes lag the temperature by three days on
    average, and otherwise by about half a day.
    """
    min_mass, max_mass = (0.5, 1.0) if is_heavy else (0.0, 0.7)
    thermal_mass = rng.uniform(min_mass, max_mass, (home_count, 1))
    effective_temperature = (
        (1 - thermal_mass) * temperature
        + thermal_mass * _smooth_exponentially(temperature, 5 if is_heavy else 2)
        + 1.5 * compute_annual_harmonic(days, 172)
    )
    heating_degrees = (51 + rng.gamma(5, 2, (home_count, 1)) - effective_temperature).clip(0)
    cooling_degrees = (effective_temperature - 73 + rng.gamma(4, 1.7, (home_count, 1))).clip(0)
    has_heat_pump = rng.random((home_count, 1)) < 1 / 3
    heating = heating_degrees * np.where(has_heat_pump, 0.7 + heating_degrees / 70, 1)
    is_cooling_on = _smooth_exponentially(temperature, 10) > rng.uniform(45, 68, (home_count, 1))
    return heating, cooling_degrees * (0.85 + cooling_degrees / 70) * is_cooling_on


def build_minor_load_shapes(temperature: FloatArray, days: IndexArray) -> FloatArray:
    """Return (25, days) load shapes with mean 1, for the end uses of Minato (2018).

    The rows of end uses whose loads are simulated for each home are constant.
    """
    smoothed = _smooth_exponentially(temperature, 6)
    winter_harmonic = compute_annual_harmonic(days, 355)
    is_weekend = np.isin(days % 7, (2, 3))
    holidays = compute_annual_harmonic(days, 350).clip(0) ** 20
    mains_temperature = 0.7 * _smooth_exponentially(temperature, 35) + 0.3 * temperature.mean()
    # By the end use's number, from 1, in the order of `annual.END_USES`.
    shape_by_number = {
        3: 118 - mains_temperature + 3 * winter_harmonic,
        4: np.exp(0.005 * smoothed.clip(55)),
        5: 1 + 0.08 * winter_harmonic + 0.3 * holidays + 0.2 * is_weekend,
        6: 1 + 0.1 * compute_annual_harmonic(days, 25) + 0.4 * is_weekend,
        7: np.exp(0.006 * smoothed),
        8: 1 + 0.27 * winter_harmonic + 0.15 * holidays,
        9: 1 + 0.4 * is_weekend,
        10: 1 + 0.06 * winter_harmonic,
        11: 1 + 0.07 * compute_annual_harmonic(days, 15),
        14: (temperature - 70).clip(0) + 0.05,
        15: (smoothed - 55).clip(2),
        16: (smoothed - 60).clip(5),
        17: (smoothed - 50).clip(1) * (1 + 0.3 * compute_annual_harmonic(days, 220)),
        18: (52 - smoothed).clip(0.2),
        20: np.where(smoothed > 62, 1, 0.3),
        21: 104 - temperature,
        22: 1 + 0.004 * np.abs(temperature - 68),
        25: 1 + 0.05 * compute_annual_harmonic(days, 5) + 0.04 * compute_annual_harmonic(2 * days, 30),
    }
    shapes = np.ones((25, len(days)))
    for number, shape in shape_by_number.items():
        shapes[number - 1] = shape / shape.mean()
    return shapes
