"""The covariance of the differences between the shares in the sales and those that the model predicts."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from recs_desktop.core.arrays import BoolArray, FloatArray
from recs_desktop.models.weather_response.priors import OVERLAP_SD

POPULATION_SD, MIN_SHARED_SD = 0.04, 0.005
"""Sales also cover vacant and second homes. The first sd is in log odds, and the second absolute."""
REGRESSION_CORRELATION = 0.5
"""Of the regression errors of two areas, which have the same method and similar weather."""
REGION_SD_MEDIAN, REGION_SD_LOG_SD = 0.2, 0.7
"""The lognormal prior on the relative sd of a region's share around its prediction."""
MIN_REGION_SCALE = 0.3
"""A region's error is relative to at least this fraction of the survey's share."""
_REGION_SD_GRID = np.geomspace(0.03, 3.0, 60)


@dataclass(frozen=True, eq=False)
class ShareErrors:
    covariance: FloatArray
    """(regions × 2, regions × 2)."""
    has_sales: BoolArray
    region_sds: FloatArray
    """(2,): the estimated relative sd of a region's share around its prediction."""

    @cached_property
    def precision(self) -> FloatArray:
        """The inverse of the covariance of the regions with sales, padded with 0 for the others."""
        observed = np.ix_(*[np.repeat(self.has_sales, 2)] * 2)
        precision = np.zeros_like(self.covariance)
        precision[observed] = np.linalg.inv(self.covariance[observed])
        return precision


def estimate_share_errors(
    observed: FloatArray,
    predicted: FloatArray,
    regression_covariance: FloatArray,
    concentration: FloatArray,
    sampling_variances: FloatArray,
    energy_shares: FloatArray,
    has_sales: BoolArray,
) -> ShareErrors:
    """Return the sum of the regression's errors, an error that all regions share, and each region's own.

    β is the bias of the whole survey, so the regions' own errors are conditioned on a weighted mean of 0.

    Parameters
    ----------
    observed, predicted, sampling_variances
        (regions, 2). `predicted` is at the centre of the priors.
    regression_covariance
        (regions, 2, 2): the mean over a region's areas.
    concentration
        (regions,): the sum of the squared weights of a region's areas.
    energy_shares, has_sales
        (regions,).
    """
    roots = np.linalg.cholesky(regression_covariance).reshape(-1, 2)
    independent = (1 - REGRESSION_CORRELATION) * concentration[:, None, None] * regression_covariance
    covariance = REGRESSION_CORRELATION * roots @ roots.T + scipy.linalg.block_diag(*independent)
    region_sds = np.zeros(2)
    for mode in range(2):
        # The level is the sales', since the priors may be far from it.
        observed_level, predicted_level = (
            np.array([observed, predicted])[:, has_sales, mode] @ energy_shares[has_sales]
        )
        ratio = (
            observed_level / predicted_level if min(observed_level, predicted_level) > MIN_SHARED_SD else 1.0
        )
        expected = ratio * predicted[:, mode]
        scales = np.hypot(
            expected, max(MIN_REGION_SCALE * energy_shares @ np.abs(expected), 2 * MIN_SHARED_SD)
        )
        sampling = ratio**2 * sampling_variances[:, mode]
        region_sds[mode] = _estimate_region_sd(
            (observed[:, mode] - expected)[has_sales],
            scales[has_sales],
            (sampling + independent[:, mode, mode])[has_sales],
        )
        variances = (region_sds[mode] * scales) ** 2 + sampling
        weighted = variances * energy_shares
        block = np.diag(variances) - np.outer(weighted, weighted) / (weighted @ energy_shares)
        shared_sds = np.hypot(OVERLAP_SD, POPULATION_SD) * expected * (1 - expected.clip(0, 0.9))
        block += np.outer(shared_sds, shared_sds) + MIN_SHARED_SD**2
        covariance[mode::2, mode::2] += block
    return ShareErrors(covariance, has_sales, region_sds)


def _estimate_region_sd(residuals: FloatArray, scales: FloatArray, known_variances: FloatArray) -> float:
    """Return the posterior root mean square of τ, where a residual has the variance (τ scale)² + known."""
    variances = (_REGION_SD_GRID[:, None] * scales) ** 2 + known_variances
    # Fitting the level has taken one region's degree of freedom.
    log_likelihood = -0.5 * (
        np.log(variances).mean(axis=1) * (len(residuals) - 1) + (residuals**2 / variances).sum(axis=1)
    )
    log_prior = -0.5 * (np.log(_REGION_SD_GRID / REGION_SD_MEDIAN) / REGION_SD_LOG_SD) ** 2
    return float(np.sqrt(scipy.special.softmax(log_likelihood + log_prior) @ _REGION_SD_GRID**2))
