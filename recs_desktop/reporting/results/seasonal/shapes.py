"""The load shape that each end use was fitted with, and its source."""

import pandas as pd

from recs_desktop.models.seasonal.shape_inference.resolution import get_resolved_shapes
from recs_desktop.reporting.results.seasonal.common import get_seasonal_fit, has_seasonal_fit
from recs_desktop.reporting.results.table_spec import Section, TableContext, TableSpec
from recs_desktop.tables.disclosure_scope import NO_HOUSEHOLD_DATA
from recs_desktop.tables.table import Column, Table, create_table


def build_shapes_table(context: TableContext) -> Table:
    dataset = context.dataset
    shapes = get_resolved_shapes(dataset, get_seasonal_fit(context).model.priors)
    data = pd.DataFrame(
        {
            "end_use": dataset.fuel.keys,
            "label": dataset.fuel.labels,
            "shape": [resolved.shape.label for resolved in shapes],
            "source": [resolved.describe_source() for resolved in shapes],
        }
    )
    columns = (
        Column("end_use", "Key"),
        Column("label", "End use"),
        Column("shape", "Load shape"),
        Column("source", "Source"),
    )
    note = (
        "A specified shape is always used. Otherwise the name decides, unless it implies no shape or the "
        "bills clearly contradict it. Default means that neither implies a seasonal shape."
    )
    return create_table(f"Load shapes of {context.fuel}", data, columns, note)


TABLE_SPECS = (
    TableSpec(
        "shapes",
        "Load shapes",
        Section.SEASONS,
        build_shapes_table,
        group="Energy signature",
        is_applicable=has_seasonal_fit,
        disclosure_scope=NO_HOUSEHOLD_DATA,
    ),
)
