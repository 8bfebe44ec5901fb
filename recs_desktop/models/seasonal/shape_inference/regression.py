"""A linear regression across homes whose marginal likelihood scores an assignment of load shapes.

Each home's bills are first reduced to three components: the annual amounts that are constant, that follow
heating degrees and that follow cooling degrees. The same projection gives each shape's loading on the
components. A home's components are then the sum over its end uses of estimate × coefficient × loading. The
coefficients have normal priors and are integrated out.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from recs_desktop.core.arrays import FloatArray, IndexArray
from recs_desktop.models.seasonal.inputs import MIN_BILL_COUNT, SeasonalData
from recs_desktop.models.weather_response.priors import MINOR_SHAPES, SUMMER_SHARE
from recs_desktop.models.weather_response.shapes import LoadShape

CANDIDATE_SHAPES = tuple(shape for shape in LoadShape if shape != LoadShape.LEARNED)
COMPONENT_COUNT = 3
MAX_HOME_COUNT = 1500
# The prior of the coefficients of `HomeComponents.predictors`.
COEFFICIENT_MEANS, COEFFICIENT_SDS = np.array([1.0, 0.2, 0.0]), np.array([0.35, 0.25, 1.0])
PREDICTOR_COUNT = len(COEFFICIENT_MEANS)
# Ownership correlates with other use, so each estimate also has a slope on each component whatever its shape.
# These are that slope's prior sds: relative to the estimate, and as a share of a home's use per sd of it.
# They bound the evidence, so that no number of homes assigns a shape to a small end use by its correlates.
RELATIVE_CONFOUNDING_SDS = np.array([0.2, 0.06, 0.06])
ABSOLUTE_CONFOUNDING_SDS = np.array([0.02, 0.005, 0.005])
# For the use that no estimate covers.
INTERCEPT_SDS = np.array([0.3, 0.05, 0.05])
# Coefficients of variation of one bill, of a home's total, and of one component; then a component's minimum
# sd as a share of the home's use. The residuals rescale them.
BILL_CV, HOME_CV, COMPONENT_CV, MIN_COMPONENT_SD = 0.12, 0.2, 0.35, 0.04
DEGREES_OF_FREEDOM = 5
# The median of chi-squared with 3 degrees of freedom. A small sample overfits, so the scale has a floor.
MEDIAN_DISTANCE, MIN_RESIDUAL_SCALE = 2.366, 0.5
# As a share of the mean home's estimates: added to the divisor, so that no near-empty home dominates.
DIVISOR_OFFSET = 0.2


@dataclass(frozen=True, eq=False)
class HomeComponents:
    """Amounts are relative to each home's summed estimates. Homes are on the first axis."""

    observed: FloatArray
    """(homes, components)"""
    measurement_covariance: FloatArray
    """(homes, components, components): of `observed`, from the noise of single bills."""
    loadings: FloatArray
    """(homes, components, candidate shapes)"""
    predictors: FloatArray
    """(homes, end uses, predictors): the estimate x, p − x, and p times the climate's centred heating share.

    p is the prediction of x from ownership and size. With the third, an end use that varies with the climate
    more than its estimate does is not mistaken for one that both heats and cools."""


def compute_home_components(seasonal_data: SeasonalData) -> HomeComponents:
    """Project the bills of at most `MAX_HOME_COUNT` fitted homes. The design's shapes are not read."""
    dataset = seasonal_data.dataset
    has_enough_bills = seasonal_data.bills.bill_counts[dataset.fitted_homes] >= MIN_BILL_COUNT
    home_indices = dataset.fitted_homes[has_enough_bills]
    home_indices = np.sort(np.random.default_rng(0).permutation(home_indices)[:MAX_HOME_COUNT])
    padded_bills = seasonal_data.pad_bills(home_indices)
    basis_sums = seasonal_data.basis.sum_between(home_indices[:, None], padded_bills.start, padded_bills.end)
    base_load, heating, cooling, anomaly, daylight, summer = seasonal_data.evaluate_prior_basis(basis_sums)
    heating_share, cooling_share = seasonal_data.basis.compute_degree_day_shares(home_indices)[..., None]
    profiles = {
        shape: base_load + anomaly_slope * anomaly + daylight_slope * daylight
        for shape, (anomaly_slope, _, daylight_slope, _) in MINOR_SHAPES.items()
    }
    profiles[LoadShape.SUMMER] += SUMMER_SHARE * (summer - base_load)
    profiles[LoadShape.HEATING], profiles[LoadShape.COOLING] = heating, cooling
    profiles[LoadShape.HEATING_AND_COOLING] = heating_share * heating + cooling_share * cooling

    basis = np.stack([base_load, heating, cooling], axis=-1)
    weighted_basis = basis / np.where(padded_bills.is_valid, base_load, np.inf)[..., None]
    # The ridge only keeps the inverse finite for a home whose bills miss a season.
    inverse_gram = np.linalg.inv(weighted_basis.mT @ basis + 1e-4 * np.eye(COMPONENT_COUNT))
    projection = inverse_gram @ weighted_basis.mT

    estimates, from_ownership = seasonal_data.compute_predictors(home_indices)
    estimated_totals = estimates.sum(axis=1, keepdims=True)
    divisors = estimated_totals + DIVISOR_OFFSET * estimated_totals.mean()
    ratios = dataset.annual_bills[home_indices, None] / estimated_totals
    overall_bias = np.median(ratios)
    observed = np.matvec(projection, padded_bills.amount) / (overall_bias * divisors)
    bill_variance = (BILL_CV * np.maximum(ratios / overall_bias, 0.5) * estimated_totals / divisors) ** 2 / 12
    predictors = (
        estimates,
        from_ownership - estimates,
        from_ownership * (heating_share - heating_share.mean()),
    )
    return HomeComponents(
        observed,
        inverse_gram * bill_variance[..., None],
        projection @ np.stack([profiles[shape] for shape in CANDIDATE_SHAPES], axis=-1),
        np.stack(predictors, axis=-1) / divisors[..., None],
    )


class ShapeRegression:
    """The regression under one residual covariance. An assignment indexes `CANDIDATE_SHAPES` by end use."""

    def __init__(self, components: HomeComponents, covariance: FloatArray) -> None:
        """`covariance` is (homes, components, components)."""
        self.components = components
        self._whitening = np.linalg.inv(np.linalg.cholesky(covariance))
        estimates = components.predictors[..., 0]
        home_count, end_use_count = estimates.shape
        row_count = home_count * COMPONENT_COUNT
        # (rows, end uses, shapes, predictors), flattened
        loadings = (self._whitening @ components.loadings).astype(np.float32)
        predictors = components.predictors.astype(np.float32)
        design = (loadings[:, :, None, :, None] * predictors[:, None, :, None, :]).reshape(row_count, -1)

        sds = np.maximum(estimates.std(axis=0), 1e-9)
        # A rare end use's few owners lie many sds from the mean, and count as 4 sds at most.
        sds = np.maximum(sds, np.abs(estimates - estimates.mean(axis=0)).max(axis=0) / 4)
        standardized = (estimates - estimates.mean(axis=0)) / sds
        nuisance_features = np.concatenate(
            [
                RELATIVE_CONFOUNDING_SDS[:, None] * estimates[:, None],
                ABSOLUTE_CONFOUNDING_SDS[:, None] * standardized[:, None],
                INTERCEPT_SDS[:, None] * np.ones((home_count, 1, 1)),
            ],
            axis=-1,
        )
        nuisance = (self._whitening[..., None] * nuisance_features[:, None]).reshape(row_count, -1)
        response = np.matvec(self._whitening, components.observed).reshape(-1, 1)
        self._columns = np.hstack([nuisance, design, response], dtype=float)
        gram, nuisance_count = self._columns.T @ self._columns, nuisance.shape[1]
        factor = scipy.linalg.cho_factor(gram[:nuisance_count, :nuisance_count] + np.eye(nuisance_count))
        self._nuisance_slopes = scipy.linalg.cho_solve(factor, gram[:nuisance_count, nuisance_count:])
        self._gram = (
            gram[nuisance_count:, nuisance_count:]
            - gram[nuisance_count:, :nuisance_count] @ self._nuisance_slopes
        )
        self._prior_mean = np.tile(COEFFICIENT_MEANS, end_use_count)
        self._prior_precision = np.tile(COEFFICIENT_SDS, end_use_count) ** -2.0

    def compute_log_evidence(self, assignments: IndexArray) -> FloatArray:
        """Return the log marginal likelihood, up to a constant, of each row of `assignments`."""
        return _integrate_coefficients(*self._build_normal_equations(assignments))

    def compute_conditional_log_evidence(self, assignment: IndexArray) -> FloatArray:
        """Return (end uses, shapes): the change in log evidence if one end use alone takes another shape.

        The other end uses are integrated out by a Schur complement, so one inverse serves all the changes.
        """
        end_uses = np.arange(len(assignment))
        shape_count = len(CANDIDATE_SHAPES)
        (precision,), (moment,) = self._build_normal_equations(assignment[None])
        indices = self._get_column_indices(assignment[None])[0]
        covariance = np.linalg.inv(precision)
        # (end uses, coefficients, coefficients): the inverse of `precision` without each end use.
        columns = covariance.reshape(len(covariance), -1, PREDICTOR_COUNT).swapaxes(0, 1)
        diagonal_blocks = columns.reshape(len(assignment), -1, PREDICTOR_COUNT, PREDICTOR_COUNT)[
            end_uses, end_uses
        ]
        reduced = covariance - columns @ np.linalg.solve(diagonal_blocks, columns.mT)
        candidates = np.arange(len(self._gram) - 1).reshape(len(assignment), shape_count, PREDICTOR_COUNT)
        cross = self._gram[:-1, indices].reshape(*candidates.shape, -1)
        slopes = cross @ reduced[:, None]
        schur = self._gram[candidates[..., None], candidates[..., None, :]] - slopes @ cross.mT
        schur += np.diag(COEFFICIENT_SDS**-2)
        residual = self._gram[-1, candidates] + COEFFICIENT_MEANS / COEFFICIENT_SDS**2 - slopes @ moment
        log_evidence = _integrate_coefficients(schur, residual)
        return log_evidence - log_evidence[end_uses, assignment, None]

    def estimate_covariance(self, assignment: IndexArray) -> FloatArray:
        """Return the residual covariance for the next iteration: rescaled, and inflated for outliers."""
        precision, moment = self._build_normal_equations(assignment[None])
        weights = np.zeros(len(self._gram))
        weights[self._get_column_indices(assignment[None])[0]] = -np.linalg.solve(precision[0], moment[0])
        weights[-1] = 1.0
        whitened = self._columns @ np.concatenate([-self._nuisance_slopes @ weights, weights])
        residuals = np.linalg.solve(self._whitening, whitened.reshape(-1, COMPONENT_COUNT, 1))[..., 0]
        covariance = build_covariance(self.components, self.components.observed - residuals)
        distances = np.vecdot(residuals, np.linalg.solve(covariance, residuals[..., None])[..., 0])
        scale = max(np.median(distances) / MEDIAN_DISTANCE, MIN_RESIDUAL_SCALE)
        inflation = (DEGREES_OF_FREEDOM * scale + distances) / (DEGREES_OF_FREEDOM + COMPONENT_COUNT)
        return covariance * inflation[:, None, None]

    def _get_column_indices(self, assignments: IndexArray) -> IndexArray:
        pairs = np.arange(assignments.shape[1]) * len(CANDIDATE_SHAPES) + assignments
        return (PREDICTOR_COUNT * pairs[..., None] + np.arange(PREDICTOR_COUNT)).reshape(len(assignments), -1)

    def _build_normal_equations(self, assignments: IndexArray) -> tuple[FloatArray, FloatArray]:
        indices = self._get_column_indices(assignments)
        precision = self._gram[indices[:, :, None], indices[:, None, :]] + np.diag(self._prior_precision)
        return precision, self._gram[-1, indices] + self._prior_precision * self._prior_mean


def _integrate_coefficients(precision: FloatArray, moment: FloatArray) -> FloatArray:
    """Return the log of the integral of exp(moment · b − b · precision · b / 2) over b, up to a constant."""
    explained = np.vecdot(moment, np.linalg.solve(precision, moment[..., None])[..., 0])
    return (explained - np.linalg.slogdet(precision)[1]) / 2


def build_covariance(components: HomeComponents, expected: FloatArray) -> FloatArray:
    """Return the covariance of each home's observed components around `expected` (homes, components)."""
    variances = (COMPONENT_CV * expected) ** 2 + MIN_COMPONENT_SD**2
    shared = HOME_CV**2 * expected[:, :, None] * expected[:, None, :]
    return components.measurement_covariance + shared + variances[..., None] * np.eye(COMPONENT_COUNT)
