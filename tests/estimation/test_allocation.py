import numpy as np
import pytest
from scipy import stats

from recs_desktop.estimation import allocation
from recs_desktop.estimation.home_selection import sample_by_size
from recs_desktop.estimation.intervals import summarize_draws
from recs_desktop.estimation.reconciler import compute_home_sds, compute_negative_shares
from recs_desktop.inference.engines import fit_model
from recs_desktop.models.linear.multilevel import ModelII
from recs_desktop.models.priors import BETA_MEAN, BETA_SD, Priors
from recs_desktop.models.registry import MODELS
from recs_desktop.schema.data_schema import DataSchema, EndUse, Fuel
from tests.studies import FAST_SAMPLING, build_test_datasets, simulate_small_frame

ESTIMATE_COLUMNS = [f"x{k}" for k in range(1, 6)]


def fit_frame(frame, name="II", priors=None, schema=None):
    return fit_model(MODELS[name](build_test_datasets(frame, schema)[0], priors or Priors()), FAST_SAMPLING)


def test_ratio_totals_equal_an_explicit_loop_over_draws_also_with_negative_betas():
    frame = simulate_small_frame()
    priors = Priors().replace_value(BETA_MEAN, -1.5, "x1").replace_value(BETA_SD, 0.01, "x1")
    fit = fit_frame(frame, "I", priors)
    expected = []
    clipped_count = 0
    for beta in fit.pooled_draws["beta"]:
        values = frame[ESTIMATE_COLUMNS].to_numpy() * beta
        is_nonpositive = values.sum(axis=1) <= 0
        values[is_nonpositive] = values[is_nonpositive].clip(0)
        clipped_count += is_nonpositive.sum()
        expected.append((frame["NWEIGHT"] * frame["y"] / values.sum(axis=1)).to_numpy() @ values)
    assert clipped_count
    np.testing.assert_allclose(allocation.compute_allocation(fit, "ratio").draws[:, 0], expected, rtol=1e-8)
    assert compute_negative_shares(fit, "ratio")[0] == 1


@pytest.mark.parametrize("name", ["I", "II", "III"])
@pytest.mark.parametrize("rule", ["ratio", "residual", "minvar", "none"])
def test_each_home_status_is_totalled_as_the_method_says(name, rule):
    frame = simulate_small_frame().assign(flag=0)
    non_user, zero_bill, no_bill, imputed, no_estimate = range(5)
    frame.loc[frame.index[[non_user, no_estimate]], ESTIMATE_COLUMNS] = 0.0
    frame.loc[frame.index[non_user], "x5"] = 50.0
    frame.loc[frame.index[[non_user, zero_bill, no_bill]], "y"] = [0, 0, np.nan]
    frame.loc[frame.index[imputed], "flag"] = 1
    fuel = Fuel(bill="y", end_uses=tuple(EndUse(x, x) for x in ESTIMATE_COLUMNS), imputed="flag")
    fit = fit_frame(frame, name, schema=DataSchema(fuels=(fuel,)))
    actual = allocation.compute_allocation(fit, rule)
    bills = frame["y"].to_numpy()

    assert fit.model.home_indices.tolist() == list(range(5, len(frame)))
    assert not actual.home_values[[non_user, zero_bill]].any()
    np.testing.assert_allclose(
        actual.home_values[no_bill, :4],
        (fit.pooled_draws["beta"].mean(axis=0) * frame[ESTIMATE_COLUMNS].iloc[no_bill])[:4],
    )
    np.testing.assert_allclose(actual.home_values[no_estimate], [0, 0, 0, 0, bills[no_estimate]])
    if rule != "none":
        np.testing.assert_allclose(actual.home_values[imputed:].sum(axis=1), bills[imputed:])
    np.testing.assert_allclose(actual.draws.mean(axis=0)[0], frame["NWEIGHT"] @ actual.home_values)
    baseline = allocation.compute_baseline_allocation(fit.model.dataset, Priors(), rule)
    np.testing.assert_array_equal(baseline.home_values[:][no_bill], frame[ESTIMATE_COLUMNS].iloc[no_bill])


def test_an_end_use_that_no_home_has_keeps_its_prior_and_totals_zero():
    fit = fit_frame(simulate_small_frame().assign(x2=0.0))
    assert stats.kstest(fit.pooled_draws["beta"][:, 1], stats.norm(1, 0.25).cdf).pvalue > 0.01
    assert not allocation.compute_allocation(fit, "ratio").draws[..., 1].any()


def test_split_uncertainty_matches_homes_drawn_given_their_bills():
    class ModelWithErrorVariances(ModelII):
        scales_estimates = False

        def compute_error_variances(self, draws, home_indices, calibrated):
            return (0.2 * calibrated) ** 2

    frame = simulate_small_frame()
    priors = Priors(end_uses={x: {"sd": 1e-5} for x in ESTIMATE_COLUMNS})
    fit = fit_model(ModelWithErrorVariances(build_test_datasets(frame)[0], priors), FAST_SAMPLING)
    rng = np.random.default_rng(0)
    sds = 0.2 * frame[ESTIMATE_COLUMNS].to_numpy()
    errors = rng.normal(0, sds, (4000, *sds.shape))
    errors -= errors.sum(axis=2, keepdims=True) * sds**2 / (sds**2).sum(axis=1, keepdims=True)
    actual = allocation.compute_allocation(fit, "minvar").draws[:, 0]
    np.testing.assert_allclose(
        actual.std(axis=0), (frame["NWEIGHT"].to_numpy() @ errors).std(axis=0), rtol=0.12
    )
    np.testing.assert_allclose(actual.sum(axis=1), frame["NWEIGHT"] @ frame["y"], rtol=1e-7)
    np.testing.assert_allclose(compute_home_sds(fit, "minvar"), errors.std(axis=0), rtol=0.06, atol=0.5)


@pytest.mark.parametrize(("part", "sd"), [("both", 5), ("calibration", 3), ("sampling", 4)])
def test_intervals_match_the_normal_closed_form(part, sd):
    draws = np.random.default_rng(0).normal(100, 3, (20_000, 1))
    actual = summarize_draws(draws, np.array([16.0]), part)
    bounds = [actual[key][0] for key in ("lower_95", "lower_50", "upper_50", "upper_95")]
    np.testing.assert_allclose(bounds, stats.norm.ppf([0.025, 0.25, 0.75, 0.975], 100, sd), atol=0.2)
    assert actual["se"][0] == pytest.approx(5, abs=0.05)


def test_only_a_total_that_cannot_be_negative_is_truncated_at_zero():
    draws = np.array([[1.0, 1], [2, -1]])
    assert np.sign(summarize_draws(draws, np.full(2, 9.0))["lower_95"]).tolist() == [0, -1]
    assert summarize_draws(draws, np.full(2, 9.0), can_be_negative=True)["lower_95"][0] < 0
    assert summarize_draws(draws, np.full(2, 9.0), can_be_negative=False)["lower_95"][1] == 0


def test_sampling_by_size_keeps_the_largest_units_and_estimates_a_total():
    sizes = np.random.default_rng(1).lognormal(0, 1.5, 5000)
    indices, multipliers = sample_by_size(sizes, 500)
    is_certain = sizes >= sizes.sum() / 500
    assert is_certain.any() and set(np.flatnonzero(is_certain)) <= set(indices[multipliers == 1])
    assert len(indices) <= 500
    # Each of the other units stands for the same size, so the error is less than one unit's.
    assert multipliers @ sizes[indices] == pytest.approx(sizes.sum(), rel=1 / 500)
