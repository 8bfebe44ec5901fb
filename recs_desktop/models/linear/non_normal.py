"""Model II with a folded normal or Student's t likelihood.

These have no sufficient statistics, so only Stan can fit them.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from recs_desktop.core.arrays import FloatArray, IndexArray
from recs_desktop.core.errors import UserError
from recs_desktop.models.linear.multilevel import ModelII
from recs_desktop.models.linear.stan_input import build_linear_input
from recs_desktop.models.model import BillDistribution, ParameterDraws, StanInput
from recs_desktop.models.normal import NormalBills
from recs_desktop.models.priors import PriorField
from recs_desktop.schema.quantities import Text

MAX_HOME_COUNT = 100_000

DEGREES_OF_FREEDOM = PriorField(
    "degrees_of_freedom",
    "Degrees of freedom of Student's t",
    "Lower values give an outlier bill less weight. From about 30 the likelihood is nearly normal.",
    4.0,
    lower_bound=2.0,
)


@dataclass(frozen=True)
class FoldedBills:
    """The distribution of the absolute value of Normal(`location`, `scale`)."""

    location: FloatArray
    scale: FloatArray

    @property
    def mean(self) -> FloatArray:
        z = self.location / self.scale
        density_term = self.scale * np.sqrt(2 / np.pi) * np.exp(-0.5 * z**2)
        return density_term + self.location * scipy.special.erf(z / np.sqrt(2))

    @property
    def sd(self) -> FloatArray:
        return np.sqrt(self.location**2 + self.scale**2 - self.mean**2)

    def log_density(self, bills: FloatArray) -> FloatArray:
        unfolded = NormalBills(self.location, self.scale)
        return np.logaddexp(unfolded.log_density(bills), unfolded.log_density(-bills))

    def cdf(self, bills: FloatArray) -> FloatArray:
        unfolded = NormalBills(self.location, self.scale)
        return unfolded.cdf(bills) - unfolded.cdf(-bills)

    def sample(self, rng: np.random.Generator) -> FloatArray:
        return np.abs(NormalBills(self.location, self.scale).sample(rng))


@dataclass(frozen=True)
class StudentBills:
    mean: FloatArray
    scale: FloatArray
    degrees_of_freedom: float

    @property
    def sd(self) -> FloatArray:
        return self.scale * np.sqrt(self.degrees_of_freedom / (self.degrees_of_freedom - 2))

    def log_density(self, bills: FloatArray) -> FloatArray:
        nu = self.degrees_of_freedom
        z_scores = (bills - self.mean) / self.scale
        log_kernel = -0.5 * (nu + 1) * np.log1p(z_scores**2 / nu)
        return log_kernel - np.log(self.scale * np.sqrt(nu)) - scipy.special.betaln(0.5, nu / 2)

    def cdf(self, bills: FloatArray) -> FloatArray:
        return scipy.special.stdtr(self.degrees_of_freedom, (bills - self.mean) / self.scale)

    def sample(self, rng: np.random.Generator) -> FloatArray:
        return self.mean + self.scale * rng.standard_t(self.degrees_of_freedom, self.mean.shape)


class _NonNormalModel(ModelII):
    """Its `regression` is Model II's, which is close enough to give Stan its initial values and metric."""

    sampler_names = ("stan",)

    def _build_per_home_input(self, likelihood_data: dict[str, Any]) -> StanInput:
        dataset, home_indices = self.dataset, self.home_indices
        if len(home_indices) > MAX_HOME_COUNT:
            raise UserError(
                f"{self.title} evaluates every home at every step, so it fits at most "
                f"{MAX_HOME_COUNT:,} homes, and this file has {len(home_indices):,}. "
                "Use a sample of the file, or Model II."
            )
        data = {
            **likelihood_data,
            "N": len(home_indices),
            "x": dataset.estimates[home_indices] / dataset.mean_bill,
            "bill": dataset.annual_bills[home_indices] / dataset.mean_bill,
            "cell": self.cell_by_home[home_indices] + 1,
        }
        return build_linear_input(self, "homewise", data)


class FoldedModel(_NonNormalModel):
    name = "II-folded"
    summary = "Model II with the folded normal of the paper's text, under which no bill is negative"
    primary_rank = 18

    def describe_assumptions(self) -> tuple[Text, ...]:
        likelihood = "A bill is the absolute value of a normal around Σ βx, with a σ for each cell."
        return likelihood, *super().describe_assumptions()[1:]

    def build_bill_distribution(self, draws: ParameterDraws, home_indices: IndexArray) -> BillDistribution:
        return FoldedBills(self.compute_location(draws, home_indices), self.get_sigma(draws, home_indices))

    def build_stan_input(self) -> StanInput:
        return self._build_per_home_input({"folded": True, "nu": []})


class StudentModel(_NonNormalModel):
    name = "II-t"
    summary = "Model II with Student's t, which is robust to outlier bills"
    prior_fields = (*ModelII.prior_fields, DEGREES_OF_FREEDOM)
    prior_tab = "Model II-t"
    primary_rank = 19

    @property
    def degrees_of_freedom(self) -> float:
        return self.priors.get_value(DEGREES_OF_FREEDOM)

    def describe_assumptions(self) -> tuple[Text, ...]:
        likelihood = (
            f"A bill follows Student's t with {self.degrees_of_freedom:g} degrees of freedom around Σ βx, "
            "with a scale σ for each cell."
        )
        return likelihood, *super().describe_assumptions()[1:]

    def build_bill_distribution(self, draws: ParameterDraws, home_indices: IndexArray) -> BillDistribution:
        location = self.compute_location(draws, home_indices)
        return StudentBills(location, self.get_sigma(draws, home_indices), self.degrees_of_freedom)

    def build_stan_input(self) -> StanInput:
        return self._build_per_home_input({"folded": False, "nu": [self.degrees_of_freedom]})
