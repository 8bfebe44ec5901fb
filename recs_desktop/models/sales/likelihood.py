"""The likelihood of the regions' shares of use that follow cold and hot weather, given Model IV's parameters.

The model predicts each share from the region's calibrated end uses and their load shapes. The errors are
normal with a fixed covariance, so the likelihood is cheap enough for every step of the sampler.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import scipy

from recs_desktop.core.arrays import FloatArray
from recs_desktop.models.model import ParameterDraws
from recs_desktop.models.priors import BETA_MEAN, Priors
from recs_desktop.models.sales.area_response import SHARES, fit_area_responses
from recs_desktop.models.sales.errors import ShareErrors, estimate_share_errors
from recs_desktop.models.sales.loadings import build_region_loadings, build_shape_priors
from recs_desktop.models.weather_response.priors import (
    OVERLAP_MEAN,
    get_prior_balance_points,
)
from recs_desktop.models.weather_response.shapes import LoadShape
from recs_desktop.schema.fuel_dataset import FuelDataset


class SalesLikelihood:
    """Arrays of shares are (…, regions, 2), for cold and hot weather. They include regions without sales."""

    def __init__(
        self,
        dataset: FuelDataset,
        priors: Priors,
        shapes: tuple[LoadShape, ...],
        owner_estimates: tuple[FloatArray, FloatArray],
        includes_overlap: bool,
    ) -> None:
        """Sum the homes of `dataset` by region.

        Parameters
        ----------
        owner_estimates
            The sizes (homes,) and mean estimates (end uses,), whose product is Model IV's p for an owner.
        includes_overlap
            Whether β of heating and cooling covers all use that follows their curves, as in Model V.
        """
        assert dataset.sales
        self.sales = sales = dataset.sales
        self.shapes = shapes
        self.responses = fit_area_responses(sales, tuple(get_prior_balance_points(priors)))
        self.observed_shares = sales.aggregation @ self.responses.coefficients[:, SHARES]
        self._dataset = dataset
        self._priors = priors

        estimates, weights = dataset.estimates, dataset.design.weights
        home_count = len(weights)
        self._home_weights = scipy.sparse.csr_array(
            (weights, (sales.region_by_home, np.arange(home_count))), (len(sales.regions), home_count)
        )
        sizes, mean_estimates = owner_estimates
        owner_sums = (self._home_weights * sizes) @ (estimates > 0) * mean_estimates
        self.estimate_sums = np.stack([self._home_weights @ estimates, owner_sums], axis=1)
        """(regions, 2, end uses): the weighted sums of x and of p."""
        self.has_sales = sales.has_sales & self.estimate_sums.any(axis=(1, 2))
        """(regions,): whether the region is in the likelihood."""

        areas = np.arange(len(sales.amounts))
        severity = sales.aggregation @ self.responses.basis.compute_climate_severity(areas).T
        degree_day_shares = sales.aggregation @ self.responses.basis.compute_degree_day_shares(areas).T
        self.loadings = build_region_loadings(shapes, degree_day_shares, severity)
        minor_projections = np.tensordot(sales.aggregation, self.responses.minor_projections, 1)
        # The overlap is in log odds, so it is a smaller fraction of a large share.
        overlaps = (0 if includes_overlap else OVERLAP_MEAN) * (1 - self.observed_shares.clip(0, 1))
        mode_projections = np.exp(overlaps)[..., None] * np.eye(2)
        self.projections = np.concatenate([mode_projections, minor_projections], axis=-1)
        """(regions, 2, loadings): the shares that the regression of sales finds in a unit of each loading."""

        # Dividing by each region's estimates makes these independent of the unit. A region with none gets 0.
        region_totals = self.estimate_sums[:, 0].sum(axis=1)
        relative_sums = self.estimate_sums / np.where(region_totals > 0, region_totals, 1)[:, None, None]
        self.total_design = relative_sums.reshape(len(relative_sums), -1).T
        """(2 × end uses, regions): maps the coefficients of x and p to each region's calibrated total."""
        share_design = np.einsum(
            "rfk,rjk,rmj->jfkrm", relative_sums, self.loadings.multipliers, self.projections
        )
        self.share_design = share_design.reshape(-1, self.observed_shares.size)
        """(loadings × 2 × end uses, regions × 2): maps weighted coefficients to the shares' numerators."""

    @cached_property
    def errors(self) -> ShareErrors:
        draws = self._get_prior_center()
        predicted = self.predict_shares(draws)[0]
        covariance = np.tensordot(self.sales.aggregation, self.responses.covariance, 1)
        concentration = (self.sales.aggregation**2).sum(axis=1)
        return estimate_share_errors(
            self.observed_shares,
            predicted,
            covariance,
            concentration,
            self._compute_sampling_variances(draws, predicted),
            self.energy_shares,
            self.has_sales,
        )

    @cached_property
    def energy_shares(self) -> FloatArray:
        """(regions,): each region's share of the survey's estimated energy."""
        region_totals = self.estimate_sums[:, 0].sum(axis=1)
        return region_totals / region_totals.sum()

    def predict_shares(self, draws: ParameterDraws) -> FloatArray:
        return self._predict_with_gradient(draws)[0].reshape(len(draws["beta"]), -1, 2)

    def __call__(self, draws: ParameterDraws) -> tuple[FloatArray, ParameterDraws]:
        """Return the log likelihood (draws,) up to a constant, and its gradient by parameter group."""
        shares, backpropagate = self._predict_with_gradient(draws)
        residuals = self.observed_shares.ravel() - shares
        scores = residuals @ self.errors.precision
        return -0.5 * np.vecdot(residuals, scores), backpropagate(scores)

    def _predict_with_gradient(
        self, draws: ParameterDraws
    ) -> tuple[FloatArray, Callable[[FloatArray], ParameterDraws]]:
        """Return the shares (draws, regions × 2), and their vector-Jacobian product."""
        beta, reliability = draws["beta"], draws["reliability"]
        draw_count, end_use_count = beta.shape
        x_coefficients = beta * reliability
        coefficients = np.hstack([x_coefficients, beta - x_coefficients])
        weights = np.tile(self.loadings.compute_weights(draws), 2)
        totals = np.repeat(coefficients @ self.total_design, 2, axis=1) + 1e-12
        shares = (weights * coefficients[:, None]).reshape(draw_count, -1) @ self.share_design / totals

        def backpropagate(gradient: FloatArray) -> ParameterDraws:
            gradient = gradient / totals
            grad_products = (gradient @ self.share_design.T).reshape(weights.shape)
            grad_totals = gradient * shares
            grad_coefficients = np.einsum("djk,djk->dk", grad_products, weights)
            grad_coefficients -= (grad_totals[:, ::2] + grad_totals[:, 1::2]) @ self.total_design.T
            grad_products *= coefficients[:, None]
            grad_weights = grad_products[..., :end_use_count] + grad_products[..., end_use_count:]
            grad_x, grad_p = grad_coefficients[:, :end_use_count], grad_coefficients[:, end_use_count:]
            return {
                "beta": grad_p + (grad_x - grad_p) * reliability,
                "reliability": (grad_x - grad_p) * beta,
                **self.loadings.backpropagate(grad_weights),
            }

        return shares, backpropagate

    def _get_prior_center(self) -> ParameterDraws:
        """Return one draw with the prior means of β, reliable estimates and the prior load shapes."""
        shape_priors = build_shape_priors(self._priors)
        draws = {name: prior.apply_inverse_link(prior.mean)[None] for name, prior in shape_priors.items()}
        beta = self._priors.get_end_use_values(BETA_MEAN, self._dataset.fuel).clip(0.1)[None]
        return draws | {"beta": beta, "reliability": np.ones_like(beta)}

    def _compute_sampling_variances(self, draws: ParameterDraws, shares: FloatArray) -> FloatArray:
        """Return the linearised sampling variances (regions, 2) of `shares`, which one draw predicts."""
        loadings = self.loadings.compute_weights(draws)[0] * self.loadings.multipliers
        influences = draws["beta"] * (self.projections @ loadings - shares[..., None])
        region_by_home = self.sales.region_by_home
        variances = np.zeros_like(shares)
        for mode in range(2):
            scores = (
                np.vecdot(self._dataset.estimates, influences[region_by_home, mode])
                * self._dataset.design.weights
            )
            variances[:, mode] = np.bincount(region_by_home, scores**2, len(shares))
        return variances / (self.estimate_sums[:, 0] @ draws["beta"].T).clip(1e-100) ** 2
