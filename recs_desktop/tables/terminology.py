"""The survey's own name for its units, such as buildings, in place of "home" and "household".

This is a translation for display. It is the last step before text is shown or written, after disclosure
control, and no code reads its result.
"""

import dataclasses
import re
from collections.abc import Iterable

import pandas as pd
from msgspec import structs

from recs_desktop.schema.data_schema import DEFAULT_SURVEY_UNIT
from recs_desktop.tables.quality_rating import QualityRating
from recs_desktop.tables.table import BarChartSpec, IntervalPlotSpec, StackedBarChartSpec, Table

# The lookarounds skip keys, file names and link targets, such as home_id, homes.csv and href="homes".
_NOUN = r'(?<![\w"/])(?P<article>an? )?(?P<noun>home|household)(?P<plural>s)?(?![\w"]|\.\w)'
_NOUN_PATTERN = re.compile(_NOUN, re.IGNORECASE)
_VERBATIM_KEYS = (
    "id",
    "level",
    "level_label",
    "by",
    "end_use",
    "parameter",
    "key",
    "link",
    "column",
    "group",
)
"""The columns that hold identifiers or the user's own values."""


class Terminology:
    """Renames the survey's units in text. `user_texts`, such as labels and file names, stay as they are."""

    def __init__(
        self, survey_unit: tuple[str, str] = DEFAULT_SURVEY_UNIT, user_texts: Iterable[str] = ()
    ) -> None:
        self.survey_unit = survey_unit
        self.is_default = survey_unit == DEFAULT_SURVEY_UNIT
        phrases = {
            text
            for text in (() if self.is_default else (*user_texts, *survey_unit))
            if _NOUN_PATTERN.search(text) and not _NOUN_PATTERN.fullmatch(text)
        }
        verbatim = "".join(f"{re.escape(phrase)}|" for phrase in sorted(phrases, key=len, reverse=True))
        self._pattern = re.compile(verbatim + _NOUN, re.IGNORECASE)

    def _translate_match(self, match: re.Match[str]) -> str:
        if not match["noun"]:
            return match[0]
        name = self.survey_unit[bool(match["plural"])]
        if match["article"]:
            name = f"{'an' if name.casefold().startswith(tuple('aeio')) else 'a'} {name}"
        return name[:1].upper() + name[1:] if match[0][0].isupper() else name

    def translate(self, text: str) -> str:
        return text if self.is_default else self._pattern.sub(self._translate_match, text)

    def translate_all(self, texts: Iterable[str]) -> tuple[str, ...]:
        return tuple(map(self.translate, texts))

    def _translate_rating(self, rating: QualityRating) -> QualityRating:
        reasons = (
            structs.replace(reason, text=self.translate(reason.text), remedy=self.translate(reason.remedy))
            for reason in rating.reasons
        )
        return structs.replace(rating, reasons=tuple(reasons))

    def _translate_cells(self, values: pd.Series) -> pd.Series:
        texts = (text for text in values.unique() if isinstance(text, str) and self._pattern.search(text))
        return values.replace({text: self.translate(text) for text in texts})

    def translate_table(self, table: Table) -> Table:
        """Return `table` with its text translated. Its column keys do not change."""
        if self.is_default:
            return table
        cells = {
            column.key: self._translate_cells(table.data[column.key])
            for column in table.shown_columns
            if column.decimals is None and column.key not in _VERBATIM_KEYS
        }
        figure = table.figure
        if isinstance(figure, IntervalPlotSpec | BarChartSpec | StackedBarChartSpec):
            figure = structs.replace(figure, axis=self.translate(figure.axis))
        columns = (
            structs.replace(column, label=self.translate(column.label), unit=self.translate(column.unit))
            for column in table.columns
        )
        return dataclasses.replace(
            table,
            title=self.translate(table.title),
            data=table.data.assign(**cells),
            columns=tuple(columns),
            notes=self.translate_all(table.notes),
            figure=figure,
            warnings=self.translate_all(table.warnings),
            rating=table.rating and self._translate_rating(table.rating),
            suppression_note=self.translate(table.suppression_note),
        )
