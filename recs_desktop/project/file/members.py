"""The members of a project archive, which are content-addressed so that duplicates are stored once."""

import hashlib
import json
import math
import zipfile
from collections.abc import Callable, Hashable
from pathlib import PurePosixPath
from typing import Any

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from recs_desktop.core.arrays import iter_chunks
from recs_desktop.core.progress import Progress
from recs_desktop.project.file.migrations import migrate_document
from recs_desktop.project.file.records import HEADER_MEMBER, PROJECT_MEMBER, VERSION, Member

MAX_JSON_BYTES = 100_000_000
MAX_CELLS_PER_PART = 1_000_000
# Together, these bound the memory that a file may unpack into.
BASE_BUDGET_BYTES = 10**9
MAX_EXPANSION_RATIO = 500
_MIXED_TYPE_METADATA = {b"cells": b"json"}


class InvalidProjectError(Exception):
    """A defect in a project file. The message is a clause, to follow "FILE is damaged:"."""


def require_valid(condition: object, message: str) -> None:
    if not condition:
        raise InvalidProjectError(message)


def _compute_digest(*contents: Any) -> str:
    digest = hashlib.sha256()
    for content in contents:
        digest.update(content)
    return digest.hexdigest()[:32]


def _compute_array_digest(array: np.ndarray) -> str:
    header = np.lib.format.header_data_from_array_1_0(array)
    metadata = {key: header[key] for key in ("shape", "fortran_order", "descr")}
    return _compute_digest(str(metadata).encode(), array.ravel(order="A"))


def _verify_digest(member: Member, digest: str) -> None:
    """Check `digest` against the member's name, since any zip editor recomputes the zip checksum."""
    is_fixed_name = member in (HEADER_MEMBER, PROJECT_MEMBER)
    require_valid(
        is_fixed_name or PurePosixPath(member).stem == digest, f"{member} was changed after it was saved"
    )


def _to_python_scalar(value: np.generic) -> Any:
    return value.item()


def _to_arrow_column(name: str, series: pd.Series) -> tuple[pa.Field, pa.Array]:
    if series.dtype == object:
        # A Parquet column cannot mix numbers and text, so each cell is encoded as JSON.
        cells = [json.dumps(None if cell is pd.NA else cell, default=_to_python_scalar) for cell in series]
        return pa.field(name, pa.string(), metadata=_MIXED_TYPE_METADATA), pa.array(cells, pa.string())
    values = pa.array(series.to_numpy() if isinstance(series.dtype, np.dtype) else series)
    return pa.field(name, values.type), values


def _from_arrow_column(field: pa.Field, values: pa.ChunkedArray) -> Any:
    if field.metadata == _MIXED_TYPE_METADATA:
        return pd.Series([json.loads(cell) for cell in values.to_pylist()], dtype=object)
    if pa.types.is_integer(field.type) and values.null_count:
        return pd.array(values.to_pylist(), dtype="Int64")
    return values.to_numpy() if pa.types.is_primitive(field.type) else values.to_pandas().array


class MemberWriter:
    """Writes records, arrays and columns to `archive`, and returns the name of each one's member."""

    def __init__(self, archive: zipfile.ZipFile, progress: Progress) -> None:
        self._archive = archive
        self._progress = progress
        self._written: set[Member] = set()
        self._by_address: dict[Hashable, tuple[np.ndarray, Member]] = {}

    def _register_member(self, member: Member) -> bool:
        """Record that `member` is being written, and return whether it is new."""
        self._progress.raise_if_cancelled()
        is_new = member not in self._written
        self._written.add(member)
        return is_new

    def _write_once(self, array: np.ndarray, write: Callable[[], Member]) -> Member:
        """Call `write` once for each memory address, since replicate weights are views of raw columns."""
        address = (array.ctypes.data, array.shape, array.strides, array.dtype)
        if address not in self._by_address:
            self._by_address[address] = array, write()
        return self._by_address[address][1]

    def write_record(self, record: msgspec.Struct, directory: str = "", member: Member = "") -> Member:
        fields = msgspec.to_builtins(record, enc_hook=_to_python_scalar)
        # Fail before the previous file is replaced if the record could not be read back.
        msgspec.convert(fields, type(record))
        content = json.dumps(fields).encode()
        member = member or f"{directory}/{_compute_digest(content)}.json"
        if self._register_member(member):
            self._archive.writestr(member, content, zipfile.ZIP_DEFLATED, 1)
        return member

    def write_array(self, array: np.ndarray) -> Member:
        return self._write_once(array, lambda: self._write_npy(array))

    def _write_npy(self, array: np.ndarray) -> Member:
        member = f"arrays/{_compute_array_digest(array)}.npy"
        if self._register_member(member):
            with self._archive.open(member, "w", force_zip64=True) as stream:
                np.lib.format.write_array(stream, array, (1, 0), allow_pickle=False)
        return member

    def write_column(self, values: np.ndarray | pd.Series) -> Member:
        series = pd.Series(values, copy=False)
        if not isinstance(series.dtype, np.dtype):
            return self._write_parquet("columns", {"value": series})
        return self._write_once(np.asarray(values), lambda: self._write_parquet("columns", {"value": series}))

    def write_frame(self, frame: pd.DataFrame) -> tuple[Member, ...]:
        """Write `frame` as Parquet members that each hold all rows of some of its columns."""
        columns = list(frame.items())
        parts = iter_chunks(len(columns), len(frame), MAX_CELLS_PER_PART)
        return tuple(self._write_parquet("tables", dict(columns[part])) for part in parts)

    def _write_parquet(self, directory: str, columns: dict[Any, pd.Series]) -> Member:
        fields, values = zip(*(_to_arrow_column(*column) for column in columns.items()), strict=True)
        sink = pa.BufferOutputStream()
        pq.write_table(
            pa.Table.from_arrays(values, schema=pa.schema(fields)),
            sink,
            use_dictionary=[field.name for field in fields if not pa.types.is_floating(field.type)],
            write_statistics=False,
        )
        content = memoryview(sink.getvalue())
        member = f"{directory}/{_compute_digest(content)}.parquet"
        if self._register_member(member):
            self._archive.writestr(member, content)
        return member


class MemberReader:
    """Reads members from `archive`, checking their digests, their shapes and the memory that they need."""

    def __init__(
        self, archive: zipfile.ZipFile, file_size: int, report_progress: Callable[[float], None]
    ) -> None:
        self._archive = archive
        self._file_size = file_size
        self._report_progress = report_progress
        self.version = VERSION
        """The file's format version. The caller sets it after reading the header."""
        self._bytes_read = 0
        self._remaining_bytes = BASE_BUDGET_BYTES + MAX_EXPANSION_RATIO * file_size
        self._columns: dict[Member, Any] = {}
        self._arrays: dict[Member, np.ndarray] = {}

    def _allocate_bytes(self, member: Member, byte_count: int) -> None:
        """Deduct `byte_count` from the memory budget, which protects against decompression bombs."""
        self._remaining_bytes -= byte_count
        require_valid(
            byte_count >= 0 and self._remaining_bytes >= 0,
            f"{member} is far larger than a file of this size can hold",
        )

    def _get_entry(self, member: Member) -> zipfile.ZipInfo:
        require_valid(member in self._archive.NameToInfo, f"{member} is missing")
        entry = self._archive.getinfo(member)
        self._allocate_bytes(member, entry.file_size)
        self._report_progress(min(1.0, self._bytes_read / self._file_size))
        self._bytes_read += entry.compress_size
        return entry

    def _read_bytes(self, entry: zipfile.ZipInfo) -> bytes:
        with self._archive.open(entry) as stream:
            content = stream.read(entry.file_size)
        _verify_digest(entry.filename, _compute_digest(content))
        return content

    def read_record[T](self, member: Member, record_type: type[T]) -> T:
        entry = self._get_entry(member)
        require_valid(entry.file_size <= MAX_JSON_BYTES, f"{member} is over {MAX_JSON_BYTES // 10**6} MB")
        document = migrate_document(json.loads(self._read_bytes(entry)), record_type, self.version)
        try:
            return msgspec.convert(document, record_type)
        except msgspec.ValidationError as error:
            raise InvalidProjectError(f"{member} is not as expected ({error})") from error

    def read_array(self, member: Member, shape: tuple[int, ...]) -> np.ndarray:
        if member not in self._arrays:
            entry = self._get_entry(member)
            with self._archive.open(entry) as stream:
                np.lib.format.read_magic(stream)
                header_shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
                expected_size = stream.tell() + math.prod(header_shape) * dtype.itemsize
                require_valid(
                    dtype.kind in "fiub" and expected_size == entry.file_size,
                    f"{member} is not a numeric array",
                )
                stream.seek(0)
                self._arrays[member] = np.lib.format.read_array(stream, allow_pickle=False)
            _verify_digest(member, _compute_array_digest(self._arrays[member]))
        require_valid(self._arrays[member].shape == shape, f"{member} has the wrong shape")
        return self._arrays[member]

    def read_column(self, member: Member, row_count: int | None = None) -> Any:
        """Return a NumPy array or a pandas array of text, and check its length against `row_count`."""
        if member not in self._columns:
            (self._columns[member],) = self._read_parquet(member).values()
        require_valid(
            row_count in (None, len(self._columns[member])), f"{member} has the wrong number of rows"
        )
        return self._columns[member]

    def read_frame(self, parts: tuple[Member, ...]) -> pd.DataFrame:
        columns = {name: values for part in parts for name, values in self._read_parquet(part).items()}
        return pd.DataFrame(columns, copy=False)

    def _read_parquet(self, member: Member) -> dict[str, Any]:
        file = pq.ParquetFile(pa.BufferReader(self._read_bytes(self._get_entry(member))))
        metadata = file.metadata
        groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
        self._allocate_bytes(
            member, sum(group.total_byte_size + 8 * group.num_rows * group.num_columns for group in groups)
        )
        table = file.read(use_threads=False)
        return {
            field.name: _from_arrow_column(field, table.column(index))
            for index, field in enumerate(table.schema)
        }
