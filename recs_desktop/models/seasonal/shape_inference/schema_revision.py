"""Revision of the labels and the residual end use implied by column positions, if the bills refute them."""

import dataclasses
from collections.abc import Sequence

from msgspec.structs import replace

from recs_desktop.models.priors import Priors
from recs_desktop.models.seasonal.inputs import get_unmet_seasonal_requirement
from recs_desktop.models.seasonal.shape_inference.resolution import resolve_shapes
from recs_desktop.models.weather_response.shapes import WEATHER_DRIVEN_SHAPES
from recs_desktop.preprocessing.setup.residual_end_use import ADD_RESIDUAL, has_residual_name
from recs_desktop.schema.data_schema import DataSchema, Fuel
from recs_desktop.schema.fuel_dataset import FuelDataset
from recs_desktop.schema.generic_schema import load_generic_schema


def revise_positional_schema(schema: DataSchema, datasets: Sequence[FuelDataset]) -> DataSchema:
    """Return `schema`, from which `datasets` were built, without the conventions that their bills refute."""
    datasets_by_fuel = {
        dataset.fuel.name: dataset for dataset in datasets if not get_unmet_seasonal_requirement(dataset)
    }
    fuels = (
        _revise_fuel(fuel, datasets_by_fuel[fuel.name]) if fuel.name in datasets_by_fuel else fuel
        for fuel in schema.fuels
    )
    return replace(schema, fuels=tuple(fuels))


def _revise_fuel(fuel: Fuel, dataset: FuelDataset) -> Fuel:
    shapes = resolve_shapes(dataset, Priors()).shapes
    has_paper_labels = tuple(fuel.labels) == load_generic_schema().end_uses and all(
        end_use.column.lower() == key for end_use, key in zip(fuel.end_uses, fuel.keys, strict=True)
    )
    if has_paper_labels and any(resolved.refutes_name for resolved in shapes):
        columns = dict(zip(fuel.labels, (end_use.column for end_use in fuel.end_uses), strict=True))
        fuel = replace(
            fuel,
            end_uses=tuple(replace(end_use, label=end_use.column) for end_use in fuel.end_uses),
            officials=tuple(
                replace(official, label=columns.get(official.label, official.label))
                for official in fuel.officials
            ),
        )
        relabeled = dataclasses.replace(dataset, fuel=replace(dataset.fuel, end_uses=fuel.end_uses))
        shapes = resolve_shapes(relabeled, Priors()).shapes
    # The residual end use absorbs what no estimate covers, which must not be counted as heating or cooling.
    if (
        not (fuel.unknown or has_residual_name(fuel.end_uses[-1]))
        and shapes[-1].shape in WEATHER_DRIVEN_SHAPES
    ):
        fuel = replace(fuel, unknown=ADD_RESIDUAL)
    return fuel
