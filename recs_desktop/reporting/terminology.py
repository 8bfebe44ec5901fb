"""The terminology of a survey or a run, with the user's texts that it must not translate."""

from collections.abc import Iterator

from recs_desktop.core.cache import memoize_on_instance
from recs_desktop.preprocessing.loaded_survey import LoadedSurvey
from recs_desktop.run import Run
from recs_desktop.schema.data_schema import DataSchema
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.tables.terminology import Terminology

MAX_PROTECTED_VALUES = 2_500


def _iter_schema_texts(schema: DataSchema) -> Iterator[str]:
    for fuel in schema.fuels:
        yield fuel.name
        yield from fuel.labels
        yield from (group.label for group in fuel.groups)
        yield from (official.label for official in fuel.officials)


def _iter_table_texts(raw_table: RawTable, level_columns: list[str]) -> Iterator[str]:
    yield raw_table.name
    yield from (attached.name for attached in raw_table.attached.values())
    yield from raw_table.frame.columns
    yield from raw_table.column_labels.values()
    for labels in raw_table.value_labels.values():
        yield from labels.values()
    for column in filter(raw_table.find_column, level_columns):
        yield from map(str, raw_table.get_column(column).unique()[:MAX_PROTECTED_VALUES])


@memoize_on_instance
def build_survey_terminology(survey: LoadedSurvey) -> Terminology:
    schema = survey.layout

    def iter_user_texts() -> Iterator[str]:
        yield from _iter_schema_texts(schema)
        yield from _iter_table_texts(survey.source, list(schema.cells))

    return Terminology(schema.survey_unit, iter_user_texts())


@memoize_on_instance
def build_run_terminology(run: Run) -> Terminology:
    schema = run.specification.layout
    reporting = run.specification.reporting

    def iter_user_texts() -> Iterator[str]:
        yield from (run.provenance.source, reporting.title, reporting.author)
        yield from _iter_schema_texts(schema)
        level_columns = [*schema.cells, *(column for columns in reporting.breakdowns for column in columns)]
        for calibration in list(run.calibrations.values())[:1]:
            yield from _iter_table_texts(calibration.survey.raw_table, level_columns)
        # A copy for sharing has its levels only in its tables.
        for table in run.tables.copy().values():
            yield from table.data["level_label"].unique() if "level_label" in table.data else ()

    return Terminology(schema.survey_unit, iter_user_texts())
