"""Selection of the data columns that a project file stores."""

from collections.abc import Collection, Iterator
from typing import Any

import msgspec

from recs_desktop.billing.column_names import find_home_billing_columns
from recs_desktop.billing.columns import list_used_columns
from recs_desktop.billing.weather.matching import resolve_home_columns
from recs_desktop.core.progress import Progress
from recs_desktop.engineering.fuels import load_built_in_fuels
from recs_desktop.engineering.questionnaire.input_columns import INPUT_PREFIX
from recs_desktop.io.levels import is_categorical
from recs_desktop.io.public.definitions import load_public_surveys
from recs_desktop.project.project import Project
from recs_desktop.schema.data_schema import WeatherFile
from recs_desktop.schema.raw_table import RawTable


def collect_referenced_names(project: Project) -> set[str]:
    """Return every string in the project's settings: a superset of the column names that they refer to."""
    specifications = project.specifications
    schemas = [specification.layout for specification in specifications]
    if project.data:
        schemas.append(project.data.layout)
    public_keys = {schema.recognised for schema in schemas} - {""}
    definitions = [load_public_surveys()[key] for key in public_keys if key in load_public_surveys()]
    settings = [
        schemas,
        [specification.reporting for specification in specifications],
        definitions,
        [definition.questions for definition in definitions],
    ]
    if project.data and (bills := project.data.source.attached.get("bills")):
        settings.append(list_used_columns(bills, project.data.layout))
    return set(_iter_strings(msgspec.to_builtins(settings)))


def _iter_strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _iter_strings(item)


def select_stored_columns(raw_table: RawTable, names: Collection[str], progress: Progress) -> Iterator[str]:
    """Yield the columns in `names`, those that link to other files, and those that a breakdown could use."""
    required_columns = {
        *map(raw_table.find_column, names),
        *(join.row_column for join in raw_table.history.joins),
    }
    required_columns |= {name for name in raw_table.frame.columns if name.startswith(INPUT_PREFIX)}
    required_columns |= {fuel.reported_column for fuel in load_built_in_fuels().values()}
    required_columns |= find_home_billing_columns(raw_table)
    if weather := raw_table.attached.get("weather"):
        # The station column is inferred from the date column, which is one of `names` if the user chose it.
        date_columns = {"", *map(weather.find_column, names)}
        required_columns |= {
            resolve_home_columns(raw_table, WeatherFile(date=date)).home_station for date in date_columns
        }
    for column, values in raw_table.frame.items():
        progress.raise_if_cancelled()
        if column in required_columns or is_categorical(values):
            yield str(column)
