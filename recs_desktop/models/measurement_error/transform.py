"""The map from the sampler's unconstrained points to Model IV's parameters, with the prior and its gradient.

Most parameter groups are standard normals scaled by their prior. Three would then be hard to sample: β, the
coefficients of variation and the confounding effects. The first two have modules of their own. The effects
are standardised by their approximate conditional posterior, given their scale, β and λ. That removes the
funnel, as integrating them out would. stan/model_iv_transform.stanfunctions has the same map.
"""

import itertools
from collections.abc import Callable

import numpy as np

from recs_desktop.core.arrays import FloatArray
from recs_desktop.models.measurement_error.beta_transform import BetaTransform, Step
from recs_desktop.models.measurement_error.cv_transform import CV_GROUPS, CvTransform
from recs_desktop.models.measurement_error.pilot import PilotEstimates
from recs_desktop.models.model import ParameterDraws
from recs_desktop.models.prior_distributions import ScaledTruncatedNormal, TransformedNormal
from recs_desktop.schema.linearization import DEVIATION_GROUP


class ParameterTransform:
    """Maps points (points, dimensions) to parameters. `columns` has each group's slice of the dimensions."""

    def __init__(
        self,
        beta_prior: ScaledTruncatedNormal,
        priors: dict[str, TransformedNormal],
        pilot: PilotEstimates,
    ) -> None:
        self.beta_prior = beta_prior
        self.priors = priors
        self.pilot = pilot
        self.beta_transform = BetaTransform(beta_prior, pilot)
        self.cv_transform = CvTransform(beta_prior, priors, pilot)
        self.standard_priors = {
            name: prior for name, prior in priors.items() if name not in (*CV_GROUPS, "company")
        }
        sizes = {"beta": len(beta_prior.mean)} | {
            name: len(priors[name].mean) for name in self.standard_priors
        }
        sizes["cvs"] = sum(len(priors[name].mean) for name in CV_GROUPS)
        sizes["company"] = len(pilot.precisions)
        self.columns = _build_slices(sizes)
        self.start = np.zeros(sum(sizes.values()))
        self.start[self.columns["beta"]] = self.beta_transform.start

    @property
    def gibbs_indices(self) -> tuple[int, ...]:
        """The coordinates of the base CV and of the two confounding effects with the highest precision.

        Each can be bimodal. The base CV either absorbs the household's variance or stays at its prior. A bill
        with high leverage is either an outlier or explained by those effects.
        """
        confounding_end = self.columns["company"].stop
        return self.columns["cvs"].stop - 2, confounding_end - 2, confounding_end - 1

    def transform_points(
        self, points: FloatArray
    ) -> tuple[ParameterDraws, FloatArray, Callable[[ParameterDraws], FloatArray]]:
        """Return the parameters at `points`, their log prior with the Jacobian, and a backward pass.

        The backward pass maps a likelihood's gradient by parameter group to the posterior's in `points`.
        """
        unconstrained = {name: points[:, columns] for name, columns in self.columns.items()}
        draws = ParameterDraws()
        steps = [
            transform(unconstrained, draws)
            for transform in (
                self._transform_standard,
                self.beta_transform.apply,
                self.cv_transform.apply,
                self._transform_confounding,
            )
        ]

        def compute_gradient(likelihood_gradient: ParameterDraws) -> FloatArray:
            grad_parameters = dict(likelihood_gradient)
            grad_unconstrained = ParameterDraws()
            for _, run_backward in reversed(steps):
                run_backward(grad_parameters, grad_unconstrained)
            return np.hstack([grad_unconstrained[name] for name in self.columns])

        return draws, np.sum([log_prior for log_prior, _ in steps], axis=0), compute_gradient

    def _transform_standard(self, unconstrained: ParameterDraws, draws: ParameterDraws) -> Step:
        for name, prior in self.standard_priors.items():
            draws[name] = prior.apply_inverse_link(
                prior.mean + prior.apply_cholesky_factor(unconstrained[name], transposed=True)
            )

        def run_backward(grad_parameters: ParameterDraws, grad_unconstrained: ParameterDraws) -> None:
            for name, prior in self.standard_priors.items():
                grad_unconstrained[name] = -unconstrained[name]
                if name in grad_parameters:
                    grad_unconstrained[name] += prior.apply_cholesky_factor(
                        grad_parameters[name] * prior.compute_inverse_link_derivative(draws[name])
                    )

        squared_norms = [np.vecdot(unconstrained[name], unconstrained[name]) for name in self.standard_priors]
        return -0.5 * np.sum(squared_norms, axis=0), run_backward

    def _transform_confounding(self, unconstrained: ParameterDraws, draws: ParameterDraws) -> Step:
        pilot = self.pilot
        scale = draws["company_spread"]
        beta, reliability = draws["beta"], draws["reliability"]
        x_weights = beta * reliability
        variances = 1 / (1 + pilot.precisions * scale**2)
        assumptions = draws.get(DEVIATION_GROUP, beta[:, :0])
        coefficients = np.hstack([x_weights, beta - x_weights, draws["misreporting"], assumptions])
        means = scale * variances * (pilot.score - coefficients @ pilot.score_coefficients)
        sds = np.sqrt(variances)
        deviations = sds * unconstrained["company"]
        z_scores = means + deviations
        draws["company"] = z_scores @ pilot.axes.T

        def run_backward(grad_parameters: ParameterDraws, grad_unconstrained: ParameterDraws) -> None:
            grad_z = grad_parameters["company"] @ pilot.axes - z_scores
            grad_unconstrained["company"] = grad_z * sds
            grad_log_scale = (
                grad_z * (means * (2 * variances - 1) + (variances - 1) * deviations) + variances - 1
            )
            grad_parameters["company_spread"] = (
                grad_parameters["company_spread"] + grad_log_scale.sum(1, keepdims=True) / scale
            )
            grad_coefficients = (grad_z * variances * -scale) @ pilot.score_coefficients.T
            grad_x, grad_p, grad_misreporting, grad_assumptions = np.hsplit(
                grad_coefficients, np.cumsum([beta.shape[1], beta.shape[1], 1])
            )
            grad_parameters["misreporting"] = grad_parameters["misreporting"] + grad_misreporting
            if DEVIATION_GROUP in draws:
                grad_parameters[DEVIATION_GROUP] = grad_parameters[DEVIATION_GROUP] + grad_assumptions
            grad_parameters["beta"] = grad_parameters["beta"] + grad_p + (grad_x - grad_p) * reliability
            grad_parameters["reliability"] = grad_parameters["reliability"] + (grad_x - grad_p) * beta

        return 0.5 * (np.log(variances) - z_scores**2).sum(axis=1), run_backward


def _build_slices(sizes: dict[str, int]) -> dict[str, slice]:
    ends = itertools.pairwise(itertools.accumulate(sizes.values(), initial=0))
    return dict(zip(sizes, itertools.starmap(slice, ends), strict=True))
