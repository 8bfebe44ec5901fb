"""The fuels and end uses of the engineering model, from resources/engineering/end_uses.toml."""

from collections.abc import Iterable
from functools import cache

import msgspec

from recs_desktop.core.files import get_resource_path
from recs_desktop.core.record import Record
from recs_desktop.schema.data_schema import EndUse, EndUseGroup, Fuel, format_end_use_key
from recs_desktop.schema.generic_schema import load_generic_schema

COMBUSTION_FUELS = ("gas", "propane", "oil")
"""The fuel types that share the formulas and efficiencies of natural gas."""
SOLID_FUELS = ("wood", "pellets", "coal")
NON_ELECTRIC_FUELS = (*COMBUSTION_FUELS, "district", *SOLID_FUELS)
SECONDARY_HEATING_FUELS = (*COMBUSTION_FUELS, *SOLID_FUELS)
"""The fuel types, apart from electricity, that have a characteristic `secondary_<fuel>`."""
AMBIENT_HEAT = "ambient"
"""The key of the heat that heat pumps take from the air or the ground. It has no bills."""


class BuiltInFuel(Record, frozen=True):
    """A fuel of the engineering model. Empty `labels` means those of the generic schema."""

    name: str
    unit: str
    btu_per_unit: float
    end_uses: tuple[str, ...]
    groups: dict[str, tuple[str, ...]] = {}
    labels: tuple[str, ...] = ()

    @property
    def reported_column(self) -> str:
        """The column with each home's annual amount in `unit`, if the fuel is reported but not calibrated."""
        return f"reported_{self.name}_{self.unit}".upper().replace(" ", "_")

    def get_column_name(self, end_use: str) -> str:
        """Return the name of the column that holds the estimates of `end_use`."""
        return f"estimated_{self.name}_{end_use}".lower().replace(" ", "_")

    def is_used_by(self, fuels: Iterable[Fuel]) -> bool:
        """Return whether any of `fuels` takes an end use's estimates from this fuel of the model."""
        columns = set(map(self.get_column_name, self.end_uses))
        return any(end_use.column in columns for fuel in fuels for end_use in fuel.end_uses)

    def get_end_use_keys(self, end_uses: Iterable[str]) -> tuple[str, ...]:
        return tuple(format_end_use_key(self.end_uses.index(end_use)) for end_use in end_uses)

    def build_fuel(self) -> Fuel:
        """Return this fuel's schema entry, without the bill and official figures, which vary by survey."""
        labels = self.labels or load_generic_schema().end_uses
        return Fuel(
            name=self.name,
            unit=self.unit,
            btu_per_unit=self.btu_per_unit,
            end_uses=tuple(map(EndUse, map(self.get_column_name, self.end_uses), labels, strict=True)),
            groups=tuple(
                EndUseGroup(label, self.get_end_use_keys(members)) for label, members in self.groups.items()
            ),
        )


@cache
def load_built_in_fuels() -> dict[str, BuiltInFuel]:
    text = (get_resource_path("resources") / "engineering" / "end_uses.toml").read_bytes()
    return msgspec.toml.decode(text, type=dict[str, BuiltInFuel])


@cache
def get_built_in_labels() -> dict[str, str]:
    """Return the label of each column of built-in estimates, by column name."""
    fuels = (fuel.build_fuel() for fuel in load_built_in_fuels().values())
    return {
        end_use.column: f"{end_use.label}, estimated ({fuel.unit})"
        for fuel in fuels
        for end_use in fuel.end_uses
    }


def uses_built_in_estimates(fuel: Fuel) -> bool:
    """Return whether any end use of `fuel` takes its estimates from the engineering model."""
    return not get_built_in_labels().keys().isdisjoint(end_use.column for end_use in fuel.end_uses)
