import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from recs_desktop.core.errors import UserError
from recs_desktop.datasets.simulated.annual import simulate_survey
from recs_desktop.preprocessing.building import build_datasets
from recs_desktop.preprocessing.setup.proposal import propose_schema
from recs_desktop.reporting.results.solar import compute_solar_totals
from recs_desktop.schema.data_schema import SolarColumns
from recs_desktop.schema.fuel_dataset import HomeStatus
from recs_desktop.schema.raw_table import RawTable

GROSS = simulate_survey(
    200, seed=4, end_use_count=8, division_count=2, replicate_count=0, includes_truth=False
).frame
KW = pd.Series(np.resize([8.0, *[np.nan] * 9], 200), GROSS.index)
NET = GROSS.assign(y=GROSS.y - KW.fillna(0) * 1400, generation=KW * 1400, kw=KW)


def build_dataset(frame, **fuel):
    raw_table = RawTable("homes.csv", frame)
    schema = propose_schema(raw_table)
    return build_datasets(raw_table, replace(schema, fuels=(replace(schema.fuels[0], **fuel),)))[0]


@pytest.mark.parametrize(
    "fuel", [{}, {"solar": SolarColumns(size="kw")}, {"solar": SolarColumns("generation", "kw", 900)}]
)
def test_annual_bills_are_gross_use(fuel):
    assert (NET.y < 0).any()
    dataset = build_dataset(NET, **fuel)
    np.testing.assert_allclose(dataset.annual_bills, GROSS.y)
    assert len(dataset.fitted_homes) == 200


def test_generation_from_a_size_is_in_the_fuels_unit():
    in_mwh = NET.assign(**NET.filter(regex=r"^(y|x\d)$") / 1000)
    np.testing.assert_allclose(
        build_dataset(in_mwh, unit="MWh", solar=SolarColumns(size="kw")).annual_bills, GROSS.y / 1000
    )


def test_a_home_that_exported_more_than_its_estimate_has_no_bill():
    dataset = build_dataset(NET.assign(y=NET.y.mask(NET.index == 2, -12_000)), solar=SolarColumns(size="kw"))
    assert np.flatnonzero(dataset.home_statuses == HomeStatus.NO_BILL).tolist() == [0]


@pytest.mark.parametrize(
    ("changes", "solar", "message"),
    [
        (
            {"y": NET.y.mask(NET.index == 3, -9)},
            SolarColumns("generation"),
            "row 3, column y: .* has no generation",
        ),
        ({"y": NET.y.mask(NET.index == 2, -12_000)}, SolarColumns("generation"), "more than it generated"),
        ({"kw": KW * 1000}, SolarColumns(size="kw"), "look like watts"),
        ({"generation": KW.notna() * 1.0}, SolarColumns("generation"), "only 0 and 1"),
    ],
)
def test_invalid_solar_data_is_rejected(changes, solar, message):
    with pytest.raises(UserError, match=message):
        build_dataset(NET.assign(**changes), solar=solar)


def test_use_generation_and_net_are_weighted_totals():
    totals = compute_solar_totals(build_dataset(NET)).set_index(["group", "quantity"])
    columns = pd.concat([GROSS.y, NET.generation.fillna(0), NET.y], axis=1).mul(GROSS.NWEIGHT, axis=0)
    for group, weighted in (("All homes", columns), ("Homes with solar", columns.mul(KW.notna(), axis=0))):
        np.testing.assert_allclose(totals.loc[group, "estimate"], weighted.sum())
        np.testing.assert_allclose(totals.loc[group, "se"], weighted.std() * np.sqrt(200))
    assert totals["cases"].tolist() == [200, 20, 20, 20, 20, 20]
