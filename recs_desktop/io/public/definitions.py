"""The definitions of EIA's public survey files, which are loaded from resources/surveys/."""

import math
import tomllib
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import msgspec

from recs_desktop.core.files import get_resource_path
from recs_desktop.core.record import Record
from recs_desktop.schema.data_schema import DEFAULT_SURVEY_UNIT, SchemeName

CodeScale = dict[str, float | str]
"""The meaning of each code: a number or a category name. The entry `else` covers unlisted codes."""


class RuleCombination(Record, frozen=True):
    """A combination of rules, of which one field is set. A missing part makes a sum or product missing."""

    sum: tuple[CharacteristicRule, ...] = ()
    product: tuple[CharacteristicRule, ...] = ()
    first: tuple[CharacteristicRule, ...] = ()
    """The result is the first part that is not missing."""


CharacteristicRule = float | str | RuleCombination
"""How a home characteristic is computed: a constant, "COLUMN" for a number as it is, "COLUMN:scale" for a
code to look up in a `CodeScale`, or a combination.
"""


def iter_rule_columns(rule: CharacteristicRule) -> Iterator[str]:
    if isinstance(rule, str):
        yield rule.partition(":")[0]
    elif isinstance(rule, RuleCombination):
        for part in (*rule.sum, *rule.product, *rule.first):
            yield from iter_rule_columns(part)


class ReplicateDefinition(Record, frozen=True):
    prefix: str
    count: int
    scheme: SchemeName
    fay: float = 0.5

    @property
    def columns(self) -> list[str]:
        return [f"{self.prefix}{number}" for number in range(1, self.count + 1)]


class SpecialCode(Record, frozen=True, array_like=True):
    """A value in a numeric column that denotes a range of amounts, or nonresponse."""

    value: float
    meaning: str
    low: float = math.nan
    high: float = math.nan
    """`low` and `high` bound the amounts that it denotes, and are NaN for nonresponse."""


class PublishedEndUse(Record, frozen=True):
    columns: tuple[str, ...]
    covers: tuple[str, ...] = ()
    """Names of end uses. If empty, it covers those that no other published end use covers."""
    label: str = ""


class ImputationFlag(Record, frozen=True):
    column: str
    codes: tuple[str, ...]


class BilledFuel(Record, frozen=True):
    bill: str
    cost: str
    imputed: ImputationFlag
    officials: tuple[PublishedEndUse, ...]
    includes_generation: bool = False
    """Whether the column `bill` includes what homes generate on site."""


class SurveySignature(Record, frozen=True):
    """The columns and responses that distinguish a survey's files from all others."""

    columns: tuple[frozenset[str], ...] = ()
    """A file matches if it has the weight and every column of any one of these sets."""
    questions: frozenset[str] = frozenset()
    """It also matches if it has the weight and any one of these columns, which no other year has."""
    answers: dict[str, tuple[int, ...]] = {}
    """Codes by column, any one of which decides the year of a file whose columns match several."""
    never: frozenset[str] = frozenset()
    """Columns that rule out a match: those of a later survey that repeats this one's questions."""


class PublicSurvey(Record, frozen=True):
    """One public survey. Column names are in upper case here, and match a file's in any letter case."""

    key: str
    title: str
    marks: SurveySignature
    id: str
    weight: str
    replicates: ReplicateDefinition
    published: str
    """A pattern for the names of the published end uses."""
    survey_unit: tuple[str, str] = DEFAULT_SURVEY_UNIT
    any_year: bool = False
    """This definition covers the files of a series whose year cannot be determined."""
    cells: tuple[str, ...] = ()
    fuels: dict[str, BilledFuel] = {}
    unbilled: tuple[str, ...] = ()
    """Sources of energy that the survey has no bills for."""
    codes: dict[str, tuple[SpecialCode, ...]] = {}
    categories: str = ""
    """The categorical columns, separated by spaces."""
    labels: dict[str, str] = {}
    value_labels: dict[str, dict[str, str]] = {}
    characteristics: dict[str, CharacteristicRule] = {}
    essential: tuple[str, ...] = ()
    """The characteristics without whose questions a file cannot have engineering estimates."""
    sums: dict[str, CharacteristicRule] = {}
    """Columns to add, where the file has a fuel in two parts."""
    scales: dict[str, CodeScale] = {}

    @property
    def questions(self) -> list[str]:
        """The columns that the engineering estimates read."""
        return list(
            dict.fromkeys(
                column for rule in self.characteristics.values() for column in iter_rule_columns(rule)
            )
        )

    @property
    def essential_questions(self) -> set[str]:
        return {column for name in self.essential for column in iter_rule_columns(self.characteristics[name])}

    def list_source_columns(self, column: str) -> list[str]:
        """Return the columns of the file from which `column` is computed, or `column` itself."""
        return list(iter_rule_columns(self.sums.get(column, column)))


def _read_definition_file(path: Path) -> dict[str, object]:
    """Return the entries of the file at `path`, merged over those of the file that its `common` names."""
    entries = tomllib.loads(path.read_text("utf-8"))
    base_name = entries.pop("common", "")
    merged = (
        _read_definition_file(get_resource_path("resources") / "surveys" / "common" / f"{base_name}.toml")
        if base_name
        else {}
    )
    for name, entry in entries.items():
        base_entry = merged.get(name)
        merged[name] = base_entry | entry if isinstance(base_entry, dict) else entry
    return merged


@cache
def load_public_surveys() -> dict[str, PublicSurvey]:
    paths = sorted((get_resource_path("resources") / "surveys").glob("*.toml"))
    return {
        path.stem: msgspec.convert(_read_definition_file(path) | {"key": path.stem}, PublicSurvey)
        for path in paths
    }
