"""Warm-up: adaptation of the metric, the step count and the number of exact gradients in a trajectory."""

import math
from dataclasses import replace

import numpy as np

from recs_desktop.core.arrays import FloatArray, sample_indices
from recs_desktop.core.progress import Progress
from recs_desktop.inference.hamiltonian.gibbs import build_gibbs_update
from recs_desktop.inference.hamiltonian.metric import fit_laplace_approximation
from recs_desktop.inference.hamiltonian.surrogate import fit_quadratic_surrogate, fit_refined_surrogate
from recs_desktop.inference.hamiltonian.transition import ChainState, HamiltonianKernel
from recs_desktop.inference.hamiltonian.warp import WarpedTarget, fit_warp
from recs_desktop.models.target import PosteriorTarget

# Adaptation pools all chains, so each needs only a fraction of the iterations that a single chain would.
METRIC_WINDOW_FRACTIONS = (0.1, 0.2)
FINAL_WINDOW_FRACTION = 0.12
MIN_WINDOW_LENGTH, WARP_WINDOW_LENGTH = 6, 10
MAX_METRIC_DRAWS, SURROGATE_DRAWS = 1000, 64
MIN_STEP_COUNT, MAX_STEP_COUNT = 3, 48
TARGET_INTEGRATOR_ACCEPTANCE, MIN_SURROGATE_ACCEPTANCE = 0.87, 0.35
# A coordinate whose lag-1 autocorrelation under trajectories alone is higher gets a Gibbs update. The second
# limit is for the target's `gibbs_indices`, whose rare modes barely show in it.
MAX_AUTOCORRELATION, MAX_MULTIMODAL_AUTOCORRELATION = 0.5, 0.3
SLOW_COORDINATE_COUNT, MAX_WARPED_COORDINATES = 2, 12
# With much data, a coordinate that the others determine this well lies on a ridge, which a warp would bend.
MAX_WARPED_VARIANCE_INFLATION = 5.0
# Limits on the sd, over the chains, of the exact log likelihood minus the surrogate.
MAX_UNCORRECTED_ERROR_SD, MAX_SURROGATE_ERROR_SD = 2.0, 10.0
HIGH_ERROR_MARGIN = 1.2
MIN_CHAIN_MOVE_RATE = 0.2


def run_warmup(
    target: PosteriorTarget,
    chain_count: int,
    iteration_count: int,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[HamiltonianKernel, ChainState]:
    """Return the tuned kernel, and the state of `chain_count` chains that have reached the posterior.

    `iteration_count` is the warm-up length of a single chain. Each window runs a fraction of it.
    """
    metric, surrogate = fit_laplace_approximation(target, progress)
    # The posterior's ridges curve, so a full-sized draw from Laplace's approximation can lie far off them.
    starts = 0.5 * rng.standard_normal((chain_count, len(target.initial_point)))
    window_lengths = [
        max(MIN_WINDOW_LENGTH, round(fraction * iteration_count)) for fraction in METRIC_WINDOW_FRACTIONS
    ]
    final_length = max(MIN_WINDOW_LENGTH, round(FINAL_WINDOW_FRACTION * iteration_count))
    if not target.is_small:
        kernel, whitened = _adapt_metric(
            HamiltonianKernel(target, metric, surrogate, is_exact=False),
            starts,
            window_lengths,
            rng,
            progress,
        )
        kernel = replace(kernel, is_exact=True)
        state = kernel.build_state(whitened)
        if state.surrogate_error.std() < MAX_SURROGATE_ERROR_SD:
            return _adapt_to_surrogate_error(kernel, state, final_length, rng, progress)
    kernel, whitened = _adapt_metric(
        HamiltonianKernel(target, metric, None), starts, window_lengths, rng, progress
    )
    kernel, states = _adapt_step_counts(kernel, whitened, final_length, rng, progress)
    kernel, states = _adapt_warp(kernel, list(map(kernel.to_model_points, states)), rng, progress)
    if not target.is_small:
        return kernel, states[-1]
    history = [kernel.metric.to_points(state.whitened) for state in states]
    return _select_gibbs_updates(_add_gibbs_updates(kernel, history), states[-1], final_length, rng, progress)


def _adapt_to_surrogate_error(
    kernel: HamiltonianKernel,
    state: ChainState,
    iteration_count: int,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[HamiltonianKernel, ChainState]:
    """Refit the surrogate to chains on the exact posterior, and choose the number of exact gradients.

    The earlier windows sample the surrogate posterior, where a chain can stray far enough to spoil the fit.
    """
    coefficients = []
    for _ in range(MIN_WINDOW_LENGTH):
        progress.raise_if_cancelled()
        state = _replace_outlier_chains(kernel.advance_chains(state, rng)[0], rng)
        coefficients.append(state.coefficients)
    surrogate = fit_refined_surrogate(kernel.target, np.concatenate(coefficients[2::3]))
    kernel = replace(kernel, surrogate=surrogate)
    if kernel.build_state(state.whitened).surrogate_error.std() > MAX_UNCORRECTED_ERROR_SD:
        kernel = _add_exact_gradients(kernel)
    kernel, states = _adapt_step_counts(kernel, state.whitened, iteration_count, rng, progress)
    kernel, states = _adapt_warp(kernel, list(map(kernel.to_model_points, states)), rng, progress)
    return kernel, kernel.build_state(states[-1].whitened)


def _add_gibbs_updates(kernel: HamiltonianKernel, history: list[FloatArray]) -> HamiltonianKernel:
    """Add updates of the target's `gibbs_indices`, and of the slowest coordinates in the points `history`."""
    autocorrelations = _compute_autocorrelations(np.concatenate(history[:-1]), np.concatenate(history[1:]))
    slowest = np.argsort(-autocorrelations)[:SLOW_COORDINATE_COUNT]
    indices = {
        *kernel.target.gibbs_indices,
        *slowest[autocorrelations[slowest] > MAX_AUTOCORRELATION].tolist(),
    }
    indices -= {update.index for update in kernel.gibbs_updates}
    updates = (build_gibbs_update(kernel.target, kernel.metric, index) for index in sorted(indices))
    return replace(kernel, gibbs_updates=(*kernel.gibbs_updates, *updates))


def _select_gibbs_updates(
    kernel: HamiltonianKernel,
    state: ChainState,
    iteration_count: int,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[HamiltonianKernel, ChainState]:
    """Run with all the Gibbs updates, and keep those of the coordinates that trajectories mix slowly.

    The updates take the chains to modes that the trajectories have not visited, so those count too.
    """
    pairs = []
    for _ in range(iteration_count):
        progress.raise_if_cancelled()
        start = kernel.apply_gibbs_updates(state, rng)
        state = kernel.advance_chains(start, rng)[0]
        pairs.append([kernel.metric.to_points(end.whitened) for end in (start, state)])
    is_slow = _compute_autocorrelations(*np.concatenate(pairs, axis=1)) > MAX_MULTIMODAL_AUTOCORRELATION
    updates = tuple(update for update in kernel.gibbs_updates if is_slow[update.index])
    return replace(kernel, gibbs_updates=updates), state


def _compute_autocorrelations(before: FloatArray, after: FloatArray) -> FloatArray:
    """Return each coordinate's lag-1 autocorrelation, from points `before` and `after` one transition."""
    return 1 - ((after - before) ** 2).mean(axis=0) / (before.var(axis=0) + after.var(axis=0))


def _adapt_metric(
    kernel: HamiltonianKernel,
    whitened: FloatArray,
    window_lengths: list[int],
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[HamiltonianKernel, FloatArray]:
    """After each window, refit the metric and the surrogate to its draws. Return the kernel and points."""
    for window_length in window_lengths:
        kernel, states = _adapt_step_counts(kernel, whitened, window_length, rng, progress)
        retained, previous_metric = states[window_length // 4 :], kernel.metric
        whitened_draws = np.concatenate([state.whitened for state in retained])
        metric = previous_metric.adapt_to_draws(
            whitened_draws, np.concatenate([state.surrogate_gradient for state in retained])
        )
        surrogate = kernel.surrogate and fit_quadratic_surrogate(kernel.target, retained[-1].coefficients)
        kernel = replace(kernel, metric=metric, surrogate=surrogate)
        whitened = metric.to_whitened(previous_metric.to_points(retained[-1].whitened))
    return kernel, whitened


def _adapt_step_counts(
    kernel: HamiltonianKernel,
    whitened: FloatArray,
    iteration_count: int,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[HamiltonianKernel, list[ChainState]]:
    """Run the chains from `whitened`, adapting the numbers of steps and of exact gradients.

    Returns the adapted kernel and the state after each iteration.
    """
    state = kernel.build_state(whitened)
    states = []
    step_count = float(kernel.step_count)
    surrogate_rates = []
    for iteration in range(iteration_count):
        progress.raise_if_cancelled()
        next_state, acceptance = kernel.advance_chains(state, rng)
        state = _replace_outlier_chains(next_state, rng)
        states.append(state)
        step_count *= np.exp(
            3 * (TARGET_INTEGRATOR_ACCEPTANCE - acceptance.integrator) / (iteration + 2) ** 0.6
        )
        step_count = float(np.clip(step_count, MIN_STEP_COUNT, MAX_STEP_COUNT))
        kernel = replace(kernel, step_count=round(step_count))
        surrogate_rates.append(acceptance.surrogate)
        if (
            kernel.surrogate
            and len(surrogate_rates) >= 3
            and np.mean(surrogate_rates) < MIN_SURROGATE_ACCEPTANCE
        ):
            kernel = _add_exact_gradients(kernel)
            surrogate_rates = []
            state = kernel.build_state(state.whitened)
    return replace(kernel, step_count=math.ceil(step_count - 0.2)), states


def _adapt_warp(
    kernel: HamiltonianKernel, history: list[FloatArray], rng: np.random.Generator, progress: Progress
) -> tuple[HamiltonianKernel, list[ChainState]]:
    """Refit the warp, the metric and the surrogate to `history`, the model's points from exact chains.

    Returns the kernel, without Gibbs updates, and the states of a short run that continues those chains.
    """
    base = kernel.target.base if isinstance(kernel.target, WarpedTarget) else kernel.target
    model_points = np.concatenate(history)
    autocorrelations = _compute_autocorrelations(np.concatenate(history[:-1]), np.concatenate(history[1:]))
    slowest = np.argsort(-autocorrelations)[:MAX_WARPED_COORDINATES]
    is_on_ridge = kernel.metric.compute_variance_inflation()[slowest] > MAX_WARPED_VARIANCE_INFLATION
    warp = fit_warp(model_points, slowest if base.is_small else slowest[~is_on_ridge])
    kernel = replace(kernel, target=WarpedTarget(base, warp), gibbs_updates=())
    points = warp.invert(model_points[sample_indices(np.arange(len(model_points)), MAX_METRIC_DRAWS)])
    if kernel.surrogate:
        coefficients = kernel.target.evaluate_prior(
            points[:: -(-len(points) // SURROGATE_DRAWS)]
        ).coefficients
        kernel = replace(kernel, surrogate=fit_refined_surrogate(base, coefficients))
    draws = replace(kernel, is_exact=False).build_state(kernel.metric.to_whitened(points))
    metric = kernel.metric.adapt_to_draws(draws.whitened, draws.surrogate_gradient)
    kernel = replace(kernel, metric=metric.widen_to_draws(points, slowest))
    whitened = kernel.metric.to_whitened(warp.invert(history[-1]))
    kernel, states = _adapt_step_counts(kernel, whitened, WARP_WINDOW_LENGTH, rng, progress)
    if kernel.surrogate and not kernel.exact_gradient_count:
        kernel = replace(kernel, high_error=float(np.median(states[-1].surrogate_error)) + HIGH_ERROR_MARGIN)
    return kernel, states


def retune_kernel(
    kernel: HamiltonianKernel, history: list[FloatArray], rng: np.random.Generator, progress: Progress
) -> tuple[HamiltonianKernel, ChainState]:
    """Return a kernel with shorter steps, adapted to the slowly mixing points `history`, and its state.

    On small data it has Gibbs updates of the slowest coordinates. Otherwise it has another exact gradient,
    if some chain has rejected most of its recent trajectories.
    """
    move_rates = np.diff(history[len(history) // 2 :], axis=0).any(axis=-1).mean(axis=0)
    if move_rates.min() < MIN_CHAIN_MOVE_RATE:
        kernel = _add_exact_gradients(kernel)
    kernel, states = _adapt_warp(kernel, history, rng, progress)
    if kernel.target.is_small:
        kernel = _add_gibbs_updates(kernel, history)
    return replace(kernel, step_count=min(MAX_STEP_COUNT, round(1.3 * kernel.step_count))), states[-1]


def _add_exact_gradients(kernel: HamiltonianKernel) -> HamiltonianKernel:
    """Return `kernel` with another exact gradient in a trajectory, up to one at every step."""
    if not (kernel.is_exact and kernel.surrogate):
        return kernel
    gradient_count = max(2, kernel.exact_gradient_count + 1)
    if gradient_count >= kernel.step_count:
        return replace(kernel, surrogate=None, exact_gradient_count=0, high_error=np.inf)
    return replace(kernel, exact_gradient_count=gradient_count, high_error=np.inf)


def _replace_outlier_chains(state: ChainState, rng: np.random.Generator) -> ChainState:
    """Restart each chain whose log density is far below the median from a random other chain."""
    log_density = np.nan_to_num(state.surrogate_log_density + state.surrogate_error, nan=-np.inf)
    # A normal's log density has an sd of √(dimensions / 2).
    is_inlier = log_density > np.median(log_density) - 10 - 5 * np.sqrt(state.whitened.shape[1] / 2)
    if is_inlier.all() or not is_inlier.any():
        return state
    rows = np.where(
        is_inlier, np.arange(len(is_inlier)), rng.choice(np.flatnonzero(is_inlier), len(is_inlier))
    )
    return ChainState(*(values[rows] for values in vars(state).values()))
