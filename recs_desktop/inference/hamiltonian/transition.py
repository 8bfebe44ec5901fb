"""The Hamiltonian transition kernel, vectorised over independent chains.

The integrator splits the log posterior into three parts. The standard normal part is solved exactly, as a
rotation. The surrogate's difference from it updates the momentum at every step. The surrogate's error, which
is the exact log likelihood minus the surrogate, updates it a few times or never. Each update is reversible
and preserves volume, and the Metropolis test uses the exact density, so a poor surrogate costs only time.
"""

from dataclasses import dataclass, fields, replace

import numpy as np

from recs_desktop.core.arrays import BoolArray, FloatArray
from recs_desktop.inference.hamiltonian.gibbs import GibbsUpdate
from recs_desktop.inference.hamiltonian.metric import Metric
from recs_desktop.inference.hamiltonian.surrogate import QuadraticSurrogate
from recs_desktop.inference.hamiltonian.warp import WarpedTarget
from recs_desktop.models.target import PosteriorTarget, PriorEvaluation

# A duration of π/2 gives an independent draw of a standard normal. Wider directions need a little more.
DURATION_RANGE = (1.4, 2.2)
# An occasional trajectory takes short steps, so that a chain can leave a region of high curvature.
SHORT_TRAJECTORY_PROBABILITY, SHORT_DURATION_RANGE = 0.06, (0.25, 0.6)
SURROGATE_TRANSITION_COUNT = 3


@dataclass(frozen=True)
class ChainState:
    """The state of all chains, with one row for each. Gradients are in whitened coordinates."""

    whitened: FloatArray
    coefficients: FloatArray
    surrogate_log_density: FloatArray
    """The log posterior under the surrogate, or the exact log posterior if there is no surrogate."""
    surrogate_gradient: FloatArray
    surrogate_error: FloatArray
    """The exact log posterior minus `surrogate_log_density`."""
    surrogate_error_gradient: FloatArray

    def select_rows(self, mask: BoolArray, other: ChainState) -> ChainState:
        """Return the rows of `self` where `mask` (chains,) is true, and those of `other` elsewhere."""
        pairs = ((getattr(self, field.name), getattr(other, field.name)) for field in fields(self))
        return ChainState(*(np.where(mask, if_true.T, if_false.T).T for if_true, if_false in pairs))


@dataclass(frozen=True)
class AcceptanceRates:
    """Mean acceptance probabilities over the chains, each as if one source of error were the only one."""

    integrator: float
    surrogate: float


@dataclass(frozen=True)
class HamiltonianKernel:
    """A transition kernel for `target`, with its tuning parameters."""

    target: PosteriorTarget
    metric: Metric
    surrogate: QuadraticSurrogate | None
    """If None, every step evaluates the exact gradient."""
    step_count: int = 6
    """The number of integrator steps in a trajectory."""
    exact_gradient_count: int = 0
    """The number of exact gradients in a trajectory on the surrogate."""
    is_exact: bool = True
    """If false, the surrogate's error is ignored: early in the warm-up, and within delayed acceptance."""
    gibbs_updates: tuple[GibbsUpdate, ...] = ()
    """These depend on `metric`, so they are built after its adaptation."""
    high_error: float = np.inf
    """The surrogate error above which a chain takes more short trajectories.

    Where the surrogate is far below the exact density, nearly every long trajectory is rejected, whereas
    short ones lower the error gradually. The Metropolis test allows for this dependence on the state.
    """

    def build_state(self, whitened: FloatArray) -> ChainState:
        """Evaluate the densities and gradients at `whitened` (chains, dimensions)."""
        return self._add_surrogate_error(*self._evaluate_surrogate(whitened))

    def to_model_points(self, state: ChainState) -> FloatArray:
        """Return the chains' points in the coordinates of the model's own target."""
        points = self.metric.to_points(state.whitened)
        return self.target.warp.apply(points)[0] if isinstance(self.target, WarpedTarget) else points

    def advance_chains(
        self, state: ChainState, rng: np.random.Generator
    ) -> tuple[ChainState, AcceptanceRates]:
        """Apply one Metropolis transition to every chain."""
        is_short = rng.random(len(state.whitened)) < self._compute_short_probabilities(state.surrogate_error)
        if self.target.is_large and self.is_exact and self.surrogate and not self.exact_gradient_count:
            return self._run_delayed_acceptance(state, self.surrogate, is_short, rng)
        return self._run_trajectory(state, is_short, rng)

    def apply_gibbs_updates(self, state: ChainState, rng: np.random.Generator) -> ChainState:
        """Apply each of `gibbs_updates` to every chain."""
        if not self.gibbs_updates:
            return state
        whitened, log_densities = state.whitened, state.surrogate_log_density + state.surrogate_error
        for update in self.gibbs_updates:
            whitened, log_densities = update.apply(whitened, log_densities, rng)
        return self.build_state(whitened)

    def _compute_short_probabilities(self, errors: FloatArray) -> FloatArray:
        excess = (errors - self.high_error).clip(0, 10)
        return 1 - (1 - SHORT_TRAJECTORY_PROBABILITY) * np.exp(-excess)

    def _compute_selection_log_ratios(
        self, is_short: BoolArray, errors: FloatArray, proposed_errors: FloatArray
    ) -> FloatArray:
        """Return the log ratios of the reverse and the forward probability of the selected length."""
        forward, reverse = map(self._compute_short_probabilities, (errors, proposed_errors))
        return np.log(np.where(is_short, reverse / forward, (1 - reverse) / (1 - forward)))

    def _run_delayed_acceptance(
        self, state: ChainState, surrogate: QuadraticSurrogate, is_short: BoolArray, rng: np.random.Generator
    ) -> tuple[ChainState, AcceptanceRates]:
        """Propose the result of several transitions on the surrogate posterior, and apply one exact test."""
        surrogate_kernel = replace(self, is_exact=False, high_error=np.inf)
        proposal = replace(state, surrogate_error=0 * state.surrogate_error)
        for _ in range(SURROGATE_TRANSITION_COUNT):
            proposal, acceptance = surrogate_kernel._run_trajectory(proposal, is_short, rng)
        error = self.target.compute_value(proposal.coefficients) - surrogate(proposal.coefficients)[0]
        log_ratio = error - state.surrogate_error
        log_ratio += self._compute_selection_log_ratios(is_short, state.surrogate_error, error)
        probabilities = np.nan_to_num(np.exp(log_ratio.clip(max=0.0)))
        is_accepted = rng.random(len(probabilities)) < probabilities
        next_state = replace(proposal, surrogate_error=error).select_rows(is_accepted, state)
        return next_state, replace(acceptance, surrogate=float(probabilities.mean()))

    def _run_trajectory(
        self, state: ChainState, is_short: BoolArray, rng: np.random.Generator
    ) -> tuple[ChainState, AcceptanceRates]:
        """Integrate one trajectory of random duration for each chain, and accept or reject its end point."""
        chain_count = len(state.whitened)
        durations = rng.uniform(*DURATION_RANGE, (chain_count, 1))
        durations[is_short, 0] = rng.uniform(*SHORT_DURATION_RANGE, is_short.sum())
        outer_step_count = max(self.exact_gradient_count, 1)
        momentum: FloatArray = rng.standard_normal(state.whitened.shape)
        initial_energy = (
            _compute_kinetic_energy(momentum) - state.surrogate_log_density - state.surrogate_error
        )
        proposal = state
        integrator_log_ratio = np.zeros(chain_count)
        for _ in range(outer_step_count):
            momentum = momentum + durations / (2 * outer_step_count) * proposal.surrogate_error_gradient
            integrator_log_ratio -= proposal.surrogate_log_density - _compute_kinetic_energy(momentum)
            proposal, momentum = self._integrate_surrogate(
                proposal, momentum, durations / outer_step_count, -(-self.step_count // outer_step_count)
            )
            integrator_log_ratio += proposal.surrogate_log_density - _compute_kinetic_energy(momentum)
            momentum += durations / (2 * outer_step_count) * proposal.surrogate_error_gradient
        log_ratio = initial_energy - (
            _compute_kinetic_energy(momentum) - proposal.surrogate_log_density - proposal.surrogate_error
        )
        log_ratio += self._compute_selection_log_ratios(
            is_short, state.surrogate_error, proposal.surrogate_error
        )
        log_ratios = np.array([log_ratio, integrator_log_ratio, log_ratio - integrator_log_ratio])
        probabilities = np.nan_to_num(np.exp(log_ratios.clip(max=0.0)))
        is_accepted = (rng.random(chain_count) < probabilities[0]) & np.isfinite(log_ratio)
        return proposal.select_rows(is_accepted, state), AcceptanceRates(*probabilities[1:].mean(axis=1))

    def _integrate_surrogate(
        self, state: ChainState, momentum: FloatArray, duration: FloatArray, step_count: int
    ) -> tuple[ChainState, FloatArray]:
        """Return the state and momentum after `step_count` surrogate steps over `duration` (chains, 1)."""
        step_size = duration / step_count
        cos = np.cos(step_size)
        sin = np.sin(step_size)
        for step_index in range(step_count):
            whitened = state.whitened
            momentum_step = step_size if step_index else step_size / 2
            momentum = momentum + momentum_step * (state.surrogate_gradient + whitened)
            state, evaluation = self._evaluate_surrogate(whitened * cos + momentum * sin)
            momentum = momentum * cos - whitened * sin
        momentum += step_size / 2 * (state.surrogate_gradient + state.whitened)
        return self._add_surrogate_error(state, evaluation), momentum

    def _evaluate_surrogate(self, whitened: FloatArray) -> tuple[ChainState, PriorEvaluation]:
        evaluation = self.target.evaluate_prior(self.metric.to_points(whitened))
        evaluate_likelihood = self.surrogate or self.target.compute_value_and_gradient
        likelihood, likelihood_gradient = evaluate_likelihood(evaluation.coefficients)
        log_density = likelihood + evaluation.log_prior
        gradient = self.metric.to_whitened_gradient(evaluation.backpropagate(likelihood_gradient))
        zero_errors = np.zeros_like(log_density), np.zeros_like(gradient)
        return ChainState(whitened, evaluation.coefficients, log_density, gradient, *zero_errors), evaluation

    def _add_surrogate_error(self, state: ChainState, evaluation: PriorEvaluation) -> ChainState:
        if self.surrogate is None or not self.is_exact:
            return state
        surrogate_likelihood = state.surrogate_log_density - evaluation.log_prior
        if not self.exact_gradient_count:
            return replace(
                state, surrogate_error=self.target.compute_value(state.coefficients) - surrogate_likelihood
            )
        likelihood, likelihood_gradient = self.target.compute_value_and_gradient(state.coefficients)
        gradient = (
            self.metric.to_whitened_gradient(evaluation.backpropagate(likelihood_gradient))
            - state.surrogate_gradient
        )
        return replace(
            state, surrogate_error=likelihood - surrogate_likelihood, surrogate_error_gradient=gradient
        )


def _compute_kinetic_energy(momentum: FloatArray) -> FloatArray:
    return np.vecdot(momentum, momentum) / 2
