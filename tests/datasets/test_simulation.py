import numpy as np
import pandas as pd
import pytest

from recs_desktop.datasets.simulated.annual import END_USES, simulate_example, simulate_survey


def get_numbered_columns(raw_table, prefix):
    return raw_table.frame.filter(regex=rf"^{prefix}\d+$").to_numpy()


def test_the_example_has_the_papers_shape_and_about_its_totals():
    raw_table = simulate_example()
    frame = raw_table.frame
    assert raw_table.simulated and "Simulated" in raw_table.name
    assert get_numbered_columns(raw_table, "x").shape == (5686, 25)
    assert get_numbered_columns(raw_table, "BRRWT").shape == (5686, 96)
    assert frame.groupby(["TYPEHUQ", "DIVISION"]).ngroups == 50
    totals = frame["NWEIGHT"].to_numpy() @ get_numbered_columns(raw_table, "true_x") / 1e9
    np.testing.assert_allclose(totals, [total for total, _ in END_USES], rtol=0.07, atol=1.5)


@pytest.mark.parametrize("scenario", ["usage", "mixed", "reporting"])
def test_true_and_official_splits_add_up_to_the_bill_and_the_estimates_do_not(scenario):
    raw_table = simulate_survey(300, scenario, seed=1)
    bills = raw_table.frame["y"]
    estimates = get_numbered_columns(raw_table, "x")
    for prefix in ("true_x", "official_x"):
        split = get_numbered_columns(raw_table, prefix)
        np.testing.assert_allclose(split.sum(axis=1), bills)
        assert (split >= 0).all() and (split[estimates == 0] == 0).all()
    assert np.std(estimates.sum(axis=1) / bills) > 0.1


def test_only_usage_noise_leaves_the_estimates_unbiased_at_every_level():
    def compute_slope(scenario):
        frame = simulate_survey(40_000, scenario, seed=2, replicate_count=0).frame
        estimates, truth = (frame[column] / frame[column].mean() for column in ("x25", "true_x25"))
        return np.polyfit(estimates, truth, 1)[0]

    assert compute_slope("usage") == pytest.approx(1, abs=0.08)
    assert 0.1 < compute_slope("reporting") < compute_slope("mixed") < 0.9


@pytest.mark.parametrize("replicates", [8, 60, 96])
def test_replicates_are_balanced_half_samples(replicates):
    raw_table = simulate_survey(1000, replicate_count=replicates)
    signs = (
        2 * (get_numbered_columns(raw_table, "BRRWT") / raw_table.frame[["NWEIGHT"]].to_numpy() - 1)
    ).round(9)
    assert set(np.unique(signs)) == {-1, 1} and not signs.sum(axis=1).any()
    strata = np.unique(signs * signs[:, :1], axis=0)
    np.testing.assert_array_equal(strata @ strata.T, replicates * np.eye(replicates - 1))


def test_size_and_seed_are_parameters():
    def simulate_frame(seed):
        return simulate_survey(
            9000, seed=seed, end_use_count=100, division_count=100, replicate_count=0, includes_truth=False
        ).frame

    pd.testing.assert_frame_equal(simulate_frame(3), simulate_frame(3))
    assert simulate_frame(3).shape == (9000, 106) and simulate_frame(3)["DIVISION"].nunique() == 100
    assert not simulate_frame(3)["y"].equals(simulate_frame(4)["y"])
