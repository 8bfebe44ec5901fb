"""Model IV, in which each estimate has a bias β, a reliability λ and a coefficient of variation c."""

from functools import cached_property
from typing import ClassVar

import numpy as np

from recs_desktop.core.arrays import FloatArray, IndexArray
from recs_desktop.models.measurement_error import assumptions, parameters
from recs_desktop.models.measurement_error.annual_design import get_annual_design
from recs_desktop.models.measurement_error.annual_likelihood import AnnualLikelihood
from recs_desktop.models.measurement_error.distributions import GammaBills
from recs_desktop.models.measurement_error.home_size import HomeSizes, estimate_home_sizes
from recs_desktop.models.measurement_error.meter_likelihood import MeterLikelihood
from recs_desktop.models.measurement_error.pilot import compute_pilot_estimates
from recs_desktop.models.measurement_error.posterior import ExactTerm, MeasurementErrorPosterior
from recs_desktop.models.measurement_error.stan_data import build_stan_data
from recs_desktop.models.measurement_error.transform import ParameterTransform
from recs_desktop.models.model import (
    BillDistribution,
    InformationSource,
    Model,
    ParameterDraws,
    ParameterGroup,
    StanInput,
)
from recs_desktop.models.prior_distributions import ScaledTruncatedNormal, TransformedNormal
from recs_desktop.models.priors import BETA_MEAN, BETA_SD
from recs_desktop.models.sales.likelihood import SalesLikelihood
from recs_desktop.models.sales.loadings import SHAPE_GROUPS, build_shape_priors, select_load_shapes
from recs_desktop.models.sales.stan_data import build_sales_stan_data
from recs_desktop.models.target import HamiltonianModel, LikelihoodTerm
from recs_desktop.models.weather_response.shapes import LoadShape
from recs_desktop.schema.quantities import Text

MIN_ADAPT_DELTA = 0.9
"""For Stan: weakly identified coefficients of variation have skewed posteriors, which need small steps."""


class ModelIV(HamiltonianModel):
    """The measurement-error model of annual bills and meter readings."""

    name = "IV"
    summary = "Allows for noisy estimates: each end use has a bias, a reliability and a variance"
    default_rule = "minvar"
    prior_fields = (*Model.prior_fields, *parameters.FIELDS)
    prior_tab = "Model IV"
    sampler_names: ClassVar[tuple[str, ...]] = ("hamiltonian", "stan")
    latest_revision = 2
    primary_rank = 40
    has_measurement_error = True

    @property
    def supports_fast_totals(self) -> bool:
        return not self.max_reconciled_draws

    @property
    def sizes(self) -> HomeSizes:
        return estimate_home_sizes(self.dataset)

    @cached_property
    def beta_prior(self) -> ScaledTruncatedNormal:
        mean, sd = (
            self.priors.get_end_use_values(field, self.dataset.fuel) for field in (BETA_MEAN, BETA_SD)
        )
        multipliers = (self.sizes.mean_estimates > 0).astype(float)
        multipliers[self.dataset.fuel.unknown_index] *= parameters.RESIDUAL_INFLATION_MULTIPLIER
        return ScaledTruncatedNormal(mean, sd, multipliers)

    @cached_property
    def group_priors(self) -> dict[str, TransformedNormal]:
        """The prior of each parameter group but β."""
        group_priors = parameters.build_group_priors(self.priors, self.dataset.fuel, self.sizes)
        return group_priors | (build_shape_priors(self.priors) if self.has_sales else {})

    @cached_property
    def parameter_groups(self) -> tuple[ParameterGroup, ...]:
        return (*parameters.build_parameter_groups(self), *(SHAPE_GROUPS if self.has_sales else ()))

    @property
    def has_sales(self) -> bool:
        """Whether monthly sales informed the fit, which may since have been applied to other homes."""
        return (self.dataset.calibrated_on or self.dataset).sales is not None

    @property
    def load_shapes(self) -> tuple[LoadShape, ...]:
        return select_load_shapes(self.dataset.fuel, self.priors)

    @cached_property
    def sales_likelihood(self) -> SalesLikelihood | None:
        if self.dataset.sales is None:
            return None
        owner_estimates = self.sizes.sizes, self.sizes.mean_estimates
        return SalesLikelihood(
            self.dataset, self.priors, self.load_shapes, owner_estimates, self.uses_load_shapes
        )

    def describe_assumptions(self) -> tuple[Text, ...]:
        has_meters = len(self.dataset.meters.home_indices) > 0
        meter_assumptions = [assumptions.METER_ASSUMPTION] if has_meters else []
        return (
            *assumptions.describe_measurement_error(self.priors),
            *assumptions.describe_robustness(self.priors),
            *meter_assumptions,
            *([assumptions.SALES_ASSUMPTION] if self.has_sales else []),
        )

    def sample_prior(self, rng: np.random.Generator, draw_count: int) -> ParameterDraws:
        draws = {name: prior.sample(rng, draw_count) for name, prior in self.group_priors.items()}
        beta = self.beta_prior.sample(draws, rng, draw_count)
        draws["spread"] /= self.beta_prior.compute_cv_divisors(beta)
        return {"beta": beta, **draws}

    def compute_log_prior(self, draws: ParameterDraws) -> FloatArray:
        divisors = self.beta_prior.compute_cv_divisors(draws["beta"])
        draws = {**draws, "spread": draws["spread"] * divisors}
        other_log_priors = sum(
            prior.compute_log_kernel(draws[name]) for name, prior in self.group_priors.items()
        )
        return self.beta_prior.compute_log_kernel(draws) + other_log_priors + np.log(divisors).sum(axis=1)

    def build_bill_distribution(self, draws: ParameterDraws, home_indices: IndexArray) -> BillDistribution:
        return get_annual_design(self.dataset).build_distribution(draws, home_indices)

    def compute_log_likelihood(self, draws: ParameterDraws, home_indices: IndexArray) -> FloatArray:
        log_likelihood = super().compute_log_likelihood(draws, home_indices)
        if len(meters := MeterLikelihood(self.dataset, home_indices)):
            log_likelihood[:, meters.positions] += meters.compute_log_likelihood(draws)
        return log_likelihood

    def compute_calibrated(self, draws: ParameterDraws, home_indices: IndexArray) -> FloatArray:
        x, p = self._compute_predictors(home_indices)
        x_coefficients, p_coefficients = self._compute_coefficients(draws)
        values = np.einsum("dk,hk->dhk", x_coefficients, x)
        values += np.einsum("dk,hk->dhk", p_coefficients, p)
        values *= self._compute_home_factors(draws, home_indices)[..., None]
        return values

    def compute_error_variances(
        self, draws: ParameterDraws, home_indices: IndexArray, calibrated: FloatArray
    ) -> FloatArray:
        """Return each end use's covariance with the bill, which sets its share of the home's residual."""
        variances = calibrated * draws["spread"][:, None, :] ** 2
        variances += (draws["home_spread"] ** 2 * np.einsum("dhk->dh", calibrated))[..., None]
        variances *= calibrated
        return variances

    def adjust_for_outlier_bills(
        self, draws: ParameterDraws, home_indices: IndexArray, calibrated: FloatArray
    ) -> None:
        """Scale each home of `calibrated` (draws, homes, end uses) in place, for confounding and outliers.

        Up to what an average home of the same size uses, an outlier's excess is unreported use, and is
        added to the residual end use.
        """
        dataset = self.dataset
        residual_index = dataset.fuel.unknown_index
        totals = np.einsum("dhk->dh", calibrated)
        has_bill = dataset.annual_bills[home_indices] > 0
        positions = np.flatnonzero(has_bill & dataset.estimates[home_indices].any(axis=1))
        billed_homes = home_indices[positions]
        bills = dataset.annual_bills[billed_homes]
        expected = totals[:, positions]

        design = get_annual_design(dataset)
        mixture = design.build_distribution(draws, billed_homes)
        probability = mixture.compute_outlier_posterior(bills)
        average_use = design.get_energy_units(billed_homes)
        unreported = probability * (np.minimum(bills, average_use) - expected).clip(0)
        unreported *= self.sizes.mean_estimates[residual_index] > 0
        factors = np.ones_like(totals)
        targets = probability * bills + (1 - probability) * mixture.inlier.mean - unreported
        factors[:, positions] = targets / expected
        calibrated *= factors[..., None]
        calibrated[:, positions, residual_index] += unreported

    def compute_shared_error_sds(self, draws: ParameterDraws, calibrated: FloatArray) -> FloatArray:
        return draws["home_spread"][..., None] * calibrated

    def replicate_end_use(
        self, draws: ParameterDraws, home_indices: IndexArray, end_use: int, rng: np.random.Generator
    ) -> FloatArray:
        x, p = self._compute_predictors(home_indices)
        x_coefficients, p_coefficients = self._compute_coefficients(draws)
        mean = np.outer(x_coefficients[:, end_use], x[:, end_use])
        mean += np.outer(p_coefficients[:, end_use], p[:, end_use])
        shape = 1 / (draws["spread"][:, [end_use]] ** 2 + draws["home_spread"] ** 2)
        mean *= self._compute_home_factors(draws, home_indices)
        return GammaBills(mean, np.broadcast_to(shape, mean.shape)).sample(rng)

    def get_information_sources(self) -> tuple[InformationSource, ...]:
        metered = set(MeterLikelihood(self.dataset, self.home_indices).end_uses)
        sources = list(super().get_information_sources())
        for index, shape in enumerate(self.load_shapes if self.has_sales else ()):
            if shape in (LoadShape.HEATING, LoadShape.COOLING):
                sources[index] = "sales"
        return tuple("meters" if index in metered else source for index, source in enumerate(sources))

    def build_annual_likelihood(self) -> AnnualLikelihood:
        return AnnualLikelihood(self.dataset, self.home_indices)

    def build_terms(self) -> list[LikelihoodTerm]:
        """Return the likelihood's terms, with the annual bills first. Model V appends its own."""
        return [self.build_annual_likelihood()]

    def build_exact_terms(self) -> list[ExactTerm]:
        """Return the terms of the log posterior that are cheap enough to evaluate at every step."""
        meters = MeterLikelihood(self.dataset, self.home_indices)
        return [term for term in (meters, self.sales_likelihood) if term]

    def build_target(self) -> MeasurementErrorPosterior:
        terms = self.build_terms()
        assert isinstance(terms[0], AnnualLikelihood)
        return MeasurementErrorPosterior(self._build_transform(terms[0]), terms, self.build_exact_terms())

    def build_stan_input(self) -> StanInput:
        likelihood = self.build_annual_likelihood()
        meters = MeterLikelihood(self.dataset, self.home_indices)
        data = build_stan_data(self.dataset, likelihood, meters, self._build_transform(likelihood))
        data |= build_sales_stan_data(self.sales_likelihood, self.priors, data["K"])
        return StanInput("noisy", data, {}, min_adapt_delta=MIN_ADAPT_DELTA)

    def _build_transform(self, likelihood: AnnualLikelihood) -> ParameterTransform:
        return ParameterTransform(self.beta_prior, self.group_priors, compute_pilot_estimates(likelihood))

    def _compute_predictors(self, home_indices: IndexArray) -> tuple[FloatArray, FloatArray]:
        """Return the estimates x, and their predictions p from ownership and size: (homes, end uses)."""
        x = self.dataset.estimates[home_indices]
        return x, np.outer(self.sizes.sizes[home_indices], self.sizes.mean_estimates) * (x > 0)

    @staticmethod
    def _compute_coefficients(draws: ParameterDraws) -> tuple[FloatArray, FloatArray]:
        """Return βλ and β(1 − λ), the coefficients of x and of p: each (draws, end uses)."""
        return draws["beta"] * draws["reliability"], draws["beta"] * (1 - draws["reliability"])

    def _compute_home_factors(self, draws: ParameterDraws, home_indices: IndexArray) -> FloatArray:
        """Return f (draws, homes). Its effects are centred, so that β is the bias of the whole survey."""
        log_factors = draws["size_effect"] * np.log(self.sizes.sizes[home_indices])
        if (effects := draws.get("cell_effect")) is not None:
            log_factors += (
                effects[:, self.dataset.cells.index[home_indices]]
                - (effects @ self.sizes.cell_shares)[:, None]
            )
        return np.exp(log_factors)
