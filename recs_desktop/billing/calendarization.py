"""Calendarisation: converting dated bills to each home's use in one calendar year.

The rules are those of EIA's Residential Energy Consumption Survey. A bill that crosses the start or end of
the year is prorated by days. An unbilled day takes a modelled value, scaled to the home's other bills. For a
delivered fuel, the whole modelled year is scaled by the ratio of delivered to modelled use.
"""

import numpy as np

from recs_desktop.billing.weather.interpolation import DAILY_ANOMALY_SD_F
from recs_desktop.core.arrays import BoolArray, FloatArray
from recs_desktop.core.calendar import DAYS_PER_YEAR, get_year_boundaries, to_year
from recs_desktop.schema.bills import Bills
from recs_desktop.schema.weather import Weather

HEATING_BALANCE_POINT_F, COOLING_BALANCE_POINT_F = 60.0, 67.0
MIN_BILLED_DAYS = 90
"""The number of billed days below which a home's bills do not determine its annual use."""
DELIVERED_FUEL_COEFFICIENTS = (0.2, 0.6, 0, 0)
"""A fixed load shape, as coefficients of the regressors of `_compute_regressors`.

Deliveries do not reveal when the fuel was used, and most of it goes to heating.
"""
MONTHLY_RESIDUAL_CV = 0.15
"""The sd of a month's use about the home's own load shape, relative to its mean use."""


def find_most_billed_year(start: np.ndarray, end: np.ndarray) -> int:
    """Return the calendar year with the most billed days. A tie goes to the later year."""
    years = range(int(to_year(end.max() - 1)), int(to_year(start.min())) - 1, -1)

    def count_billed_days(year: int) -> float:
        boundaries = get_year_boundaries(year)
        return float((end.clip(*boundaries) - start.clip(*boundaries)).sum())

    return max(years, key=count_billed_days)


def _build_default_weather(bills: Bills) -> Weather:
    """Return a temperate climate for data without weather. It only provides a winter and a summer."""
    year_start, year_end = get_year_boundaries(bills.year)
    days = np.arange(bills.start.min(initial=year_start), bills.end.max(initial=year_end))
    temperatures = 56 - 21 * np.cos(2 * np.pi * (days[None] - 18) / DAYS_PER_YEAR)
    return Weather(
        ("",), np.zeros(bills.home_count, np.intp), int(days[0]), temperatures, np.array([DAILY_ANOMALY_SD_F])
    )


def _compute_regressors(bills: Bills, weather: Weather) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Sum the four daily regressors of the load shape over three sets of periods.

    The regressors are a constant, heating and cooling degree days (in tens, smoothed by a softplus), and an
    annual harmonic that peaks in January. Returns their sums over each bill (bills, 4), over the part of each
    bill in the study year (bills, 4), and over each home's study year (homes, 4).
    """
    year_start, year_end = get_year_boundaries(bills.year)
    smoothing_scale = np.hypot(3, 0.6 * weather.daily_sd)[:, None]
    excesses = (
        HEATING_BALANCE_POINT_F - weather.temperatures,
        weather.temperatures - COOLING_BALANCE_POINT_F,
    )
    degree_days = [smoothing_scale * np.logaddexp(0, excess / smoothing_scale) / 10 for excess in excesses]
    # Lighting and water heating rise in winter whatever the day's temperature.
    winter_harmonic = 1 + np.cos(2 * np.pi * weather.days / DAYS_PER_YEAR)
    daily_regressors = np.stack(np.broadcast_arrays(1, *degree_days, winter_harmonic), axis=2)
    return (
        weather.sum_over_periods(daily_regressors, bills.home_index, bills.start, bills.end),
        weather.sum_over_periods(
            daily_regressors,
            bills.home_index,
            bills.start.clip(year_start, year_end),
            bills.end.clip(year_start, year_end),
        ),
        weather.sum_over_periods(daily_regressors, np.arange(bills.home_count), year_start, year_end),
    )


def _build_normal_equations(
    bills: Bills, regressors: FloatArray, response: FloatArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return each home's X'WX, shape (homes, k, k), and X'Wy, shape (homes, k), for k `regressors`."""
    columns = list(regressors.T)
    gram = np.array([[bills.sum_by_home(weights * left * right) for left in columns] for right in columns]).T
    return gram, np.array([bills.sum_by_home(weights * response * left) for left in columns]).T


def fit_load_shapes(bills: Bills, regressors: FloatArray, annual_regressors: FloatArray) -> FloatArray:
    """Estimate each home's daily use, up to a constant factor, as a linear function of k regressors.

    Each home's weighted regression is shrunk towards the survey's mean by empirical Bayes, with eight EM
    iterations. A home with few bills therefore takes the survey's load shape, and one with many has its own.

    `regressors` (bills, k) are summed over each bill, and `annual_regressors` (homes, k) over the study year.
    Returns positive coefficients, shape (homes, k).
    """
    regressor_count = regressors.shape[1]
    is_occupied = ~bills.is_vacant
    rates = bills.amount / bills.days
    regressors = regressors / bills.days[:, None]
    weights = is_occupied * bills.days.clip(max=60) / 30 / MONTHLY_RESIDUAL_CV**2
    is_informative = bills.sum_by_home(is_occupied & (rates > 0)) >= 4
    prior_mean = np.append(0.6, np.full(regressor_count - 1, 0.4 / (regressor_count - 1)))
    prior_covariance = np.eye(regressor_count) / 4
    coefficients = np.tile(prior_mean, (bills.home_count, 1))
    gram, moments = _build_normal_equations(bills, regressors, rates, weights)
    for _ in range(8):
        # Dividing by the mean daily use makes the coefficients comparable between homes.
        modeled_use = bills.sum_by_home(
            is_occupied * bills.days * (regressors * coefficients[bills.home_index]).sum(axis=1)
        )
        mean_daily_use = (
            bills.sum_by_home(is_occupied * bills.amount)
            / modeled_use.clip(1e-12)
            * (annual_regressors * coefficients).sum(axis=1)
            / DAYS_PER_YEAR
        )
        prior_precision = np.linalg.inv(prior_covariance)
        posterior_covariances = np.linalg.inv(gram + prior_precision)
        coefficients = np.einsum(
            "hij,hj->hi",
            posterior_covariances,
            moments / mean_daily_use.clip(1e-12)[:, None] + prior_precision @ prior_mean,
        )
        if is_informative.sum() > regressor_count:
            prior_mean = coefficients[is_informative].mean(axis=0)
            prior_covariance = (
                np.cov(coefficients[is_informative].T)
                + posterior_covariances[is_informative].mean(axis=0)
                + 1e-4 * np.eye(regressor_count)
            )
        coefficients = coefficients.clip(1e-3)
    return coefficients


def calendarize_bills(bills: Bills, weather: Weather | None, delivered: bool = False) -> FloatArray:
    """Return each home's use in the study year, shape (homes,). It is NaN for a home with no bill.

    With `delivered`, the bills are deliveries to a tank: they only scale a fixed load shape, and are not
    prorated. Without `weather`, unbilled days are modelled in a temperate climate.
    """
    year_start, year_end = get_year_boundaries(bills.year)
    is_prorated: BoolArray = bills.is_vacant | (not delivered)
    totals = bills.sum_by_home(is_prorated * bills.amount * bills.days_in_year / bills.days)
    prorated_days = bills.sum_by_home(is_prorated * bills.days_in_year)
    has_gaps = (prorated_days < year_end - year_start) & (bills.bill_counts > 0)
    if has_gaps.any():
        bill_regressors, in_year_regressors, annual_regressors = _compute_regressors(
            bills, weather or _build_default_weather(bills)
        )
        if delivered:
            coefficients = np.tile(DELIVERED_FUEL_COEFFICIENTS, (bills.home_count, 1))
        else:
            coefficients = fit_load_shapes(bills, bill_regressors, annual_regressors)
        modeled, modeled_in_year = (
            (regressors * coefficients[bills.home_index]).sum(axis=1)
            for regressors in (bill_regressors, in_year_regressors)
        )
        modeled_annual = (annual_regressors * coefficients).sum(axis=1)
        modeled_unbilled = modeled_annual - bills.sum_by_home(is_prorated * modeled_in_year)
        # Use can change between years, so only the study year's bills set the scale if there are enough.
        is_mostly_vacant = bills.sum_by_home(bills.is_vacant * bills.days) > bills.sum_by_home(bills.days) / 2
        is_representative = ~bills.is_vacant | is_mostly_vacant[bills.home_index]
        has_study_year_bills = bills.sum_by_home(is_representative * bills.days_in_year) >= MIN_BILLED_DAYS
        sets_scale = is_representative & ((bills.days_in_year > 0) | ~has_study_year_bills[bills.home_index])
        modeled_sums = bills.sum_by_home(sets_scale * modeled).clip(1e-12)
        scale = bills.sum_by_home(sets_scale * bills.amount) / modeled_sums
        totals += has_gaps * scale * modeled_unbilled.clip(0)
    return np.where(bills.bill_counts > 0, totals, np.nan)


def compute_annual_costs(bills: Bills, annual_use: FloatArray) -> FloatArray:
    """Return `annual_use` (homes,) times the mean price of each home's bills, or NaN without costs.

    Each bill is weighted by the share of its days in the study year. If none of a home's bills with a cost
    lies in that year, they all have weight 1.
    """
    if bills.cost is None:
        return np.full(bills.home_count, np.nan)
    has_cost = ~np.isnan(bills.cost)
    weights = has_cost * bills.days_in_year / bills.days
    weights = np.where(bills.sum_by_home(weights * bills.amount)[bills.home_index] > 0, weights, has_cost)
    energy = bills.sum_by_home(weights * bills.amount)
    return (
        bills.sum_by_home(weights * np.nan_to_num(bills.cost))
        / np.where(energy > 0, energy, np.nan)
        * annual_use
    )
