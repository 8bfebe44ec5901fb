"""Model IV's built-in sampler against its own prior, and against Stan.

    python -m tests.benchmarks.model_iv_checks [calibration] [stan]

It prints the figures of docs/model-iv.md, and fails if a threshold is not met.
"""

import sys
from dataclasses import replace

import numpy as np
from scipy import stats

from recs_desktop.datasets.simulated.annual import simulate_example, simulate_survey
from recs_desktop.inference.convergence import check_convergence
from recs_desktop.inference.engines import fit_model
from recs_desktop.inference.fit import SamplingSettings
from recs_desktop.io.reading import read_raw_table
from recs_desktop.models.measurement_error.model import ModelIV
from recs_desktop.models.priors import Priors
from tests.benchmarks.truth import DATA_DIRECTORY, build_unvalidated_dataset

RANKED_DRAW_COUNT = 31


def simulate_calibration_ranks(home_count, simulation_count, fitted_priors=None):
    """(simulations, quantities): the rank of the truth among posterior draws, as a fraction.

    The quantities are every parameter and, last, the log likelihood.
    """
    dataset = build_unvalidated_dataset(
        simulate_survey(
            home_count, seed=8, end_use_count=4, division_count=1, replicate_count=0, includes_truth=False
        )
    )
    model = ModelIV(dataset, Priors())
    rng = np.random.default_rng(home_count)
    ranks = []
    for seed in range(simulation_count):
        bills = np.zeros(1)
        # A Gamma of very small shape can round to 0. Choosing by the bills alone keeps the ranks uniform.
        while bills.min() < 1e-200:
            truth = model.sample_prior(rng, 1)
            bills = model.build_bill_distribution(truth, model.home_indices).sample(rng)[0]
        fitted = ModelIV(replace(dataset, annual_bills=bills), fitted_priors or Priors())
        posterior_draws = fit_model(
            fitted, SamplingSettings(chains=2, draws=100, warmup=50, seed=seed)
        ).thin_draws(RANKED_DRAW_COUNT)
        draws, true = (
            np.column_stack(
                [
                    *map(values.get, posterior_draws),
                    fitted.compute_log_likelihood(values, fitted.home_indices).sum(axis=1),
                ]
            )
            for values in (posterior_draws, truth)
        )
        ranks.append(((draws < true).sum(axis=0) + rng.random(true.shape[1])) / (RANKED_DRAW_COUNT + 1))
    return np.array(ranks)


def compute_calibration_p_value(ranks):
    """Test that all ranks are uniform in location and dispersion, with Bonferroni's correction."""
    columns = np.hstack([ranks, 2 * np.abs(ranks - 0.5)]).T
    return min(1.0, len(columns) * min(stats.kstest(column, "uniform").pvalue for column in columns))


def compute_max_mean_difference(actual, reference):
    """Return the largest difference between two fits' posterior means, in standard deviations."""
    first, second = (
        fit.draws_by_parameter.reshape(len(fit.draws_by_parameter), -1) for fit in (actual, reference)
    )
    return np.max(np.abs(first.mean(axis=1) - second.mean(axis=1)) / second.std(axis=1))


def check_calibration():
    for home_count, method in ((100, "exact gradients"), (1500, "the surrogate")):
        p_value = compute_calibration_p_value(simulate_calibration_ranks(home_count, 150))
        yield f"150 simulations of {home_count:,} homes, by {method}: p = {p_value:.2f}", p_value > 0.01


def check_against_stan():
    names = ("recs2015_mountain_study", "recs2009_study")
    for raw_table in (
        simulate_example(),
        *(read_raw_table(DATA_DIRECTORY / f"{name}.csv.gz") for name in names),
    ):
        model = ModelIV(build_unvalidated_dataset(raw_table), Priors())
        builtin_fit = fit_model(model, SamplingSettings(draws=4000))
        stan_fit = fit_model(model, SamplingSettings("stan"))
        difference = compute_max_mean_difference(builtin_fit, stan_fit)
        yield (
            f"{raw_table.name}: within {difference:.3f} sd of Stan. "
            f"Stan's {check_convergence(stan_fit).message}",
            difference <= 0.1,
        )


if __name__ == "__main__":
    missed = False
    for part in sys.argv[1:] or ("calibration", "stan"):
        for text, met in {"calibration": check_calibration, "stan": check_against_stan}[part]():
            print("met:   " if met else "MISSED:", text, flush=True)
            missed |= not met
    sys.exit(missed)
