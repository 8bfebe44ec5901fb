"""The order in which a study of several fuels delivers its fits."""

import pytest

from recs_desktop import study
from recs_desktop.schema.data_schema import DataSchema, EndUse, Fuel
from recs_desktop.specification import Specification
from tests.studies import FAST_SAMPLING, build_test_datasets, simulate_small_frame


@pytest.mark.parametrize(
    ("models", "expected"),
    [
        (("II", "IV"), [["II", "II"], ["IV", "II"], ["IV", "IV"]]),
        (("IV",), [["IV", "IV"]]),
    ],
)
def test_the_main_fuel_is_delivered_first_once_every_fuel_has_a_fit(models, expected):
    end_uses = tuple(EndUse(f"x{number}", f"End use {number}") for number in range(1, 6))
    fuels = tuple(Fuel(name, "kWh", "y", end_uses) for name in ("Electricity", "Natural gas"))
    schema = DataSchema(weight="NWEIGHT", fuels=fuels)
    specification = Specification(models, layout=schema, sampling=FAST_SAMPLING)
    runs = study.iter_study_stages(build_test_datasets(simulate_small_frame(), schema), specification)
    assert [[fuel.headline for fuel in run.provenance.fuels.values()] for run in runs] == expected
