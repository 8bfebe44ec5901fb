"""Readers of formats with typed columns: Parquet, SAS, Stata, SPSS and data frames. Rows count from 1."""

import codecs
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from recs_desktop.core.numerals import detect_decimal_marks, round_float32_to_decimal
from recs_desktop.core.progress import Progress
from recs_desktop.io.readers.date_formats import convert_numeric_dates, format_iso_dates
from recs_desktop.io.readers.sheet import ColumnValues, Sheet
from recs_desktop.schema.data_schema import ReadOptions
from recs_desktop.schema.limits import validate_table_size
from recs_desktop.schema.raw_table import format_code

MAX_BATCH_VALUES = 2_000_000
READSTAT_FUNCTIONS = {
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
}


def _convert_arrow_column(column: pa.ChunkedArray) -> ColumnValues:
    """Return numbers as NumPy and all else as text. Numbers are copied, so Arrow can reuse its buffers."""
    data_type = column.type
    if pa.types.is_dictionary(data_type):
        return _convert_arrow_column(column.cast(data_type.value_type))
    if pa.types.is_integer(data_type) and not column.null_count and data_type != pa.uint64():
        return np.array(column.to_numpy(), dtype=np.int64)
    if pa.types.is_floating(data_type) or pa.types.is_boolean(data_type):
        numbers = np.array(column.cast(pa.float64()).to_numpy())
        return round_float32_to_decimal(numbers) if data_type == pa.float32() else numbers
    if pa.types.is_timestamp(data_type):
        return format_iso_dates(column.combine_chunks())
    is_bytes = data_type in (pa.binary(), pa.large_binary()) or pa.types.is_fixed_size_binary(data_type)
    if is_bytes or pa.types.is_nested(data_type) or isinstance(data_type, pa.BaseExtensionType):
        return pa.array([_format_value(value) for value in column.to_pylist()], pa.large_string())
    return column.cast(pa.large_string()).combine_chunks()


def _format_value(value: object) -> str | None:
    if isinstance(value, bytes):
        return value.decode() if value.isascii() and value.decode().isprintable() else value.hex()
    return None if value is None else str(value)


def _convert_series(series: pd.Series) -> ColumnValues:
    if isinstance(series.dtype, pd.CategoricalDtype):
        series = series.astype(object)
    if isinstance(series.dtype, pd.PeriodDtype):
        series = series.dt.start_time
    try:
        column = pa.array(series)
    except pa.ArrowException, OverflowError:  # Objects of several types.
        column = pa.array(series.map(format_code, na_action="ignore").astype("str"))
    if isinstance(column.type, pa.ExtensionType):
        column = pa.array(series.astype("str"))
    return _convert_arrow_column(
        column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])
    )


def _build_sheet(
    names: list[str], columns: list[ColumnValues], options: ReadOptions, float32_columns: list[str]
) -> Sheet:
    decimal_marks = detect_decimal_marks(
        column.unique() for column in columns if isinstance(column, pa.Array)
    )
    decimal_mark = options.decimal or ("," if decimal_marks == {","} else ".")
    row_numbers = np.arange(1, len(columns[0]) + 1 if columns else 0)
    return Sheet(names, columns, row_numbers, decimal_mark, is_typed=True, float32_columns=float32_columns)


def convert_frame_to_sheet(
    frame: pd.DataFrame, file_name: str, options: ReadOptions, row_limit_name: str
) -> Sheet:
    """Convert `frame`, with a named index as a column. The result shares no mutable memory with `frame`."""
    validate_table_size(len(frame), len(frame.columns), file_name, row_limit_name)
    index_names = [name for name in frame.index.names if name is not None and name not in frame.columns]
    named_series = [
        *((name, frame.index.get_level_values(name).to_series()) for name in index_names),
        *frame.items(),
    ]
    names = [" ".join(map(str, name)) if isinstance(name, tuple) else str(name) for name, _ in named_series]
    float32_columns = [
        name
        for name, (_, series) in zip(names, named_series, strict=True)
        if str(series.dtype).lower() == "float32"
    ]
    return _build_sheet(
        names, [_convert_series(series) for _, series in named_series], options, float32_columns
    )


def read_parquet(path: Path, options: ReadOptions, progress: Progress, row_limit_name: str) -> Sheet:
    from pyarrow import parquet

    with parquet.ParquetFile(path) as file:
        arrow_schema = file.schema_arrow
        row_count = file.metadata.num_rows
        names = arrow_schema.names
        validate_table_size(row_count, len(names), path.name, row_limit_name)
        columns = []
        for column_index, name in enumerate(names):
            progress.report(f"Reading {path.name}", column_index / len(names))
            # A name selects every column that has it, and any nested field with the same dotted path.
            table = file.read([name], use_threads=False)
            occurrence = arrow_schema.get_all_field_indices(name).index(column_index)
            columns.append(
                _convert_arrow_column(table.column(table.schema.get_all_field_indices(name)[occurrence]))
            )
    pa.default_memory_pool().release_unused()
    # pandas stores an index of evenly spaced numbers as its start and step alone.
    for index in (arrow_schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, dict) and index["name"] is not None and str(index["name"]) not in names:
            numbers = range(index["start"], index["stop"], index["step"])
            if len(numbers) == row_count:
                names.insert(0, str(index["name"]))
                columns.insert(0, np.arange(numbers.start, numbers.stop, numbers.step, dtype=np.int64))
    return _build_sheet(
        names, columns, options, [field.name for field in arrow_schema if field.type == pa.float32()]
    )


def iter_parquet_sheets(path: Path, options: ReadOptions, progress: Progress) -> Iterator[Sheet]:
    """Yield a sheet for each batch of rows, or one sheet if the file is small."""
    from pyarrow import parquet

    with parquet.ParquetFile(path) as file:
        names = file.schema_arrow.names
        row_count = file.metadata.num_rows
        validate_table_size(row_count, len(names), path.name, "reads")
        batch_size = MAX_BATCH_VALUES // len(names)
        if row_count <= batch_size:
            yield read_parquet(path, options, progress, "rows")
            return
        first_row = 0
        for batch in file.iter_batches(batch_size, use_threads=False):
            progress.report(f"Reading {path.name}", first_row / row_count)
            columns = [_convert_arrow_column(pa.chunked_array([column])) for column in batch.columns]
            sheet = _build_sheet(names, columns, options, [])
            sheet.row_numbers += first_row
            first_row += len(batch)
            yield sheet


class _CancellableReader(io.BufferedReader):
    """A file that ends when cancelled. ReadStat holds the GIL, and reads in Python let other threads run."""

    def __init__(self, path: Path, progress: Progress) -> None:
        super().__init__(io.FileIO(path))
        self.progress = progress

    def read(self, size: int | None = -1, /) -> bytes:
        return b"" if self.progress.cancelled.is_set() else super().read(size)


def _read_sas_catalog(path: Path, readstat_options: dict[str, str], messages: list[str]) -> dict[str, Any]:
    """Return the value labels in the SAS catalog beside `path`, or {} if there is no readable one."""
    import pyreadstat

    candidate_paths = (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat"))
    if not (catalog_path := next(filter(Path.is_file, candidate_paths), None)):
        return {}
    try:
        return dict(pyreadstat.read_sas7bcat(catalog_path, readstat_options.get("encoding"))[1].value_labels)
    except pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError, OSError:
        messages.append(f"{catalog_path.name} could not be read, so the values have no labels.")
        return {}


def _read_with_readstat(
    path: Path, readstat_options: dict[str, str], progress: Progress, row_limit_name: str
) -> tuple[Any, Any]:
    import pyreadstat

    read = getattr(pyreadstat, READSTAT_FUNCTIONS[path.suffix.lower()])
    try:
        metadata = read(path, metadataonly=True, **readstat_options)[1]
        validate_table_size(metadata.number_rows or 0, metadata.number_columns, path.name, row_limit_name)
        with _CancellableReader(path, progress) as file:
            data, metadata = read(
                file, output_format="dict", disable_datetime_conversion=True, **readstat_options
            )
    except pyreadstat.ReadstatError as error:
        if re.search("encoding|character set", str(error)):
            raise UnicodeError from error
        raise
    finally:
        progress.raise_if_cancelled()
    return data, metadata


def read_statistical(path: Path, options: ReadOptions, progress: Progress, row_limit_name: str) -> Sheet:
    suffix = path.suffix.lower()
    readstat_options = {}
    if options.encoding and suffix != ".por":
        # ReadStat takes iconv's spelling of an encoding, not Python's.
        readstat_options["encoding"] = (
            codecs.lookup(options.encoding).name.removesuffix("-sig").replace("_", "-")
        )
    data, metadata = _read_with_readstat(path, readstat_options, progress, row_limit_name)
    names = list(data)
    columns = []
    float32_columns = [name for name in names if metadata.readstat_variable_types[name] == "float"]
    for name in names:
        progress.raise_if_cancelled()
        values = _convert_series(
            pd.Series(data.pop(name), dtype=np.float32 if name in float32_columns else None)
        )
        display_format = metadata.original_variable_types.get(name) or ""
        is_number = metadata.readstat_variable_types[name] != "string"
        if is_number and isinstance(values, pa.Array):
            values = values.cast(pa.float64()).to_numpy(zero_copy_only=False)
        dates = convert_numeric_dates(values, display_format, suffix) if is_number else None
        columns.append(values if dates is None else dates)
    sheet = _build_sheet(names, columns, options, float32_columns)
    validate_table_size(len(sheet.row_numbers), len(names), path.name, row_limit_name)
    is_sas = suffix in (".sas7bdat", ".xpt")
    formats = metadata.value_labels or (
        _read_sas_catalog(path, readstat_options, sheet.messages) if is_sas else {}
    )
    sheet.column_labels = {name: label for name, label in metadata.column_names_to_labels.items() if label}
    sheet.value_labels = {
        name: {format_code(code).strip(): str(label) for code, label in formats[key].items()}
        for name, key in metadata.variable_to_label.items()
        if key in formats
    }
    return sheet
