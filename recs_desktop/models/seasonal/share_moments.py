"""The mean and covariance of a home's heating and cooling shares under Model IV, given its annual total.

Each end use deviates from its calibrated value m with a coefficient of variation c. To first order, the
shares and the log of the total are then jointly normal. Arrays end in (draws, homes), and energy is a share
of Σm.
"""

import numpy as np

from recs_desktop.core.arrays import FloatArray
from recs_desktop.models.seasonal.seasonal_design import (
    GLOBAL_HOME_VARIANCE,
    GLOBAL_UNREPORTED_VARIANCE,
    SHARE_UNIT,
    SUM_COVARIANCES,
    SUM_LOADINGS,
    SUM_PRODUCTS,
    SUM_TOTAL,
    SUM_VARIANCE,
)

# Keeps the covariance positive where one end use is nearly all of a home's use.
MIN_SHARE_VARIANCE = 1e-5
_PRODUCT_INDICES = np.array([[0, 1], [1, 2]])


def apply_matrices(matrices: FloatArray, vectors: FloatArray) -> FloatArray:
    """Multiply `matrices` (i, j, …) by `vectors` (j, …), batched over the trailing axes."""
    return np.einsum("ij...,j...->i...", matrices, vectors)


def compute_inner_products(first: FloatArray, second: FloatArray) -> FloatArray:
    """Return the inner products over the first axis, batched over the trailing axes."""
    return np.einsum("i...,i...->...", first, second)


class ShareMoments:
    """`mean` is (2, draws, homes) and `covariance` is (2, 2, draws, homes)."""

    def __init__(
        self,
        sums: FloatArray,
        global_coefficients: FloatArray,
        climate_severity: FloatArray,
        has_total: FloatArray,
    ) -> None:
        """`sums` (sums, draws, homes) are those of `seasonal_design`, in units of the annual bill.

        `global_coefficients` is (coefficients, draws, 1), `climate_severity` is (2, homes), and `has_total`
        (homes,) is 1 where the annual bill is known.
        """
        self.total = sums[SUM_TOTAL]
        self._has_total = has_total
        self._relative_sums = relative_sums = sums / self.total
        relative_sums[SUM_VARIANCE:] /= self.total
        self.loadings = relative_sums[SUM_LOADINGS]
        """(5, …): the home's loadings on heating, cooling, temperature anomaly, daylight and summer."""
        self.component_variance = relative_sums[SUM_VARIANCE]
        shares = self.loadings[:2]
        weighted_variances = relative_sums[SUM_COVARIANCES]
        self.total_variance = self.component_variance + global_coefficients[GLOBAL_HOME_VARIANCE]
        self.covariance_with_total = weighted_variances - shares * self.component_variance
        """The covariance of the two shares with the log of the total."""
        # A bounded approximation of log(bill / Σm): a nearly vacant home is uninformative about its shares.
        self._log_ratio = 2 * has_total * (1 - self.total) / (1 + self.total)
        self.total_score = self._log_ratio / self.total_variance - 0.5 * has_total
        """Multiplied by a share's covariance with the log total, this is the share's conditional shift."""
        self.mean = shares + self.covariance_with_total * self.total_score

        self._squared_severity = (SHARE_UNIT * climate_severity[:, None]) ** 2
        self.unreported_variance = (
            global_coefficients[GLOBAL_UNREPORTED_VARIANCE] * self._squared_severity + MIN_SHARE_VARIANCE
        )
        self.covariance = relative_sums[SUM_PRODUCTS][_PRODUCT_INDICES] - weighted_variances[:, None] * shares
        self.covariance -= (
            shares[:, None] + self.covariance_with_total[:, None] / self.total_variance
        ) * self.covariance_with_total
        for mode in range(2):
            self.covariance[mode, mode] += self.unreported_variance[mode]

    def backpropagate(
        self, grad_mean: FloatArray, grad_covariance: FloatArray, grad_loadings: FloatArray
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Convert gradients in `mean`, `covariance` and `loadings` to gradients in the inputs.

        Returns those in the sums (sums, draws, homes), in the variance of the home factor (draws,) and in the
        variances of the unreported shares (2, draws).
        """
        relative_sums = self._relative_sums
        shares = self.loadings[:2]
        variance = self.total_variance
        total_product = apply_matrices(grad_covariance, self.covariance_with_total)
        share_product = apply_matrices(grad_covariance, shares)
        grad_with_total = grad_mean * self.total_score - 2 * total_product / variance
        grad_score = compute_inner_products(grad_mean, self.covariance_with_total)
        grad_variance = (
            compute_inner_products(self.covariance_with_total, total_product) - grad_score * self._log_ratio
        ) / variance**2

        grad_sums = np.empty_like(relative_sums)
        grad_sums[SUM_LOADINGS] = grad_loadings
        grad_sums[1:3] += grad_mean + (2 * share_product - grad_with_total) * self.component_variance
        grad_sums[1:3] -= 2 * apply_matrices(grad_covariance, relative_sums[SUM_COVARIANCES])
        grad_sums[SUM_VARIANCE] = grad_variance + compute_inner_products(
            share_product - grad_with_total, shares
        )
        grad_sums[SUM_COVARIANCES] = grad_with_total - 2 * share_product
        grad_sums[SUM_PRODUCTS] = grad_covariance[0, 0], 2 * grad_covariance[0, 1], grad_covariance[1, 1]
        grad_sums[SUM_TOTAL] = -compute_inner_products(grad_sums[SUM_LOADINGS], self.loadings)
        grad_sums[SUM_TOTAL] -= 2 * compute_inner_products(
            grad_sums[SUM_VARIANCE:], relative_sums[SUM_VARIANCE:]
        )
        grad_sums[SUM_VARIANCE:] /= self.total
        grad_sums /= self.total
        grad_sums[SUM_TOTAL] -= 4 * self._has_total * grad_score / (variance * (1 + self.total) ** 2)
        grad_unreported = np.einsum("ii...->i...", grad_covariance) * self._squared_severity
        return grad_sums, grad_variance.sum(axis=-1), grad_unreported.sum(axis=-1)
