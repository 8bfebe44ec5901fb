"""Sentinels, groups of homes in another unit, meters filled with 0, and columns in another unit."""

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from recs_desktop import study
from recs_desktop.core.errors import UserError
from recs_desktop.io.reading import read_raw_table
from recs_desktop.io.sentinels import find_sentinels
from recs_desktop.preprocessing.building import build_datasets
from recs_desktop.preprocessing.setup.proposal import propose_schema
from recs_desktop.schema.data_schema import DataSchema
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.validation.sentinels import validate_total_columns
from recs_desktop.validation.suspected_errors import SuspectedErrorsDetected
from tests.benchmarks.real_subsamples import find_false_stops

ESTIMATES = ["x1", "x2", "x3", "x4", "x5"]


def simulate_homes(home_count=300):
    rng = np.random.default_rng(5)
    estimates = rng.gamma(5, np.array([4000, 2000, 2500, 1000, 1500]) / 5, (home_count, 5))
    estimates[:, :2] *= rng.random((home_count, 2)) < 0.7
    use = estimates * rng.gamma(10, 0.1, estimates.shape)
    homes = pd.DataFrame(estimates.round(), columns=ESTIMATES, index=np.arange(home_count) + 2)
    return homes.assign(
        DOEID=homes.index,
        y=use.sum(axis=1).round(),
        cost=(0.16 * use.sum(axis=1)).round(2),
        weight=rng.uniform(2000, 12000, home_count).round(),
        metered_x1=use[:, 0].round(),
    )


HOMES = simulate_homes()
UNMETERED = HOMES.drop(columns="metered_x1")


def build_dataset(homes, *corrections):
    raw_table = RawTable("homes.csv", homes)
    return build_datasets(raw_table, replace(propose_schema(raw_table), corrections=corrections))[0]


def catch_single_error(homes):
    with pytest.raises(SuspectedErrorsDetected) as raised:
        build_dataset(homes)
    (error,) = raised.value.issues
    return error


def test_clean_homes_have_no_findings():
    assert build_dataset(HOMES).data_warnings == ()


@pytest.mark.parametrize("column", ["y", "cost", "x1", "x4", "weight"])
@pytest.mark.parametrize("sentinel", [9999, 99998, -999])
def test_a_repeated_sentinel_is_named_with_its_rows(column, sentinel):
    homes, rows = UNMETERED.copy(), (11, 40, 41, 200)
    homes.loc[list(rows), column] = sentinel
    with pytest.raises(UserError, match=f"row 11, column {column}: .*{sentinel}.*code"):
        build_dataset(homes)
    if sentinel > 0 and column != "cost":
        error = catch_single_error(homes)
        assert error.suggested_correction.rows == rows
        assert (
            sentinel
            not in build_dataset(homes, error.suggested_correction).raw_table.frame[column].to_numpy()
        )
        assert build_dataset(homes, error.build_correction("confirm")).raw_table.frame[column][11] == sentinel


def test_values_that_repeat_by_chance_or_design_are_not_sentinels():
    rng = np.random.default_rng(0)
    dense = rng.normal(5000, 5000, 200_000).round()
    assert min((dense == value).sum() for value in (9999, 999, -999)) > 2
    assert find_sentinels(dense) == []
    assert find_sentinels(np.repeat([850.0, 920, 999, 1100, 1180], 40)) == []
    assert find_sentinels(np.append(dense, [9999] * 100)) == [9999]


def test_a_weighted_total_stops_on_a_sentinel():
    raw_table = RawTable("homes.csv", HOMES.assign(y=HOMES.y.mask(HOMES.index < 8, -999)))
    with pytest.raises(SuspectedErrorsDetected, match="column y: the value -999 is in 6 rows"):
        validate_total_columns(raw_table, DataSchema(weight="weight"), ["y"])


@pytest.mark.parametrize(
    ("columns", "factor", "home_count"),
    [
        (["y"], 1e-3, 3),
        (["y"], 1e-3, 30),
        (["y"], 1e-3, 145),
        (["y"], 1 / 29.3, 30),
        (["y"], 10, 30),
        (["y"], 3.412, 90),
        (["x3"], 1e-3, 30),
        (ESTIMATES, 1e-3, 30),
        (["y", *ESTIMATES], 1e-3, 30),
    ],
)
def test_homes_in_another_unit_are_found_and_converted(columns, factor, home_count):
    homes = UNMETERED.copy()
    homes.loc[homes.index[:home_count], columns] *= factor
    error = catch_single_error(homes)
    assert error.suggested_correction.columns == tuple(columns)
    assert error.suggested_correction.factor == pytest.approx(1 / factor, rel=1e-3)
    assert build_dataset(homes, error.suggested_correction).annual_bills.sum() == pytest.approx(
        HOMES.y.sum(), rel=0.005
    )
    build_dataset(homes, error.build_correction("confirm"))


def test_dated_bills_of_some_homes_in_mwh_stop():
    dates = pd.date_range("2021-01-01", periods=13, freq="MS")
    periods = pd.DataFrame({"start": dates[:-1].astype(str), "end": dates[1:].astype(str)})
    bills = HOMES[["DOEID", "y"]].merge(periods, how="cross")
    amounts = bills.pop("y") / 12 * np.random.default_rng(0).uniform(0.8, 1.2, len(bills))
    frames = {"bills": bills.assign(amount=amounts / np.where(bills.DOEID < 32, 1000, 1))}
    with pytest.raises(SuspectedErrorsDetected, match=r"in 30 of the homes.*MWh") as raised:
        study.load(HOMES[["DOEID", *ESTIMATES]], frames=frames)
    schema = DataSchema(corrections=(raised.value.issues[0].suggested_correction,))
    (dataset,) = study.load(HOMES[["DOEID", *ESTIMATES]], schema, frames=frames).datasets
    assert dataset.bills.amount.sum() == pytest.approx(amounts.sum())


@pytest.mark.parametrize("metered_count", [0, 40, 240])
def test_meters_filled_with_zero_stop(metered_count):
    homes = HOMES.assign(metered_x1=HOMES.metered_x1.where(HOMES.index < metered_count + 2, 0))
    error = catch_single_error(homes)
    assert error.column == "metered_x1"
    readings = build_dataset(homes, error.suggested_correction).meters.readings[:, 0]
    assert np.count_nonzero(readings == 0) == (HOMES.x1 == 0).sum()


def test_a_few_readings_of_zero_are_measurements():
    readings = HOMES.metered_x1.where(HOMES.index < 62).mask(HOMES.index < 8, 0)
    assert len(build_dataset(HOMES.assign(metered_x1=readings)).meters.home_indices) == 60


@pytest.mark.parametrize(("column", "factor"), [("x4", 3.412), ("x2", 3.412), ("x3", 1 / 3.412)])
def test_a_column_in_thousand_btu_casts_doubt(column, factor):
    (warning,) = build_dataset(UNMETERED.assign(**{column: HOMES[column] * factor})).data_warnings
    assert warning.casts_doubt
    assert warning.quoted_column == column
    assert f"{column} are about 3 times too {'large' if factor > 1 else 'small'}" in warning.cause


@pytest.mark.parametrize("name", ["recs2009_public", "recs2015_public_v4", "recs2020_public_v5"])
def test_subsamples_of_real_surveys_do_not_stop(shared, name):
    assert find_false_stops(read_raw_table(shared / "data" / f"{name}.csv.gz"), range(5)) == []
