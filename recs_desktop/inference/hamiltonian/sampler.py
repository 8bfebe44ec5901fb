"""The sampling loop. Each stored chain concatenates the draws of several subchains."""

import time

import numpy as np

from recs_desktop.core.arrays import FloatArray
from recs_desktop.core.progress import SILENT, ChainProgress, Progress
from recs_desktop.inference.convergence import MIN_ESS, check_convergence, compute_convergence_diagnostics
from recs_desktop.inference.fit import Fit, SamplingSettings
from recs_desktop.inference.hamiltonian.transition import ChainState, HamiltonianKernel
from recs_desktop.inference.hamiltonian.warmup import retune_kernel, run_warmup
from recs_desktop.models.target import HamiltonianModel

MIN_WARMUP_CHAIN_COUNT = 32
# Most of a step's time is fixed overhead, so each warm-up chain branches into several for sampling. The
# branches of one chain are stored in the same chain, and their first transitions are discarded.
BRANCH_COUNT, BRANCH_BURN_IN = 4, 4
MIN_SUBCHAIN_LENGTH = 30
# Chains that have not converged are extended to these multiples of their length, and thinned.
THINNING_FACTORS = (1, 2, 3, 5, 8)
# With fewer draws than this, even independent draws would often fail the convergence check.
MIN_DRAWS_FOR_EXTENSION = 5 * MIN_ESS


def get_subchain_shape(settings: SamplingSettings) -> tuple[int, int]:
    """Return the number of subchains in one stored chain, and the draw count of each."""
    subchain_count = _count_warmup_chains(settings)
    subchain_count *= int(np.clip(settings.draws // (subchain_count * MIN_SUBCHAIN_LENGTH), 1, BRANCH_COUNT))
    return subchain_count, -(-settings.draws // subchain_count)


def _count_warmup_chains(settings: SamplingSettings) -> int:
    """Return the number of warm-up chains for one stored chain."""
    return -(-MIN_WARMUP_CHAIN_COUNT // settings.chains)


def _branch_chains(
    kernel: HamiltonianKernel, state: ChainState, branch_count: int, rng: np.random.Generator
) -> ChainState:
    """Copy each chain to `branch_count` adjacent rows, and advance them until the copies have separated."""
    if branch_count > 1:
        state = ChainState(*(values.repeat(branch_count, axis=0) for values in vars(state).values()))
        for _ in range(BRANCH_BURN_IN):
            state = kernel.apply_gibbs_updates(kernel.advance_chains(state, rng)[0], rng)
    return state


def sample_hamiltonian(
    model: HamiltonianModel, settings: SamplingSettings, progress: Progress = SILENT
) -> Fit:
    """Warm up and sample the posterior of `model`, extending the chains if they have not converged."""
    start_time = time.perf_counter()
    rng = np.random.default_rng(settings.seed)
    progress.report(f"{model.title}: warming up")
    target = model.build_target()
    subchain_count, subchain_length = get_subchain_shape(settings)
    history: list[FloatArray] = []
    traces: list[FloatArray] = []
    # A trajectory that overflows is rejected by the Metropolis test.
    with np.errstate(all="ignore"):
        warmup_count = _count_warmup_chains(settings)
        kernel, state = run_warmup(target, warmup_count * settings.chains, settings.warmup, rng, progress)
        state = _branch_chains(kernel, state, subchain_count // warmup_count, rng)
        for thinning in THINNING_FACTORS:
            while len(history) < thinning * subchain_length:
                state = kernel.apply_gibbs_updates(kernel.advance_chains(state, rng)[0], rng)
                history.append(kernel.to_model_points(state))
                if progress.listener:
                    traces.append(target.constrain_points(history[-1][::subchain_count])["beta"][:, 0])
                fraction = len(history) / (thinning * subchain_length)
                progress.report(
                    model.title,
                    fraction,
                    tuple(ChainProgress(fraction, trace) for trace in np.transpose(traces)),
                )
            points = np.stack(history[thinning - 1 :: thinning], axis=1)
            points = points.reshape(settings.chains, -1, points.shape[-1])[:, : settings.draws]
            pooled_draws = target.constrain_points(points.reshape(-1, points.shape[-1]))
            draws = {
                group.name: pooled_draws[group.name].reshape(*points.shape[:2], -1)
                for group in model.parameter_groups
            }
            fit = Fit(model, settings, draws, time.perf_counter() - start_time)
            if (
                fit.draw_count < MIN_DRAWS_FOR_EXTENSION
                or check_convergence(fit, progress=progress).converged
            ):
                break
            if thinning != THINNING_FACTORS[-1] and _has_low_ess(fit):
                kernel, state = retune_kernel(kernel, history, rng, progress)
    return fit


def _has_low_ess(fit: Fit) -> bool:
    """A low ESS shows that chains are stuck in some region, whereas a high R-hat alone may be noise."""
    diagnostics = compute_convergence_diagnostics(fit)
    return not np.minimum(diagnostics.ess_bulk, diagnostics.ess_tail).min() > MIN_ESS
