"""The column names and labels of the generic layout (y, x1, x2, ...), from resources/plain_layout.toml."""

from functools import cache

import msgspec

from recs_desktop.core.files import get_resource_path
from recs_desktop.core.record import Record


class GenericSchema(Record, frozen=True):
    id: str
    bill: str
    strata: str
    clusters: str
    generation: str
    cost: str
    cells: tuple[str, ...]
    end_uses: tuple[str, ...]
    weights: tuple[str, ...]
    replicate_prefixes: tuple[str, ...]
    column_labels: dict[str, str]
    value_labels: dict[str, dict[str, str]]


@cache
def load_generic_schema() -> GenericSchema:
    return msgspec.toml.decode(
        (get_resource_path("resources") / "plain_layout.toml").read_bytes(), type=GenericSchema
    )
