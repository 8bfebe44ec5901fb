"""Detecting sentinel values, such as 9999 and −999, that stand for a missing value in a column of amounts."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from recs_desktop.io.sentinels import find_sentinels
from recs_desktop.schema.data_schema import Correction, CorrectionAction, DataSchema
from recs_desktop.schema.numeric_columns import read_numbers
from recs_desktop.schema.raw_table import RawTable, format_code
from recs_desktop.validation.corrections import find_confirmed_homes
from recs_desktop.validation.ratio_statistics import RatioStatistics
from recs_desktop.validation.suspected_errors import SuspectedError, SuspectedErrorsDetected

BILL_ACTIONS: tuple[CorrectionAction, ...] = ("missing", "leave out", "confirm")
OPTIONAL_VALUE_ACTIONS: tuple[CorrectionAction, ...] = ("missing", "confirm")
REQUIRED_VALUE_ACTIONS: tuple[CorrectionAction, ...] = ("leave out", "confirm")
"""For an estimate or a weight, which cannot be missing."""


def detect_column_sentinels(
    raw_table: RawTable, schema: DataSchema, columns: Iterable[str], actions: tuple[CorrectionAction, ...]
) -> Iterator[SuspectedError]:
    """Yield an error for each sentinel in `columns` that `schema` does not confirm."""
    for column in filter(None, map(raw_table.find_column, columns)):
        values = read_numbers(raw_table, column)[0]
        for sentinel in find_sentinels(values):
            indices = np.flatnonzero((values == sentinel) & ~find_confirmed_homes(raw_table, schema, column))
            if not len(indices):
                continue
            code = format_code(sentinel)
            finding = f"in {len(indices):,} rows, too many for chance" if indices[1:].size else "an outlier"
            issue = raw_table.build_issue(
                int(indices[0]),
                column,
                f"the value {code} is {finding}. Most likely it is a code for a missing value. If so, list "
                "it among the missing-value codes, or correct those rows.",
            )
            correction = Correction(
                (column,), actions[0], rows=tuple(raw_table.frame.index[indices].tolist())
            )
            yield SuspectedError(
                issue.cause, issue.file, issue.row, column, suggested_correction=correction, actions=actions
            )


def validate_total_columns(raw_table: RawTable, schema: DataSchema, columns: Sequence[str]) -> None:
    """Raise `SuspectedErrorsDetected` for sentinels in the weight, or in the `columns` of a weighted total.

    The codes of a public file are known from its codebook, so it is not searched.
    """
    if schema.recognised:
        return
    errors = [
        *detect_column_sentinels(raw_table, schema, [schema.weight], REQUIRED_VALUE_ACTIONS),
        *detect_column_sentinels(raw_table, schema, columns, OPTIONAL_VALUE_ACTIONS),
    ]
    if errors:
        raise SuspectedErrorsDetected(errors)


def detect_sentinels(statistics: RatioStatistics) -> Iterator[SuspectedError]:
    """Yield errors for sentinels in one fuel's bills, generation, meter readings and estimates."""
    dataset = statistics.dataset
    schema = statistics.schema
    fuel = dataset.fuel
    optional_columns = [fuel.solar.generation, *(end_use.metered for end_use in fuel.end_uses)]
    estimate_columns = [fuel.end_uses[index].column for index in statistics.user_end_use_indices]
    yield from detect_column_sentinels(dataset.raw_table, schema, [fuel.bill], BILL_ACTIONS)
    yield from detect_column_sentinels(dataset.raw_table, schema, optional_columns, OPTIONAL_VALUE_ACTIONS)
    yield from detect_column_sentinels(dataset.raw_table, schema, estimate_columns, REQUIRED_VALUE_ACTIONS)
