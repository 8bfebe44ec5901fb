"""The priors that Model V adds to Model IV's. Each is normal on an unconstrained scale."""

from dataclasses import dataclass

import numpy as np
import scipy

from recs_desktop.core.arrays import FloatArray
from recs_desktop.models.prior_distributions import TransformedNormal, build_independent_normal
from recs_desktop.models.priors import PriorField, Priors
from recs_desktop.models.weather_response.shapes import LoadShape
from recs_desktop.schema.quantities import TEMPERATURE, TEMPERATURE_DIFFERENCE, Quantity, Text

HEATING_BALANCE = PriorField(
    "heating_balance",
    "Heating balance point",
    "The daily mean temperature below which you expect a typical home to be heated.",
    58.0,
    lower_bound=30.0,
    upper_bound=80.0,
    unit=TEMPERATURE,
)
COOLING_BALANCE = PriorField(
    "cooling_balance",
    "Cooling balance point",
    "The daily mean temperature above which you expect a typical home to be cooled.",
    68.0,
    lower_bound=40.0,
    upper_bound=90.0,
    unit=TEMPERATURE,
)
BALANCE_SD = PriorField(
    "balance_sd",
    "Prior sd of each balance point",
    "How far the survey's balance points may be from those you expect.",
    4.0,
    upper_bound=8.5,
    unit=TEMPERATURE_DIFFERENCE,
)
HOME_BALANCE_SD = PriorField(
    "balance_spread",
    "Sd of balance points between homes",
    "How far you expect one home's balance point to lie from the survey's. The bills revise it.",
    4.0,
    upper_bound=15.0,
    unit=TEMPERATURE_DIFFERENCE,
)
MINOR_SHAPE_SD = PriorField(
    "minor_shape_sd",
    "Prior sd multiplier of the minor shapes",
    "Multiplies the prior sds of how water heating, refrigeration, lighting and the like follow the seasons.",
    1.0,
    upper_bound=5.0,
)
BILL_NOISE = PriorField(
    "bill_noise",
    "Sd of one bill about a home's load profile",
    "How far you expect a month's bill to deviate from the home's own load profile, as a fraction of it.",
    0.12,
    upper_bound=5.0,
)
SEASONAL_PRIOR_FIELDS = (
    HEATING_BALANCE,
    COOLING_BALANCE,
    BALANCE_SD,
    HOME_BALANCE_SD,
    MINOR_SHAPE_SD,
    BILL_NOISE,
)

SLOPE_STEP = Quantity(10, TEMPERATURE_DIFFERENCE)
"""The rise in temperature to which the slopes of the minor shapes refer."""

# The load shapes that are not mainly heating or cooling. Each has the prior mean and sd of its change per
# 10 °F, then of its midwinter excess, as fractions of mean use. All but the summer shape's follow regressions
# of metered circuits in the training half of RBSA: see docs/model-v.md.
MINOR_SHAPES = {
    LoadShape.STEADY: (-0.01, 0.015, 0.01, 0.03),
    LoadShape.WATER_HEATING: (-0.11, 0.03, 0.0, 0.03),
    LoadShape.REFRIGERATION: (0.08, 0.03, 0.0, 0.02),
    LoadShape.SUMMER: (0.0, 0.03, 0.0, 0.03),
    LoadShape.LIGHTING: (0.0, 0.01, 0.25, 0.07),
    LoadShape.LEARNED: (-0.015, 0.025, 0.07, 0.06),
}
SMOOTHING_MEAN, SMOOTHING_SD = 10.0, 12.0
HOME_BALANCE_LOG_SD = 0.4
UNREPORTED_SHARES, UNREPORTED_LOGIT_SD = (0.1, 0.1), 1.0
# In a home that reports heating, or cooling, the residual end use's share of it is fixed. Bills cannot
# separate the two there, and homes that deny their main heating would inflate a learned share.
OWNER_UNREPORTED_SHARE = 0.1
SUMMER_SHARE, SUMMER_SHARE_LOGIT_SD = 0.6, 0.7
HOME_SLOPE_SD, HOME_SLOPE_LOG_SD = 0.02, 0.6
# The log odds by which a home's share of heating, and of cooling, is below what follows that weather.
OVERLAP_MEAN, OVERLAP_SD = 0.08, 0.07
HOME_UNREPORTED_SD, HOME_UNREPORTED_LOG_SD = 0.04, 0.8
BILL_NOISE_LOG_SD = 0.7
AUTOCORRELATION, AUTOCORRELATION_LOGIT_SD = 0.4, 1.0
# Below 1, because sunshine and the ground also follow the seasons, and a station's days are not the home's.
DAILY_RESPONSE, DAILY_RESPONSE_LOG_SD = 0.9, 0.06
# Above 1, because a home's contrasts also differ from their expected values by more than its daily noise.
DAILY_NOISE, DAILY_NOISE_LOG_SD = 2.0, 0.4


@dataclass(frozen=True, eq=False)
class SeasonalRevision:
    """The priors and the structure that differ between revisions of Model V."""

    minor_shapes: dict[LoadShape, tuple[float, float, float, float]]
    owner_unreported_factor: float
    """In a home that reports a mode, the residual's share of it is this × `unreported` + the next field."""
    owner_unreported_share: float
    overlap_mean: float
    overlap_sd: float
    models_reads: bool
    """If false, interval reads are treated as bills."""


LATEST_REVISION = SeasonalRevision(
    MINOR_SHAPES,
    owner_unreported_factor=0.0,
    owner_unreported_share=OWNER_UNREPORTED_SHARE,
    overlap_mean=OVERLAP_MEAN,
    overlap_sd=OVERLAP_SD,
    models_reads=True,
)
FIRST_REVISION = SeasonalRevision(
    {
        LoadShape.STEADY: (0.0, 0.01, 0.03, 0.03),
        LoadShape.WATER_HEATING: (-0.11, 0.03, 0.0, 0.03),
        LoadShape.REFRIGERATION: (0.05, 0.025, 0.0, 0.02),
        LoadShape.SUMMER: (0.0, 0.03, 0.0, 0.03),
        LoadShape.LIGHTING: (0.0, 0.01, 0.2, 0.07),
    },
    owner_unreported_factor=0.4,
    owner_unreported_share=0.0,
    overlap_mean=0.04,
    overlap_sd=0.05,
    models_reads=False,
)


def get_prior_balance_points(priors: Priors) -> FloatArray:
    return np.array([priors.get_value(HEATING_BALANCE), priors.get_value(COOLING_BALANCE)])


def build_seasonal_priors(
    priors: Priors, revision: SeasonalRevision = LATEST_REVISION
) -> dict[str, TransformedNormal]:
    """Return the independent priors by group name. A group of two is for heating, then cooling."""

    def build_prior(mean: FloatArray, sd: FloatArray | float, link: str = "identity") -> TransformedNormal:
        return TransformedNormal(mean, np.diag(np.broadcast_to(sd, mean.shape) ** 2.0), link)  # type: ignore[arg-type]

    minor_moments = np.array(list(revision.minor_shapes.values())).T
    sd_multiplier = priors.get_value(MINOR_SHAPE_SD)
    ones = np.ones(2)
    return {
        "balance_point": build_prior(get_prior_balance_points(priors), priors.get_value(BALANCE_SD)),
        "balance_spread": build_prior(
            ones * np.log(priors.get_value(HOME_BALANCE_SD)), HOME_BALANCE_LOG_SD, "log"
        ),
        "rounding": build_prior(ones * SMOOTHING_MEAN, SMOOTHING_SD),
        "unreported": build_prior(scipy.special.logit(UNREPORTED_SHARES), UNREPORTED_LOGIT_SD, "logit"),
        "overlap": build_prior(ones * revision.overlap_mean, sd_multiplier * revision.overlap_sd),
        "shape_spread": build_prior(ones * np.log(HOME_UNREPORTED_SD), HOME_UNREPORTED_LOG_SD, "log"),
        "summer_share": build_prior(
            scipy.special.logit([SUMMER_SHARE]), sd_multiplier * SUMMER_SHARE_LOGIT_SD, "logit"
        ),
        "warmth_spread": build_prior(np.log([HOME_SLOPE_SD]), HOME_SLOPE_LOG_SD, "log"),
        "warmth": build_prior(minor_moments[0], sd_multiplier * minor_moments[1]),
        "darkness": build_prior(minor_moments[2], sd_multiplier * minor_moments[3]),
        "bill_noise": build_prior(np.log([priors.get_value(BILL_NOISE)]), BILL_NOISE_LOG_SD, "log"),
        "persistence": build_prior(scipy.special.logit([AUTOCORRELATION]), AUTOCORRELATION_LOGIT_SD, "logit"),
    }


def build_daily_priors() -> dict[str, TransformedNormal]:
    """Return the priors of the parameters that only a survey with daily reads has."""
    return {
        "daily_response": build_independent_normal(np.log(DAILY_RESPONSE), DAILY_RESPONSE_LOG_SD, link="log"),
        "daily_noise": build_independent_normal(np.log(DAILY_NOISE), DAILY_NOISE_LOG_SD, link="log"),
    }


def describe_daily_priors() -> str:
    return (
        f"The response within months, relative to that across them, ~ LogNormal(log {DAILY_RESPONSE:g}, "
        f"{DAILY_RESPONSE_LOG_SD:g}). The multiplier of its standard errors ~ LogNormal(log {DAILY_NOISE:g}, "
        f"{DAILY_NOISE_LOG_SD:g})."
    )


def describe_seasonal_priors(
    priors: Priors, revision: SeasonalRevision = LATEST_REVISION
) -> tuple[Text, ...]:
    get_value = priors.get_value
    sd_multiplier = priors.get_value(MINOR_SHAPE_SD)
    minor_shapes = "; ".join(
        f"{shape.label.lower()} {slope:g} ± {sd_multiplier * slope_sd:g} "
        f"and {amplitude:g} ± {sd_multiplier * amplitude_sd:g}"
        for shape, (slope, slope_sd, amplitude, amplitude_sd) in revision.minor_shapes.items()
    )
    heating, cooling, balance_sd, home_balance_sd = (
        Quantity(get_value(field), field.unit)
        for field in (HEATING_BALANCE, COOLING_BALANCE, BALANCE_SD, HOME_BALANCE_SD)
    )
    smoothing_mean, smoothing_sd = (Quantity(value, "°F²") for value in (SMOOTHING_MEAN, SMOOTHING_SD))
    return (
        t"The balance points are normal around {heating} for heating and {cooling} for cooling, with an sd "
        t"of {balance_sd}. Their sds between homes ~ LogNormal(log {home_balance_sd}, "
        t"{HOME_BALANCE_LOG_SD:g}), and their change-point smoothing ~ Normal({smoothing_mean}, "
        t"{smoothing_sd}).",
        t"The minor shapes' changes per {SLOPE_STEP} and at midwinter are normal: {minor_shapes}.",
        f"The sd of homes' temperature slopes ~ LogNormal(log {HOME_SLOPE_SD:g}, {HOME_SLOPE_LOG_SD:g}).",
        f"The log odds of the share of summer uses that is seasonal are normal around "
        f"{SUMMER_SHARE:g}, with an sd of {sd_multiplier * SUMMER_SHARE_LOGIT_SD:g}.",
        f"The log odds of the residual end use's heating and cooling shares are normal around "
        f"{UNREPORTED_SHARES[0]:g} and {UNREPORTED_SHARES[1]:g}, with an sd of {UNREPORTED_LOGIT_SD:g}. "
        f"Their sds between homes ~ LogNormal(log {HOME_UNREPORTED_SD:g}, {HOME_UNREPORTED_LOG_SD:g}).",
        f"In a home that reports heating or cooling, that share is multiplied by "
        f"{revision.owner_unreported_factor:g}, and {revision.owner_unreported_share:g} is added.",
        f"What follows the heating or the cooling curve is not all heating or cooling. The overlaps lower "
        f"the log odds of a home's shares of them, and are normal around {revision.overlap_mean:g}, with an "
        f"sd of {sd_multiplier * revision.overlap_sd:g}. No bill informs them.",
        f"A bill's noise ~ LogNormal(log {get_value(BILL_NOISE):g}, {BILL_NOISE_LOG_SD:g}). "
        f"The log odds of its autocorrelation are normal around {AUTOCORRELATION:g}, "
        f"with an sd of {AUTOCORRELATION_LOGIT_SD:g}.",
    )
