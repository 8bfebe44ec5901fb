"""Reconstruction of a year's distribution of daily temperatures from annual degree days.

This is the inverse of what `billing` and Model V do. They start from observed daily temperatures and sum them
over billing periods, through a smoothed change point at their own balance points, so they share no formula
with this module. Here the only inputs are annual totals with a sharp threshold at 65 °F. The questionnaire
computes no degree days itself: it reads or looks up the totals, and `convert_to_standard_base` changes their
base.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from recs_desktop.core.arrays import FloatArray, iter_chunks
from recs_desktop.engineering.assumptions import EngineeringParameters
from recs_desktop.engineering.units import ANNUAL_DAYS, DEGREE_DAY_BASE

MAX_CONVERSION_ITERATIONS = 40
CONVERSION_TOLERANCE = 0.1
"""In degree days."""
SEASON_BIN_COUNT = 8
STANDARD_ANOMALIES = np.array([-1.0, 0.0, 1.0]) * np.sqrt(1.5)
"""Three equally likely temperature anomalies within a season, with mean 0 and standard deviation 1."""


@dataclass(frozen=True, eq=False)
class TemperatureBins:
    """Each home's year as 24 equally likely bins of daily mean temperature, in °F."""

    annual_mean: FloatArray
    outdoor: FloatArray
    """(homes, bins): the outdoor air temperature."""
    ground: FloatArray
    """(homes, bins): the temperature under the floor."""
    warm_fraction: FloatArray
    """(homes, bins): the fraction of days that are too warm for cooling by natural ventilation."""


def compute_ramp(x: FloatArray, width: float) -> FloatArray:
    """Return 0 where `x` ≤ 0, rising linearly to 1 where `x` ≥ `width`."""
    return np.clip(x / width, 0, 1)


def compute_annual_mean_temperature(
    heating_degree_days: FloatArray, cooling_degree_days: FloatArray
) -> FloatArray:
    """Return the annual mean temperature in °F that degree days at base 65 °F imply."""
    return DEGREE_DAY_BASE + (cooling_degree_days - heating_degree_days) / ANNUAL_DAYS


def build_temperature_bins(
    heating_degree_days: FloatArray, cooling_degree_days: FloatArray, parameters: EngineeringParameters
) -> TemperatureBins:
    """Return the temperature bins that reproduce each home's annual degree days at base 65 °F.

    The bins follow a fixed profile, a seasonal cosine plus day-to-day anomalies, which is shifted and
    scaled for each home.
    """
    season = np.cos(np.pi * (np.arange(SEASON_BIN_COUNT) + 0.5) / SEASON_BIN_COUNT)[:, None]
    anomaly_sd = parameters["day_to_day_spread"] * (1 - parameters["winter_spread"] * season)
    profile = (season + anomaly_sd * STANDARD_ANOMALIES).ravel()
    # The difference of the degree days gives the mean deviation from the base, and their sum the mean
    # absolute deviation. The ratio of the two does not depend on the amplitude, so it gives the shift of
    # the profile in amplitudes. The sum then gives the amplitude.
    mean_deviation = (cooling_degree_days - heating_degree_days) / ANNUAL_DAYS
    absolute_deviation = (cooling_degree_days + heating_degree_days) / ANNUAL_DAYS
    ratio = mean_deviation / np.maximum(absolute_deviation, 1e-9)
    shifts = np.linspace(-profile.max(), -profile.min(), 400)
    unit_deviations = np.abs(profile + shifts[:, None]).mean(axis=1)
    amplitude = absolute_deviation / np.interp(ratio, shifts / unit_deviations, unit_deviations)
    annual_mean = compute_annual_mean_temperature(heating_degree_days, cooling_degree_days)
    outdoor = annual_mean[:, None] + amplitude[:, None] * profile
    ground = annual_mean[:, None] + parameters["ground_swing"] * amplitude[:, None] * profile
    warm_fraction = compute_ramp(outdoor - parameters["cooling_start"], parameters["cooling_range"])
    return TemperatureBins(annual_mean, outdoor, ground, warm_fraction)


def convert_to_standard_base(
    degree_days: FloatArray, bases: FloatArray, parameters: EngineeringParameters
) -> FloatArray:
    """Convert `degree_days`, of shape (homes, 2) for heating and cooling, from `bases` in °F to base 65 °F.

    A fixed-point iteration finds the base-65 degree days whose `build_temperature_bins` reproduces the input
    at `bases`.
    """
    index, unique = pd.factorize(degree_days[:, 0] + 1j * degree_days[:, 1])
    targets = np.column_stack([unique.real, unique.imag])
    converted = targets.copy()
    signs = np.array([-1.0, 1.0])
    for chunk in iter_chunks(len(targets), 2 * SEASON_BIN_COUNT * len(STANDARD_ANOMALIES)):
        for _ in range(MAX_CONVERSION_ITERATIONS):
            current = converted[chunk]
            weather = build_temperature_bins(current[:, 0], current[:, 1], parameters)
            temperatures = weather.outdoor[:, :, None]
            implied = ANNUAL_DAYS * np.maximum(signs * (temperatures - bases), 0).mean(axis=1)
            # The step is damped where a base gives more degree days than 65 °F, as it would overshoot.
            step = (targets[chunk] - implied) * np.minimum((current + 1) / (implied + 1), 1)
            converted[chunk] = np.maximum(current + step, 0)
            if np.abs(step).max() < CONVERSION_TOLERANCE:
                break
    return converted[index]


def compute_humidity_ratio(dew_point: FloatArray | float) -> FloatArray:
    """Return pounds of water per pound of dry air at sea level for `dew_point` in °F, by Magnus's formula."""
    celsius = (dew_point - 32) / 1.8
    vapor_hpa = 6.112 * np.exp(17.62 * celsius / (243.12 + celsius))
    return np.asarray(0.622 * vapor_hpa / (1013.25 - vapor_hpa))
