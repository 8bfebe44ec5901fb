"""The regression form of an annual bill's distribution, which the sampler and the predictions share.

Energy is in units of an average home's estimates, and is divided by the home's size. A home's features are
its squared relative estimates, its relative estimates, its ownership indicators and a constant. Its bill
depends on five `Predictors`, each of which is linear in a slice of the coefficients.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from recs_desktop.core.arrays import FloatArray, IndexArray, iter_chunks
from recs_desktop.core.cache import memoize_on_instance
from recs_desktop.models.measurement_error.confounding import build_confounding_design
from recs_desktop.models.measurement_error.distributions import GammaBills, MixtureBills
from recs_desktop.models.measurement_error.home_size import estimate_home_sizes
from recs_desktop.models.model import ParameterDraws
from recs_desktop.schema.fuel_dataset import FuelDataset
from recs_desktop.schema.linearization import DEVIATION_GROUP

# Confounding effects could make an expected bill negative, so it has a floor at this share of the estimates.
MEAN_FLOOR_SHARE = 0.05
# As a share of an average home's estimates. It bounds a home's multiplier of the outlier odds.
MIN_REPORTED_SHARE = 0.1
# The minimum relative error of a bill, which also keeps single precision stable.
BILL_ERROR = 0.01


class Predictors[T](NamedTuple):
    """The linear predictors of a bill's distribution."""

    mean: T
    component_variance: T
    """From the end uses' independent errors and from unreported use."""
    home_variance: T
    """c₀², relative to the squared mean."""
    sqrt_odds: T
    """Of an outlier. The log likelihood of a count is closest to quadratic in the square root of its rate."""
    log_factor: T
    """The size and cell effects."""


@dataclass(frozen=True)
class HomeInputs:
    """What the distribution of some homes' bills depends on. Homes are on the last axis of each array."""

    relative_estimates: FloatArray
    estimated_totals: FloatArray
    log_sizes: FloatArray
    cells: IndexArray
    slopes: FloatArray
    """(assumptions, homes): Model VI's further features of the mean. Other models have none."""

    def select_slice(self, home_slice: slice) -> HomeInputs:
        return HomeInputs(*(values[..., home_slice] for values in vars(self).values()))

    @property
    def outlier_medians(self) -> FloatArray:
        """Most outliers are low, and a home with low estimates may still have the average use of 1."""
        return (self.estimated_totals + 1) / 3

    @property
    def odds_multipliers(self) -> FloatArray:
        """Of an outlier. A home with low estimates is the likeliest to have omitted an end use."""
        return (1 + MIN_REPORTED_SHARE) / (self.estimated_totals + MIN_REPORTED_SHARE)


class BillMoments(NamedTuple):
    """The parameters of the mixture before the size and cell effects, each (points, homes)."""

    mean: FloatArray
    hypotenuse: FloatArray
    """The reciprocal of the derivative of log(`mean`) in its predictor."""
    relative_component_variance: FloatArray
    relative_variance: FloatArray
    odds: FloatArray


@dataclass(frozen=True)
class HomeFeatures:
    """The design matrices (features, homes) of some homes."""

    designs: Predictors[FloatArray]
    columns: Predictors[slice | IndexArray]
    """The indices of the coefficients that each design matrix multiplies."""
    floors: FloatArray
    odds_multipliers: FloatArray

    def compute_predictors(self, coefficients: FloatArray) -> Predictors[FloatArray]:
        """Return arrays of (points, homes), or (points, 1) for a predictor that all homes share."""
        parts = Predictors(*(coefficients[:, columns] for columns in self.columns))
        return parts._replace(
            mean=parts.mean @ self.designs.mean,
            component_variance=parts.component_variance @ self.designs.component_variance,
            log_factor=parts.log_factor @ self.designs.log_factor,
        )

    def compute_moments(self, predictors: Predictors[FloatArray]) -> BillMoments:
        """The mean is a smooth maximum of its predictor and 0, which equals the floor at 0."""
        hypotenuse = predictors.mean * predictors.mean
        hypotenuse += 4 * self.floors * self.floors
        np.sqrt(hypotenuse, out=hypotenuse)
        mean = (predictors.mean + hypotenuse) * 0.5
        component_variance = predictors.component_variance / (mean * mean)
        return BillMoments(
            mean,
            hypotenuse,
            component_variance,
            component_variance + predictors.home_variance,
            predictors.sqrt_odds**2 * self.odds_multipliers,
        )


class AnnualDesign:
    """Maps a dataset's homes to features, and Model IV's parameters to the coefficients of those features."""

    def __init__(self, dataset: FuelDataset) -> None:
        self._estimates = dataset.estimates
        self._cells = dataset.cells.index
        self.sizes = estimate_home_sizes(dataset)
        self.confounding = build_confounding_design(dataset)
        self.mean_estimates = self.sizes.mean_estimates / self.confounding.energy_unit
        end_use_count = len(self.mean_estimates)
        linearization = dataset.linearization
        self._slopes = linearization.slopes if linearization else np.empty((0, len(self._cells)))
        mean_width = 2 * end_use_count + 1 + len(self._slopes)
        widths = [mean_width, 3 * end_use_count + 1, 1, 1, 1 + len(self.sizes.cell_shares)]
        ends = itertools.accumulate(widths, initial=0)
        self.columns = Predictors(*itertools.starmap(slice, itertools.pairwise(ends)))

    def get_energy_units(self, home_indices: IndexArray) -> FloatArray:
        """Return each home's unit of energy: the summed estimates of an average home of its size."""
        return self.confounding.energy_unit * self.sizes.sizes[home_indices]

    def build_inputs(self, home_indices: IndexArray, dtype: type) -> HomeInputs:
        relative: FloatArray = np.empty((len(self.mean_estimates), len(home_indices)), dtype)
        for chunk in iter_chunks(len(home_indices), len(self.mean_estimates)):
            rows = home_indices[chunk]
            relative[:, chunk] = self.sizes.compute_relative_estimates(self._estimates[rows], rows).T
        totals = self.mean_estimates.astype(dtype) @ relative
        log_sizes = np.log(self.sizes.sizes[home_indices])
        slopes = self._slopes[:, home_indices] / self.get_energy_units(home_indices)
        return HomeInputs(relative, totals, log_sizes, self._cells[home_indices], slopes.astype(dtype))

    def build_features(self, inputs: HomeInputs) -> HomeFeatures:
        relative = inputs.relative_estimates
        end_use_count, home_count = relative.shape
        features = np.empty((3 * end_use_count + 1 + len(inputs.slopes), home_count), relative.dtype)
        mean_features = features[end_use_count:]
        features[3 * end_use_count + 1 :] = inputs.slopes
        features = features[: 3 * end_use_count + 1]
        np.square(relative, out=features[:end_use_count])
        features[end_use_count : 2 * end_use_count] = relative
        features[2 * end_use_count : -1] = relative > 0
        features[-1] = 1.0
        cells = np.unique(inputs.cells)
        factor_design = np.vstack([inputs.log_sizes, inputs.cells == cells[:, None]], dtype=relative.dtype)
        offset = self.columns.log_factor.start
        return HomeFeatures(
            Predictors(mean_features, features, features[-1:], features[-1:], factor_design),
            Predictors(*self.columns[:-1], np.append(offset, offset + 1 + cells)),
            MEAN_FLOOR_SHARE * inputs.estimated_totals,
            inputs.odds_multipliers,
        )

    def build_distribution(self, draws: ParameterDraws, home_indices: IndexArray) -> MixtureBills:
        """Return the distribution of the bills of `home_indices` under `draws`, in the data's unit."""
        inputs = self.build_inputs(home_indices, np.float64)
        features = self.build_features(inputs)
        predictors = features.compute_predictors(self.compute_coefficients(draws)[0])
        moments = features.compute_moments(predictors)
        units = self.get_energy_units(home_indices)
        inlier = GammaBills(
            moments.mean * np.exp(predictors.log_factor) * units, 1 / moments.relative_variance
        )
        return MixtureBills(inlier, moments.odds / (1 + moments.odds), inputs.outlier_medians * units)

    def compute_coefficients(
        self, draws: ParameterDraws
    ) -> tuple[FloatArray, Callable[[FloatArray], ParameterDraws]]:
        """Return the coefficients (draws, coefficients), and their vector-Jacobian product."""
        loadings, dilution = self.confounding.loadings, self.confounding.dilution
        cell_shares = self.sizes.cell_shares
        beta, reliability, cv = draws["beta"], draws["reliability"], draws["spread"]
        base_cv, outlier_probability = draws["base_spread"], draws["odd_share"]
        zeros: FloatArray = np.zeros((len(beta), 1))
        end_use_count = beta.shape[1]
        # The coefficients of the relative estimates x and of the ownership indicators p.
        x_weights = self.mean_estimates * beta * reliability
        p_weights = self.mean_estimates * beta - x_weights
        confounding = draws["company"] @ loadings
        mean = np.hstack([x_weights, p_weights, zeros])
        mean += draws["company_spread"] * confounding + draws["misreporting"] * dilution
        cv_squared = cv**2
        component_variance = [
            cv_squared * x_weights**2,
            2 * cv_squared * x_weights * p_weights,
            cv_squared * p_weights**2,
            base_cv**2,
        ]
        home_variance = draws["home_spread"] ** 2 + BILL_ERROR**2
        sqrt_odds = np.sqrt(outlier_probability / (1 - outlier_probability))
        cell_effects = draws.get("cell_effect", zeros)
        log_factor = [draws["size_effect"], cell_effects - (cell_effects @ cell_shares)[:, None]]

        def apply_chain_rule(coefficient_gradient: FloatArray) -> ParameterDraws:
            gradient = Predictors(*(coefficient_gradient[:, columns] for columns in self.columns))
            grad_deviations = gradient.mean[:, 2 * end_use_count + 1 :]
            gradient = gradient._replace(mean=gradient.mean[:, : 2 * end_use_count + 1])
            grad_xx, grad_xp, grad_pp = np.hsplit(gradient.component_variance[:, :-1], 3)
            half_grad_x = grad_xx * x_weights + grad_xp * p_weights
            half_grad_p = grad_xp * x_weights + grad_pp * p_weights
            grad_x = self.mean_estimates * (gradient.mean[:, :end_use_count] + 2 * cv_squared * half_grad_x)
            grad_p = self.mean_estimates * (gradient.mean[:, end_use_count:-1] + 2 * cv_squared * half_grad_p)
            grad_parameters = {
                "beta": grad_p + (grad_x - grad_p) * reliability,
                "reliability": (grad_x - grad_p) * beta,
                "spread": 2 * cv * (half_grad_x * x_weights + half_grad_p * p_weights),
                "home_spread": 2 * draws["home_spread"] * gradient.home_variance,
                "size_effect": gradient.log_factor[:, :1],
                "company": draws["company_spread"] * (gradient.mean @ loadings.T),
                "company_spread": np.vecdot(gradient.mean, confounding)[:, None],
                "misreporting": (gradient.mean @ dilution)[:, None],
                "base_spread": 2 * base_cv * gradient.component_variance[:, -1:],
                "odd_share": gradient.sqrt_odds / (2 * sqrt_odds * (1 - outlier_probability) ** 2),
            }
            if DEVIATION_GROUP in draws:
                grad_parameters[DEVIATION_GROUP] = grad_deviations
            if "cell_effect" in draws:
                grad_cells = gradient.log_factor[:, 1:]
                grad_parameters["cell_effect"] = (
                    grad_cells - grad_cells.sum(axis=1, keepdims=True) * cell_shares
                )
            return grad_parameters

        deviations = draws.get(DEVIATION_GROUP, zeros[:, :0])
        parts = [mean, deviations, *component_variance, home_variance, sqrt_odds, *log_factor]
        return np.hstack(parts), apply_chain_rule


@memoize_on_instance
def get_annual_design(dataset: FuelDataset) -> AnnualDesign:
    return AnnualDesign(dataset)
