"""Incremental reading of a CSV file that Stan may still be writing."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from recs_desktop.core.arrays import FloatArray

MAX_READ_BYTES = 2**20
"""The number of bytes parsed in one call, which holds the GIL."""


class StanCsvReader:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._header: str | None = None
        self._chunks: list[FloatArray] = []
        self._offset = 0
        self._partial_line = b""

    def read_new_rows(self) -> None:
        """Parse the lines that have been completed since the last call."""
        if not self.path.exists():
            return
        with self.path.open("rb") as file:
            # Stop at the current size: a file that grows faster than it is read would delay cancellation.
            end = file.seek(0, os.SEEK_END)
            file.seek(self._offset)
            while file.tell() < end and (data := file.read(MAX_READ_BYTES)):
                *lines, self._partial_line = (self._partial_line + data).split(b"\n")
                self._parse_lines(lines)
            self._offset = file.tell()

    def _parse_lines(self, lines: list[bytes]) -> None:
        rows = [line for line in lines if line.strip() and not line.startswith(b"#")]
        if rows and self._header is None:
            self._header = rows.pop(0).decode().strip()
        if rows:
            self._chunks.append(np.loadtxt(rows, delimiter=",", ndmin=2))

    def __len__(self) -> int:
        return sum(map(len, self._chunks))

    @cached_property
    def _variables(self) -> dict[str, Any]:
        from stanio import parse_header

        return parse_header(self._header or "")

    def get_values(self, variable: str) -> FloatArray:
        """Return the values of `variable` as (rows, size), or as (0, 1) if there is no row yet."""
        if not self._chunks:
            return np.zeros((0, 1))
        columns = self._variables[variable].columns()
        return np.concatenate([chunk[:, columns] for chunk in self._chunks])

    def get_point(self, row: int) -> dict[str, FloatArray]:
        """Return the model's variables in row `row`, each in its declared shape."""
        values = np.concatenate(self._chunks)[row]
        return {
            name: variable.extract_reshape(values)
            for name, variable in self._variables.items()
            if not name.endswith("__")
        }
