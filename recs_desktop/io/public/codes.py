"""The special codes in the numeric columns of EIA's public files."""

import numpy as np

from recs_desktop.core.arrays import FloatArray
from recs_desktop.core.errors import UserError
from recs_desktop.io.public.definitions import SpecialCode
from recs_desktop.io.public.identification import identify_public_survey
from recs_desktop.schema.raw_table import RawTable

NONRESPONSE_CODES = (
    SpecialCode(-2, "not applicable"),
    SpecialCode(-4, "don't know"),
    SpecialCode(-8, "refused"),
    SpecialCode(-9, "don't know"),
)


def find_public_codes(raw_table: RawTable, column: str, values: FloatArray) -> tuple[SpecialCode, ...]:
    """Return the special codes among the `values` of `column`; none unless the file is a public survey."""
    survey = identify_public_survey(raw_table)
    if survey is None:
        return ()
    codes = survey.codes.get(column.upper(), ())
    # Other negative values indicate a signed quantity, such as a winter temperature, where −2 is an amount.
    if np.isin(values[values < 0], [code.value for code in NONRESPONSE_CODES]).all():
        codes += NONRESPONSE_CODES
    return tuple(code for code in codes if (values == code.value).any())


def validate_summable_column(raw_table: RawTable, column: str, values: FloatArray) -> None:
    """Raise UserError if `column` is categorical in a public survey, where 41 may mean 10 to 15 windows."""
    survey = identify_public_survey(raw_table)
    is_derived = raw_table.find_column(column) in raw_table.history.derived
    is_indicator = not (values > 1).any()
    if survey and column.upper() in survey.categories.split() and not (is_derived or is_indicator):
        raise UserError(
            f"{raw_table.name}, column {column}: in {survey.title} its values are codes for categories or "
            "ranges, which cannot be added up. Break a total down by it, or derive a column of amounts."
        )
