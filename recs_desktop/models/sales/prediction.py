"""Posterior predictions of twelve months of sales, relative to their mean."""

import numpy as np

from recs_desktop.core.arrays import FloatArray, IndexArray
from recs_desktop.models.model import ParameterDraws
from recs_desktop.models.sales.agreement import ShareComparison
from recs_desktop.models.sales.area_response import (
    NOISE_SD,
    PRIOR_COVARIANCE,
    PRIOR_MEAN,
    SHARES,
    build_noise_correlation,
    predict_daily_sales,
)
from recs_desktop.models.sales.likelihood import SalesLikelihood

LEFT_OUT_DRAW_COUNT = 1000


class SalesPredictor:
    """Compares the twelve consecutive months that have most sales, nearest to the study year.

    Every result is the sales per day as a multiple of their mean over those months.
    """

    def __init__(self, likelihood: SalesLikelihood) -> None:
        self.likelihood = likelihood
        sales = likelihood.sales
        counts = np.convolve(np.isfinite(sales.amounts).sum(axis=0), np.ones(12), "valid")
        distances = np.abs(sales.first_month + np.arange(len(counts)) - 12 * (sales.year - 1970))
        start = int(np.lexsort((distances, counts < 0.95 * counts.max()))[0])
        self.months = sales.first_month + start + np.arange(12)
        """Counted from January 1970."""
        self._day_counts = np.diff(sales.month_boundaries)[1:][start : start + 12]
        self._daily_sales = sales.amounts[:, start : start + 12] / self._day_counts
        self._daily_means = likelihood.responses.daily_means[:, start : start + 13]

    def compute_observed(self, regions: IndexArray) -> FloatArray:
        """Return the sales (months,) of `regions` together, weighted by the survey's energy."""
        areas, weights = self._select_areas(regions)
        return self._average_areas(self._daily_sales[areas], areas, weights)

    def predict_fitted(self, draws: ParameterDraws, regions: IndexArray) -> FloatArray:
        """Return predictions (draws, months) for `regions`, at each area's own balance points and lag."""
        likelihood = self.likelihood
        rng = np.random.default_rng(0)
        areas, weights = self._select_areas(regions)
        shifts = likelihood.predict_shares(draws) - likelihood.observed_shares
        coefficients = np.tile(likelihood.responses.coefficients[areas], (len(shifts), 1, 1))
        coefficients[..., SHARES] += shifts[:, likelihood.sales.region_by_area[areas]]
        return self._simulate(coefficients, likelihood.responses.noise_sds[areas], areas, weights, rng)

    def predict_left_out(self, region: int, comparison: ShareComparison) -> FloatArray:
        """Return predictions (draws, months) that use none of the sales of `region`.

        Its balance points and lag are drawn from their priors, and its noise is the other areas' median.
        """
        likelihood = self.likelihood
        rng = np.random.default_rng(region)
        areas, weights = self._select_areas(np.array([region]))
        coefficients = rng.multivariate_normal(PRIOR_MEAN, PRIOR_COVARIANCE, LEFT_OUT_DRAW_COUNT)
        coefficients[:, SHARES] = rng.multivariate_normal(
            comparison.predicted, comparison.covariance, LEFT_OUT_DRAW_COUNT
        )
        is_other = likelihood.has_sales[likelihood.sales.region_by_area]
        is_other[areas] = False
        noise_sd = np.median(likelihood.responses.noise_sds[is_other]) if is_other.any() else NOISE_SD
        return self._simulate(coefficients[:, None], np.full(len(areas), noise_sd), areas, weights, rng)

    def _select_areas(self, regions: IndexArray) -> tuple[IndexArray, FloatArray]:
        sales = self.likelihood.sales
        areas = np.flatnonzero(np.isin(sales.region_by_area, regions))
        return areas, sales.area_weights[areas] * self.likelihood.energy_shares[sales.region_by_area[areas]]

    def _simulate(
        self,
        coefficients: FloatArray,
        noise_sds: FloatArray,
        areas: IndexArray,
        weights: FloatArray,
        rng: np.random.Generator,
    ) -> FloatArray:
        """Predict from `coefficients` (draws, areas or 1, 5), with noise whose pattern the areas share."""
        noise = rng.multivariate_normal(
            np.zeros(12), build_noise_correlation(np.arange(12)), len(coefficients)
        )
        daily_sales = predict_daily_sales(self._daily_means[areas], coefficients)
        return self._average_areas(daily_sales * np.exp(noise[:, None] * noise_sds[:, None]), areas, weights)

    def _average_areas(self, daily_sales: FloatArray, areas: IndexArray, weights: FloatArray) -> FloatArray:
        """Scale each area of `daily_sales` (…, areas, months) to a mean of 1, and average them."""
        is_observed = np.isfinite(self._daily_sales[areas])
        daily_sales = np.where(is_observed, daily_sales, 0.0)
        means = daily_sales @ self._day_counts / (is_observed @ self._day_counts).clip(1)
        relative = daily_sales / np.where(means > 0, means, 1.0)[..., None]
        month_weights = weights @ is_observed
        return weights @ relative / np.where(month_weights > 0, month_weights, np.nan)
