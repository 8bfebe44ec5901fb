"""Model V with interval reads: their monthly sums, lags and contrasts, and their allocation by day."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from recs_desktop.core.calendar import to_day_number
from recs_desktop.estimation.seasonal.bill_by_bill import compute_bill_by_bill_allocation
from recs_desktop.inference.engines import fit_model
from recs_desktop.models.priors import Priors
from recs_desktop.models.seasonal.homes.allocation import iter_reconciled_profiles
from recs_desktop.models.seasonal.model import ModelV
from recs_desktop.models.seasonal.reads.aggregation import sum_reads_by_month
from recs_desktop.models.seasonal.reads.contrasts import compute_contrasts
from recs_desktop.models.seasonal.reads.daily_grid import select_daily_reads
from recs_desktop.models.seasonal.reads.thermal_lag import estimate_thermal_lags
from recs_desktop.models.weather_response import weather_basis
from recs_desktop.schema.bills import Bills
from recs_desktop.schema.weather import Weather
from tests.benchmarks.rbsa import THERMAL_END_USES, read_rbsa
from tests.models.seasonal.surveys import (
    FAST_SAMPLING,
    build_frames,
    load_frames,
    load_mixed_survey,
    merge_minor_end_uses,
    simulate_survey,
)

YEAR = 2023
DAYS = np.arange(*to_day_number(["2023", "2024"]))
BALANCE_POINTS = np.array([58.0, 68.0])
WINTER = np.cos(2 * np.pi * (DAYS - DAYS[15]) / 365)
TEMPERATURES = 52 - 20 * WINTER + np.convolve(np.random.default_rng(0).normal(0, 4, 367), np.ones(3), "valid")
HEATING_KWH = 5000


def build_reads(use):
    """Return one-day bills from `use` (homes, days), with no row for NaN."""
    home_index, day_index = np.nonzero(np.isfinite(use))
    start = DAYS[day_index]
    is_vacant = np.zeros(len(start), bool)
    return Bills(len(use), YEAR, home_index, start, start + 1, use[home_index, day_index], is_vacant)


def build_weather(home_count):
    return Weather(("station",), np.zeros(home_count, int), DAYS[0], TEMPERATURES[None], np.zeros(1))


def compute_heating(lag=0.0):
    temperatures = pd.Series(TEMPERATURES).ewm(com=lag, adjust=False).mean().to_numpy()
    degrees = 2 * np.logaddexp(0, (BALANCE_POINTS[0] - temperatures) / 2)
    return HEATING_KWH * degrees / degrees.sum()


def compute_observed_and_expected_contrasts(use):
    """Return the whitened contrasts (homes, contrasts) of `use`, and those of `compute_heating`."""
    basis = weather_basis.build_weather_basis(build_weather(len(use)), YEAR, BALANCE_POINTS)
    contrasts = compute_contrasts(build_reads(use), basis)
    knot_weights = weather_basis.compute_knot_weights(np.zeros(1))[0, 0]
    expected = HEATING_KWH * contrasts[..., weather_basis.HEATING] @ knot_weights
    return contrasts[..., -1], expected


@pytest.fixture(scope="module")
def mixed_model():
    return ModelV(merge_minor_end_uses(load_mixed_survey().datasets[0]), Priors())


def test_monthly_sums_bridge_short_gaps_and_end_at_long_ones():
    use = np.random.default_rng(0).gamma(5, 4, (2, 365))
    use[0, 3:6] = use[0, 40:50] = use[1, 10:] = np.nan
    sums = sum_reads_by_month(build_reads(use))
    assert sums.days[:4].tolist() == [31, 9, 9, 31]
    expected = [31 * np.nanmean(use[0, :31]), use[0, 31:40].sum(), use[0, 50:59].sum(), use[0, 59:90].sum()]
    np.testing.assert_allclose(sums.amount[:4], expected)
    assert sums.bill_counts.tolist() == [13, 10]


def test_each_homes_lag_is_recovered_and_a_home_without_heating_takes_the_surveys():
    true_lags = np.repeat([0.0, 3.0], 10)
    heating = np.array([*map(compute_heating, true_lags), 0 * DAYS, np.nan * DAYS])
    use = heating + np.random.default_rng(1).gamma(25, 0.4, heating.shape)
    lags = estimate_thermal_lags(build_reads(use), build_weather(len(use)), BALANCE_POINTS)
    np.testing.assert_array_equal(lags[:20], true_lags)
    assert set(lags[20:]) <= {1.0, 2.0}


def test_contrasts_measure_heating_despite_drift_weekdays_gaps_and_holidays():
    rng = np.random.default_rng(2)
    base_load = rng.gamma(25, 0.6, (300, 365)) + 5 * (DAYS % 7 < 2)
    base_load += rng.uniform(0, 10, (300, 12))[
        :, DAYS.astype("datetime64[D]").astype("datetime64[M]").astype(int) % 12
    ]
    use = base_load + compute_heating()
    holiday_starts = rng.integers(358, size=(300, 1))
    use[abs(np.arange(365) - holiday_starts) < 3] *= 0.2
    use[rng.random(use.shape) < 0.01] = 0.0
    use[rng.random(use.shape) < 0.1] = np.nan
    observed, expected = compute_observed_and_expected_contrasts(use)
    ratios = np.vecdot(observed, expected) / np.vecdot(expected, expected)
    assert ratios.mean() == pytest.approx(1, abs=0.02) and ratios.std() < 0.07
    assert 0.8 < (observed - expected).std() < 1.7


def test_constant_reads_give_finite_contrasts_of_0():
    basis = weather_basis.build_weather_basis(build_weather(1), YEAR, BALANCE_POINTS)
    contrasts = compute_contrasts(build_reads(np.full((1, 365), 7.0)), basis)
    assert np.isfinite(contrasts).all()
    np.testing.assert_allclose(contrasts[..., -1], 0, atol=1e-3)


def test_exporters_and_homes_with_monthly_temperatures_give_only_monthly_sums(mixed_model):
    dataset = mixed_model.dataset
    assert np.flatnonzero(select_daily_reads(dataset).bill_counts).tolist() == list(range(0, 24, 3))
    with_exporter = replace(dataset, bills=replace(dataset.bills, is_exporter=np.arange(24) == 3))
    contrasts = ModelV(with_exporter, Priors()).seasonal_data.contrasts
    assert contrasts[0].any() and not contrasts[3].any()
    monthly_weather = replace(dataset.weather, daily_sd=dataset.weather.daily_sd + 5)
    model = ModelV(replace(dataset, weather=monthly_weather), Priors())
    assert "daily_response" not in model.group_priors and model.seasonal_data.bills.bill_counts[0] == 12


def test_each_day_is_allocated_its_read_and_each_month_its_bill(mixed_model):
    dataset = mixed_model.dataset
    draws = mixed_model.sample_prior(np.random.default_rng(0), 2)
    boundaries = np.append(DAYS, DAYS[-1] + 1)
    ((_, _, loadings, basis),) = iter_reconciled_profiles(
        mixed_model.seasonal_data, draws, np.arange(24), boundaries
    )
    use = np.einsum("jdhk,jdhp->hp", loadings, basis) / 2 * dataset.annual_bills[:, None]
    cumulative = np.pad(use, ((0, 0), (1, 0))).cumsum(axis=1)
    bills = dataset.bills
    actual = (
        cumulative[bills.home_index, bills.end - DAYS[0]]
        - cumulative[bills.home_index, bills.start - DAYS[0]]
    )
    np.testing.assert_allclose(actual, bills.amount, rtol=1e-4)
    np.testing.assert_allclose(use.sum(axis=1), dataset.annual_bills, rtol=1e-4)


def test_no_step_builds_a_matrix_of_days_by_days():
    dataset = merge_minor_end_uses(load_frames(*build_frames(60, has_daily_reads=True)).datasets[0])
    model = ModelV(dataset, Priors())
    draws = model.sample_prior(np.random.default_rng(0), 1)
    model.build_target()
    tracemalloc.start()
    try:
        compute_bill_by_bill_allocation(dataset, Priors())
        model.compute_log_likelihood(draws, model.home_indices)
        list(
            iter_reconciled_profiles(model.seasonal_data, draws, np.arange(60), np.append(DAYS, DAYS[-1] + 1))
        )
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 60 * 365**2 * 4 / 2


def test_the_first_revision_treats_reads_as_bills(mixed_model):
    model = ModelV(mixed_model.dataset, Priors(), revision=1)
    assert model.seasonal_data.bills.bill_counts[0] > 300 and model.seasonal_data.lags is None
    sizes = {group.name: len(group.labels) for group in model.parameter_groups}
    assert sizes == {
        name: values.shape[1] for name, values in model.sample_prior(np.random.default_rng(0), 1).items()
    }
    assert sizes["warmth"] == 5 and "daily_response" not in sizes


def fit_home_values(dataset):
    fit = fit_model(ModelV(dataset, Priors()), FAST_SAMPLING)
    return fit.model.compute_reconciled(fit.thin_draws(100), np.arange(len(dataset.annual_bills))).mean(
        axis=0
    )


def test_homes_that_deny_their_heating_do_not_move_the_others_heating_to_the_residual():
    homes, bills, weather = build_frames(60)
    truth = simulate_survey(60).true_uses[:, 0]
    denying_homes = np.argsort(-truth)[:16:2]
    homes.loc[denying_homes, ["x1", "x13"]] = 0.0
    is_owner = homes["x1"] > 0
    values = fit_home_values(merge_minor_end_uses(load_frames(homes, bills, weather).datasets[0]))
    assert values[is_owner, 0].sum() == pytest.approx(truth[is_owner].sum(), rel=0.2)


def test_daily_reads_split_real_homes_better_than_their_monthly_sums(shared):
    survey = read_rbsa("training", shared / "data" / "rbsa")
    monthly_error, daily_error = (
        abs(
            fit_home_values(survey.load(resolution).datasets[0])[:, THERMAL_END_USES].sum(axis=1)
            - survey.metered_thermal
        ).sum()
        for resolution in ("monthly", "daily")
    )
    assert daily_error < 0.85 * monthly_error
