"""Model I: a regression with one σ for all homes."""

from functools import cached_property

import numpy as np

from recs_desktop.core.arrays import FloatArray, IndexArray
from recs_desktop.models.linear.regression import LinearModel, PooledRegression
from recs_desktop.models.linear.stan_input import build_sufficient_statistics_input
from recs_desktop.models.model import ParameterDraws, ParameterGroup, StanInput
from recs_desktop.models.priors import PriorField, build_correlation_matrix
from recs_desktop.schema.quantities import Quantity, Text

PAPER_MEAN_BILL = 10_720.0

SIGMA_SHAPE = PriorField("sigma_shape", "Model I: residual sd, gamma prior's shape", "The paper has 1.", 1.0)
SIGMA_RATE = PriorField(
    "sigma_rate",
    "Model I: residual sd, gamma prior's rate",
    "The paper has 0.001 for its mean bill of 10,720 kWh. It is rescaled to your mean bill and unit.",
    0.001,
)


class ModelI(LinearModel):
    name = "I"
    summary = "The paper's regression, with one σ for all homes"
    prior_fields = (*LinearModel.prior_fields, SIGMA_SHAPE, SIGMA_RATE)
    primary_rank = 10

    @cached_property
    def beta_covariance(self) -> FloatArray:
        correlations = build_correlation_matrix(self.priors.beta_correlations, self.dataset.fuel)
        return correlations * np.outer(self.beta_sd, self.beta_sd)

    @property
    def sigma_shape(self) -> float:
        return self.priors.get_value(SIGMA_SHAPE)

    @property
    def sigma_rate(self) -> float:
        return self.priors.get_value(SIGMA_RATE) * PAPER_MEAN_BILL / self.dataset.mean_bill

    @cached_property
    def regression(self) -> PooledRegression:
        rate = self.sigma_rate * self.dataset.mean_bill
        return PooledRegression(
            self.summarize_cells([self.home_indices]), self.beta_covariance, self.sigma_shape, rate
        )

    @cached_property
    def parameter_groups(self) -> tuple[ParameterGroup, ...]:
        sigma = ParameterGroup(
            "sigma", "Residual standard deviation σ", ("sigma",), ("All homes",), self.dataset.fuel.unit
        )
        return self.beta_group, sigma

    def describe_assumptions(self) -> tuple[Text, ...]:
        rate = Quantity(float(f"{self.sigma_rate:.4g}"), f"per {self.dataset.fuel.unit}")
        dependence = "with the listed correlations" if self.priors.beta_correlations else "independent"
        return (
            "A bill is normal around Σ βx, with one σ for all homes.",
            f"The β are normal with the listed means and sds, {dependence}, and may be negative.",
            t"σ ~ Gamma(shape {self.sigma_shape:g}, rate {rate}).",
        )

    def get_sigma(self, draws: ParameterDraws, home_indices: IndexArray) -> FloatArray:
        return draws["sigma"]

    def sample_prior(self, rng: np.random.Generator, draw_count: int) -> ParameterDraws:
        beta = rng.multivariate_normal(self.beta_mean, self.beta_covariance, draw_count, method="cholesky")
        return {"beta": beta, "sigma": rng.gamma(self.sigma_shape, 1 / self.sigma_rate, (draw_count, 1))}

    def build_stan_input(self) -> StanInput:
        return build_sufficient_statistics_input(self)

    def compute_log_prior(self, draws: ParameterDraws) -> FloatArray:
        offset = draws["beta"] - self.beta_mean
        sigma = draws["sigma"][:, 0]
        quadratic = (offset * np.linalg.solve(self.beta_covariance, offset.T).T).sum(axis=1)
        return -0.5 * quadratic + (self.sigma_shape - 1) * np.log(sigma) - self.sigma_rate * sigma
