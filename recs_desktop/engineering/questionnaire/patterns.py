"""Regular expressions for suggesting columns and response codes, from resources/engineering/hints.toml."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache

import msgspec

from recs_desktop.core.files import get_resource_path
from recs_desktop.core.record import Record
from recs_desktop.schema.raw_table import RawTable

NON_QUESTION_PATTERN = re.compile(r"kwh|therms?\b|btu|cost|bill|weight|^(estimated|typical|model input) ")


class SubjectPattern(Record, frozen=True):
    """The patterns that identify a column about one subject. They match the output of `normalize_words`."""

    about: str
    """The column's name or label must match this."""
    never: str = ""
    """The column's name or label must not match this."""
    having: str = ""
    """Matches the responses that mean ownership. Unless `implied`, a yes/no column's name must match."""
    implied: bool = False
    weak: str = ""
    """A column that matches this too may be about something else, and is the last choice."""

    def matches(self, words: str) -> bool:
        return bool(re.search(self.about, words)) and not (self.never and re.search(self.never, words))

    def is_weak_match(self, words: str) -> bool:
        return not self.matches(words) or bool(self.weak and re.search(self.weak, words))


class SuggestionPatterns(Record, frozen=True):
    words: dict[str, str]
    """For each category, the pattern of the responses that name it."""
    subjects: dict[str, SubjectPattern]
    characteristics: dict[str, str]
    """For each characteristic that is suggested, its key in `subjects`, the most useful first."""


@cache
def load_patterns() -> SuggestionPatterns:
    return msgspec.toml.decode(
        (get_resource_path("resources") / "engineering" / "hints.toml").read_bytes(), type=SuggestionPatterns
    )


def normalize_words(text: str) -> str:
    """Return `text` as lower-case words with single spaces: "Q7_HasCentralAC" gives "q7 has central ac"."""
    text = unicodedata.normalize("NFKC", text)
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z\d])", " ", text))).lower()


def get_subject_pattern(name: str) -> SubjectPattern:
    """Return the pattern of the characteristic `name`, or an empty one if it is never suggested."""
    return load_patterns().subjects.get(load_patterns().characteristics.get(name, ""), SubjectPattern(""))


def get_column_title(raw_table: RawTable, column: str) -> str:
    return normalize_words(f"{column} {raw_table.column_labels.get(raw_table.find_column(column), '')}")


def iter_matching_columns(raw_table: RawTable, subject: SubjectPattern) -> Iterator[str]:
    for column in raw_table.frame.columns:
        title = get_column_title(raw_table, column)
        is_match = subject.matches(title) or subject.matches(normalize_words(column))
        if is_match and not NON_QUESTION_PATTERN.search(title):
            yield column


def find_first_category(text: str, categories: tuple[str, ...]) -> str:
    """Return the one of `categories` that `text` mentions first, or "" if it mentions none."""
    words = normalize_words(text)
    match_starts = {}
    for category in categories:
        pattern = load_patterns().words.get(category, rf"\b{normalize_words(category)}\b")
        if match := re.search(pattern, words):
            match_starts[category] = match.start()
    return min(match_starts, key=match_starts.__getitem__, default="")
