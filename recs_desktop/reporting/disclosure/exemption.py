"""The exemption of EIA's public files from disclosure control."""

from recs_desktop.core.cache import memoize_on_instance
from recs_desktop.preprocessing.selection import redact_derived_columns
from recs_desktop.run import Run
from recs_desktop.schema.data_schema import DataSchema
from recs_desktop.schema.raw_table import RawTable


def is_public_source(raw_table: RawTable, schema: DataSchema) -> bool:
    """Whether `raw_table` matched a public file when read, and `schema` adds no household data to it."""
    return (
        raw_table.history.matches_public_file
        and not (raw_table.history.joins or raw_table.attached)
        # A formula that selects single homes can contain their confidential values.
        and redact_derived_columns(schema, raw_table) == schema.derived
    )


@memoize_on_instance
def is_public_run(run: Run) -> bool:
    """Whether `run` was fitted to public data. An applied calibration may come from other homes."""
    datasets = [calibration.survey for calibration in run.calibrations.values()]
    return (
        bool(datasets)
        and not run.provenance.applied_from
        and all(
            dataset.bills is None and is_public_source(dataset.raw_table, run.specification.layout)
            for dataset in datasets
        )
    )
