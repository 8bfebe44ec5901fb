"""The parameter groups that Model V adds to Model IV's, with their labels for tables and figures."""

from dataclasses import replace

from recs_desktop.models.model import ParameterGroup, build_scalar_group
from recs_desktop.models.weather_response.priors import MINOR_SHAPES, SLOPE_STEP, SeasonalRevision
from recs_desktop.schema.quantities import TEMPERATURE, TEMPERATURE_DIFFERENCE, Text


def _build_group(
    name: str, title: str, labels: tuple[str, ...], description: Text, unit: str = ""
) -> ParameterGroup:
    return ParameterGroup(
        name, title, tuple(f"{name}[{index + 1}]" for index in range(len(labels))), labels, unit, description
    )


_MODE_LABELS = ("Heating", "Cooling")
_MINOR_SHAPE_LABELS = tuple(shape.label for shape in MINOR_SHAPES)

SEASONAL_GROUPS = (
    _build_group(
        "balance_point",
        "Balance points",
        _MODE_LABELS,
        "The daily mean temperature below which a typical home is heated, and above which it is cooled.",
        TEMPERATURE,
    ),
    _build_group(
        "balance_spread",
        "Standard deviation of balance points",
        _MODE_LABELS,
        "The sd of one home's balance point around the survey's.",
        TEMPERATURE_DIFFERENCE,
    ),
    _build_group(
        "rounding",
        "Change-point smoothing",
        _MODE_LABELS,
        "Above 0, heating or cooling sets in more gradually than assumed; below 0, more sharply.",
        "°F²",
    ),
    _build_group(
        "unreported",
        "Heating and cooling in the residual end use",
        _MODE_LABELS,
        "The share of the residual end use that follows the weather, in a severe climate, where a home "
        "reports no heating or no cooling.",
    ),
    _build_group(
        "overlap",
        "Overlap with other end uses",
        _MODE_LABELS,
        "At 0.1, the ratio of heating or cooling to a home's other use is 10% below what it appears to be. "
        "Bills do not inform it.",
    ),
    _build_group(
        "shape_spread",
        "Standard deviation of unreported heating and cooling",
        _MODE_LABELS,
        "How far a home's use follows the weather beyond what it reports, as a share of its year.",
    ),
    build_scalar_group(
        "summer_share",
        "Seasonal share of summer uses",
        "The share of fans, pool pumps and the like that comes with warm weather. The rest runs all year.",
    ),
    _build_group(
        "warmth",
        "Minor shapes: change with temperature",
        _MINOR_SHAPE_LABELS,
        t"At 0.05, end uses of this shape use 5% more on a day that is {SLOPE_STEP} warmer.",
    ),
    build_scalar_group(
        "warmth_spread",
        "Standard deviation of temperature slopes",
        t"How far one home's change in use for {SLOPE_STEP} lies from what its end uses explain, as a "
        t"fraction.",
    ),
    _build_group(
        "darkness",
        "Minor shapes: change with daylight",
        _MINOR_SHAPE_LABELS,
        "At 0.2, end uses of this shape use 20% more at midwinter and 20% less at midsummer.",
    ),
    build_scalar_group(
        "bill_noise",
        "Noise of one bill",
        "How far a month's bill typically lies from the home's own load profile, as a fraction of it.",
    ),
    build_scalar_group(
        "persistence",
        "Autocorrelation of the noise",
        "The correlation between the residuals of a home's consecutive bills.",
    ),
)

DAILY_GROUPS = (
    build_scalar_group(
        "daily_response",
        "Response within months",
        "How strongly use follows the temperature from day to day, relative to from month to month.",
    ),
    build_scalar_group(
        "daily_noise",
        "Noise of the response within months",
        "At 2, the error of a home's response within months is twice what its daily noise explains.",
    ),
)


def get_seasonal_groups(revision: SeasonalRevision) -> tuple[ParameterGroup, ...]:
    """Return `SEASONAL_GROUPS` with only the minor shapes that `revision` has, which are the first."""
    count = len(revision.minor_shapes)
    return tuple(
        replace(group, parameter_names=group.parameter_names[:count], labels=group.labels[:count])
        for group in SEASONAL_GROUPS
    )
