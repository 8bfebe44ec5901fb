"""The characteristics of a batch of homes, in a form that is the same for every survey."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from recs_desktop.core.arrays import FloatArray, IndexArray
from recs_desktop.engineering.assumptions import (
    CategoricalValues,
    EngineeringParameters,
    load_characteristic_definitions,
)


@dataclass(frozen=True, eq=False)
class HomeCharacteristics:
    """Each characteristic's values by name. Indexing by a name returns a numeric characteristic."""

    numeric: Mapping[str, FloatArray]
    categorical: Mapping[str, CategoricalValues]
    surveyed: HomeCharacteristics | None = None
    """The same homes before a scenario changed them, or None if none did."""

    @property
    def as_surveyed(self) -> HomeCharacteristics:
        """The homes before any scenario. Their weather and fuel imply how they were built and are used."""
        return self.surveyed or self

    def __getitem__(self, name: str) -> FloatArray:
        return self.numeric[name]

    def select_homes(self, home_indices: IndexArray) -> HomeCharacteristics:
        return HomeCharacteristics(
            {name: values[home_indices] for name, values in self.numeric.items()},
            {name: values.select_homes(home_indices) for name, values in self.categorical.items()},
            self.surveyed and self.surveyed.select_homes(home_indices),
        )

    def get_or_default(self, name: str, default: FloatArray) -> FloatArray:
        """Return the numeric characteristic `name`, with the home's `default` in place of each NaN."""
        return np.where(np.isnan(self[name]), default, self[name])

    def get_manufacture_year(self, equipment: str) -> FloatArray:
        return self["year"] - self[f"{equipment}_age"]


def build_characteristics(
    read_values: Callable[[str], FloatArray], parameters: EngineeringParameters
) -> HomeCharacteristics:
    """Collect every characteristic, clipped to its bounds and with each NaN replaced by its default.

    `read_values(name)` returns a characteristic's value for each home: a number, or a category index.
    """
    definitions = load_characteristic_definitions()
    numeric = {}
    for name, definition in definitions.numeric.items():
        values = read_values(name)
        default = parameters.get(f"typical_{name}", np.nan)
        numeric[name] = np.where(np.isnan(values), default, values.clip(definition.low, definition.high))
    categorical = {
        name: CategoricalValues(
            categories_definition.categories, np.nan_to_num(read_values(name)).astype(np.intp)
        )
        for name, categories_definition in definitions.categorical.items()
    }
    return HomeCharacteristics(numeric, categorical)
