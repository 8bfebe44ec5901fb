"""Posterior predictive replicates of an end use or of the bill."""

from dataclasses import dataclass

import numpy as np

from recs_desktop.core.arrays import FloatArray, IndexArray, iter_chunks
from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.estimation.home_selection import find_fuel_users
from recs_desktop.inference.fit import Fit
from recs_desktop.models.model import ParameterDraws

MAX_REPLICATED_VALUES = 8e6
MIN_REPLICATED_TOTALS = 100


@dataclass(frozen=True)
class Replicator:
    fit: Fit
    end_uses: tuple[int, ...]
    """The indices of the end uses to sum. If it is empty, the bill is replicated."""
    uses_bill_noise: bool = False
    """Whether each end use gets the whole bill's noise, clipped at 0, as in the paper's Appendix B."""

    @property
    def home_indices(self) -> IndexArray:
        dataset = self.fit.model.dataset
        return (
            find_fuel_users(dataset) if self.end_uses and not self.uses_bill_noise else dataset.fitted_homes
        )

    def sample_values(
        self, draws: ParameterDraws, home_indices: IndexArray, rng: np.random.Generator
    ) -> FloatArray:
        """Return replicated values (draws, homes)."""
        model = self.fit.model
        if not self.end_uses:
            return model.build_bill_distribution(draws, home_indices).sample(rng)
        if not self.uses_bill_noise:
            return np.sum(
                [model.replicate_end_use(draws, home_indices, k, rng) for k in self.end_uses], axis=0
            )
        means = model.compute_calibrated(draws, home_indices)[..., self.end_uses]
        noisy = rng.normal(means, model.build_bill_distribution(draws, home_indices).sd[..., None])
        return np.where(means == 0, 0.0, np.maximum(noisy, 0.0)).sum(axis=-1)

    def sample_totals(self, progress: Progress = SILENT) -> FloatArray:
        """Return the weighted total of each replicate."""
        home_indices = self.home_indices
        weights = self.fit.model.dataset.design.weights
        draws = self.fit.thin_draws(
            max(MIN_REPLICATED_TOTALS, int(MAX_REPLICATED_VALUES / len(home_indices)))
        )
        rng = np.random.default_rng(self.fit.settings.seed)
        totals = np.zeros(len(draws["beta"]))
        for chunk in iter_chunks(len(home_indices), len(totals), 100_000):
            progress.report("Replicating", chunk.start / len(home_indices))
            totals += self.sample_values(draws, home_indices[chunk], rng) @ weights[home_indices[chunk]]
        return totals
