"""Monthly sales as evidence, against a known truth, Stan and exact refits."""

import dataclasses

import numpy as np
import pandas as pd
import pytest

from recs_desktop import api
from recs_desktop.core.errors import UserError
from recs_desktop.inference.engines import fit_model
from recs_desktop.inference.fit import SamplingSettings
from recs_desktop.models.sales.agreement import compare_left_out
from recs_desktop.models.sales.area_response import LAG, SHARES, fit_area_responses, predict_daily_sales
from tests.models.stan_density import evaluate_stan_density
from tests.models.test_model_iv import compute_density_and_gradient, sample_points
from tests.sales_survey import SPEC, simulate_sales_survey

BALANCE_POINTS = (58.0, 68.0)


@pytest.fixture(scope="module")
def survey():
    return simulate_sales_survey()


@pytest.fixture(scope="module")
def fitted(survey):
    return survey.fit()


@pytest.fixture(scope="module")
def fit(fitted):
    return fitted.run.calibrations["Electricity"].fits["IV"]


def get_end_use_rows(fitted):
    return fitted.table("national").query("method == 'IV'").head(5)


def test_the_regression_recovers_exact_coefficients_despite_an_outlier(fit):
    sales = fit.model.dataset.sales
    expected = np.array([0.0, 0.0, 1.0, -1.0, 0.2]) + np.outer([0.05, 0.2, 0.3, 0.5, 0.8], [1, 0, 0, 0, 0])
    expected[:, 1] = [0.3, 0.2, 0.1, 0.1, 0.0]
    daily_sales = predict_daily_sales(fit_area_responses(sales, BALANCE_POINTS).daily_means, expected)
    amounts = daily_sales * np.diff(sales.month_boundaries)[1:] * np.repeat(1.03 ** np.arange(9), 12)
    amounts[2, 50] /= 10
    actual = fit_area_responses(dataclasses.replace(sales, amounts=amounts), BALANCE_POINTS).coefficients
    np.testing.assert_allclose(actual[:, SHARES], expected[:, SHARES], atol=0.01)
    np.testing.assert_allclose(actual[:, LAG], 0.2, atol=0.02)


def test_sales_narrow_heating_and_cooling_around_the_truth(survey, fitted):
    with_sales, without_sales = get_end_use_rows(fitted), get_end_use_rows(survey.fit(sales=None))
    z_scores = (with_sales["estimate"] - survey.true_totals) / with_sales["se_calibration"]
    assert np.abs(z_scores[:2]).max() < 2
    assert (with_sales["se_calibration"].to_numpy() < 0.8 * without_sales["se_calibration"].to_numpy())[
        :2
    ].all()
    assert fitted.table("summary").set_index("label").loc["Space heating", "rests_on"] == "sales"
    assert "Monthly sales" not in [reason.step for reason in fitted.trust().reasons]


def test_a_single_year_of_sales_says_less_than_five(survey, fit):
    sales = fit.model.dataset.sales
    one_year = dataclasses.replace(sales, amounts=np.where(np.arange(108) // 12 == 4, sales.amounts, np.nan))
    variances = [
        fit_area_responses(item, BALANCE_POINTS).covariance[:, 0, 0].mean() for item in (one_year, sales)
    ]
    assert variances[0] > 1.5 * variances[1]


def test_the_level_of_the_sales_is_not_used(survey, fit):
    dataset = fit.model.dataset
    scaled = dataclasses.replace(dataset.sales, amounts=dataset.sales.amounts * 1234.5)
    other = fit.model.replace_dataset(dataclasses.replace(dataset, sales=scaled))
    draws = fit.thin_draws(5)
    np.testing.assert_allclose(
        other.sales_likelihood(draws)[0], fit.model.sales_likelihood(draws)[0], rtol=1e-4
    )


def test_the_gradient_matches_finite_differences(fit):
    likelihood, draws = fit.model.sales_likelihood, fit.thin_draws(3)
    rng = np.random.default_rng(0)
    for name, gradient in likelihood(draws)[1].items():
        direction = 1e-6 * rng.standard_normal(gradient.shape)
        above, below = (likelihood(draws | {name: draws[name] + sign * direction})[0] for sign in (1, -1))
        np.testing.assert_allclose(
            np.vecdot(gradient, direction), (above - below) / 2, 1e-4, 1e-12, err_msg=name
        )


def test_stans_density_is_the_numpy_one(stan, tmp_path, fit):
    target = fit.model.build_target()
    points = sample_points(target, 4)
    actual = evaluate_stan_density("noisy", fit.model, points, tmp_path)
    assert np.ptp(fit.model.sales_likelihood(target.constrain_points(points))[0]) > 0.5
    assert np.ptp(actual["lp__"] - compute_density_and_gradient(target, points)[0]) < 5e-3


def test_the_left_out_prediction_matches_a_refit_without_that_region(fit):
    likelihood = fit.model.sales_likelihood
    actual = compare_left_out(likelihood, fit.pooled_draws)[3]
    model = fit.model.replace_dataset(fit.model.dataset)
    errors = dataclasses.replace(likelihood.errors, has_sales=np.arange(5) != 3)
    model.sales_likelihood.errors = errors
    shares = model.sales_likelihood.predict_shares(
        fit_model(model, SamplingSettings(chains=2, draws=300)).pooled_draws
    )
    gain = errors.covariance[6:8] @ errors.precision
    predictions = shares[:, 3] + (likelihood.observed_shares - shares).reshape(len(shares), -1) @ gain.T
    expected_sds = np.sqrt(
        np.diag(np.cov(predictions.T) + errors.covariance[6:8, 6:8] - gain @ errors.covariance[:, 6:8])
    )
    assert np.abs((actual.predicted - predictions.mean(axis=0)) / expected_sds).max() < 0.25
    np.testing.assert_allclose(np.sqrt(np.diag(actual.covariance)), expected_sds, rtol=0.15)


def test_annual_bills_get_months_that_add_up_and_follow_the_truth(survey, fitted):
    months = fitted.table("monthly")["estimate"].to_numpy().reshape(5, 12)
    np.testing.assert_allclose(months.sum(axis=1), get_end_use_rows(fitted)["estimate"], rtol=0.01)
    np.testing.assert_allclose(months.sum(axis=0), survey.true_months.sum(axis=0), rtol=0.06)
    # 2016 was warmer than normal in these states.
    changes = fitted.table("normal_year").set_index("label")["change"]
    assert changes["Space heating"] > 0.05 and changes["Air conditioning"] < -0.05


def test_the_tables_show_the_sales_against_the_model(survey, fitted):
    table = fitted.table("sales", region="1").set_index("series")
    expected = survey.sales.query("state == 'MN' and year == 2016")["amount"].to_numpy()
    days = pd.date_range("2016-01", periods=12, freq="MS").days_in_month
    np.testing.assert_allclose(table.loc["Sales", "value"], expected / days / (expected.sum() / 366))
    regions = fitted.table("sales_regions")
    assert regions["months_inside"].sum() >= 0.85 * regions["months"].sum() == 0.85 * 60


def test_a_saved_run_keeps_its_sales_and_applies_to_other_homes(survey, fitted, tmp_path):
    fitted.save(tmp_path / "study.recs")
    reopened = api.open_project(tmp_path / "study.recs").runs[0]
    dataset = reopened.run.calibrations["Electricity"].survey
    assert dataset.fingerprint == fitted.run.provenance.fuels["Electricity"].data_hash
    pd.testing.assert_frame_equal(reopened.table("sales", region="2"), fitted.table("sales", region="2"))
    applied = reopened.apply(survey.homes[:100], spec=SPEC)
    assert "sales" not in applied.results() and get_end_use_rows(applied)["estimate"].min() > 0


def test_sales_that_disagree_with_the_homes_lower_the_rating(survey):
    exaggerated = survey.sales.assign(amount=survey.sales["amount"] ** 2.5)
    reasons = survey.fit(sales=exaggerated).trust().reasons
    assert "Monthly sales" in [reason.step for reason in reasons]


@pytest.mark.parametrize("case", ["gas", "other hemisphere", "noise"])
def test_sales_of_another_fuel_or_climate_stop_the_run(survey, case):
    sales = survey.sales
    winter = np.cos(np.pi * (sales["month"] - 1) / 12) ** 4
    amounts = {
        "gas": 1 + 12 * winter,
        "other hemisphere": 1 + 3 * np.roll(winter, 6),
        "noise": np.random.default_rng(0).lognormal(0, 0.6, len(sales)),
    }
    with pytest.raises(UserError, match="residential sales of Electricity"):
        survey.fit(sales=sales.assign(amount=amounts[case]))


def test_sales_need_an_end_use_that_heats_or_cools(survey):
    with pytest.raises(UserError, match="Label the end uses"):
        survey.fit(spec=None)
