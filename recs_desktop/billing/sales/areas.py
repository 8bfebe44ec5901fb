"""The division of the homes into the regions and areas that sales are reported for."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from recs_desktop.billing.column_names import resolve_column
from recs_desktop.billing.sales.reader import normalize_area_name, resolve_sales_columns
from recs_desktop.billing.weather import states
from recs_desktop.billing.weather.matching import (
    WeatherLocation,
    match_weather_locations,
    resolve_home_columns,
)
from recs_desktop.core.arrays import BoolArray, FloatArray, IndexArray
from recs_desktop.core.errors import UserError
from recs_desktop.core.progress import Progress
from recs_desktop.core.text_formatting import join_with_and
from recs_desktop.io.levels import build_levels
from recs_desktop.schema.data_schema import DataSchema
from recs_desktop.schema.issues import raise_if_invalid
from recs_desktop.schema.limits import validate_limit
from recs_desktop.schema.raw_table import RawTable

# A public survey's region is complete if its weights sum to this range of multiples of its households.
COMPLETE_REGION_RANGE = (0.95, 1.1)


@dataclass(frozen=True, eq=False)
class SalesAreas:
    """See `Sales` for the meaning of an area and a region."""

    keys: list[str]
    """The column of each area in the frames of `read_sales`."""
    region_by_area: IndexArray
    region_by_home: IndexArray
    regions: tuple[str, ...]
    is_complete: BoolArray
    """(regions,): False where the homes represent only a part of the population that the sales cover."""
    locations: list[WeatherLocation]
    location_weights: FloatArray
    """(areas, locations): the weights with which each area's temperatures are averaged."""


def build_public_areas(homes: RawTable, weights: FloatArray, regions: pd.DataFrame) -> SalesAreas | None:
    """Return the states and regions of a public survey, or None if some home is in none of `regions`."""
    if regions.empty or not homes.find_column(column := regions["column"].iloc[0]):
        return None
    levels = build_levels(homes, [column])
    codes = [code.lstrip("0").upper() for code in levels.codes]
    if not set(codes) <= set(regions["code"]):
        return None
    regions = regions.set_index("code").loc[codes]
    state_lists = [text.split() for text in regions["states"]]
    keys = [code for state_list in state_lists for code in state_list]
    coverage = np.bincount(levels.index, weights) / regions["households"].to_numpy()
    return SalesAreas(
        keys,
        np.repeat(np.arange(len(codes)), list(map(len, state_lists))),
        levels.index,
        tuple(regions["name"]),
        (COMPLETE_REGION_RANGE[0] < coverage) & (coverage < COMPLETE_REGION_RANGE[1]),
        [
            WeatherLocation(
                code, states.NOAA_SOURCE_NAME, states.load_state_record(code), code, is_station=False
            )
            for code in keys
        ],
        np.eye(len(keys)),
    )


def build_user_areas(
    homes: RawTable, weights: FloatArray, schema: DataSchema, sales_keys: set[str], progress: Progress
) -> SalesAreas:
    """Return an area for each value of the homes' column that matches `sales_keys`, or one for all homes."""
    column = _find_area_column(homes, schema, sales_keys)
    levels = build_levels(homes, [column] if column else [])
    validate_limit("sales areas", len(levels.codes), homes.name)
    if column:
        is_blank = homes.get_column(column).isna().to_numpy()
        raise_if_invalid(
            homes.build_issues(is_blank, column, "this is blank, so the home is in no sales area.")
        )
        level_keys = [
            next(
                (key for key in map(normalize_area_name, names) if key in sales_keys),
                normalize_area_name(names[0]),
            )
            for names in zip(levels.codes, levels.labels, strict=True)
        ]
    else:
        level_keys = list(sales_keys)
    keys, first_levels, area_by_level = np.unique(level_keys, return_index=True, return_inverse=True)
    area_by_home = area_by_level[levels.index]
    match = match_weather_locations(
        homes, schema.weather, np.ones(len(weights), bool), progress, schema.missing
    )
    if match is None:
        raise UserError(
            f"The sales in {homes.attached['sales'].name} need the weather. Add a file of temperatures, or a "
            f"column of states to {homes.name}."
        )
    locations, location_by_home = match
    location_weights = np.zeros((len(keys), len(locations)))
    is_located = location_by_home >= 0
    np.add.at(location_weights, (area_by_home[is_located], location_by_home[is_located]), weights[is_located])
    # An area with no weighted home at a station takes the mean weather of all the homes.
    location_weights[~location_weights.any(axis=1)] = np.bincount(
        location_by_home[is_located], minlength=len(locations)
    )
    return SalesAreas(
        keys.tolist(),
        np.arange(len(keys)),
        area_by_home,
        tuple(levels.labels[index] for index in first_levels),
        np.ones(len(keys), dtype=bool),
        locations,
        location_weights / location_weights.sum(axis=1, keepdims=True),
    )


def _find_area_column(homes: RawTable, schema: DataSchema, sales_keys: set[str]) -> str:
    """Return the homes' column that names areas of the sales, or "" if one series covers all homes."""
    file = homes.attached["sales"]
    sales_column = resolve_sales_columns(file, schema.sales).area
    if not sales_column:
        return ""
    home_columns = resolve_home_columns(homes, schema.weather)
    are_states = all(map(states.parse_state_code, sales_keys))
    namesakes = [
        homes.find_column(sales_column),
        home_columns.home_state if are_states else home_columns.home_station,
    ]
    candidates = [
        *namesakes,
        home_columns.home_station,
        resolve_column(homes, "", "area"),
        home_columns.home_state,
    ]
    if schema.sales.home_area:
        namesakes = candidates = [schema.sales.home_area]
    for column in filter(None, candidates):
        levels = build_levels(homes, [column])
        if sales_keys & set(map(normalize_area_name, {*levels.codes, *levels.labels})):
            return column
    namesake = next(filter(None, namesakes), "")
    if len(sales_keys) == 1 and not namesake:
        return ""
    sales_names = join_with_and(build_levels(file, [sales_column]).labels)
    home_names = (
        f"the homes' {namesake} is {join_with_and(build_levels(homes, [namesake]).labels)}"
        if namesake
        else f"no column of {homes.name} has those values"
    )
    raise UserError(
        f"{file.name}, column {sales_column}: the sales are for {sales_names}, but {home_names}. Give the "
        "sales of the homes' own areas. One series for all the homes needs no column of areas."
    )
