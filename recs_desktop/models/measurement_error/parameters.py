"""Model IV's parameters: their keys, labels, editable prior settings and prior distributions."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy

from recs_desktop.core.arrays import FloatArray
from recs_desktop.models.measurement_error.confounding import SHARED_LABELS
from recs_desktop.models.measurement_error.home_size import HomeSizes
from recs_desktop.models.model import Model, ParameterGroup, build_scalar_group
from recs_desktop.models.prior_distributions import TransformedNormal, build_independent_normal
from recs_desktop.models.priors import UNCERTAINTY, PriorField, Priors
from recs_desktop.schema.data_schema import Fuel

RESIDUAL_INFLATION_MULTIPLIER = 3.0
"""Of the prior scale inflation for the residual end use, whose estimate can be wrong by a large factor."""
DISPERSION_SLOPE, DISPERSION_SLOPE_SD = -0.7, 1.0
"""The prior mean and sd of the slope of logit(λ) on `HomeSizes.excess_log_variance`.

Noise adds to an estimate's variance, so an estimate that varies more than the others is likely less reliable.
"""


@dataclass(frozen=True)
class ScalarParameter:
    """A survey-wide parameter whose prior is normal after `link`, centred on an editable median."""

    median: PriorField
    """Its key is also the parameter's name, in the results and in the Stan program."""
    link: Literal["log", "logit"]
    prior_sd: float
    """On the scale of `link`."""
    title: str
    description: str

    @property
    def name(self) -> str:
        return self.median.key

    def build_group(self) -> ParameterGroup:
        return build_scalar_group(self.name, self.title, self.description)

    def build_prior(self, priors: Priors) -> TransformedNormal:
        link_function = np.log if self.link == "log" else scipy.special.logit
        mean = link_function(priors.get_value(self.median))
        return build_independent_normal(mean, self.prior_sd, link=self.link)


HOME_CV = ScalarParameter(
    PriorField(
        "home_spread",
        "Prior household coefficient of variation",
        "How far a household's habits move all its end uses together, as a fraction.",
        0.2,
        upper_bound=10.0,
    ),
    "log",
    0.7,
    "Household coefficient of variation",
    "How far a household's habits typically move all its end uses together, as a fraction.",
)
PRIOR_INFLATION = ScalarParameter(
    PriorField(
        "widening",
        "Prior scale inflation of β",
        "How much wider than listed the priors on β may need to be: 1 doubles them. The bills decide.",
        0.25,
        upper_bound=1.0,
    ),
    "logit",
    1.5,
    "Prior scale inflation",
    "At 0 the estimates are about as far off as the listed priors expect; at 1, twice as far.",
)
MISREPORTING = ScalarParameter(
    PriorField(
        "misreporting",
        "Prior share of misreported ownership",
        "The share of an end use's owners who are recorded as not having it, or the reverse.",
        0.01,
        upper_bound=0.5,
    ),
    "logit",
    1.5,
    "Misreported ownership",
    "Roughly the share of an end use's owners who are recorded as not having it, or the reverse. It "
    "reduces the difference that ownership makes to a bill.",
)
CONFOUNDING_SCALE = ScalarParameter(
    PriorField(
        "company_spread",
        "Prior scale of confounding effects",
        "How strongly bills vary with ownership for reasons other than the end use's energy, as a fraction.",
        0.1,
        upper_bound=10.0,
    ),
    "log",
    0.7,
    "Scale of confounding effects",
    "How strongly bills vary with ownership for reasons other than the end use's own energy, as a fraction. "
    "The larger it is, the less the bills say about β.",
)
BASE_CV = ScalarParameter(
    PriorField(
        "base_spread",
        "Prior variation of unreported use",
        "The sd of a bill however little the home reports, as a fraction of an average home's estimates.",
        0.05,
        upper_bound=10.0,
    ),
    "log",
    0.7,
    "Variation of unreported use",
    "The sd of a bill however little the home reports, as a fraction of an average home's estimates.",
)
OUTLIER_PROBABILITY = ScalarParameter(
    PriorField(
        "odd_share",
        "Prior outlier probability",
        "The share of bills that are unrelated to the estimates: near-empty homes, solar, data errors.",
        0.02,
        upper_bound=0.5,
    ),
    "logit",
    1.0,
    "Outlier probability",
    "The share of bills that are unrelated to the estimates, such as a near-empty home's. They barely "
    "affect the fit, and still count in the totals.",
)
ROBUSTNESS_PARAMETERS = (PRIOR_INFLATION, MISREPORTING, CONFOUNDING_SCALE, BASE_CV, OUTLIER_PROBABILITY)
"""The scalar parameters that allow for wrong priors, confounding and outliers."""

RELIABILITY = PriorField(
    "reliability",
    "Prior reliability",
    "The share of an estimate's differences between homes of one size that you expect to be real.",
    0.8,
    0.5,
    upper_bound=1.0,
)
RELIABILITY_SD = PriorField(
    "reliability_sd",
    "Sd of one end use's reliability, in log odds",
    "How far one end use's reliability may differ from the others'.",
    0.6,
    upper_bound=10.0,
)
RELIABILITY_SHARED_SD = PriorField(
    "reliability_shared_sd",
    "Sd of all reliabilities together, in log odds",
    "How far all estimates may be more or less reliable than you expect.",
    1.0,
    upper_bound=10.0,
)
CV_SD = PriorField(
    "spread_sd",
    "Sd of one end use's CV, in logs",
    "How far one end use's coefficient of variation may be from its relative uncertainty.",
    0.5,
    upper_bound=10.0,
)
CV_SHARED_SD = PriorField(
    "spread_shared_sd",
    "Sd of all CVs together, in logs",
    "How far all coefficients of variation may be above or below the relative uncertainties.",
    0.5,
    upper_bound=10.0,
)
SIZE_EFFECT_SD = PriorField(
    "size_effect_sd",
    "Sd of the size effect",
    "How much faster or slower than their estimates bills may grow with a home's size.",
    0.2,
    upper_bound=10.0,
)
CELL_EFFECT_SD = PriorField(
    "cell_effect_sd",
    "Sd of a cell's effect, in logs",
    "How far all of a cell's estimates may be off together.",
    0.1,
    upper_bound=10.0,
)
FIELDS = (
    RELIABILITY,
    UNCERTAINTY,
    RELIABILITY_SD,
    RELIABILITY_SHARED_SD,
    CV_SD,
    CV_SHARED_SD,
    HOME_CV.median,
    SIZE_EFFECT_SD,
    CELL_EFFECT_SD,
    *(parameter.median for parameter in ROBUSTNESS_PARAMETERS),
)


def build_group_priors(priors: Priors, fuel: Fuel, sizes: HomeSizes) -> dict[str, TransformedNormal]:
    """Return the prior of each parameter group but β, by name.

    The hyperparameters that end uses share are integrated out, so the posterior has no funnel.
    """
    is_present = sizes.mean_estimates > 0
    end_use_count = len(is_present)

    def build_covariance(individual_sd: PriorField, shared_sd: PriorField) -> FloatArray:
        is_shared = np.outer(is_present, is_present) | np.eye(end_use_count, dtype=bool)
        individual = priors.get_value(individual_sd) ** 2 * np.eye(end_use_count)
        return individual + priors.get_value(shared_sd) ** 2 * is_shared

    dispersion = sizes.excess_log_variance
    group_priors = {
        "reliability": TransformedNormal(
            scipy.special.logit(priors.get_end_use_values(RELIABILITY, fuel)) + DISPERSION_SLOPE * dispersion,
            build_covariance(RELIABILITY_SD, RELIABILITY_SHARED_SD)
            + DISPERSION_SLOPE_SD**2 * np.outer(dispersion, dispersion),
            "logit",
        ),
        "spread": TransformedNormal(
            np.log(priors.get_end_use_values(UNCERTAINTY, fuel)), build_covariance(CV_SD, CV_SHARED_SD), "log"
        ),
        HOME_CV.name: HOME_CV.build_prior(priors),
        "size_effect": build_independent_normal(0.0, priors.get_value(SIZE_EFFECT_SD)),
    }
    if (cell_count := len(sizes.cell_shares)) > 1:
        cell_sd = priors.get_value(CELL_EFFECT_SD)
        group_priors["cell_effect"] = build_independent_normal(0.0, cell_sd, cell_count)
    group_priors |= {parameter.name: parameter.build_prior(priors) for parameter in ROBUSTNESS_PARAMETERS}
    group_priors["company"] = build_independent_normal(0.0, 1.0, 2 * end_use_count + len(SHARED_LABELS))
    return group_priors


def build_parameter_groups(model: Model) -> tuple[ParameterGroup, ...]:
    """Return the groups of β and of `build_group_priors`, in the same order."""
    groups = [
        model.beta_group,
        model.build_end_use_group(
            "reliability",
            "Reliability",
            "The share of an estimate's differences between homes of one size that is real. "
            "At 0, knowing who has the end use tells as much as the estimate does.",
        ),
        model.build_end_use_group(
            "spread",
            "Coefficient of variation",
            "How far a home's true use typically lies from its calibrated value, as a fraction of it.",
        ),
        HOME_CV.build_group(),
        build_scalar_group(
            "size_effect",
            "Size effect",
            "Above 0, bills grow faster with a home's size than the estimates do; below 0, slower.",
        ),
    ]
    cells = model.dataset.cells
    if len(cells.codes) > 1:
        groups.append(
            ParameterGroup(
                "cell_effect",
                "Cell effects",
                tuple(f"cell_effect[{code}]" for code in cells.codes),
                cells.labels,
                description="At 0.1 a cell's homes use about 10% more than others with the same estimates.",
                cell_indices=tuple(range(len(cells.codes))),
            )
        )
    groups += [parameter.build_group() for parameter in ROBUSTNESS_PARAMETERS]
    return (*groups, _build_confounding_group(model.dataset.fuel))


def _build_confounding_group(fuel: Fuel) -> ParameterGroup:
    labels = [f"{effect} {label}" for effect in ("Having", "More") for label in fuel.labels]
    labels += SHARED_LABELS
    return ParameterGroup(
        "company",
        "Confounding effects",
        tuple(f"company[{index + 1}]" for index in range(len(labels))),
        tuple(labels),
        description="Above 0, such homes use more of everything else too. The unit is the prior's sd.",
        is_nuisance=True,
        end_use_indices=tuple(range(len(fuel.labels))) * 2,
    )
