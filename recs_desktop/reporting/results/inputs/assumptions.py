"""The table of the parameters that the built-in engineering estimates used."""

import pandas as pd
from msgspec.structs import asdict

from recs_desktop.engineering.assumptions import (
    list_assumptions,
    load_characteristic_definitions,
    resolve_assumptions,
)
from recs_desktop.engineering.fuels import uses_built_in_estimates
from recs_desktop.reporting.results.table_spec import Section, TableContext, TableSpec
from recs_desktop.tables.conversion import convert_rows
from recs_desktop.tables.disclosure_scope import NO_HOUSEHOLD_DATA
from recs_desktop.tables.table import Column, Table, create_table

COLUMNS = (
    Column("group", "Topic"),
    Column("label", "Assumption"),
    Column("value", "Value", 3),
    Column("unit", "Unit"),
    Column("default", "Default", 3),
    Column("changed", "Changed"),
    Column("key", "Key"),
)


def build_assumptions_table(context: TableContext) -> Table:
    data = pd.DataFrame(map(asdict, list_assumptions()))
    data["label"] = [assumption.format_label(context.unit_system) for assumption in list_assumptions()]
    data["value"] = data["key"].map(resolve_assumptions(context.run.specification.layout.assumptions))
    data["changed"] = (data["value"] != data["default"]).map({True: "yes", False: ""})
    data = convert_rows(data, context.unit_system, ["value", "default"])
    default_categories = (
        f"{entry.label.lower()}, {entry.categories[0].replace('_', ' ')}"
        for entry in load_characteristic_definitions().categorical.values()
    )
    return create_table(
        "Assumptions of the engineering estimates",
        data.sort_values("changed", ascending=False, kind="stable"),
        COLUMNS,
        "Changed values come first.",
        f"Where an answer is missing, these categories are assumed: {'; '.join(default_categories)}.",
    )


TABLE_SPECS: tuple[TableSpec, ...] = (
    TableSpec(
        "engineering_assumptions",
        "Engineering assumptions",
        Section.RECORD,
        build_assumptions_table,
        is_applicable=lambda context: uses_built_in_estimates(context.dataset.fuel),
        disclosure_scope=NO_HOUSEHOLD_DATA,
    ),
)
