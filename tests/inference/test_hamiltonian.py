"""The sampler on posteriors that are known in closed form."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from recs_desktop.core.progress import SILENT, Cancelled, Progress
from recs_desktop.inference import hamiltonian
from recs_desktop.inference.convergence import check_convergence
from recs_desktop.inference.fit import SamplingSettings
from recs_desktop.inference.hamiltonian.gibbs import build_gibbs_update
from recs_desktop.inference.hamiltonian.metric import fit_laplace_approximation
from recs_desktop.inference.hamiltonian.transition import HamiltonianKernel
from recs_desktop.inference.hamiltonian.warmup import run_warmup
from recs_desktop.inference.hamiltonian.warp import Warp, WarpedTarget, fit_warp
from recs_desktop.models.model import ParameterGroup
from recs_desktop.models.target import PosteriorTarget, PriorEvaluation


class PoissonRates(PosteriorTarget):
    """Poisson rates with Gamma(2, 1) priors. The posteriors are skewed, so the surrogate is inaccurate."""

    counts = np.array([1.0, 3.0, 6.0, 40.0, 900.0])
    initial_point = np.zeros(5)
    posterior = stats.gamma(2 + counts, scale=1 / 2)

    def evaluate_prior(self, points):
        prior = (2 * points - np.exp(points)).sum(axis=1)
        return PriorEvaluation(prior, points, lambda gradient: gradient + 2 - np.exp(points))

    def constrain_points(self, points):
        return {"beta": np.exp(points)}

    def compute_value_and_gradient(self, coefficients):
        rates = np.exp(coefficients)
        return (self.counts * coefficients - rates).sum(axis=1), self.counts - rates


def build_stub_model(target):
    names = tuple("abcde")
    return SimpleNamespace(
        title="Rates",
        build_target=lambda: target,
        parameter_groups=(ParameterGroup("beta", "Rate", names, names),),
    )


def compute_max_quantile_error(draws):
    ranks = np.sort(PoissonRates.posterior.cdf(draws), axis=0)
    return np.abs(ranks - np.linspace(0, 1, len(ranks))[:, None]).max()


@pytest.mark.parametrize("is_small", [False, True])
def test_draws_follow_the_exact_posterior(is_small):
    target = PoissonRates()
    target.is_small = is_small
    fit = hamiltonian.sample_hamiltonian(build_stub_model(target), SamplingSettings(chains=3, draws=2001))
    assert fit.draws["beta"].shape == (3, 2001, 5)
    assert check_convergence(fit).converged and compute_max_quantile_error(fit.pooled_draws["beta"]) < 0.03


@pytest.mark.parametrize(
    "gradient_count, is_large, is_exact",
    [(0, False, True), (0, True, True), (2, False, True), (0, False, False)],
)
def test_the_exact_test_corrects_a_biased_surrogate(gradient_count, is_large, is_exact):
    rng = np.random.default_rng(0)
    target = PoissonRates()
    kernel, state = run_warmup(target, 200, 100, rng, SILENT)
    kernel.target.is_large = is_large
    biased = replace(kernel.surrogate, gradient=kernel.surrogate.gradient + np.array([0, 0, 1.5, 0, 0]))
    kernel = replace(kernel, surrogate=biased, exact_gradient_count=gradient_count, is_exact=is_exact)
    state = kernel.build_state(state.whitened)
    draws = []
    for _ in range(100):
        state = kernel.advance_chains(state, rng)[0]
        draws.append(np.exp(kernel.to_model_points(state)))
    assert (compute_max_quantile_error(np.concatenate(draws)) < 0.03) == is_exact


@pytest.mark.parametrize("is_large", [False, True])
def test_short_trajectories_at_high_surrogate_errors_preserve_the_posterior(is_large):
    rng = np.random.default_rng(0)
    target = PoissonRates()
    kernel = run_warmup(target, 200, 100, rng, SILENT)[0]
    kernel.target.is_large = is_large
    biased = replace(kernel.surrogate, gradient=kernel.surrogate.gradient + np.array([0, 0, 3.0, 0, 0]))
    kernel = replace(kernel, surrogate=biased, exact_gradient_count=0)
    exact_draws = target.posterior.rvs((5000, 5), random_state=rng)
    state = kernel.build_state(kernel.metric.to_whitened(kernel.target.warp.invert(np.log(exact_draws))))
    kernel = replace(kernel, high_error=np.median(state.surrogate_error))
    for _ in range(20):
        state = kernel.advance_chains(state, rng)[0]
    assert compute_max_quantile_error(np.exp(kernel.to_model_points(state))) < 0.03


class TwoModes(PosteriorTarget):
    """A normal mixture whose minor mode lies 8 sds away in the first coordinate and 4 in the second."""

    is_small = True
    gibbs_indices = (0,)
    initial_point = np.zeros(5)
    minor_weight = 0.2
    offset = np.array([8.0, 4.0, 0.0, 0.0, 0.0])

    def evaluate_prior(self, points):
        return PriorEvaluation(np.zeros(len(points)), points, lambda gradient: gradient)

    def constrain_points(self, points):
        return {"beta": points}

    def compute_value_and_gradient(self, coefficients):
        major = np.log(1 - self.minor_weight) - (coefficients**2).sum(axis=1) / 2
        minor = np.log(self.minor_weight) - ((coefficients - self.offset) ** 2).sum(axis=1) / 2
        total = np.logaddexp(major, minor)
        return total, np.outer(np.exp(minor - total), self.offset) - coefficients


def test_gibbs_updates_give_each_mode_its_weight():
    target = TwoModes()
    draws = hamiltonian.sample_hamiltonian(build_stub_model(target), SamplingSettings()).pooled_draws["beta"]
    is_minor = draws[:, 0] > 4
    assert is_minor.mean() == pytest.approx(target.minor_weight, abs=0.04)
    assert draws[is_minor].mean(axis=0) == pytest.approx(target.offset, abs=0.2)


def test_a_gibbs_update_along_an_arbitrary_curve_preserves_the_posterior():
    rng = np.random.default_rng(0)
    target = PoissonRates()
    metric = fit_laplace_approximation(target, SILENT)[0]
    update = build_gibbs_update(target, metric, 0)
    profile = rng.normal(size=update.profile.shape)
    profile -= np.outer(profile @ update.normal, update.normal) / (update.normal @ update.normal)
    kernel = HamiltonianKernel(target, metric, None, gibbs_updates=(replace(update, profile=profile),))
    start = kernel.build_state(metric.to_whitened(np.log(target.posterior.rvs((5000, 5), random_state=rng))))
    with np.errstate(over="ignore"):
        state = kernel.apply_gibbs_updates(start, rng)
    # Enough points move for a wrong kernel to show in the quantiles.
    assert (np.abs(state.whitened - start.whitened).max(axis=1) > 0.1).mean() > 1 / 3
    assert compute_max_quantile_error(np.exp(metric.to_points(state.whitened))) < 0.03


def test_a_seed_repeats_its_draws_with_or_without_a_progress_listener():
    updates = []
    settings = SamplingSettings(chains=2, draws=100)
    with_listener = hamiltonian.sample_hamiltonian(
        build_stub_model(PoissonRates()), settings, Progress(updates.append)
    )
    without_listener = hamiltonian.sample_hamiltonian(build_stub_model(PoissonRates()), settings)
    np.testing.assert_array_equal(with_listener.draws["beta"], without_listener.draws["beta"])
    assert updates[-1].fraction == 1 and len(updates[-1].chains) == 2


def test_it_stops_when_cancelled():
    progress = Progress(lambda update: update.fraction > 0.2 and progress.cancelled.set())
    with pytest.raises(Cancelled):
        hamiltonian.sample_hamiltonian(build_stub_model(PoissonRates()), SamplingSettings(), progress)


def test_a_warped_target_has_the_same_posterior():
    rng = np.random.default_rng(0)
    target = PoissonRates()
    kernel = run_warmup(target, 200, 100, rng, SILENT)[0]
    warp = Warp(
        np.array([1]), np.array([0.8]), np.array([0.4]), np.array([[1.0], [0.3], [0], [-0.5], [-0.6]])
    )
    kernel = replace(kernel, target=WarpedTarget(target, warp), step_count=10)
    exact_draws = target.posterior.rvs((5000, 5), random_state=rng)
    state = kernel.build_state(kernel.metric.to_whitened(warp.invert(np.log(exact_draws))))
    for _ in range(20):
        state = kernel.advance_chains(state, rng)[0]
    assert compute_max_quantile_error(np.exp(kernel.to_model_points(state))) < 0.03


def test_the_warp_normalizes_a_skewed_coordinate_and_has_its_own_inverse_and_slopes():
    rng = np.random.default_rng(0)
    draws = np.column_stack([rng.lognormal(0, 0.6, 20_000), rng.normal(0, 3, 20_000)])
    warp = fit_warp(draws, np.arange(2))
    points = warp.invert(draws)
    assert warp.indices.tolist() == [0]
    assert abs(stats.skew(points[:, 0])) < 0.3 * stats.skew(draws[:, 0])
    actual, log_slopes, derivatives = warp.apply(points)
    np.testing.assert_allclose(actual, draws)
    shifted, shifted_log_slopes, _ = warp.apply(points + 1e-7)
    np.testing.assert_allclose((shifted - actual)[:, :1] / 1e-7, np.exp(log_slopes), rtol=1e-5)
    np.testing.assert_allclose((shifted_log_slopes - log_slopes) / 1e-7, derivatives, atol=1e-5)
