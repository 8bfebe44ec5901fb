"""How homes outside the U.S. differ from the model's U.S. defaults, by the characteristic `region`."""

from functools import cache

import msgspec
import numpy as np

from recs_desktop.core.arrays import FloatArray
from recs_desktop.core.files import get_resource_path
from recs_desktop.core.record import Record
from recs_desktop.engineering.assumptions import EngineeringParameters
from recs_desktop.engineering.characteristics import HomeCharacteristics
from recs_desktop.schema.data_schema import DataSchema
from recs_desktop.schema.responses import ResponseMapping

DEFAULT_REGION = "us"
REGION_LABELS = {
    DEFAULT_REGION: "the U.S. and Canada",
    "europe": "Europe",
    "other": "countries outside North America and Europe",
}


class RegionalDefaults(Record, frozen=True):
    """One region's typical characteristics, by name."""

    factors: dict[str, float]
    """Multipliers of the U.S. typical values."""
    values: dict[str, float]
    categories: dict[str, str]


@cache
def load_regional_defaults() -> dict[str, RegionalDefaults]:
    """Return the contents of regions.toml, which has every region but `DEFAULT_REGION`."""
    text = (get_resource_path("resources") / "engineering" / "regions.toml").read_bytes()
    return msgspec.toml.decode(text, type=dict[str, RegionalDefaults])


def get_constant_region(schema: DataSchema) -> str:
    """Return the region of all the homes of `schema`, or "" if a column gives each home's."""
    return str(schema.questions.get("region", ResponseMapping(value=DEFAULT_REGION)).value).strip().casefold()


def get_regional_factor(
    homes: HomeCharacteristics, key: str, parameters: EngineeringParameters
) -> FloatArray:
    """Return the assumption `regional_<key>_<region>` of each home's region, and 1 in `DEFAULT_REGION`."""
    region = homes.categorical["region"]
    factors = [
        1.0 if name == DEFAULT_REGION else parameters[f"regional_{key}_{name}"] for name in region.categories
    ]
    return np.array(factors)[region.codes]
