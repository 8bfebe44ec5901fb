"""The `Decision` type, and the state of a setup from which decisions are derived."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property

from recs_desktop.preprocessing.loaded_survey import LoadedSurvey
from recs_desktop.preprocessing.setup.input_files import FileLocation, UnusedFile
from recs_desktop.schema.data_schema import DataSchema
from recs_desktop.schema.raw_table import RawTable

type SchemaEdit = Callable[[DataSchema, str], DataSchema]
"""Takes the current schema and the selected option's value, and returns the edited schema."""


class Topic(Enum):
    """What a decision is about. The window links each topic to the section with its other settings."""

    FILE = auto()
    BILLS = auto()
    FUEL = auto()
    SAMPLE = auto()
    UNITS = auto()
    QUESTION = auto()


@dataclass(frozen=True)
class Decision:
    key: str
    """Unique within a setup, and stable across edits."""
    topic: Topic
    title: str
    value: str
    options: Mapping[str, str]
    """The label of each value that can be selected, including `value`."""
    evidence: str
    """It has counts, totals and categories, and no household's values."""
    is_doubtful: bool = False
    edit: SchemaEdit | None = field(default=None, compare=False)
    location: FileLocation | None = None
    """Set in place of `edit` where `value` is a file's role, which is changed by reading the file."""
    subject: str = ""
    """The name of the fuel or of the characteristic that it concerns."""

    @property
    def label(self) -> str:
        return self.options[self.value]

    def format_line(self) -> str:
        """Return the decision as a line of text, which starts with a question mark if it is doubtful."""
        return f"{'?' if self.is_doubtful else ' '} {self.title}: {self.label}. {self.evidence}"


@dataclass(frozen=True, eq=False)
class SetupState:
    """A setup as it now stands. Decisions depend on nothing else, so a reopened project has them too."""

    data: LoadedSurvey
    table: RawTable
    """All homes, with their derived columns."""
    unused_files: tuple[UnusedFile, ...] = ()

    @property
    def schema(self) -> DataSchema:
        return self.data.layout

    @cached_property
    def _column_names(self) -> dict[str, str]:
        return {name: name for name in (*self.data.source.frame.columns, *self.schema.derived)}

    def build_column_options(self, value: str, none_label: str) -> dict[str, str]:
        """Return the homes' columns as options, with `value` even if it is absent, and "" for no column."""
        return {"": none_label, **self._column_names} | ({value: value} if value else {})
