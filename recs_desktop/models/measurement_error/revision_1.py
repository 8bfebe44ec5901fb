"""Model IV as version 0.1.0 fitted it. It makes predictions from saved draws, and cannot be sampled."""

from functools import cached_property
from typing import NoReturn

import numpy as np

from recs_desktop.core.arrays import FloatArray, IndexArray
from recs_desktop.core.errors import UserError
from recs_desktop.models.measurement_error.assumptions import describe_measurement_error
from recs_desktop.models.measurement_error.distributions import GammaBills
from recs_desktop.models.measurement_error.model import ModelIV
from recs_desktop.models.model import BillDistribution, ParameterDraws, ParameterGroup
from recs_desktop.models.prior_distributions import ScaledTruncatedNormal, TransformedNormal
from recs_desktop.models.priors import Priors
from recs_desktop.schema.fuel_dataset import FuelDataset
from recs_desktop.schema.quantities import Text

GROUP_NAMES = ("beta", "reliability", "spread", "home_spread", "size_effect", "cell_effect")
MAX_HOME_COUNT, SUBSAMPLE_SEED = 15_000, 4
"""A larger survey was fitted on a random subsample, which this seed reproduces."""


class ModelIVRevision1(ModelIV):
    """Model IV without confounding effects, outlier bills, unreported use or prior scale inflation."""

    def __init__(
        self, dataset: FuelDataset, priors: Priors, home_indices: IndexArray | None = None, revision: int = 1
    ) -> None:
        super().__init__(dataset, priors, home_indices, revision)
        self._eligible_home_count = len(self.home_indices)
        if self._eligible_home_count > MAX_HOME_COUNT:
            rng = np.random.default_rng(SUBSAMPLE_SEED)
            self.home_indices = np.sort(rng.choice(self.home_indices, MAX_HOME_COUNT, replace=False))

    @property
    def supports_fast_totals(self) -> bool:
        return False

    @property
    def notes(self) -> tuple[str, ...]:
        if len(self.home_indices) == self._eligible_home_count:
            return ()
        return (
            f"{self.title} was fitted on a random subsample of {len(self.home_indices):,} of "
            f"{self._eligible_home_count:,} homes, and applied to all.",
        )

    @cached_property
    def beta_prior(self) -> ScaledTruncatedNormal:
        prior = super().beta_prior
        return ScaledTruncatedNormal(prior.mean, prior.sd, np.zeros(len(prior.mean)))

    @cached_property
    def group_priors(self) -> dict[str, TransformedNormal]:
        return {name: prior for name, prior in super().group_priors.items() if name in GROUP_NAMES}

    @cached_property
    def parameter_groups(self) -> tuple[ParameterGroup, ...]:
        return tuple(group for group in super().parameter_groups if group.name in GROUP_NAMES)

    def describe_assumptions(self) -> tuple[Text, ...]:
        return describe_measurement_error(self.priors)

    def build_bill_distribution(self, draws: ParameterDraws, home_indices: IndexArray) -> BillDistribution:
        calibrated = self.compute_calibrated(draws, home_indices)
        mean = calibrated.sum(axis=-1)
        variance = self.compute_error_variances(draws, home_indices, calibrated).sum(axis=-1)
        return GammaBills(mean, mean**2 / variance)

    def adjust_for_outlier_bills(
        self, draws: ParameterDraws, home_indices: IndexArray, calibrated: FloatArray
    ) -> None:
        """Leave `calibrated` unchanged, since this revision has no outlier bills."""

    def build_annual_likelihood(self) -> NoReturn:
        raise UserError(
            f"{self.title} was saved by version 0.1.0, whose form of the model cannot be refitted. "
            "Fit the study again for this check."
        )
