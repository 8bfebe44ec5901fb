"""The posterior of Model IV for the Hamiltonian sampler. Model V adds parameter groups and terms to it."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from recs_desktop.core.arrays import FloatArray
from recs_desktop.models.measurement_error.transform import ParameterTransform
from recs_desktop.models.model import ParameterDraws
from recs_desktop.models.target import Likelihood, LikelihoodTerm, PosteriorTarget, PriorEvaluation

ExactTerm = Callable[[ParameterDraws], tuple[FloatArray, ParameterDraws]]
"""Gives a log likelihood and its gradient by parameter group, cheaply enough for every leapfrog step."""


class _SummedLikelihood(Likelihood):
    """The sum of log likelihoods, each of which reads its own slice of the coefficients."""

    def __init__(self, parts: Sequence[tuple[Likelihood, slice]]) -> None:
        self._parts = parts

    def compute_value(self, coefficients: FloatArray) -> FloatArray:
        return np.sum([term.compute_value(coefficients[:, part]) for term, part in self._parts], axis=0)

    def compute_value_and_gradient(self, coefficients: FloatArray) -> tuple[FloatArray, FloatArray]:
        values, gradient = np.zeros(len(coefficients)), np.zeros_like(coefficients)
        for term, part in self._parts:
            term_values, gradient[:, part] = term.compute_value_and_gradient(coefficients[:, part])
            values += term_values
        return values, gradient

    def compute_information(self, coefficients: FloatArray) -> FloatArray:
        information = np.zeros((len(coefficients), len(coefficients)))
        for term, part in self._parts:
            information[part, part] = term.compute_information(coefficients[part])
        return information

    def build_influential_part(self, coefficients: FloatArray) -> Likelihood:
        parts = ((term.build_influential_part(coefficients[:, part]), part) for term, part in self._parts)
        return _SummedLikelihood([(term, part) for term, part in parts if term])


class MeasurementErrorPosterior(_SummedLikelihood, PosteriorTarget):
    """The coefficients are those of each of `terms` in turn. `exact_terms` are evaluated with the prior."""

    def __init__(
        self,
        transform: ParameterTransform,
        terms: Sequence[LikelihoodTerm],
        exact_terms: Sequence[ExactTerm] = (),
    ) -> None:
        self.transform = transform
        self.terms = terms
        self.exact_terms = exact_terms
        self.initial_point = transform.start
        self.is_small = all(term.is_small for term in terms)
        self.is_large = any(term.is_large for term in terms)
        self.gibbs_indices = transform.gibbs_indices
        draws = self.constrain_points(self.initial_point[None])
        ends = np.cumsum([0, *(term.compute_coefficients(draws)[0].shape[1] for term in terms)])
        super().__init__(list(zip(terms, itertools.starmap(slice, itertools.pairwise(ends)), strict=True)))

    def constrain_points(self, points: FloatArray) -> ParameterDraws:
        return self.transform.transform_points(points)[0]

    def evaluate_prior(self, points: FloatArray) -> PriorEvaluation:
        draws, log_prior, to_point_gradient = self.transform.transform_points(points)
        coefficients, chain_rules = zip(
            *(term.compute_coefficients(draws) for term in self.terms), strict=True
        )
        exact_results = [term(draws) for term in self.exact_terms]

        def compute_gradient(coefficient_gradient: FloatArray) -> FloatArray:
            term_gradients = [
                chain_rule(coefficient_gradient[:, part])
                for chain_rule, (_, part) in zip(chain_rules, self._parts, strict=True)
            ]
            summed: ParameterDraws = {}
            for grad_parameters in (
                *term_gradients,
                *(grad_parameters for _, grad_parameters in exact_results),
            ):
                for name, values in grad_parameters.items():
                    summed[name] = summed[name] + values if name in summed else values
            return to_point_gradient(summed)

        return PriorEvaluation(
            log_prior + sum(value for value, _ in exact_results), np.hstack(coefficients), compute_gradient
        )
