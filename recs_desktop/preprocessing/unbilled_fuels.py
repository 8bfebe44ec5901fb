"""Removal from a study of the fuels that have built-in estimates but too few bills to calibrate them.

Their energy is still counted, uncalibrated, in the energy balance.
"""

import dataclasses
from collections.abc import Iterator

from msgspec.structs import replace

from recs_desktop.datasets.public.recognition import MIN_BILL_COUNT, drop_rare_fuels
from recs_desktop.engineering.fuels import load_built_in_fuels, uses_built_in_estimates
from recs_desktop.engineering.questionnaire.fuel_types import compute_unit_factor, infer_fuel_type
from recs_desktop.schema.data_schema import DataSchema
from recs_desktop.schema.issues import raise_if_invalid
from recs_desktop.schema.numeric_columns import read_amounts
from recs_desktop.schema.raw_table import RawTable


def drop_unbilled_fuels(raw_table: RawTable, schema: DataSchema) -> DataSchema:
    """Drop each fuel after the first that has built-in estimates, and neither annual nor dated bills."""
    if "bills" in raw_table.attached or not schema.questions:
        return schema
    first, *others = schema.fuels
    billed = (fuel for fuel in others if fuel.bill or not uses_built_in_estimates(fuel))
    return replace(schema, fuels=(first, *billed))


def remove_rare_fuels(raw_table: RawTable, schema: DataSchema) -> tuple[RawTable, DataSchema]:
    """Drop the fuels of `drop_rare_fuels`, so that they do not stop the others, and retain their amounts.

    The amounts go to each fuel's `BuiltInFuel.reported_column`.
    """
    retained = drop_rare_fuels(raw_table, schema.fuels)
    columns = {}
    for fuel in schema.fuels:
        if fuel not in retained:
            amounts, issues = read_amounts(raw_table, fuel.bill, "bill")
            raise_if_invalid(issues)
            built_in = load_built_in_fuels()[infer_fuel_type(fuel)]
            columns[built_in.reported_column] = amounts / compute_unit_factor(fuel)
    if not columns:
        return raw_table, schema
    return dataclasses.replace(raw_table, frame=raw_table.frame.assign(**columns)), replace(
        schema, fuels=retained
    )


def iter_rare_fuel_notes(raw_table: RawTable) -> Iterator[str]:
    """Yield a note for each fuel that `remove_rare_fuels` dropped."""
    for built_in in load_built_in_fuels().values():
        if raw_table.find_column(built_in.reported_column):
            yield (
                f"{built_in.name} is billed in fewer than {MIN_BILL_COUNT} homes, so it is not calibrated, "
                "and appears only in the energy balance."
            )
