"""The columns of the prior table. Each formats its values and applies entered text to a Priors."""

import re
from dataclasses import dataclass

from msgspec.structs import replace

from recs_desktop.core.errors import UserError
from recs_desktop.models.priors import PriorField, Priors
from recs_desktop.models.seasonal.shape_inference.resolution import resolve_shapes
from recs_desktop.models.weather_response.shapes import SHAPE_DESCRIPTIONS, LoadShape
from recs_desktop.schema.data_schema import Fuel
from recs_desktop.schema.fuel_dataset import FuelDataset


def parse_number(text: str, field_label: str) -> float:
    """Parse `text`, which may have a decimal point or comma. `field_label` begins any error message."""
    text = text.strip().replace("−", "-")
    if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", text):
        raise UserError(
            f"{field_label}: “{text}” is ambiguous: the comma could separate thousands or decimals. "
            "Use a decimal point, or no separator."
        )
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise UserError(f"{field_label}: “{text}” is not a number.") from None


@dataclass(frozen=True)
class NumberColumn:
    field: PriorField

    @property
    def label(self) -> str:
        return self.field.label

    @property
    def help(self) -> str:
        return self.field.help

    def is_heading(self, text: str) -> bool:
        return not re.search(r"\d", text)

    def format_values(self, priors: Priors, fuel: Fuel) -> list[str]:
        return [f"{value:.10g}" for value in priors.get_end_use_values(self.field, fuel)]

    def apply_text(self, priors: Priors, fuel: Fuel, row: int, text: str) -> Priors:
        name = fuel.labels[row]
        value = self.field.validate_value(parse_number(text, f"{self.label} of {name}"), name)
        return priors.replace_value(self.field, value, fuel.keys[row])


@dataclass(frozen=True)
class ShapeColumn:
    dataset: FuelDataset
    label: str = "Load shape"
    help: str = "How the end use follows the weather. Click one to change it."

    def is_heading(self, text: str) -> bool:
        return "shape" in text.casefold()

    def format_values(self, priors: Priors, fuel: Fuel) -> list[str]:
        return [resolved.shape.label for resolved in resolve_shapes(self.dataset, priors).shapes]

    def describe_shape(self, priors: Priors, row: int) -> str:
        return SHAPE_DESCRIPTIONS[resolve_shapes(self.dataset, priors).shapes[row].shape]

    def apply_text(self, priors: Priors, fuel: Fuel, row: int, text: str) -> Priors:
        try:
            shape = LoadShape("_".join(text.casefold().split()))
        except ValueError:
            names = ", ".join(shape.label.lower() for shape in LoadShape)
            raise UserError(
                f"{fuel.labels[row]}: “{text}” is not a load shape. Choose from {names}."
            ) from None
        return replace(priors, shapes={**priors.shapes, fuel.keys[row]: shape})


@dataclass(frozen=True)
class ShapeSourceColumn:
    """A read-only column that shows where each load shape came from.

    Pasted text is ignored, so that a copy of the whole table can be pasted back.
    """

    dataset: FuelDataset
    label: str = "Source"
    help: str = "Your choice comes first, then the name, unless the bills clearly contradict it."

    def is_heading(self, text: str) -> bool:
        return "shape" in text.casefold() or "source" in text.casefold()

    def format_values(self, priors: Priors, fuel: Fuel) -> list[str]:
        resolution = resolve_shapes(self.dataset, priors)
        return [
            "Ambiguous: choose one" if index in resolution.ambiguous_indices else resolved.describe_source()
            for index, resolved in enumerate(resolution.shapes)
        ]

    def apply_text(self, priors: Priors, fuel: Fuel, row: int, text: str) -> Priors:
        return priors


PriorColumn = NumberColumn | ShapeColumn | ShapeSourceColumn
