"""Opening a text file that may be compressed, or one of several in a zip archive."""

import bz2
import gzip
import lzma
import zipfile
from collections.abc import Callable, Sequence
from pathlib import PurePath
from typing import IO, Any

from recs_desktop.core.errors import UserError
from recs_desktop.schema.limits import validate_limit

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".dat")
DECOMPRESSORS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def move_selected_first(names: Sequence[str], selected: str, file_name: str) -> tuple[str, ...]:
    """Return the worksheet or member `names` with `selected` first. It may differ in letter case."""
    if selected not in names:
        matches = [name for name in names if name.casefold() == selected.casefold()]
        if not matches:
            raise UserError(f"{file_name} has no sheet “{selected}”. It has {', '.join(names)}.")
        selected = matches[0]
    return (selected, *(name for name in names if name != selected))


def open_decompressed(stream: IO[bytes], file_name: str, member: str) -> tuple[IO[bytes], tuple[str, ...]]:
    """Return the decompressed stream and, for a zip archive, its text members with the opened one first.

    If `member` is empty, the largest is opened.
    """
    suffix = PurePath(file_name).suffix.lower()
    if suffix != ".zip":
        return DECOMPRESSORS[suffix](stream) if suffix in DECOMPRESSORS else stream, ()
    archive = zipfile.ZipFile(stream)
    sizes = {
        entry.filename: entry.file_size
        for entry in archive.infolist()
        if entry.filename.lower().endswith(TEXT_SUFFIXES)
        and not PurePath(entry.filename).name.startswith(".")
    }
    if not sizes:
        raise UserError(f"{file_name} holds no CSV file. Unzip a file of any other format first.")
    member_names = move_selected_first(list(sizes), member or max(sizes, key=sizes.__getitem__), file_name)
    validate_limit("bytes of text once unzipped", sizes[member_names[0]], file_name)
    return archive.open(member_names[0]), member_names
