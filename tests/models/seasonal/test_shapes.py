import msgspec
import pytest

from recs_desktop.core.errors import UserError
from recs_desktop.models.priors import Priors
from recs_desktop.models.registry import PRIOR_FIELDS
from recs_desktop.models.weather_response.shapes import (
    LoadShape,
    get_named_shapes,
    get_paper_shapes,
    infer_shape_from_label,
)
from recs_desktop.schema.data_schema import EndUse, Fuel
from tests.studies import build_test_datasets, simulate_small_frame


def build_fuel(*labels):
    return Fuel(end_uses=tuple(EndUse(f"x{number}", label) for number, label in enumerate(labels, 1)))


@pytest.mark.parametrize(
    ("shape", "labels"),
    [
        ("heating", ["Space heating", "el_heat", "Heat pump heating", "Humidifiers", "Boiler"]),
        ("cooling", ["Air conditioning", "Central A/C", "AC", "Evaporative coolers", "cooling_kwh"]),
        ("cooling", ["Central air", "Heat pump cooling", "Heat pump air conditioning"]),
        ("heating_and_cooling", ["Furnace fans", "HVAC", "Heat pump", "Heat pump heating and cooling"]),
        ("water_heating", ["Heat pump water heater", "Hot tub heaters", "DHW"]),
        ("summer", ["Pool heaters", "Dehumidifiers", "Ceiling fans"]),
        ("refrigeration", ["Fridge", "Freezers", "Wine cooler"]),
        ("steady", ["Heat pump dryer", "Cooking", "TVs and related"]),
        (None, ["Heat pump use", "Vacuum", "x3", "Space"]),
    ],
)
def test_a_label_suggests_a_shape(shape, labels):
    assert [infer_shape_from_label(label) for label in labels] == [shape] * len(labels)


def test_the_papers_order_implies_the_same_shapes_as_its_names():
    named = build_test_datasets(simulate_small_frame(60, end_use_count=25))[0].fuel
    assert get_paper_shapes() == [*get_named_shapes(named)[:-1], LoadShape.LEARNED]
    assert get_named_shapes(build_fuel("x1", "x2", "x3")) == [None] * 3


def test_a_specification_holds_only_the_specified_shapes():
    fuel = build_fuel("Stove", "Lights", "Other")
    priors = msgspec.convert({"shapes": {"x1": "heating"}}, Priors)
    assert priors.resolve_defaults(PRIOR_FIELDS, fuel).shapes == {"x1": "heating"}
    with pytest.raises(UserError, match="“x9”, which is no end use"):
        Priors(shapes={"x9": LoadShape.HEATING}).resolve_defaults(PRIOR_FIELDS, fuel)
