"""Model II, which has a residual sd σ for each cell, and Model III, which also has an intercept α."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from recs_desktop.core.arrays import FloatArray, IndexArray, split_by_group
from recs_desktop.models.linear.regression import CellRegression, LinearModel
from recs_desktop.models.linear.stan_input import build_sufficient_statistics_input
from recs_desktop.models.model import ParameterDraws, ParameterGroup, StanInput
from recs_desktop.models.normal import compute_normal_log_kernel, sample_positive_normal
from recs_desktop.models.priors import PriorField
from recs_desktop.schema.quantities import Text

# Two homes with similar residuals would give a prior scale s near 0, and their bills would then determine β.
MIN_HOMES_FOR_CELL_MOMENTS = 5

_CELL_PRIOR_HELP = "As a multiple of the cell's sd of bill minus estimates, before any fit. The paper has 1."
CELL_SIGMA_MEAN = PriorField(
    "cell_sigma_mean", "Model II: a cell's residual sd, prior mean", _CELL_PRIOR_HELP, 1.0, lower_bound=-1e6
)
CELL_SIGMA_SD = PriorField("cell_sigma_sd", "Model II: a cell's residual sd, prior sd", _CELL_PRIOR_HELP, 1.0)
INTERCEPT_SD = PriorField("intercept_sd", "Model III: a cell's intercept, prior sd", _CELL_PRIOR_HELP, 1.0)


def _format_multiple_of_s(factor: float) -> str:
    return "s" if factor == 1 else f"{factor:g} × s"


class ModelII(LinearModel):
    name = "II"
    summary = "The paper's multilevel model, with a σ for each cell"
    prior_fields = (*LinearModel.prior_fields, CELL_SIGMA_MEAN, CELL_SIGMA_SD)
    primary_rank = 20

    @cached_property
    def fitted_cells(self) -> IndexArray:
        """The indices of the cells that have a fitted home, and therefore a parameter."""
        dataset = self.dataset.calibrated_on or self.dataset
        return np.flatnonzero(np.bincount(dataset.cells.index[dataset.fitted_homes]))

    @cached_property
    def cell_by_home(self) -> IndexArray:
        """(homes,): the index of each home's cell in `fitted_cells`, or −1 if the cell has no parameter."""
        indices = np.full(len(self.dataset.cells.codes), -1)
        indices[self.fitted_cells] = np.arange(len(self.fitted_cells))
        return indices[self.dataset.cells.index]

    @cached_property
    def homes_by_cell(self) -> list[IndexArray]:
        return split_by_group(self.home_indices, self.cell_by_home, len(self.fitted_cells))

    @cached_property
    def raw_residuals(self) -> FloatArray:
        """(homes,): the annual bill minus the sum of the estimates."""
        return self.dataset.annual_bills - self.dataset.estimates.sum(axis=1)

    @cached_property
    def residual_moments(self) -> FloatArray:
        """(2, cells): the mean m and the standard deviation s of `raw_residuals` in each cell."""

        def compute_moments(home_indices: IndexArray) -> tuple[float, float]:
            residuals = self.raw_residuals[home_indices]
            return float(residuals.mean()), float(residuals.std(ddof=1))

        # A refit of a very small survey may have a single home, or identical residuals.
        has_variation = np.ptp(self.raw_residuals[self.home_indices]) > 0
        overall = compute_moments(self.home_indices if has_variation else self.dataset.fitted_homes)
        by_cell = [
            compute_moments(indices) if len(indices) >= MIN_HOMES_FOR_CELL_MOMENTS else overall
            for indices in self.homes_by_cell
        ]
        return np.array([(mean, sd) if sd > 1e-9 * overall[1] else overall for mean, sd in by_cell]).T

    @cached_property
    def sigma_prior(self) -> tuple[FloatArray, FloatArray]:
        """The prior means and sds of σ, each (cells,)."""
        residual_sds = self.residual_moments[1]
        mean = self.priors.get_value(CELL_SIGMA_MEAN) * residual_sds
        sd = self.priors.get_value(CELL_SIGMA_SD) * residual_sds
        return mean, sd

    @cached_property
    def regression(self) -> CellRegression:
        mean, sd = np.array(self.sigma_prior) / self.dataset.mean_bill
        return CellRegression(self.summarize_cells(self.homes_by_cell), self.beta_sd, mean, sd)

    def build_cell_group(self, name: str, title: str, description: str) -> ParameterGroup:
        levels = self.dataset.cells
        parameters = tuple(f"{name}[{levels.codes[cell]}]" for cell in self.fitted_cells)
        labels = tuple(levels.labels[cell] for cell in self.fitted_cells)
        return ParameterGroup(
            name,
            title,
            parameters,
            labels,
            self.dataset.fuel.unit,
            description,
            cell_indices=tuple(map(int, self.fitted_cells)),
        )

    @cached_property
    def parameter_groups(self) -> tuple[ParameterGroup, ...]:
        description = "σ is how far a bill typically lies from the sum of its calibrated estimates."
        return self.beta_group, self.build_cell_group("sigma", "Residual standard deviation σ", description)

    def describe_assumptions(self) -> tuple[Text, ...]:
        mean, sd = self.priors.get_value(CELL_SIGMA_MEAN), self.priors.get_value(CELL_SIGMA_SD)
        return (
            "A bill is normal around Σ βx, with a σ for each cell.",
            "The β are independent normals with the listed means and sds, truncated at 0.",
            f"A cell's σ ~ Normal({_format_multiple_of_s(mean)}, {_format_multiple_of_s(sd)}), "
            "truncated at 0, where s is the cell's standard deviation of bill minus estimates "
            f"(the whole sample's, for a cell of under {MIN_HOMES_FOR_CELL_MOMENTS} homes).",
        )

    def get_sigma(self, draws: ParameterDraws, home_indices: IndexArray) -> FloatArray:
        return draws["sigma"][:, self.cell_by_home[home_indices]]

    def sample_prior(self, rng: np.random.Generator, draw_count: int) -> ParameterDraws:
        return {
            "beta": sample_positive_normal(rng, self.beta_mean, self.beta_sd, draw_count),
            "sigma": sample_positive_normal(rng, *self.sigma_prior, draw_count),
        }

    def build_stan_input(self) -> StanInput:
        return build_sufficient_statistics_input(self)

    def compute_log_prior(self, draws: ParameterDraws) -> FloatArray:
        beta = compute_normal_log_kernel(draws["beta"], self.beta_mean, self.beta_sd)
        return beta + compute_normal_log_kernel(draws["sigma"], *self.sigma_prior)


class ModelIII(ModelII):
    name = "III"
    summary = "Model II with an intercept for each cell, counted in the residual end use"
    prior_fields = (*ModelII.prior_fields, INTERCEPT_SD)
    primary_rank = 30
    scales_estimates = False

    @cached_property
    def alpha_prior(self) -> tuple[FloatArray, FloatArray]:
        return self.residual_moments[0], self.priors.get_value(INTERCEPT_SD) * self.residual_moments[1]

    @cached_property
    def regression(self) -> CellRegression:
        mean, sd = np.array(self.alpha_prior) / self.dataset.mean_bill
        return replace(super().regression, alpha_prior=(mean, sd))

    @cached_property
    def parameter_groups(self) -> tuple[ParameterGroup, ...]:
        description = "α is the part of a cell's bills that none of the estimates accounts for."
        return *super().parameter_groups, self.build_cell_group("alpha", "Intercepts α", description)

    def describe_assumptions(self) -> tuple[Text, ...]:
        return (
            "A bill is normal around α + Σ βx, with an α and a σ for each cell.",
            *super().describe_assumptions()[1:],
            f"A cell's α ~ Normal(m, {_format_multiple_of_s(self.priors.get_value(INTERCEPT_SD))}), "
            "where m is its mean of bill minus estimates. "
            "The residual end use is α + βx, or 0 where that is negative.",
        )

    def get_intercepts(self, draws: ParameterDraws, home_indices: IndexArray) -> FloatArray:
        cells = self.cell_by_home[home_indices]
        return np.where(cells >= 0, draws["alpha"][:, cells], 0.0)

    def compute_location(self, draws: ParameterDraws, home_indices: IndexArray) -> FloatArray:
        return super().compute_location(draws, home_indices) + self.get_intercepts(draws, home_indices)

    def compute_calibrated(self, draws: ParameterDraws, home_indices: IndexArray) -> FloatArray:
        values = super().compute_calibrated(draws, home_indices)
        residual_index = self.dataset.fuel.unknown_index
        intercepts = self.get_intercepts(draws, home_indices)
        values[..., residual_index] = np.maximum(values[..., residual_index] + intercepts, 0.0)
        return values

    def describe_calibrated_values(self, draws: ParameterDraws, home_indices: IndexArray) -> tuple[str, ...]:
        scaled = super().compute_calibrated(draws, home_indices)[..., self.dataset.fuel.unknown_index]
        negative_share = (scaled + self.get_intercepts(draws, home_indices) < 0).mean()
        return (f"α + βx is negative in {negative_share:.1%} of homes, whose residual end use is set to 0.",)

    def sample_prior(self, rng: np.random.Generator, draw_count: int) -> ParameterDraws:
        alpha = rng.normal(*self.alpha_prior, (draw_count, len(self.fitted_cells)))
        return {**super().sample_prior(rng, draw_count), "alpha": alpha}

    def compute_log_prior(self, draws: ParameterDraws) -> FloatArray:
        return super().compute_log_prior(draws) + compute_normal_log_kernel(draws["alpha"], *self.alpha_prior)
