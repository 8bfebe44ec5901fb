"""Model VI: Model IV or V, in which the estimates and the prior of β depend on a simulator's assumptions."""

from dataclasses import replace
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import scipy

from recs_desktop.core.arrays import BoolArray, FloatArray
from recs_desktop.core.errors import UserError
from recs_desktop.models.assumption_calibration.simulator import has_simulator
from recs_desktop.models.measurement_error.model import ModelIV
from recs_desktop.models.measurement_error.posterior import ExactTerm
from recs_desktop.models.model import ParameterDraws, ParameterGroup
from recs_desktop.models.prior_distributions import ScaledTruncatedNormal, TransformedNormal
from recs_desktop.models.priors import PriorField
from recs_desktop.models.seasonal.model import ModelV
from recs_desktop.schema.fuel_dataset import FuelDataset
from recs_desktop.schema.linearization import DEVIATION_GROUP, Linearization
from recs_desktop.schema.quantities import Text

MAX_HOME_COUNT = 100_000
DISCREPANCY_SCALE = PriorField(
    "discrepancy_scale",
    "Discrepancy, relative to the prior sd of β",
    "How far an end use may still be off with the right assumptions, as a fraction of the prior sd of its β.",
    0.4,
    upper_bound=10.0,
)


class ModelVI(ModelIV):
    """The model of one fuel, on a dataset from `inference.joint_mode.linearize_datasets`.

    β is the product of the level that the assumptions give an end use, and of a discrepancy. The sampler's
    coordinates follow `beta_prior`, which is close to β's marginal prior, and an exact term corrects it.
    """

    name = "VI"
    summary = "Also learns the engineering model's assumptions from all fuels, which explains the biases"
    prior_fields = (*ModelIV.prior_fields, DISCREPANCY_SCALE)
    prior_tab = "Engineering"
    sampler_names = ("hamiltonian",)
    # Model V reads the revision, to choose its likelihood of the dated bills.
    latest_revision = ModelV.latest_revision
    primary_rank = 60
    learns_assumptions = True

    def __new__(cls, dataset: FuelDataset | None = None, *_: object) -> Any:
        """Build on Model V if `dataset` has the bills for it."""
        is_seasonal = cls is ModelVI and dataset is not None and not ModelV.get_unmet_requirement(dataset)
        return super().__new__(SeasonalModelVI if is_seasonal else cls)

    @classmethod
    def get_unmet_requirement(cls, dataset: FuelDataset) -> str:
        if not has_simulator(dataset):
            return (
                "Model VI needs estimates from the built-in engineering model or from your own simulator, "
                "whose assumptions it learns."
            )
        if len(dataset.estimates) > MAX_HOME_COUNT:
            return f"Model VI takes at most {MAX_HOME_COUNT:,} homes. Filter the data to a sample."
        return super().get_unmet_requirement(dataset)

    @property
    def linearization(self) -> Linearization:
        assert self.dataset.linearization is not None
        return self.dataset.linearization

    @cached_property
    def is_simulated(self) -> BoolArray:
        """Whether each end use's β is a level times a discrepancy. The others keep Model IV's prior."""
        linearization = self.linearization
        is_affected = linearization.level_slopes.any(axis=1) | (linearization.uncalibrated_sds > 0)
        # The residual end use's estimate has no physics.
        is_affected[self.dataset.fuel.unknown_index] = False
        return is_affected & (super().beta_prior.mean > 0)

    @cached_property
    def discrepancy_sds(self) -> FloatArray:
        """The sd of the log discrepancy of each simulated end use, before the prior scale inflation."""
        listed = super().beta_prior
        columns = self.is_simulated
        cvs = self.priors.get_value(DISCREPANCY_SCALE) * listed.sd[columns] / listed.mean[columns]
        return np.sqrt(np.log1p(cvs**2) + self.linearization.uncalibrated_sds[columns] ** 2)

    @cached_property
    def beta_prior(self) -> ScaledTruncatedNormal:
        listed = super().beta_prior
        levels, columns = self.linearization.levels, self.is_simulated
        means, sds = levels * listed.mean, levels * listed.sd
        level_sds = np.linalg.norm(self.linearization.level_slopes[columns], axis=1)
        sds[columns] = means[columns] * np.hypot(self.discrepancy_sds, level_sds)
        return replace(listed, mean=means, sd=sds)

    @cached_property
    def group_priors(self) -> dict[str, TransformedNormal]:
        prior = TransformedNormal(self.linearization.prior_mean, self.linearization.prior_covariance)
        return super().group_priors | {DEVIATION_GROUP: prior}

    @cached_property
    def parameter_groups(self) -> tuple[ParameterGroup, ...]:
        numbers = range(1, self.linearization.basis.shape[1] + 1)
        group = ParameterGroup(
            DEVIATION_GROUP,
            "Assumptions",
            tuple(f"{DEVIATION_GROUP}[{number}]" for number in numbers),
            tuple(f"combination {number}" for number in numbers),
            description="The deviation from the emulator's point of expansion. The unit is the prior's sd.",
            is_nuisance=True,
        )
        return *super().parameter_groups, group

    def describe_assumptions(self) -> tuple[Text, ...]:
        return (
            *super().describe_assumptions(),
            "The estimates x are those of the engineering model, whose assumptions are logit-normal between "
            f"their physical bounds. A sensitivity analysis selected {len(self.linearization.center)} "
            "combinations of them, which are learned from all fuels together through a first-order emulator.",
            "The discrepancy, which is β over the assumptions' change to the total, is lognormal with "
            f"{self.priors.get_value(DISCREPANCY_SCALE):g} times the listed prior sd of β, plus that of the "
            "other assumptions and of the emulator. The residual end use keeps its listed prior.",
        )

    def sample_prior(self, rng: np.random.Generator, draw_count: int) -> ParameterDraws:
        draws = super().sample_prior(rng, draw_count)
        medians, sds = self._compute_conditional_prior(draws)
        beta = draws["beta"].copy()
        beta[:, self.is_simulated] = medians * rng.lognormal(0.0, sds)
        compute_divisors = self.beta_prior.compute_cv_divisors
        cvs = draws["spread"] * compute_divisors(draws["beta"]) / compute_divisors(beta)
        return draws | {"beta": beta, "spread": cvs}

    def compute_log_prior(self, draws: ParameterDraws) -> FloatArray:
        return super().compute_log_prior(draws) + self._compute_prior_correction(draws)[0]

    def build_exact_terms(self) -> list[ExactTerm]:
        return [*super().build_exact_terms(), self._compute_prior_correction]

    def build_stan_input(self) -> NoReturn:
        raise UserError(f"{self.title} has no Stan program. It is fitted by the built-in engine.")

    def _compute_conditional_prior(self, draws: ParameterDraws) -> tuple[FloatArray, FloatArray]:
        """Return β's medians and log sds given the other parameters, (draws, simulated end uses) each.

        The prior is lognormal. Under a normal one, a discrepancy near 0 would cost so little that assumptions
        could be inflated for their effect on the distribution over the homes alone.
        """
        columns = self.is_simulated
        log_levels = draws[DEVIATION_GROUP] @ self.linearization.level_slopes[columns].T
        sds = self.discrepancy_sds * (1 + draws["widening"])
        return self.beta_prior.mean[columns] * np.exp(log_levels), sds

    def _compute_prior_correction(self, draws: ParameterDraws) -> tuple[FloatArray, ParameterDraws]:
        """Return the log ratio of β's prior given the assumptions to `beta_prior`, and its gradient."""
        columns = self.is_simulated
        beta = draws["beta"][:, columns]
        medians, log_sds = self._compute_conditional_prior(draws)
        z_scores = np.log(beta / medians) / log_sds
        means = self.beta_prior.mean[columns]
        normal_sds = self.beta_prior.compute_sds(draws)[:, columns]
        normal_z_scores = (beta - means) / normal_sds
        mean_z_scores = means / normal_sds
        log_positive_mass = scipy.special.log_ndtr(mean_z_scores)
        truncation = mean_z_scores * np.exp(-0.5 * mean_z_scores**2 - log_positive_mass) / np.sqrt(2 * np.pi)

        squares = z_scores**2 - normal_z_scores**2
        log_ratios = np.log(normal_sds / (log_sds * beta)) + log_positive_mass - 0.5 * squares
        grad_beta = np.zeros_like(draws["beta"])
        grad_beta[:, columns] = normal_z_scores / normal_sds - (z_scores / log_sds + 1) / beta
        return log_ratios.sum(axis=1), {
            "beta": grad_beta,
            "widening": (squares - truncation).sum(axis=1, keepdims=True) / (1 + draws["widening"]),
            DEVIATION_GROUP: z_scores / log_sds @ self.linearization.level_slopes[columns],
        }


class SeasonalModelVI(ModelVI, ModelV):
    """Model VI on dated bills."""
