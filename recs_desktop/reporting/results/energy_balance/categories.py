"""The categories of the energy balance, and the default category of each end use."""

import re

from recs_desktop.models.weather_response.shapes import LoadShape, infer_shape_from_label
from recs_desktop.schema.data_schema import Fuel
from recs_desktop.schema.units import ELECTRICITY, infer_fuel_from_name, infer_fuel_from_unit
from recs_desktop.specification import BalanceCategory, BalanceSettings

CATEGORY_LABELS: dict[BalanceCategory, str] = {
    "SH": "Space heating",
    "SC": "Space cooling",
    "WH": "Water heating",
    "CK": "Cooking",
    "LE": "Lighting and appliances",
    "OE": "Other end uses",
}
"""By Eurostat's code, in Eurostat's order."""
EXCLUDED: BalanceCategory = "excluded"

# The first match applies, so that "pool heater" and "dishwasher" precede the general words.
_LABEL_PATTERNS: tuple[tuple[str, BalanceCategory], ...] = (
    (r"pool|piscin|hot tub|\bspas?\b|sauna|outdoor heat|patio|grill|barbecue|garden|well pump", "OE"),
    (r"vehicle|\bevs?\b|\bcars?\b|charging", "OE"),
    (r"small kitchen|microwave|kettle|toaster|coffee|dish|dryer", "LE"),
    (r"humidif|^(mechanical )?ventil|ceiling fan", "LE"),
    (r"warmwasser|eau chaude|agua caliente|acqua calda|warm water|tapwater|geyser|\b(ecs|acs)\b", "WH"),
    (r"wood ?stove|pellet stove|heiz|raumwärme|chauffage|calefacci|riscaldament|verwarming|aquecim", "SH"),
    (r"klima|climatisation|aire acondicionado|raffrescament|condizionat|koeling|kühlung", "SC"),
    (r"cook|oven|stove|\b(hobs?|range|cok)\b|kochen|cuisson|cocina|cottura|cucina|koken", "CK"),
    (r"appliance|plug|office equipment|comput|beleuchtung|geräte|éclairage|iluminaci|verlichting", "LE"),
)
_CATEGORY_BY_SHAPE: dict[LoadShape, BalanceCategory] = {
    LoadShape.HEATING: "SH",
    LoadShape.HEATING_AND_COOLING: "SH",
    LoadShape.COOLING: "SC",
    LoadShape.WATER_HEATING: "WH",
}


def infer_category(name: str) -> BalanceCategory | None:
    """Return the category that an end use's label or column name implies for electricity, or None."""
    words = " ".join(re.findall(r"[^\W\d_]+", name.casefold()))
    shape = infer_shape_from_label(name)
    category = next((category for pattern, category in _LABEL_PATTERNS if re.search(pattern, words)), None)
    if category is None and shape:
        return _CATEGORY_BY_SHAPE.get(shape, "LE")
    return category


def list_inferred_categories(fuel: Fuel) -> list[BalanceCategory | None]:
    return [infer_category(end_use.label) or infer_category(end_use.column) for end_use in fuel.end_uses]


def list_default_categories(fuel: Fuel) -> list[BalanceCategory]:
    """Return each end use's default category. Lighting and appliances is for electricity only."""
    is_electricity = (infer_fuel_from_name(fuel.name) or infer_fuel_from_unit(fuel.unit)) == ELECTRICITY
    fallback: BalanceCategory = "LE" if is_electricity else "OE"
    return [
        fallback if category is None or category == "LE" else category
        for category in list_inferred_categories(fuel)
    ]


def list_categories(fuel: Fuel, settings: BalanceSettings) -> list[BalanceCategory]:
    """Return each end use's category: the one in `settings`, or else the default."""
    overrides = settings.end_uses.get(fuel.name, {})
    defaults = list_default_categories(fuel)
    return [overrides.get(label, default) for label, default in zip(fuel.labels, defaults, strict=True)]


def list_unrecognized_labels(fuel: Fuel, settings: BalanceSettings) -> list[str]:
    """Return the labels, other than the residual end use's, whose category is neither implied nor set."""
    overrides = settings.end_uses.get(fuel.name, {})
    pairs = enumerate(zip(fuel.labels, list_inferred_categories(fuel), strict=True))
    return [
        label
        for index, (label, category) in pairs
        if category is None and label not in overrides and index != fuel.unknown_index
    ]
