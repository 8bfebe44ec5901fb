"""Collecting the reads of all tables that share a layout, in encoded form."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd

from recs_desktop.billing.bill_reader import read_statuses
from recs_desktop.billing.column_names import strip_unit_gloss
from recs_desktop.billing.columns import AmountColumn, get_column_unit
from recs_desktop.billing.detection import encode_labels
from recs_desktop.billing.missing_values import check_undeclared_codes, read_masked_numbers
from recs_desktop.billing.reads.aggregation import BatchAggregator
from recs_desktop.billing.reads.layout import POWER_UNIT, ReadLayout
from recs_desktop.billing.reads.store import LabelEncoder, ReadFields, ReadStore
from recs_desktop.billing.reads.timestamps import TimestampEncoder
from recs_desktop.core.arrays import FloatArray, IndexArray
from recs_desktop.core.calendar import SECONDS_PER_DAY
from recs_desktop.core.progress import Progress
from recs_desktop.schema.data_schema import BillsFile
from recs_desktop.schema.issues import ValidationIssue, raise_if_invalid
from recs_desktop.schema.limits import validate_limit
from recs_desktop.schema.numeric_columns import check_no_currency
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.schema.units import ELECTRICITY, infer_fuel_from_unit

type HomeKey = str | int
"""A home's ID or, for a table that has no IDs, the index of its source."""


class ReadCollector:
    """Encodes tables as fields of a `ReadStore`, and then reduces the reads to days."""

    def __init__(
        self,
        layout: ReadLayout,
        user_settings: BillsFile,
        homes: LabelEncoder[HomeKey],
        files: LabelEncoder[str],
    ) -> None:
        self.layout = layout
        self.store = ReadStore()
        self.has_utc_days = False
        self._user_settings = user_settings
        self._homes = homes
        self._files = files
        self._encoders: dict[str, LabelEncoder[str]] = defaultdict(LabelEncoder)
        self._timestamps = TimestampEncoder(layout.date_column, layout.settings.time)
        self._has_end = bool(layout.settings.start and layout.settings.end and not layout.settings.time)

    def _read_numbers(self, table: RawTable, column: str) -> FloatArray:
        numbers = read_masked_numbers(table, column, self.layout.settings.missing)
        check_undeclared_codes(table, column, numbers, self._user_settings)
        return numbers

    def _encode_column(self, table: RawTable, field: str, column: str, default: str = "") -> IndexArray:
        indices, labels = encode_labels(table, column)
        if field == "unit":
            labels = list(map(strip_unit_gloss, labels))
        return self._encoders[field].encode(indices, [label or default for label in labels])

    def _encode_homes(self, table: RawTable, source_index: int) -> IndexArray:
        if not (column := self.layout.settings.id):
            return self._homes.encode(np.zeros(len(table.frame), np.intp), [source_index])
        indices, ids = encode_labels(table, column)
        raise_if_invalid(table.build_issues(indices == len(ids) - 1, column, "the ID is blank."))
        return self._homes.encode(indices, ids[:-1])

    def _encode_shared_fields(self, table: RawTable, source_index: int, file_name: str) -> ReadFields:
        settings = self.layout.settings
        fields = {
            "home": self._encode_homes(table, source_index),
            "file": self._files.encode(np.zeros(len(table.frame), np.intp), [file_name]),
            "row": table.frame.index.to_numpy(),
        }
        fields["date"], fields["time"] = self._timestamps.encode(table, self.layout.date_column)
        if self._has_end:
            fields["end_date"], fields["end_time"] = self._timestamps.encode(table, settings.end)
        elif settings.days:
            fields["days"] = read_masked_numbers(table, settings.days, settings.missing)
        if settings.status:
            fields["estimated"], fields["vacant"] = read_statuses(table, {settings.status})
        label_columns = {"meter": settings.meter, "tariff": settings.tariff}
        for field, column in (label_columns | self.layout.candidates).items():
            if column:
                # A column with no name is absent from a chunk in which it is blank.
                is_absent = field in self.layout.candidates and column not in table.frame
                fields[field] = self._encode_column(table, field, "" if is_absent else column)
        return fields

    def add_table(self, table: RawTable, source_index: int, file_name: str) -> None:
        """Add the reads of `table`, which is part of the file `file_name` of the source `source_index`."""
        table = self.layout.prepare_table(table)
        settings = self.layout.settings
        shared_fields = self._encode_shared_fields(table, source_index, file_name)
        columns = [(column, settings.direction, "") for column in self.layout.amounts]
        if settings.exported:
            first = self.layout.amounts[0]
            unit = get_column_unit(table, settings.exported) or first.unit
            columns.append((AmountColumn(settings.exported, first.fuel, unit), "", "Export"))
        for column, direction_column, direction in columns:
            raise_if_invalid(check_no_currency(table, column.name))
            fields = shared_fields | {
                "amount": self._read_numbers(table, column.name),
                "fuel": self._encode_column(table, "fuel", settings.fuel, column.fuel),
                "unit": self._encode_column(table, "unit", settings.unit, column.unit),
                "direction": self._encode_column(table, "direction", direction_column, direction),
            }
            if len(self.layout.amounts) > 1:
                fields["column"] = self._encode_column(table, "column", "", column.name)
            if any(amount.cost for amount in self.layout.amounts):
                fields["cost"] = (
                    self._read_numbers(table, column.cost) if column.cost else fields["amount"] * np.nan
                )
            if direction:
                has_export = np.abs(fields["amount"]) > 0
                fields = {name: values[has_export] for name, values in fields.items()}
            self.store.add_reads(fields)
        validate_limit("reads", len(self.store), table.name)

    def _drop_undated(self, reads: ReadFields, start: FloatArray) -> tuple[ReadFields, FloatArray]:
        """Drop the rows with neither a date nor an amount. Raise for an amount with no date."""
        if not (is_undated := np.isnan(start)).any():
            return reads, start
        for index in np.flatnonzero(is_undated & ~np.isnan(reads["amount"]))[:1]:
            file_name = self._files.labels[reads["file"][index]]
            row = int(reads["row"][index])
            raise_if_invalid([ValidationIssue("the date is blank.", file_name, row, self.layout.date_column)])
        return {name: values[~is_undated] for name, values in reads.items()}, start[~is_undated]

    def iter_frames(self, progress: Progress) -> Iterator[pd.DataFrame]:
        """Yield the daily rows and longer periods of all the reads."""
        settings = self.layout.settings
        decoder = self._timestamps.build_decoder(settings.date_order, settings.time_zone)
        labels = {field: encoder.labels for field, encoder in self._encoders.items()}
        has_power = any(map(POWER_UNIT.fullmatch, labels["unit"]))
        converts_power = has_power and ELECTRICITY not in map(infer_fuel_from_unit, labels["unit"])
        read_count = 0
        for batch in self.store.iter_batches():
            progress.report("Summing the reads to days", read_count / len(self.store))
            read_count += len(batch["home"])
            reads, start = self._drop_undated(batch, decoder.decode(batch["date"], batch["time"]))
            end = np.full(len(start), np.nan)
            if self._has_end:
                end = decoder.decode(reads["end_date"], reads["end_time"])
            elif settings.days:
                lengths = reads["days"] * SECONDS_PER_DAY
                end = start + lengths if settings.start else start
                start = start if settings.start else np.fmin(start - lengths, start)
            if len(start):
                aggregator = BatchAggregator(
                    reads,
                    labels,
                    start,
                    end,
                    self.layout,
                    self._files.labels,
                    decoder.needs_time_zone,
                    converts_power,
                )
                yield from aggregator.iter_frames()
                self.has_utc_days |= aggregator.has_utc_days
