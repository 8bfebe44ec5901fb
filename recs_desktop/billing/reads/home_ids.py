"""Finding each home's ID in the names of files, in their preambles, or in the headings of a wide table."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

from recs_desktop.billing.column_names import find_default_column
from recs_desktop.io.reading import SUFFIXES
from recs_desktop.schema.raw_table import RawTable, format_code

type IdCandidates = Mapping[str, str]
"""Texts that may be a home's ID, by the rule that extracted each. Earlier rules are more reliable."""

MIN_DISTINCTIVE_LENGTH = 5
"""A shorter text, such as an hour or a year, may equal a home's ID by chance."""
_TOKEN_PATTERNS = (r"[^_\s()\[\]]+", r"[^\W_]+", r"\d+")
_ID_KEY = re.compile(
    r"(?i)account|customer|user|subscription|service|premise|meter|usage ?point|title|\bid\b"
)


def _normalize_id(text: str) -> str:
    return text.strip().casefold().lstrip("0") or text


def list_name_candidates(name: str) -> dict[str, str]:
    """Return `name` and each of its words and numbers, by their position from either end."""
    candidates = {"name": name}
    for pattern in _TOKEN_PATTERNS:
        tokens = re.findall(pattern, name)
        for index, token in enumerate(tokens):
            candidates[f"{pattern} {index}"] = candidates[f"{pattern} {index - len(tokens)}"] = token
    return candidates


def list_file_candidates(relative_path: str, preamble: Mapping[str, str]) -> dict[str, str]:
    path = PurePosixPath(relative_path)
    stem = path.name
    while (suffix := PurePosixPath(stem).suffix).lower() in (*SUFFIXES, ".xml"):
        stem = stem.removesuffix(suffix)
    directories = {f"directory {index}": name for index, name in enumerate(path.parts[:-1])}
    accounts = {f"preamble {key}": value for key, value in preamble.items() if _ID_KEY.search(key)}
    return {"name": stem, "file": path.name, **directories, **accounts} | list_name_candidates(stem)


@dataclass(frozen=True, eq=False)
class HomeIds:
    """The IDs in one column of the table of homes."""

    home_table: RawTable
    column: str

    @classmethod
    def select_column(cls, home_table: RawTable, *names: str) -> HomeIds:
        """Use the first of `names` that `home_table` has, else its usual ID column, else its first column."""
        names = (*names, find_default_column(home_table, "id"), home_table.frame.columns[0])
        return cls(home_table, next(filter(None, map(home_table.find_column, names))))

    @cached_property
    def _ids(self) -> dict[str, str]:
        ids = list(map(format_code, self.home_table.frame[self.column].dropna().tolist()))
        return {_normalize_id(text): text for text in ids} | {text: text for text in ids}

    def find_id(self, text: str) -> str:
        """Return the home's ID that `text` spells, ignoring letter case and leading zeros, or ""."""
        return self._ids.get(text) or self._ids.get(_normalize_id(text), "")

    def is_home_file(self, table: RawTable) -> bool:
        """Return whether the name or the preamble of `table` has a home's ID."""
        return bool(self.find_distinctive_id(list_file_candidates(table.name, table.preamble)))

    def assign_ids(self, sources: Sequence[IdCandidates]) -> list[str]:
        """Return each source's home ID, or "" for none.

        The rule that finds the most homes is used, since a year or a month in a name may be an ID by chance.
        A source that it does not match may still match by its whole name, or by a long ID.
        """
        matches: dict[str, set[str]] = defaultdict(set)
        for candidates in sources:
            for rule, text in candidates.items():
                matches[rule].add(self.find_id(text))
        best_rule = max(matches, key=lambda rule: len(matches[rule] - {""}), default="")
        return [
            self.find_id(candidates.get(best_rule, "")) or self.find_distinctive_id(candidates)
            for candidates in sources
        ]

    def find_distinctive_id(self, candidates: IdCandidates) -> str:
        """Return the ID that is the whole name, or else the only long one among `candidates`, or ""."""
        ids = {self.find_id(text) for text in candidates.values()}
        long_ids = [home_id for home_id in ids if len(home_id) >= MIN_DISTINCTIVE_LENGTH]
        return self.find_id(candidates["name"]) or (long_ids[0] if len(long_ids) == 1 else "")
