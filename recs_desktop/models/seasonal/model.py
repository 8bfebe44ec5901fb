"""Model V: Model IV for each home's annual total, and a seasonal model of its bills given that total."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from recs_desktop.core.arrays import FloatArray, IndexArray, iter_chunks
from recs_desktop.models.measurement_error.model import ModelIV
from recs_desktop.models.model import InformationSource, ParameterDraws, ParameterGroup, StanInput
from recs_desktop.models.prior_distributions import TransformedNormal
from recs_desktop.models.seasonal.home_regressions import DEGREES_OF_FREEDOM, HomeRegressions
from recs_desktop.models.seasonal.homes.allocation import HOME_BATCH_SIZE, compute_annual_shares
from recs_desktop.models.seasonal.homes.home_profiles import iter_home_profiles
from recs_desktop.models.seasonal.homes.metered import compute_conditional_covariance
from recs_desktop.models.seasonal.inputs import SeasonalData, get_unmet_seasonal_requirement
from recs_desktop.models.seasonal.reads.daily_grid import select_daily_reads
from recs_desktop.models.seasonal.shape_inference.resolution import get_resolved_shapes, get_seasonal_data
from recs_desktop.models.seasonal.share_likelihood import (
    CHUNK_ELEMENTS,
    ShareLikelihood,
    compute_likelihood_weights,
)
from recs_desktop.models.seasonal.stan_data import build_seasonal_stan_data
from recs_desktop.models.target import LikelihoodTerm
from recs_desktop.models.weather_response.parameters import DAILY_GROUPS, SEASONAL_GROUPS, get_seasonal_groups
from recs_desktop.models.weather_response.priors import (
    FIRST_REVISION,
    LATEST_REVISION,
    SEASONAL_PRIOR_FIELDS,
    SeasonalRevision,
    build_daily_priors,
    build_seasonal_priors,
    describe_daily_priors,
    describe_seasonal_priors,
)
from recs_desktop.models.weather_response.shapes import LoadShape
from recs_desktop.schema.fuel_dataset import FuelDataset
from recs_desktop.schema.quantities import Text

# With fewer homes that have daily reads, the mean would disclose their lags.
MIN_HOMES_FOR_MEAN_LAG = 10


class ModelV(ModelIV):
    name = "V"
    summary = "Uses each home's dated bills, whose seasonal variation identifies heating and cooling"
    prior_fields = (*ModelIV.prior_fields, *SEASONAL_PRIOR_FIELDS)
    prior_tab = "Seasons"
    latest_revision = 2
    primary_rank = 50
    uses_load_shapes = True
    max_reconciled_draws = 300

    @classmethod
    def get_unmet_requirement(cls, dataset: FuelDataset) -> str:
        return get_unmet_seasonal_requirement(dataset)

    @property
    def seasonal_revision(self) -> SeasonalRevision:
        # A subclass with another name numbers its own revisions.
        return FIRST_REVISION if (self.name, self.revision) == (ModelV.name, 1) else LATEST_REVISION

    @cached_property
    def seasonal_data(self) -> SeasonalData:
        return get_seasonal_data(self.dataset, self.priors, self.seasonal_revision)

    @property
    def has_daily_parameters(self) -> bool:
        """Whether the dataset that the model is fitted to has daily reads."""
        fitted_dataset = self.dataset.calibrated_on or self.dataset
        return self.seasonal_revision.models_reads and len(select_daily_reads(fitted_dataset)) > 0

    @property
    def load_shapes(self) -> tuple[LoadShape, ...]:
        return self.seasonal_data.design.shapes

    @cached_property
    def group_priors(self) -> dict[str, TransformedNormal]:
        priors = super().group_priors | build_seasonal_priors(self.priors, self.seasonal_revision)
        return priors | build_daily_priors() if self.has_daily_parameters else priors

    @cached_property
    def parameter_groups(self) -> tuple[ParameterGroup, ...]:
        beta, *others = (group for group in super().parameter_groups if group not in SEASONAL_GROUPS)
        seasonal_groups = get_seasonal_groups(self.seasonal_revision)
        daily_groups = DAILY_GROUPS if self.has_daily_parameters else ()
        return beta, *seasonal_groups[:2], *others, *seasonal_groups[2:], *daily_groups

    def describe_assumptions(self) -> tuple[Text, ...]:
        labels_by_shape: dict[str, list[str]] = {}
        for label, shape in zip(self.dataset.fuel.labels, self.seasonal_data.design.shapes, strict=True):
            labels_by_shape.setdefault(shape.label.lower(), []).append(label)
        shape_list = "; ".join(f"{name} for {', '.join(labels)}" for name, labels in labels_by_shape.items())
        return (
            *super().describe_assumptions(),
            f"All of that is for the year's total. Given it, a home's bills are Student's t with "
            f"{DEGREES_OF_FREEDOM} degrees of freedom around its end uses' load shapes, with its own "
            "amounts of heating and cooling, its own balance points, and AR(1) noise from bill to bill.",
            f"The load shapes are: {shape_list}.",
            *describe_seasonal_priors(self.priors, self.seasonal_revision),
            *self._describe_daily_reads(),
        )

    def _describe_daily_reads(self) -> tuple[str, ...]:
        if (lags := self.seasonal_data.lags) is None:
            return ()
        read_home_count = np.count_nonzero(select_daily_reads(self.dataset).bill_counts)
        mean_lag = (
            f", whose mean is {lags.mean():.1f} days" if read_home_count >= MIN_HOMES_FOR_MEAN_LAG else ""
        )
        return (
            "Daily reads are summed by month, and add four contrasts that measure each home's response to "
            f"the temperature within months. They also give each home's thermal lag{mean_lag}.",
            describe_daily_priors(),
        )

    def build_terms(self) -> list[LikelihoodTerm]:
        return [*super().build_terms(), ShareLikelihood(self.seasonal_data, self.home_indices)]

    def get_information_sources(self) -> tuple[InformationSource, ...]:
        design = self.seasonal_data.design
        pairs = zip(
            super().get_information_sources(),
            design.is_single_mode[0] | design.is_single_mode[1],
            strict=True,
        )
        return tuple(
            "seasons" if is_seasonal and source != "meters" else source for source, is_seasonal in pairs
        )

    @cached_property
    def share_weights(self) -> FloatArray:
        """(homes,): the exponent of each home's share likelihood."""
        return compute_likelihood_weights(self.seasonal_data, self.home_indices)

    @property
    def notes(self) -> tuple[str, ...]:
        shapes = zip(self.dataset.fuel.labels, get_resolved_shapes(self.dataset, self.priors), strict=True)
        conflicts = tuple(
            resolved.describe_conflict(label) for label, resolved in shapes if resolved.conflicting_shape
        )
        if (weight := self.share_weights.max()) in (0, 1):
            return conflicts
        home_count = np.count_nonzero(self.share_weights)
        return (
            *conflicts,
            f"{self.title} estimates the load shapes from {home_count:,} homes' bills. As no shape is exact, "
            f"each counts there as {weight:.2f} of a bill. Every home's own bills decide its split in full.",
        )

    def compute_log_likelihood(self, draws: ParameterDraws, home_indices: IndexArray) -> FloatArray:
        """Add the share likelihood, with each home's weight in the fit, or with 1 if it is held out."""
        values = super().compute_log_likelihood(draws, home_indices)
        design = self.seasonal_data.design
        coefficients = design.compute_coefficients(draws)
        weights = np.where(np.isin(home_indices, self.home_indices), self.share_weights[home_indices], 1.0)
        weighted_rows = np.flatnonzero(weights)
        for batch in iter_chunks(len(weighted_rows), 1, HOME_BATCH_SIZE):
            rows = weighted_rows[batch]
            statistics = self.seasonal_data.summarize_bills(home_indices[rows], dtype=np.float64)
            for draw_slice in iter_chunks(len(values), len(statistics.bill_counts), CHUNK_ELEMENTS):
                regressions = HomeRegressions(coefficients[draw_slice], statistics, design.term_slices)
                densities = regressions.compute_log_densities() + regressions.compute_log_normalizers()
                values[draw_slice, rows] += weights[rows] * densities
        return values

    def compute_reconciled(self, draws: ParameterDraws, home_indices: IndexArray) -> FloatArray:
        values = compute_annual_shares(self.seasonal_data, draws, home_indices)
        values *= self.compute_annual_totals(draws, home_indices)[..., None]
        # In a home with no bill, the meter readings do not reduce the other end uses.
        metered_rows, readings = self.dataset.meters.find_metered_homes(home_indices)
        if len(metered_rows):
            values[:, metered_rows] = np.where(np.isnan(readings), values[:, metered_rows], readings)
        return values

    def compute_split_covariance(self, draws: ParameterDraws, home_indices: IndexArray) -> FloatArray:
        end_use_count = len(self.dataset.fuel.end_uses)
        covariance = np.zeros((len(home_indices), end_use_count, end_use_count))
        totals = self.compute_annual_totals(draws, home_indices)
        for batch in iter_chunks(len(home_indices), 1, HOME_BATCH_SIZE):
            for draw_slice, profiles in iter_home_profiles(self.seasonal_data, draws, home_indices[batch]):
                covariance[batch] += (
                    profiles.compute_share_covariance() * (draw_slice.stop - draw_slice.start) / len(totals)
                )
        covariance *= (totals**2).mean(axis=0)[:, None, None]
        # With no bill the total is uncertain too, and the errors are Model IV's.
        if (is_unbilled := np.isnan(self.dataset.annual_bills[home_indices])).any():
            values = self.compute_calibrated(draws, home_indices[is_unbilled])
            shared_sds = self.compute_shared_error_sds(draws, values)
            component_variances = (draws["spread"][:, None] * values) ** 2
            covariance[is_unbilled] = np.einsum("dhk,dhl->hkl", shared_sds, shared_sds) / len(values)
            covariance[is_unbilled] += component_variances.mean(axis=0)[..., None] * np.eye(end_use_count)
        metered_rows, readings = self.dataset.meters.find_metered_homes(home_indices)
        if len(metered_rows):
            covariance[metered_rows] = compute_conditional_covariance(covariance[metered_rows], readings)
        return covariance

    def compute_annual_totals(self, draws: ParameterDraws, home_indices: IndexArray) -> FloatArray:
        """Return each home's annual bill, or its calibrated sum if it has none, (draws, homes)."""
        totals = np.tile(self.dataset.annual_bills[home_indices], (len(draws["beta"]), 1))
        if (is_unbilled := np.isnan(totals[0])).any():
            totals[:, is_unbilled] = self.compute_calibrated(draws, home_indices[is_unbilled]).sum(axis=-1)
        return totals

    def build_stan_input(self) -> StanInput:
        annual = super().build_stan_input()
        priors = build_seasonal_priors(self.priors, self.seasonal_revision) | build_daily_priors()
        # Model IV's Stan data lists the homes in order of cell.
        home_indices = self.home_indices[
            np.argsort(self.dataset.cells.index[self.home_indices], kind="stable")
        ]
        return replace(
            annual,
            program="seasonal",
            data=annual.data | build_seasonal_stan_data(self.seasonal_data, home_indices, priors),
        )
