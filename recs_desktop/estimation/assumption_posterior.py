"""The posterior of a simulator's assumptions, from the Model VI fits of all fuels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from recs_desktop.core.arrays import BoolArray, FloatArray
from recs_desktop.core.cache import memoize_on_instance
from recs_desktop.inference.fit import Fit
from recs_desktop.schema.linearization import DEVIATION_GROUP, Linearization, expand_coordinates
from recs_desktop.schema.parameter_space import ParameterSpace

MIN_GROUP_SIMILARITY = 0.6
"""The mean absolute cosine between two sets of assumptions' effects on the bills, above which they merge."""


@dataclass(frozen=True, eq=False)
class AssumptionPosterior:
    linearization: Linearization
    deviations: FloatArray
    """(draws, coordinates), from `Linearization.center`."""

    @property
    def space(self) -> ParameterSpace:
        return self.linearization.space

    @cached_property
    def factors(self) -> FloatArray:
        """(draws, factors). A direction that was not calibrated is drawn from its prior."""
        coordinates = self.linearization.center + self.deviations
        return expand_coordinates(self.linearization.basis, coordinates, np.random.default_rng(0))

    @cached_property
    def values(self) -> FloatArray:
        """(draws, parameters), each in its own unit."""
        return self.space.compute_values(self.factors)

    @cached_property
    def prior_factors(self) -> FloatArray:
        """Prior draws from the same random numbers, so they equal `factors` where nothing was learned."""
        return np.random.default_rng(0).standard_normal(self.factors.shape)

    @cached_property
    def is_calibrated(self) -> BoolArray:
        """(parameters,): whether the sensitivity analysis selected the parameter or its family."""
        return self.space.loadings[self.linearization.basis.any(axis=1)].any(axis=0)

    @cached_property
    def groups(self) -> list[list[int]]:
        """The indices of the calibrated families, in groups that the bills cannot tell apart.

        Within a group, the family that the bills say most about is first.
        """
        basis = self.linearization.basis[: len(self.space.family_members)]
        information = np.linalg.inv(self.linearization.covariance) - np.eye(basis.shape[1])
        products = basis @ information @ basis.T
        strengths = np.sqrt(np.maximum(np.diag(products), 1e-12))
        families = [index for index in np.argsort(-strengths, kind="stable").tolist() if basis[index].any()]
        if len(families) < 2:
            return [[index] for index in families]
        cosines = (products / np.outer(strengths, strengths))[np.ix_(families, families)]
        distances = np.maximum(1 - np.abs(cosines[np.triu_indices(len(families), 1)]), 0.0)
        tree = scipy.cluster.hierarchy.linkage(distances, "average")
        clusters = scipy.cluster.hierarchy.fcluster(tree, 1 - MIN_GROUP_SIMILARITY, "distance")
        groups: dict[int, list[int]] = {}
        for family, cluster in zip(families, clusters, strict=True):
            groups.setdefault(cluster, []).append(family)
        return list(groups.values())

    def list_group_factors(self, families: Sequence[int]) -> list[int]:
        """Return the factors of `families`: their own, and those of their members."""
        parameters = {index for family in families for index in self.space.family_members[family]}
        return [
            factor for factor, members in enumerate(self.space.factor_members) if members[0] in parameters
        ]


def get_linearization(fit: Fit) -> Linearization:
    assert fit.model.dataset.linearization is not None
    return fit.model.dataset.linearization


def compute_assumption_posterior(fits: Sequence[Fit]) -> AssumptionPosterior:
    """Combine the Model VI `fits` of a run's fuels.

    The draws are those of the fuel with the most bills, whose prior approximated the other fuels by Laplace's
    method. Each other fit shows how far that misplaced the mean, and the draws are shifted by as much.
    """
    main, *others = sorted(fits, key=lambda fit: -len(fit.model.fitted_model.home_indices))
    return _shift_draws(main, tuple(others))


@memoize_on_instance
def _shift_draws(main: Fit, others: tuple[Fit, ...]) -> AssumptionPosterior:
    linearization = get_linearization(main)
    shift = sum(fit.pooled_draws[DEVIATION_GROUP].mean(axis=0) - linearization.mode for fit in others)
    return AssumptionPosterior(linearization, main.pooled_draws[DEVIATION_GROUP] + shift)
