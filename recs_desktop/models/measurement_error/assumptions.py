"""Model IV's likelihood and priors as sentences, for the report."""

from recs_desktop.models.measurement_error import parameters
from recs_desktop.models.measurement_error.mixture_density import OUTLIER_LOG_SD
from recs_desktop.models.measurement_error.parameters import ScalarParameter
from recs_desktop.models.priors import Priors

METER_ASSUMPTION = (
    "A meter reading, as a share of its home's bill, is Gamma around that end use's share of Σm. Metered "
    "homes keep their readings."
)
SALES_ASSUMPTION = (
    "Each region's monthly sales are reduced to the shares of its use that follow cold and hot weather. They "
    "are normal around the shares that the calibrated end uses and their load shapes imply, with one error "
    "for all regions and one for each. The level of the sales is not used."
)


def _format_prior(parameter: ScalarParameter, priors: Priors) -> str:
    family = {"log": "LogNormal", "logit": "LogitNormal"}[parameter.link]
    return f"{family}({parameter.link} {priors.get_value(parameter.median):g}, {parameter.prior_sd:g})"


def describe_measurement_error(priors: Priors) -> tuple[str, ...]:
    get_value = priors.get_value
    return (
        "An end use's calibrated value is m = f β (λx + (1 − λ)p): λ is its reliability, p its estimate "
        "from ownership and home size alone, and f the home's size and cell effects.",
        "A bill is Gamma with mean Σm and variance Σ(cm)² + (c₀ Σm)²: c is an end use's coefficient of "
        "variation, and c₀ the household's.",
        "Each β is normal with its listed mean and sd, truncated at 0.",
        "The log odds of λ are normal around the listed prior reliability, with an sd of "
        f"{get_value(parameters.RELIABILITY_SD):g} for each end use and "
        f"{get_value(parameters.RELIABILITY_SHARED_SD):g} for all together, and a slope ~ Normal("
        f"{parameters.DISPERSION_SLOPE:g}, {parameters.DISPERSION_SLOPE_SD:g}) on the log variance of the "
        "estimates around p.",
        "The log of c is normal around the listed relative uncertainty, with an sd of "
        f"{get_value(parameters.CV_SD):g} for each end use and "
        f"{get_value(parameters.CV_SHARED_SD):g} for all together.",
        f"c₀ ~ {_format_prior(parameters.HOME_CV, priors)}.",
        f"log f is the size effect ~ Normal(0, {get_value(parameters.SIZE_EFFECT_SD):g}) times the log of "
        f"the home's size, plus its cell's effect ~ Normal(0, {get_value(parameters.CELL_EFFECT_SD):g}) "
        "less the mean effect.",
    )


def describe_robustness(priors: Priors) -> tuple[str, ...]:
    return (
        "The listed sds of β are multiplied by 1 + w, and the residual end use's by "
        f"1 + {parameters.RESIDUAL_INFLATION_MULTIPLIER:g}w, with the prior scale inflation w ~ "
        f"{_format_prior(parameters.PRIOR_INFLATION, priors)}. The prior of c applies approximately to "
        "c × β, which is the error as a fraction of the estimate.",
        "Confounding effects and misreported ownership add to a bill's mean, and sum to 0 over the survey. "
        f"The effects are normal, with a scale ~ {_format_prior(parameters.CONFOUNDING_SCALE, priors)}. "
        f"The misreported share ~ {_format_prior(parameters.MISREPORTING, priors)}.",
        "Unreported use adds to a bill's variance. As a fraction of an average home's estimates, its sd ~ "
        f"{_format_prior(parameters.BASE_CV, priors)}.",
        f"An outlier bill is lognormal, with an sd of {OUTLIER_LOG_SD:g} in logs. For an average home, its "
        f"probability ~ {_format_prior(parameters.OUTLIER_PROBABILITY, priors)}.",
    )
