"""The interface of a model. Code outside `models` queries its attributes instead of testing its type."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Protocol, Self

import numpy as np

from recs_desktop.core.arrays import FloatArray, IndexArray
from recs_desktop.models.priors import BETA_MEAN, BETA_SD, PriorField, Priors
from recs_desktop.schema.fuel_dataset import FuelDataset
from recs_desktop.schema.quantities import Text

ReconciliationRule = Literal["ratio", "residual", "minvar", "none"]

InformationSource = Literal["meters", "seasons", "sales", "bills"]

ParameterDraws = dict[str, FloatArray]
"""Draws by parameter group name, each (draws, group size), in the data's unit. Every model has `beta`."""


@dataclass(frozen=True)
class ParameterGroup:
    """A named vector of parameters, such as `beta`, with its labels for tables and figures."""

    name: str
    title: str
    parameter_names: tuple[str, ...]
    """The names in parameters.csv, such as beta[1], sigma and sigma[2,10]."""
    labels: tuple[str, ...]
    unit: str = ""
    description: Text = ""
    """The interpretation of the parameters, shown under the group's figure."""
    is_nuisance: bool = False
    """A nuisance group is saved, exported with the draws and checked for convergence, but not tabulated."""
    end_use_indices: tuple[int, ...] = ()
    """The end use of each parameter, in order. Any further parameters belong to no single end use."""
    cell_indices: tuple[int, ...] = ()
    """The cell of each parameter. Empty unless each parameter belongs to one cell."""


def build_scalar_group(name: str, title: str, description: Text) -> ParameterGroup:
    """Return a group with the single parameter `name`."""
    return ParameterGroup(name, title, (name,), (title,), "", description)


class BillDistribution(Protocol):
    """The distribution of annual bills given parameter draws. All arrays are (draws, homes)."""

    @property
    def mean(self) -> FloatArray: ...
    @property
    def sd(self) -> FloatArray: ...
    def log_density(self, bills: FloatArray) -> FloatArray: ...
    def cdf(self, bills: FloatArray) -> FloatArray: ...
    def sample(self, rng: np.random.Generator) -> FloatArray: ...


@dataclass(frozen=True)
class StanInitialization:
    """The initial values and the metric of Stan's chains."""

    initial_values: list[dict[str, FloatArray]]
    """The values of Stan's parameters, for each chain."""
    covariance: FloatArray
    """The approximate posterior covariance on Stan's unconstrained scale: the inverse dense metric."""


@dataclass(frozen=True)
class StanInput:
    """The program and the data with which Stan fits a model."""

    program: str
    """The stem of a file in `stan/`."""
    data: dict[str, Any]
    scales: dict[str, float]
    """By parameter group, the factor that converts Stan's variable of that name to the data's unit."""
    initialize_from_pilot: Callable[[ParameterDraws, int], StanInitialization] | None = None
    """Takes a pilot run's draws and the chain count. If None, a Laplace approximation is used."""
    min_adapt_delta: float = 0.0


class Model(ABC):
    """An immutable model of one fuel's dataset under one set of priors.

    In the methods, `draws` holds parameter draws and `home_indices` indexes the homes of `dataset`.
    """

    name: ClassVar[str]
    summary: ClassVar[str]
    default_rule: ClassVar[ReconciliationRule] = "ratio"
    prior_fields: ClassVar[tuple[PriorField, ...]] = (BETA_MEAN, BETA_SD)
    prior_tab: ClassVar[str] = "β and σ"
    """The tab of the prior editor that holds the priors which this model adds."""
    sampler_names: ClassVar[tuple[str, ...]] = ("stan",)
    """Keys of `inference.engines.SAMPLERS`."""
    latest_revision: ClassVar[int] = 1
    """Incremented whenever the interpretation of saved draws changes."""
    primary_rank: ClassVar[int]
    """The model with the highest rank in a run is its default primary model."""
    scales_estimates: ClassVar[bool] = False
    """Whether the calibrated values equal βx, so that totals can be computed as matrix products."""
    has_measurement_error: ClassVar[bool] = False
    """Whether the model treats the estimates as noisy. If it does not, their noise biases β."""
    uses_load_shapes: ClassVar[bool] = False
    """Whether the fit depends on the end uses' load shapes."""
    learns_assumptions: ClassVar[bool] = False
    """Whether its dataset must come from `inference.joint_mode`, which reads every fuel."""
    max_reconciled_draws: ClassVar[int] = 0
    """The maximum number of draws in totals if the model implements `compute_reconciled`, otherwise 0."""

    def __init__(
        self, dataset: FuelDataset, priors: Priors, home_indices: IndexArray | None = None, revision: int = 0
    ) -> None:
        self.revision = revision or self.latest_revision
        """A saved fit keeps the revision that it was made with."""
        self.dataset = dataset
        self.priors = priors
        self.home_indices = dataset.fitted_homes if home_indices is None else home_indices
        """The homes in the likelihood. No parameter group depends on them, so others can be predicted."""

    @classmethod
    def get_unmet_requirement(cls, dataset: FuelDataset) -> str:
        """Return a message on what the model requires and `dataset` lacks, or "" if it can be fitted."""
        return ""

    @property
    def fitted_model(self) -> Self:
        """The model on the dataset that it was fitted to: `self`, unless it is applied to other homes."""
        fitted_dataset = self.dataset.calibrated_on
        return self.replace_dataset(fitted_dataset) if fitted_dataset else self

    def replace_dataset(self, dataset: FuelDataset) -> Self:
        """Return a model of `dataset` with the same priors and revision."""
        return type(self)(dataset, self.priors, None, self.revision)

    def select_homes(self, home_indices: IndexArray) -> Self:
        """Return a copy of the model whose likelihood has only the homes `home_indices`."""
        return type(self)(self.dataset, self.priors, home_indices, self.revision)

    @property
    def title(self) -> str:
        return f"Model {self.name}"

    @property
    def supports_fast_totals(self) -> bool:
        """Whether totals may use the approximations of `estimation.allocation`, which older fits predate."""
        return False

    @property
    def notes(self) -> tuple[str, ...]:
        """Notes that the exports must include for this fit, such as that it used a subsample."""
        return ()

    @property
    @abstractmethod
    def parameter_groups(self) -> tuple[ParameterGroup, ...]: ...

    @abstractmethod
    def describe_assumptions(self) -> tuple[Text, ...]:
        """Return sentences that state the likelihood and each prior, with the values in use."""

    @abstractmethod
    def sample_prior(self, rng: np.random.Generator, draw_count: int) -> ParameterDraws: ...

    @abstractmethod
    def compute_log_prior(self, draws: ParameterDraws) -> FloatArray:
        """Return the log prior density (draws,), up to a constant."""

    @abstractmethod
    def build_bill_distribution(self, draws: ParameterDraws, home_indices: IndexArray) -> BillDistribution:
        """Return the distribution of the annual bills of fitted homes, which may be held out."""

    def compute_log_likelihood(self, draws: ParameterDraws, home_indices: IndexArray) -> FloatArray:
        """Return the joint log likelihood of each home's bills, (draws, homes).

        The unit is the home so that cross-validation leaves out all of a home's bills together.
        """
        return self.build_bill_distribution(draws, home_indices).log_density(
            self.dataset.annual_bills[home_indices]
        )

    @abstractmethod
    def compute_calibrated(self, draws: ParameterDraws, home_indices: IndexArray) -> FloatArray:
        """Return the values before reconciliation, (draws, homes, end uses). Call it on small chunks."""

    def compute_error_variances(
        self, draws: ParameterDraws, home_indices: IndexArray, calibrated: FloatArray
    ) -> FloatArray | None:
        """Return the covariance of each value's error with the bill's, or None if it is not estimated.

        `calibrated` and the result are (draws, homes, end uses).
        """
        return None

    def adjust_for_outlier_bills(
        self, draws: ParameterDraws, home_indices: IndexArray, calibrated: FloatArray
    ) -> None:
        """Add to `calibrated`, in place, the part of a residual that minimum variance must not allocate."""
        return

    def compute_shared_error_sds(self, draws: ParameterDraws, calibrated: FloatArray) -> FloatArray:
        """Return the sd of the error that is common to a home's end uses, in the shape of `calibrated`."""
        return np.zeros_like(calibrated)

    def compute_reconciled(self, draws: ParameterDraws, home_indices: IndexArray) -> FloatArray | None:
        """Return the model's own minimum variance values (draws, homes, end uses), or None."""
        return None

    def compute_split_covariance(self, draws: ParameterDraws, home_indices: IndexArray) -> FloatArray | None:
        """Return the covariance of the reconciled values given the parameters, or None.

        The shape is (homes, end uses, end uses).
        """
        return None

    def replicate_end_use(
        self, draws: ParameterDraws, home_indices: IndexArray, end_use: int, rng: np.random.Generator
    ) -> FloatArray:
        """Simulate the end use at index `end_use` before reconciliation, (draws, homes)."""
        return self.compute_calibrated(draws, home_indices)[..., end_use]

    def get_information_sources(self) -> tuple[InformationSource, ...]:
        """Return each end use's main information source: the most informative data that the model uses."""
        return tuple("bills" for _ in self.dataset.fuel.end_uses)

    def describe_calibrated_values(self, draws: ParameterDraws, home_indices: IndexArray) -> tuple[str, ...]:
        """Return notes on the residual end use's calibrated values in the sample `home_indices`."""
        return ()

    @abstractmethod
    def build_stan_input(self) -> StanInput: ...

    def build_end_use_group(self, name: str, title: str, description: Text) -> ParameterGroup:
        labels = tuple(self.dataset.fuel.labels)
        indices = tuple(range(len(labels)))
        parameters = tuple(f"{name}[{index + 1}]" for index in indices)
        return ParameterGroup(name, title, parameters, labels, "", description, end_use_indices=indices)

    @property
    def beta_group(self) -> ParameterGroup:
        description = (
            "β multiplies the engineering estimate: below 1 the estimate is too high, above 1 too low."
        )
        return self.build_end_use_group("beta", "Correction factors β", description)
