"""Temporary storage of encoded reads, so that each home's reads can be processed together."""

import tempfile
from collections.abc import Hashable, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from recs_desktop.core.arrays import IndexArray

PARTITION_COUNT = 1024
MAX_BATCH_READS = 500_000
MAX_MEMORY_BYTES = 64_000_000
"""Beyond this size, the reads move to an anonymous temporary file, which no end of the process leaves."""

type ReadFields = dict[str, np.ndarray]
"""Arrays with one value for each read, by the name of the field."""


class LabelEncoder[Label: Hashable]:
    """Assigns consecutive codes to labels, in order of appearance."""

    def __init__(self) -> None:
        self._codes: dict[Label, int] = {}

    @property
    def labels(self) -> list[Label]:
        return list(self._codes)

    def __len__(self) -> int:
        return len(self._codes)

    def encode(self, indices: IndexArray, labels: Sequence[Label]) -> IndexArray:
        """Return the code of each row, whose label is `labels[index]`."""
        codes = [self._codes.setdefault(label, len(self._codes)) for label in labels]
        return np.array(codes, np.intp)[indices]


class ReadStore:
    """Holds reads partitioned by their field "home". All chunks have the same fields."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(MAX_MEMORY_BYTES)  # noqa: SIM115
        self._chunks: list[tuple[np.dtype, int, np.ndarray]] = []
        """For each chunk: its record type, its position in the file, and where each partition starts."""
        self._partition_sizes = np.zeros(PARTITION_COUNT, np.intp)

    def __len__(self) -> int:
        return int(self._partition_sizes.sum())

    def close(self) -> None:
        self._file.close()

    def add_reads(self, fields: Mapping[str, np.ndarray]) -> None:
        """Append reads. Integer fields are not negative, and are stored in the smallest type that fits."""
        partitions = (fields["home"] % PARTITION_COUNT).astype(np.uint16)
        order = np.argsort(partitions, kind="stable")
        record_type = np.dtype(
            [
                (
                    name,
                    np.min_scalar_type(values.max(initial=0)) if values.dtype.kind == "i" else values.dtype,
                )
                for name, values in fields.items()
            ]
        )
        records = np.empty(len(order), record_type)
        for name, values in fields.items():
            records[name] = values[order]
        sizes = np.bincount(partitions, minlength=PARTITION_COUNT)
        self._partition_sizes += sizes
        self._chunks.append((record_type, self._file.tell(), np.append(0, sizes.cumsum()).astype(np.int32)))
        self._file.write(records.tobytes())

    def _read_partitions(self, first: int, end: int) -> ReadFields:
        parts = []
        for record_type, position, offsets in self._chunks:
            if record_count := int(offsets[end] - offsets[first]):
                self._file.seek(position + int(offsets[first]) * record_type.itemsize)
                parts.append(np.frombuffer(self._file.read(record_count * record_type.itemsize), record_type))
        return {
            name: np.concatenate(
                [part[name] for part in parts], dtype=np.intp if parts[0][name].dtype.kind == "u" else None
            )
            for name in parts[0].dtype.names or ()
        }

    def iter_batches(self) -> Iterator[ReadFields]:
        """Yield batches of about `MAX_BATCH_READS` reads. All reads of a home are in one batch."""
        partitions = np.flatnonzero(self._partition_sizes)
        batch_indices = (self._partition_sizes.cumsum() - self._partition_sizes)[
            partitions
        ] // MAX_BATCH_READS
        for _, members in pd.Series(partitions).groupby(batch_indices):
            yield self._read_partitions(members.iloc[0], members.iloc[-1] + 1)
