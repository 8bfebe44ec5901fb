"""The map from unconstrained coordinates to the coefficients of variation (CVs).

The bills determine their total variance, and a few other linear combinations of its components: those of the
end uses, of unreported use and of the household. In log CVs these would be curved ridges. The last coordinate
is therefore the log of the total CV, and each other one gives a component's share of the total by softplus.
That is linear for a large share, and exponential for a small one, which its lognormal prior determines. The
household takes the remaining share, by softplus too.
"""

import numpy as np
import scipy

from recs_desktop.models.measurement_error.beta_transform import Step, softplus
from recs_desktop.models.measurement_error.pilot import PilotEstimates
from recs_desktop.models.model import ParameterDraws
from recs_desktop.models.prior_distributions import ScaledTruncatedNormal, TransformedNormal

CV_GROUPS = ("spread", "base_spread", "home_spread")
# The softplus is linear above a share of this multiple of 1 / √homes, which is about that share's precision.
WIDTH_MULTIPLIER, WIDTH_RANGE = 5.0, (0.03, 0.3)
# Roughly the information on a log CV that one home gives, if that component is all of its variance.
INFORMATION_PER_HOME = 0.5


class CvTransform:
    def __init__(
        self, beta_prior: ScaledTruncatedNormal, priors: dict[str, TransformedNormal], pilot: PilotEstimates
    ) -> None:
        self.beta_prior = beta_prior
        self.pilot = pilot
        self._mean = np.concatenate([priors[name].mean for name in CV_GROUPS])
        covariance = scipy.linalg.block_diag(*(priors[name].covariance for name in CV_GROUPS))
        self._precision = np.linalg.inv(covariance)
        self.reference_leverage = np.append(pilot.leverage[0], pilot.base_leverage)
        """(end uses + 1,): a component's variance over its squared CV, where β and λ are 1."""
        variances = np.exp(2 * self._mean) * np.append(self.reference_leverage, 1.0)
        prior_shares = variances[:-1] / variances.sum()
        self.width = float(np.clip(WIDTH_MULTIPLIER / np.sqrt(pilot.home_count), *WIDTH_RANGE))
        self.centers = np.log(np.expm1(prior_shares / self.width))
        information = INFORMATION_PER_HOME * pilot.home_count * prior_shares[:-1] ** 2
        self.centering = information / (information + 1 / np.diag(priors["spread"].covariance))
        """(end uses,): at 1 a coordinate fixes the share, whatever β and λ are. At 0 it fixes the CV."""

    def apply(self, unconstrained: ParameterDraws, draws: ParameterDraws) -> Step:
        """Set the three groups of CVs in `draws`, which must have β and λ."""
        beta, reliability = draws["beta"], draws["reliability"]
        end_use_count = beta.shape[1]
        divisors = self.beta_prior.compute_cv_divisors(beta)
        xx_leverage, xp_leverage, pp_leverage = self.pilot.leverage
        x_leverage = xp_leverage + reliability * (xx_leverage - xp_leverage)
        p_leverage = pp_leverage + reliability * (xp_leverage - pp_leverage)
        leverage = p_leverage + reliability * (x_leverage - p_leverage)
        log_factors = np.log((beta / divisors) ** 2 * leverage / xx_leverage)

        raw = self.centers + 2 * unconstrained["cvs"][:, :-1]
        scaled_shares = softplus(raw)
        shares = self.width * scaled_shares
        shares[:, :end_use_count] *= np.exp((1 - self.centering) * log_factors)
        share_sum = shares.sum(axis=1, keepdims=True)
        home_raw = (1 - share_sum) / self.width
        home_share = self.width * softplus(home_raw)
        home_slope = scipy.special.expit(home_raw)
        home_log_slope = home_slope / home_share
        total = share_sum + home_share

        log_scaled_shares = np.log(scaled_shares)
        log_variances = np.hstack(
            [log_scaled_shares + np.log(self.width / self.reference_leverage), np.log(home_share)]
        )
        log_variances[:, :end_use_count] -= self.centering * log_factors
        log_cvs = 0.5 * (log_variances - np.log(total)) + (
            np.log(self.pilot.total_cv) + unconstrained["cvs"][:, -1:]
        )
        prior_gradient = (self._mean - log_cvs) @ self._precision
        cvs = np.exp(log_cvs)
        cvs[:, :end_use_count] /= divisors
        draws |= dict(zip(CV_GROUPS, (cvs[:, :-2], cvs[:, -2:-1], cvs[:, -1:]), strict=True))
        determinant = 1 + share_sum * home_log_slope

        def run_backward(grad_parameters: ParameterDraws, grad_unconstrained: ParameterDraws) -> None:
            grad_log_cvs = np.hstack([grad_parameters[name] for name in CV_GROUPS]) * cvs
            divisor_log_slopes = self.beta_prior.divisor_slopes / divisors
            grad_beta = grad_parameters["beta"] - grad_log_cvs[:, :end_use_count] * divisor_log_slopes
            grad_log_cvs += prior_gradient
            grad_total = grad_log_cvs.sum(axis=1, keepdims=True)
            home_curvature = home_log_slope * (home_log_slope - (1 - home_slope) / self.width)
            grad_sum = (home_log_slope + share_sum * home_curvature) / determinant
            grad_sum -= 0.5 * (grad_log_cvs[:, -1:] * home_log_slope + grad_total * (1 - home_slope) / total)
            grad_log_shares = grad_sum * shares
            slopes = np.exp(raw - scaled_shares)
            grad_raw = (
                (0.5 * grad_log_cvs[:, :-1] + grad_log_shares - 1) * slopes / scaled_shares + 1 - slopes
            )
            grad_unconstrained["cvs"] = np.hstack([2 * grad_raw, grad_total])
            grad_half_log_factors = 2 * (1 - self.centering) * grad_log_shares[:, :end_use_count]
            grad_half_log_factors -= self.centering * grad_log_cvs[:, :end_use_count]
            grad_parameters["beta"] = grad_beta + grad_half_log_factors * (1 / beta - divisor_log_slopes)
            grad_reliability = grad_half_log_factors * (x_leverage - p_leverage) / leverage
            grad_parameters["reliability"] = grad_parameters["reliability"] + grad_reliability

        log_jacobian = (raw - scaled_shares - log_scaled_shares).sum(axis=1) + np.log(determinant[:, 0])
        return 0.5 * np.vecdot(log_cvs - self._mean, prior_gradient) + log_jacobian, run_backward
