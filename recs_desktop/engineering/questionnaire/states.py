"""Lookup of normal degree days and climate by U.S. state, for homes that have no degree days."""

from functools import cache

import msgspec
import numpy as np
import pandas as pd

from recs_desktop.billing.weather.states import parse_state_code
from recs_desktop.core.arrays import FloatArray
from recs_desktop.core.errors import UserError
from recs_desktop.core.files import get_resource_path
from recs_desktop.engineering.assumptions import load_characteristic_definitions
from recs_desktop.schema.issues import raise_if_invalid
from recs_desktop.schema.raw_table import RawTable, format_code
from recs_desktop.schema.responses import ResponseMapping

STATE_CHARACTERISTICS = ("heating_degree_days", "cooling_degree_days", "climate")
"""The characteristics that a state supplies."""
CLIMATE_BY_STATE = dict.fromkeys(("AZ", "CO", "ID", "MT", "NM", "NV", "UT", "WY"), "dry") | dict.fromkeys(
    ("AK", "CA", "OR", "WA"), "marine"
)
"""The states of the Mountain and Pacific divisions. The other states are humid."""


@cache
def _read_degree_days() -> dict[str, tuple[float, float]]:
    path = get_resource_path("resources") / "engineering" / "state_degree_days.toml"
    return msgspec.toml.decode(path.read_bytes(), type=dict[str, tuple[float, float]])


def _get_state_climate(postal_code: str) -> tuple[float, float, float]:
    """Return the values of `STATE_CHARACTERISTICS` for the state with `postal_code`."""
    climates = load_characteristic_definitions().categorical["climate"].categories
    climate_index = climates.index(CLIMATE_BY_STATE.get(postal_code, "humid"))
    return *_read_degree_days()[postal_code], climate_index


def is_state_column(raw_table: RawTable, column: str) -> bool:
    distinct = raw_table.get_column(column).dropna().unique()
    return len(distinct) > 0 and all(parse_state_code(str(response)) for response in distinct)


def read_state_climates(raw_table: RawTable, question: ResponseMapping) -> dict[str, FloatArray]:
    """Return each home's values of `STATE_CHARACTERISTICS`, with NaN where its state is blank."""
    if not question.column:
        if not (postal_code := parse_state_code(str(question.value))):
            raise UserError(f"“{question.value}” is not the name or postal code of a U.S. state.")
        values = np.outer(_get_state_climate(postal_code), np.ones(len(raw_table.frame)))
        return dict(zip(STATE_CHARACTERISTICS, values, strict=True))
    row_codes, distinct = pd.factorize(raw_table.get_column(question.column))
    labels = {**raw_table.value_labels.get(raw_table.find_column(question.column), {}), **question.codes}
    postal_codes = [
        parse_state_code(str(labels.get(response, response))) for response in map(format_code, distinct)
    ]
    is_invalid = np.isin(row_codes, [index for index, code in enumerate(postal_codes) if not code])
    message = "“{}” is not the name or postal code of a U.S. state."
    raise_if_invalid(raw_table.build_issues(is_invalid, question.column, message))
    # A blank has the code -1, which selects the last row.
    climates = np.array([*map(_get_state_climate, postal_codes), (np.nan,) * len(STATE_CHARACTERISTICS)])
    return dict(zip(STATE_CHARACTERISTICS, climates[row_codes].T, strict=True))
