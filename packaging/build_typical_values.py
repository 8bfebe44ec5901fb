"""Write resources/engineering/typical_values.csv from EIA's public RECS files, given as arguments.

Each characteristic is fitted to the responses of each year that asks about it. No bill is read.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from recs_desktop.core.arrays import FloatArray
from recs_desktop.core.files import get_resource_path
from recs_desktop.datasets.public.questionnaire import read_response_values
from recs_desktop.engineering.assumptions import EngineeringParameters, resolve_assumptions
from recs_desktop.engineering.characteristics import HomeCharacteristics, build_characteristics
from recs_desktop.engineering.devices import LAMP_TYPES
from recs_desktop.engineering.envelope import compute_finished_area
from recs_desktop.engineering.saturation import compute_saturation, list_unasked_characteristics
from recs_desktop.engineering.typical_values import COEFFICIENT_FILE, SIZE_CHARACTERISTICS, build_predictors
from recs_desktop.io.public.identification import identify_public_survey
from recs_desktop.io.reading import read_raw_table

SATURATION_NAMES = list_unasked_characteristics(set())
LAMP_NAMES = [f"{lamp}_lamps" for lamp in LAMP_TYPES]
NUMERIC_NAMES = [
    *SIZE_CHARACTERISTICS,
    *SATURATION_NAMES,
    *LAMP_NAMES,
    *"""children weekdays_home storeys high_ceilings windows metal_frames glass_doors shade_trees heating_age
    central_cooling_age room_cooler_age ceiling_fans floor_fans house_fans attic_fans tank_gallons
    water_heater_age shared_water_heater refrigerators refrigerator_1_volume refrigerator_1_age
    refrigerator_2_volume refrigerator_2_age ice_dispenser freezer_volume freezer_age cooktop_uses oven_uses
    microwaves microwave_uses coffee_maker small_appliances dishwasher dishwasher_loads washer washer_loads
    dryer dryer_loads televisions television_1_size television_1_weekday television_1_weekend
    television_2_size television_2_weekday television_2_weekend television_3_size set_top_boxes recorders
    consoles players audio_systems desktops laptops handhelds printers internet small_electronics
    basement garage efficient_windows""".split(),  # noqa: SIM905
]
CATEGORICAL_NAMES = """glazing insulation drafts central_cooling_habit room_cooling_habit ceiling_fan_habit
    refrigerator_1_doors refrigerator_2_doors freezer_style washer_style wash_temperature television_1_screen
    television_2_screen television_3_screen heating_habit""".split()  # noqa: SIM905
RIDGE_PENALTY = 2.0
"""The precision of a normal prior on each slope, which keeps those of rare appliances finite."""
MIN_MEAN = 1e-5
ITERATION_COUNT = 25


def fit_log_linear(
    predictors: FloatArray, values: FloatArray, weights: FloatArray, offsets: FloatArray
) -> FloatArray:
    """Fit E[values] = offsets × exp(predictors @ coefficients) by weighted Poisson quasi-likelihood.

    `predictors` has shape (homes, predictors), and its first column is 1. The weighted mean is preserved.
    """
    weights = weights / weights.mean()
    coefficients = np.zeros(predictors.shape[1])
    coefficients[0] = np.log(max(weights @ values / (weights @ offsets), MIN_MEAN))
    penalties = np.where(np.arange(len(coefficients)) > 0, RIDGE_PENALTY, 0.0)
    for _ in range(ITERATION_COUNT if values.any() else 0):
        means = offsets * np.exp(predictors @ coefficients)
        gradient = predictors.T @ (weights * (values - means)) - penalties * coefficients
        information = predictors.T @ (predictors * (weights * means)[:, None]) + np.diag(penalties)
        coefficients += np.linalg.solve(information, gradient).clip(-1, 1)
    return coefficients


def iter_targets(
    responses: dict[str, FloatArray], homes: HomeCharacteristics, parameters: EngineeringParameters
) -> Iterator[tuple[str, str, FloatArray]]:
    """Yield each characteristic, its category or "", and its values, which are NaN where not reported."""
    lamp_totals = sum(homes[name] for name in LAMP_NAMES)
    targets = {name: homes[name] for name in NUMERIC_NAMES}
    # A survey's floor area is usually the living area, whereas RECS includes an unfinished basement.
    targets["floor_area"] = compute_finished_area(homes, parameters)
    targets["basement"] = homes["basement"] * homes["finished_basement"]
    targets |= {name: homes[name] / np.where(lamp_totals > 0, lamp_totals, np.nan) for name in LAMP_NAMES}
    for name, values in targets.items():
        yield name, "", np.where(np.isnan(responses[name]), np.nan, values)
    for name in CATEGORICAL_NAMES:
        for category in homes.categorical[name].categories:
            shares = homes.categorical[name].get_share(category)
            yield name, category, np.where(np.isnan(responses[name]), np.nan, shares)


def fit_survey(path: Path) -> Iterator[dict[str, object]]:
    raw_table = read_raw_table(path)
    if (survey := identify_public_survey(raw_table)) is None or not survey.characteristics:
        raise SystemExit(f"{path} is not a RECS file with engineering estimates.")
    parameters = EngineeringParameters(resolve_assumptions({}))
    responses = read_response_values(raw_table, survey)
    homes = build_characteristics(responses.__getitem__, parameters)
    predictors = pd.DataFrame(build_predictors(homes, parameters))
    weights = raw_table.get_column(survey.weight).to_numpy(float)
    for name, category, values in iter_targets(responses, homes, parameters):
        if not (is_reported := ~np.isnan(values)).any():
            continue
        excluded = (
            SIZE_CHARACTERISTICS[SIZE_CHARACTERISTICS.index(name) :] if name in SIZE_CHARACTERISTICS else ()
        )
        design = predictors.assign(**dict.fromkeys(excluded, 0.0)).to_numpy()
        offsets = np.ones(len(values))
        if name in SATURATION_NAMES:
            offsets = offsets * compute_saturation(name, homes, parameters)
        coefficients = fit_log_linear(*(array[is_reported] for array in (design, values, weights, offsets)))
        row = {"characteristic": name, "category": category, "year": int(homes["year"][0])}
        yield row | dict(zip(predictors, coefficients.round(3) + 0.0, strict=True))


if __name__ == "__main__":
    rows = pd.DataFrame([row for argument in sys.argv[1:] for row in fit_survey(Path(argument))])
    rows = rows.sort_values(["characteristic", "category", "year"])
    rows.to_csv(get_resource_path("resources") / COEFFICIENT_FILE, index=False)
