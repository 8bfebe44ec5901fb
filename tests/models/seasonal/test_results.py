"""Model V from bills to tables: the end uses sum to the bills, and simulated true values are recovered."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy

from recs_desktop import study
from recs_desktop.core.errors import UserError
from recs_desktop.estimation.seasonal.bill_by_bill import BETWEEN_BILL_CORRELATION, reconcile_bills
from recs_desktop.estimation.seasonal.periods import compute_normal_year_totals
from recs_desktop.estimation.seasonal.savings import compute_savings_uncertainty
from recs_desktop.models.priors import Priors
from recs_desktop.models.seasonal.bill_statistics import PaddedBills
from recs_desktop.models.seasonal.homes.period_partition import build_period_partition
from recs_desktop.models.seasonal.model import ModelV
from recs_desktop.models.seasonal.shape_inference.resolution import get_seasonal_data
from recs_desktop.specification import Specification
from tests.bill_prediction import predict_bills
from tests.models.seasonal.surveys import (
    build_frames,
    fit_model_v,
    load_edge_case_survey,
    load_frames,
    merge_minor_end_uses,
    simulate_survey,
)
from tests.studies import build_result_table, build_test_datasets, simulate_small_frame

TWO_YEARS = {"home_count": 300, "year_count": 2, "mean_saving": 0.1, "treated_share": 0.5}


@pytest.fixture(scope="module")
def edge_cases():
    data = load_edge_case_survey()
    return data.datasets[0], fit_model_v(data)


@pytest.fixture(scope="module")
def two_years():
    return fit_model_v(load_frames(*build_frames(**TWO_YEARS)))


def get_seasonal_fit(run):
    return next(iter(run.calibrations.values())).fits["V"]


def get_totals(run, method="V"):
    return (
        build_result_table(run, "national").data.query("method == @method").set_index("end_use")["estimate"]
    )


def test_model_v_is_a_default_model_with_bills_and_reports_unmet_requirements(edge_cases):
    dataset = edge_cases[0]
    annual = build_test_datasets(simulate_small_frame())
    assert study.list_default_models([dataset])[-1] == "V" and "V" not in study.list_default_models(annual)
    with pytest.raises(UserError, match="needs each home's bills"):
        study.run_study(annual, Specification(models=("V",)))
    assert "needs the weather" in ModelV.get_unmet_requirement(replace(dataset, weather=None))


def test_end_uses_add_up_to_each_bill_and_each_year_and_none_is_negative(edge_cases):
    dataset, run = edge_cases
    by_bill, by_home = (
        build_result_table(run, key).data[dataset.fuel.keys].to_numpy() for key in ("bill_end_uses", "homes")
    )
    np.testing.assert_allclose(by_bill.sum(axis=1), dataset.bills.amount, rtol=1e-12)
    is_billed = np.isfinite(dataset.annual_bills)
    np.testing.assert_allclose(by_home.sum(axis=1)[is_billed], dataset.annual_bills[is_billed], rtol=1e-12)
    assert min(by_bill.min(), by_home.min()) >= 0 and by_home[~is_billed].sum() > 1000
    assert by_home[2, -1] == pytest.approx(dataset.annual_bills[2])
    assert not by_home[:, :-1][(dataset.estimates[:, :-1] == 0)].any()


def test_a_homes_bills_inside_the_year_sum_to_its_annual_end_uses(edge_cases):
    dataset, run = edge_cases
    bills, keys = dataset.bills, dataset.fuel.keys
    fully_billed = np.flatnonzero((bills.sum_by_home(bills.days_in_year) == 365) & (bills.bill_counts > 10))
    prorated = (
        build_result_table(run, "bill_end_uses").data[keys].mul(bills.days_in_year / bills.days, axis=0)
    )
    errors = (
        prorated.groupby(bills.home_index).sum().loc[fully_billed]
        - build_result_table(run, "homes").data.loc[fully_billed, keys]
    )
    assert np.isin(fully_billed, dataset.meters.home_indices).any()
    assert (errors.abs().max(axis=1) < 0.01 * dataset.annual_bills[fully_billed]).all()


def test_metered_homes_keep_their_readings_with_no_uncertainty(edge_cases):
    dataset, run = edge_cases
    homes = build_result_table(run, "homes").data.iloc[dataset.meters.home_indices]
    readings = dataset.meters.readings
    is_metered = ~np.isnan(readings)
    np.testing.assert_allclose(
        homes[dataset.fuel.keys].to_numpy()[is_metered], readings[is_metered], atol=1e-6
    )
    assert homes.filter(like="_sd").to_numpy()[is_metered].max() < 1e-6 < homes["x8_sd"].min()


def test_the_months_add_up_to_the_national_totals(edge_cases):
    months = build_result_table(edge_cases[1], "monthly").data
    year = get_totals(edge_cases[1])
    assert list(months) == ["method", "end_use", "label", "month", "estimate", "se", "lower_95", "upper_95"]
    np.testing.assert_allclose(
        months.groupby("end_use")["estimate"].sum().reindex_like(year), year, rtol=1e-9
    )
    assert months.eval("0 <= lower_95 <= estimate <= upper_95").all()


def test_the_order_of_the_bills_and_the_temperatures_unit_change_nothing():
    homes, bills, weather = build_frames(30)
    celsius = weather.assign(tavg_c=(weather["tavg_f"] - 32) / 1.8).drop(columns="tavg_f")
    first = get_totals(fit_model_v(load_frames(homes, bills, weather)))
    second = get_totals(fit_model_v(load_frames(homes, bills.sample(frac=1, random_state=1), celsius[::-1])))
    np.testing.assert_allclose(second, first, rtol=1e-9)


def test_heating_and_cooling_are_recovered_by_year_month_and_home(two_years):
    simulation = simulate_survey(**TWO_YEARS)
    np.testing.assert_allclose(get_totals(two_years)[["x1", "x2"]], simulation.true_totals[:2], rtol=0.1)
    months = build_result_table(two_years, "monthly").data["estimate"].to_numpy()[:24].reshape(2, 12).T
    assert abs(months - simulation.true_monthly_totals[:, :2]).sum() < 0.12 * simulation.true_totals[:2].sum()
    homes = build_result_table(two_years, "homes").data
    errors = homes[["x1", "x2"]] - simulation.true_uses[:, :2]
    sds = homes[["x1_sd", "x2_sd"]].to_numpy()
    assert (errors.abs().sum() < 0.25 * simulation.true_uses[:, :2].sum(axis=0)).all()
    assert 0.85 < (errors.abs().to_numpy() < 2 * sds)[sds > 0].mean() < 0.995


def test_a_known_saving_is_recovered_and_the_other_homes_show_none(two_years):
    dated, others = (row for _, row in build_result_table(two_years, "savings").data.iterrows())
    assert dated["share_lower_95"] < simulate_survey(**TWO_YEARS).true_saving < dated["share_upper_95"]
    assert dated["share_lower_95"] > 0.06 and abs(others["share"]) < 0.015
    assert dated["saving"] == pytest.approx(dated["expected"] - dated["actual"])
    assert 0.04 < dated["cv_rmse"] < 0.15 and 0 < abs(dated["nmbe"]) < 0.05


def build_padded_bills(is_valid, day_count):
    start = np.broadcast_to(np.arange(is_valid.shape[1]) * day_count, is_valid.shape)
    return PaddedBills(start, start + day_count, 100.0 * is_valid, is_valid)


def test_savings_uncertainty_follows_caltrack_for_monthly_and_daily_bills():
    errors = np.array([[10.0, -10, 10, -10, 10, -10, 10, 0], [10, 10, 10, 10, -10, -10, -10, -10]])
    t_values = np.array([2.7764, 2.5706])
    reporting = np.arange(24) < np.array([[12], [24]])
    cv_rmse, actual = compute_savings_uncertainty(
        build_padded_bills(errors != 0, 30.4), errors, build_padded_bills(reporting, 30.4)
    )
    np.testing.assert_allclose(cv_rmse, np.sqrt([700 / 4, 800 / 5]) / 100)
    scales = np.sqrt([(1 + 2 / 7) / 12, (1 + 2 / 8) / 24])
    np.testing.assert_allclose(actual, t_values * [1.3056, 1.6073] * cv_rmse * scales, rtol=1e-4)

    actual = compute_savings_uncertainty(
        build_padded_bills(errors != 0, 1), errors, build_padded_bills(np.ones((2, 304), bool), 1)
    )[1]
    effective_count = 8 * (1 - 5 / 8) / (1 + 5 / 8)
    scales = np.sqrt(np.array([1 + 2 / 7, 8 / effective_count * (1 + 2 / effective_count)]) / 304)
    np.testing.assert_allclose(actual, t_values * 1.3324 * cv_rmse * scales, rtol=1e-4)


@pytest.mark.parametrize("temperature_drop", [0.0, 3.0])
def test_a_normal_year_moves_heating_and_cooling_with_the_weather(edge_cases, temperature_drop):
    dataset = edge_cases[0]
    fit = get_seasonal_fit(edge_cases[1])
    first, weather = fit.model.seasonal_data.year_boundaries[0] - dataset.weather.first_day, dataset.weather
    weather = replace(
        weather, normal_temperatures=weather.temperatures[:, first : first + 365] - temperature_drop
    )
    shifted_fit = replace(fit, model=ModelV(replace(dataset, weather=weather), fit.model.priors))
    ratios = (
        compute_normal_year_totals(shifted_fit, "minvar").draws[..., 0].mean(axis=0)[:3]
        / get_totals(edge_cases[1]).iloc[:3]
    )
    if temperature_drop:
        assert 1.1 < ratios["x1"] < 1.3 and 0.6 < ratios["x2"] < 0.85 and 1.01 < ratios["x3"] < 1.06
    else:
        np.testing.assert_allclose(ratios, 1, rtol=1e-4)


def test_the_signature_is_the_bills_own_and_the_model_follows_it(two_years):
    dataset = get_seasonal_fit(two_years).model.dataset
    bills, signature = dataset.bills, build_result_table(two_years, "signature").data
    temperature = dataset.weather.compute_mean_temperatures(bills.home_index, bills.start, bills.end)
    weights = dataset.design.weights[bills.home_index] * (temperature // 5 == 15) * ~bills.is_vacant
    wide = signature[signature["homes"] > 50].pivot(index="temperature", columns="series", values="use")
    assert wide.loc[75:80, "Bills"].item() == pytest.approx(weights @ bills.amount / (weights @ bills.days))
    np.testing.assert_allclose(wide["Model V"], wide["Bills"], rtol=0.04)
    home_bills = (
        build_result_table(two_years, "home_signature", home="7")
        .data.query("series == 'Bills'")
        .sort_values("start")
    )
    np.testing.assert_allclose(home_bills["use"], (bills.amount / bills.days)[bills.home_index == 7])


def test_held_out_bills_are_predicted_far_better_than_by_the_homes_mean():
    homes, bills, weather = build_frames(60)
    all_bills = load_frames(homes, bills, weather).datasets[0].bills
    is_training = np.arange(len(bills)) % 4 > 0
    held_out, training = all_bills.select_bills(~is_training), all_bills.select_bills(is_training)
    predicted = predict_bills(
        get_seasonal_fit(fit_model_v(load_frames(homes, bills[is_training], weather))),
        held_out.home_index,
        held_out.start,
        held_out.end,
    )
    by_mean = (training.sum_by_home(training.amount) / training.sum_by_home(training.days))[
        held_out.home_index
    ] * held_out.days
    assert abs(predicted - held_out.amount).sum() < 0.35 * abs(by_mean - held_out.amount).sum()


def test_the_baseline_is_the_minimum_variance_solution_over_end_uses_and_bills():
    dataset = merge_minor_end_uses(load_frames(*build_frames(60, missing_share=0.0)).datasets[0])
    seasonal_data = get_seasonal_data(dataset, Priors())
    errors = np.diag(np.r_[np.full(6, 0.3), 1.0] ** 2)
    homes = np.arange(60)
    actual = reconcile_bills(seasonal_data, homes, errors)[:, :-1]
    partition = build_period_partition(seasonal_data, homes, np.array(seasonal_data.year_boundaries))
    home = np.flatnonzero(((actual > 0) == (dataset.estimates[:, None] > 0)).all(axis=(1, 2)))[0]
    basis_values = seasonal_data.evaluate_prior_basis(partition.bill_basis_sums)[:, home, :-1]
    start = (
        basis_values.T @ seasonal_data.compute_prior_loadings(homes)[:, home] * dataset.estimates[home]
    ).ravel()
    bill_count, amounts = basis_values.shape[1], partition.bill_shares[home, :-1] * dataset.annual_bills[home]
    bill_correlation = BETWEEN_BILL_CORRELATION + (1 - BETWEEN_BILL_CORRELATION) * np.eye(bill_count)
    cholesky_factor = start[:, None] * np.linalg.cholesky(np.kron(bill_correlation, errors))
    summation = np.kron(np.eye(bill_count), np.ones(7))
    solution = scipy.linalg.lstsq(summation @ cholesky_factor, amounts - summation @ start)[0]
    np.testing.assert_allclose(actual[home].ravel(), start + cholesky_factor @ solution, rtol=1e-4)


def test_the_baseline_is_in_the_national_table_and_meets_the_same_total(edge_cases):
    assert get_totals(edge_cases[1], "minvar_bills").sum() == pytest.approx(
        get_totals(edge_cases[1], "prorated").sum()
    )


def test_eias_worked_example_keeps_its_year_under_model_v():
    reads = (
        "2019-12-09 2020-01-07 2020-02-05 2020-03-06 2020-04-07 2020-05-06 2020-06-05 2020-07-07 2020-08-05"
    )
    reads = pd.to_datetime(f"{reads} 2020-09-04 2020-10-05 2020-11-03 2020-12-04 2021-01-06".split())
    # EIA counts a read's own day in the bill that it ends.
    reads = reads + pd.Timedelta(days=1)
    amounts = np.array([193, 241, 297, 174, 76, 32, 27, 19, 19, 20, 24, 88, 138])
    homes = pd.DataFrame(
        {
            "DOEID": range(30),
            "state": "MN",
            "x1": np.linspace(600, 1200, 30) ** np.resize([1, 1.05], 30),
            "x2": 200.0,
        }
    )
    bills = pd.concat(
        pd.DataFrame(
            {"DOEID": home, "start": reads[:-1], "end": reads[1:], "amount": amounts * (1 + home / 30)}
        )
        for home in range(30)
    )
    data = study.load(homes, frames={"bills": bills.reset_index(drop=True)})
    first = build_result_table(
        fit_model_v(data, priors={"Electricity": Priors(shapes={"x1": "heating", "x2": "steady"})}), "homes"
    ).data.iloc[0]
    assert first["x1"] + first["x2"] == pytest.approx(1176.5, abs=0.05)
