"""Labels for the steps of cleaning bills and weather. They report counts, never a household's values."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class CleaningStep:
    description: str
    """A plural noun phrase for the rows, bills, days or homes that the step counts."""
    action: str
    is_warning: bool = False
    """Whether the step can conceal an error in the files, and so also produces a data warning."""


CLEANING_STEPS = {
    "read": CleaningStep("Bills", "Read from the file"),
    "strangers": CleaningStep("Rows for homes that are not in the data, or are filtered out", "Left out"),
    "unmatched_doubtful": CleaningStep(
        "IDs of bills that match no home, although some homes have no bill", "Left out", True
    ),
    "normalized_id": CleaningStep(
        "Rows whose ID differs from a home's in case or punctuation", "Matched to it"
    ),
    "not_energy": CleaningStep("Rows of demand or reactive power", "Left out"),
    "other_fuel": CleaningStep("Rows for a fuel that has no estimates", "Left out"),
    "unknown_fuel": CleaningStep("Rows whose fuel is not recognised", "Left out", True),
    "converted": CleaningStep("Bills in another unit", "Converted to the fuel's unit"),
    "inclusive": CleaningStep("Bills whose end date is their last day", "Read as including it"),
    "interval": CleaningStep("Days of smart-meter reads", "Each is the sum of its reads"),
    "part_day": CleaningStep("Days that lack some interval reads", "Scaled to the whole day"),
    "daily": CleaningStep("Daily rows with one date", "The date is the day of use"),
    "zero_day": CleaningStep("Days of 0 on which the meter seems to have failed", "Treated as missing"),
    "catch_up": CleaningStep("Daily reads that include the use of a gap before them", "Spread over the gap"),
    "from_reads": CleaningStep("Bills with only a read date", "Run from the read before"),
    "first_read": CleaningStep("First bills with only a read date", "Given the home's usual length"),
    "lost_read": CleaningStep("Bills after a read that seems to be missing", "Given the home's usual length"),
    "blank": CleaningStep("Bills with no amount", "Treated as missing"),
    "duplicate": CleaningStep("Repeats of another bill", "Left out"),
    "doubtful_duplicate": CleaningStep("Repeats of a bill that differ in another column", "Left out", True),
    "cancelled": CleaningStep("Bills that were cancelled, and their credits", "Left out"),
    "meters": CleaningStep("Bills for a second meter or tariff", "Added to the first"),
    "meter_gap": CleaningStep("Gaps in one of a home's meters", "Estimated from its other meters"),
    "long_meter_gap": CleaningStep(
        "Gaps of over 100 days in one of a home's meters", "Estimated from its other meters", True
    ),
    "incomplete": CleaningStep("Periods that lack most of their reads or meters", "Treated as missing"),
    "subtotal": CleaningStep("Rows whose energy is also in other rows", "Counted once"),
    "export": CleaningStep("Amounts exported by homes with generation", "Subtracted from the imports"),
    "ignored_export": CleaningStep(
        "Amounts exported by homes with no generation given", "Left out, so only imports count", True
    ),
    "daily_export": CleaningStep("Daily amounts exported", "Used to find the generation that the home used"),
    "self_consumption": CleaningStep(
        "Days with exports and no known generation", "The generation used in the home is estimated", True
    ),
    "battery": CleaningStep("Days on which a battery seems to supply the home", "Treated as missing"),
    "production": CleaningStep("Rows of gross generation", "Left out, as each home's generation is given"),
    "zero_cost": CleaningStep("Bills with use and a cost of 0", "The cost is treated as unreported"),
    "conflict": CleaningStep("Bills with another's dates and a different amount", "Averaged with it", True),
    "no_days": CleaningStep("Bills of 0 days", "Added to the bill beside them"),
    "overlap": CleaningStep("Bills that overlap the one before", "The shared days count once"),
    "covered": CleaningStep("Bills whose days are all in other bills", "Left out", True),
    "estimated": CleaningStep("Estimated reads", "Merged with the next actual read, or replaced by it"),
    "correction": CleaningStep("Corrections below 0", "Merged with the bills that they correct"),
    "stray": CleaningStep("Corrections or bills of 0 days with no bill to join", "Left out", True),
    "net": CleaningStep("Net bills of homes with solar panels", "Their share of the generation is added"),
    "first_delivery": CleaningStep("First deliveries, which replace earlier use", "Only mark the start"),
    "delivery": CleaningStep("Deliveries", "Each home's are summed, and scale its modelled year"),
    "vacant": CleaningStep("Bills of an empty home", "Counted as billed, but not as its usual use"),
    "edge": CleaningStep("Bills that cross the year's edge", "Prorated by days"),
    "whole_year": CleaningStep("Homes billed for the whole year", "Their bills are summed"),
    "part_year": CleaningStep(
        "Homes billed for part of the year", "The rest is modelled, scaled to their bills"
    ),
    "other_years": CleaningStep(
        "Homes billed only in other years", "The year is modelled, scaled to their bills", True
    ),
    "few_days": CleaningStep("Homes with under 90 billed days lived in", "Their year counts as imputed"),
    "annual": CleaningStep(
        "Homes with an annual total and too few bills, or none", "The total is their one bill"
    ),
    "disagree": CleaningStep(
        "Homes whose annual total is over 5% from their bills", "The bills are used", True
    ),
    "state_weather": CleaningStep(
        "Homes with a state and no station", "Take NOAA's monthly state means (nClimDiv)"
    ),
    "stand_in_state": CleaningStep("Homes in the District of Columbia", "Take Maryland's temperatures"),
    "no_place": CleaningStep(
        "Homes with no dated bill and no station or state", "Take the other homes' mean weather"
    ),
    "no_station": CleaningStep(
        "Homes with dated bills and no station or state", "Take the other homes' mean weather", True
    ),
    "weather_filled": CleaningStep(
        "Days in short gaps of a station's record", "Filled from adjacent days or a similar station"
    ),
    "weather_usual": CleaningStep(
        "Unbilled days of the year that a station lacks", "Given its usual temperature for the season", True
    ),
}


def iter_step_counts(counts: Mapping[str, int]) -> Iterator[tuple[CleaningStep, int]]:
    """Yield each step that has a nonzero count, with that count, in the order of `CLEANING_STEPS`."""
    return ((step, counts[key]) for key, step in CLEANING_STEPS.items() if counts.get(key))
