"""The preprocessing step that gives each fuel's dataset its monthly sales."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from recs_desktop.billing.sales.areas import SalesAreas, build_public_areas, build_user_areas
from recs_desktop.billing.sales.reader import read_sales
from recs_desktop.billing.sales.shipped import EIA_SOURCE_NAME, load_shipped_sales, load_survey_regions
from recs_desktop.billing.weather.matching import build_weather
from recs_desktop.core.arrays import BoolArray, FloatArray, IndexArray
from recs_desktop.core.calendar import get_month_start
from recs_desktop.core.errors import UserError
from recs_desktop.core.progress import Progress
from recs_desktop.core.text_formatting import join_with_and
from recs_desktop.schema.data_schema import DataSchema
from recs_desktop.schema.fuel_dataset import FuelDataset
from recs_desktop.schema.issues import ValidationIssue
from recs_desktop.schema.sales import Sales
from recs_desktop.schema.weather import Weather

NEIGHBORING_YEAR_COUNT = 4
"""Sales are used for this many years on each side of the study year."""
MIN_MONTH_COUNT = 10
"""An area needs sales and weather in this many different calendar months."""
MAX_SINGLE_YEAR_MONTHS = 14


def attach_sales(
    datasets: Sequence[FuelDataset], schema: DataSchema, progress: Progress
) -> list[FuelDataset]:
    """Return `datasets`, each with the sales of its fuel from the user's file or from EIA, if it has any."""
    homes = datasets[0].raw_table
    weights = datasets[0].design.weights
    file = homes.attached.get("sales")
    if not file and schema.sales.source != "eia":
        return list(datasets)
    public_regions = load_survey_regions(schema.recognised)
    areas = build_public_areas(homes, weights, public_regions)
    year = schema.bills.year or next((dataset.bills.year for dataset in datasets if dataset.bills), 0)
    year = year or next(iter(public_regions["year"]), 0)
    if file:
        frames = read_sales(file, schema)
        keys = {key for frame in frames.values() for key in frame.columns}
        if areas is None or schema.sales.home_area or keys.isdisjoint(areas.keys):
            areas = build_user_areas(homes, weights, schema, keys, progress)
        year = year or _infer_year(next(iter(frames.values())).index.to_numpy(), file.name)
    elif areas is None:
        return list(datasets)
    else:
        shipped = {fuel.name: load_shipped_sales(fuel.name) for fuel in schema.fuels}
        frames = {name: frame for name, frame in shipped.items() if frame is not None}

    months = 12 * (year - 1970 - NEIGHBORING_YEAR_COUNT) + np.arange(12 * (2 * NEIGHBORING_YEAR_COUNT + 1))
    weather, has_weather = _build_area_weather(areas, year, months, progress)
    attached = []
    for dataset in datasets:
        if (frame := frames.get(dataset.fuel.name)) is not None:
            amounts, area_weights = _select_amounts(frame, areas, months, has_weather, is_shipped=not file)
            sales = Sales(
                file.name if file else EIA_SOURCE_NAME,
                not file,
                year,
                int(months[0]),
                amounts,
                weather,
                area_weights,
                areas.region_by_area,
                areas.region_by_home,
                areas.regions,
            )
            dataset = _attach_to_dataset(dataset, sales)
        attached.append(dataset)
    return attached


def _infer_year(months: IndexArray, file_name: str) -> int:
    """Return the calendar year with most of `months`, provided that they span about one year."""
    years = months // 12 + 1970
    if np.ptp(months) >= MAX_SINGLE_YEAR_MONTHS:
        raise UserError(
            f"{file_name} has sales from {years.min()} to {years.max()}, and nothing says which year the "
            "homes' annual bills are for. Set the study year."
        )
    return int(np.bincount(years).argmax())


def _build_area_weather(
    areas: SalesAreas, year: int, months: IndexArray, progress: Progress
) -> tuple[Weather, BoolArray]:
    """Return the weather of each area, and a mask (areas, months) of the months that were observed."""
    location_count = len(areas.locations)
    boundaries = get_month_start(np.arange(months[0] - 1, months[-1] + 2))
    # Periods of no days extend the weather over the months, and require none of them to be observed.
    span = boundaries[[0, -1]]
    weather, _ = build_weather(
        areas.locations, np.arange(location_count), year, (np.zeros(2, np.intp), span, span), progress
    )
    is_missing = np.array(
        [
            np.isnan(location.record.fill_short_gaps().get_temperatures(weather.days))
            for location in areas.locations
            if location.record
        ]
    )
    missing_day_counts = np.add.reduceat(is_missing, boundaries[1:-1] - weather.first_day, axis=1, dtype=int)
    weights = areas.location_weights
    temperatures = weights @ weather.temperatures
    # The differences between an area's stations act like variation from day to day.
    between_variance = (weights @ weather.temperatures**2 - temperatures**2).mean(axis=1).clip(0)
    area_weather = Weather(
        tuple(areas.keys),
        np.arange(len(areas.keys)),
        weather.first_day,
        temperatures,
        np.sqrt(weights @ weather.daily_sd**2 + between_variance),
        None if weather.normal_temperatures is None else weights @ weather.normal_temperatures,
        weather.normal_description,
    )
    return area_weather, weights @ (missing_day_counts > 0) < 0.25


def _select_amounts(
    frame: pd.DataFrame, areas: SalesAreas, months: IndexArray, has_weather: BoolArray, is_shipped: bool
) -> tuple[FloatArray, FloatArray]:
    """Return the usable sales (areas, months), and each area's share of its region."""
    amounts = np.where(has_weather, frame.reindex(index=months, columns=areas.keys).to_numpy(float).T, np.nan)
    monthly_means = pd.DataFrame(amounts.T).groupby(months % 12).mean()
    is_usable = monthly_means.count().to_numpy() >= MIN_MONTH_COUNT
    has_sales = np.bincount(areas.region_by_area, ~is_usable) == 0
    levels = np.where(has_sales[areas.region_by_area], monthly_means.mean(), 1.0)
    if is_shipped:
        has_sales &= areas.is_complete
    amounts[~has_sales[areas.region_by_area]] = np.nan
    return amounts, levels / np.bincount(areas.region_by_area, levels)[areas.region_by_area]


def _attach_to_dataset(dataset: FuelDataset, sales: Sales) -> FuelDataset:
    if sales.has_sales.any():
        return dataclasses.replace(
            dataset,
            sales=sales,
            notes=(
                *dataset.notes,
                f"Heating and cooling are also informed by monthly sales: {sales.source}.",
            ),
            data_warnings=(*dataset.data_warnings, *map(ValidationIssue, _iter_warnings(dataset, sales))),
        )
    if sales.is_shipped:
        note = f"{sales.source} are not used, because these homes are only a part of their regions."
        return dataclasses.replace(dataset, notes=(*dataset.notes, note))
    raise UserError(
        f"{sales.source} has too few sales of {dataset.fuel.name} for the homes' areas. An area needs sales "
        f"and temperatures for {MIN_MONTH_COUNT} different months of the year, between "
        f"{sales.year - NEIGHBORING_YEAR_COUNT} and {sales.year + NEIGHBORING_YEAR_COUNT}. Check the study "
        "year and the dates of the weather."
    )


def _iter_warnings(dataset: FuelDataset, sales: Sales) -> Iterator[str]:
    if not sales.has_sales.all():
        names = [
            name for name, has_sales in zip(sales.regions, sales.has_sales, strict=True) if not has_sales
        ]
        yield f"No sales of {dataset.fuel.name} are used for {join_with_and(names)}."
    if dataset.raw_table.history.exclusions and not sales.is_shipped:
        yield f"Some homes are filtered out. Check that {sales.source} covers only the types that remain."
    if file := dataset.raw_table.attached.get("sales"):
        yield from (f"{file.name}: {remark}" for remark in file.history.remarks)
