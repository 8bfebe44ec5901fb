"""The engineering model's inputs for a user's survey, as columns of its table.

Imputation depends on all the homes and on their bills. Its result is stored beside the estimates, so that the
model can be evaluated again for any subset of the homes, and in a saved project.
"""

from collections.abc import Mapping, Set

import numpy as np
import pandas as pd

from recs_desktop.core.arrays import FloatArray
from recs_desktop.engineering.assumptions import EngineeringParameters
from recs_desktop.engineering.characteristics import HomeCharacteristics, build_characteristics
from recs_desktop.engineering.degree_days import compute_annual_mean_temperature
from recs_desktop.engineering.fuels import NON_ELECTRIC_FUELS
from recs_desktop.engineering.questionnaire.fuel_use import FuelUse, apply_fuel_shares
from recs_desktop.engineering.typical_values import apply_typical_values

INPUT_PREFIX = "model_input_"
LATEST_YEAR = 2020
"""The last year of the model's efficiency curves, and the default survey year."""
DEGREE_DAY_NAMES = ("heating_degree_days", "cooling_degree_days")


def get_fuel_use_column(fuel_type: str) -> str:
    return f"{INPUT_PREFIX}is_user_of_{fuel_type}"


def build_input_columns(responses: Mapping[str, FloatArray], fuel_use: FuelUse) -> dict[str, FloatArray]:
    """Return the columns of the imputed `responses`, and of each fuel whose use is known for some home."""
    columns = {INPUT_PREFIX + name: values for name, values in responses.items()}
    columns |= {get_fuel_use_column(fuel_type): values for fuel_type, values in fuel_use.items()}
    return {name: values for name, values in columns.items() if not np.isnan(values).all()}


def read_input_columns(
    frame: pd.DataFrame, question_names: Set[str], parameters: EngineeringParameters
) -> HomeCharacteristics:
    """Return the homes of `frame`, with typical values for what its input columns do not give."""
    all_missing = np.full(len(frame), np.nan)

    def read_column(name: str) -> FloatArray:
        return frame[name].to_numpy(float) if name in frame else all_missing

    responses = {
        name.removeprefix(INPUT_PREFIX): read_column(name) for name in frame if name.startswith(INPUT_PREFIX)
    }
    asked_names = responses.keys() & question_names
    heating, cooling = (
        np.nan_to_num(responses.get(name, all_missing), nan=parameters[f"typical_{name}"])
        for name in DEGREE_DAY_NAMES
    )
    responses["year"] = np.nan_to_num(responses.get("year", all_missing), nan=LATEST_YEAR)
    mains_temperature = compute_annual_mean_temperature(heating, cooling) + parameters["mains_warming"]
    responses.setdefault("ground_water", mains_temperature)
    if "basement" not in responses:
        # A survey's floor area is its living area, so the typical basement is a finished one.
        responses.setdefault("finished_basement", np.ones(len(frame)))
    homes = build_characteristics(lambda name: responses.get(name, all_missing), parameters)
    homes = apply_typical_values(homes, responses, asked_names, parameters)
    fuel_use = {fuel_type: read_column(get_fuel_use_column(fuel_type)) for fuel_type in NON_ELECTRIC_FUELS}
    return apply_fuel_shares(homes, responses, fuel_use, parameters)
