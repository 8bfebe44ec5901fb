"""Bills in projects, templates and exports."""

import dataclasses
import zipfile

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

import recs_desktop as recs
from recs_desktop import study
from recs_desktop.core.progress import SILENT
from recs_desktop.project.file.archive import open_project, save_project
from recs_desktop.project.loading import reopen_data_file, try_load_survey
from recs_desktop.project.template import read_specification, write_specification
from recs_desktop.schema.data_schema import BillsFile, DataSchema, EndUse, Filter, Fuel
from tests.billing.helpers import HOME_COUNT, build_daily_weather, build_homes, build_monthly_bills

RENAMED_COLUMNS = {"DOEID": "home"}


@pytest.fixture
def directory(tmp_path):
    (directory := tmp_path / "private-directory").mkdir()
    stations = list("ABCDEFGH")
    homes = build_homes(
        station=stations, change_date=[f"2020-0{month}-15" for month in range(1, HOME_COUNT + 1)]
    )
    homes.rename(columns=RENAMED_COLUMNS).to_csv(directory / "homes.csv", index=False)
    bills = build_monthly_bills().assign(cost=90.0, address="1 Elm Street").drop(index=5)
    bills.rename(columns=RENAMED_COLUMNS).to_csv(directory / "bills.csv", index=False)
    build_daily_weather(stations).to_csv(directory / "weather.csv", index=False)
    return directory


@pytest.fixture
def fitted_run(directory):
    files = {"bills": directory / "bills.csv", "weather": directory / "weather.csv"}
    return recs.fit(directory / "homes.csv", models=["I"], draws=100, **files)


def test_a_project_needs_none_of_its_files(fitted_run, directory, tmp_path):
    save_project(fitted_run.project, tmp_path / "study.recs")
    for file in directory.iterdir():
        file.unlink()
    data, (before,) = open_project(tmp_path / "study.recs").data, fitted_run.project.data.datasets
    assert data.datasets[0].fingerprint == before.fingerprint
    assert "address" not in data.source.attached["bills"].frame
    assert try_load_survey(data, data.layout, SILENT).data.datasets[0].fingerprint == before.fingerprint
    fewer = replace(data.layout, filters=(Filter("station", "is not", ("A",)),))
    edited = try_load_survey(dataclasses.replace(data, layout=fewer), data.layout, SILENT)
    assert edited.data.datasets[0].bills.home_count == HOME_COUNT - 1


def test_project_retains_weather_columns_identified_by_value(tmp_path):
    sites = [f"site {index}" for index in range(HOME_COUNT)]
    wide = build_daily_weather(sites).rename(columns={"station": "site", "tavg_f": "TAVG"}).assign(PRCP=0.5)
    weather = wide.melt(["site", "date"], var_name="datatype").assign(latitude=40.5)
    project = recs.fit(
        build_homes(site=sites, latitude=np.linspace(40.1, 41.3, HOME_COUNT)),
        bills=build_monthly_bills(),
        weather=weather,
        models=["I"],
        draws=100,
    ).project
    save_project(project, tmp_path / "study.recs")
    data = open_project(tmp_path / "study.recs").data
    reloaded = try_load_survey(data, data.layout, SILENT).data.datasets[0]
    assert "latitude" not in data.source.frame
    assert reloaded.weather.stations == tuple(sites)
    assert reloaded.fingerprint == project.data.datasets[0].fingerprint


def test_a_template_gives_the_same_dataset(fitted_run, directory, tmp_path):
    write_specification(fitted_run.run.specification, tmp_path / "template.toml")
    reloaded = study.load(directory / "homes.csv", read_specification(tmp_path / "template.toml").layout)
    assert reloaded.datasets[0].fingerprint == fitted_run.project.data.datasets[0].fingerprint


def test_importing_again_reads_the_bills_again(fitted_run, directory):
    build_monthly_bills().rename(columns=RENAMED_COLUMNS).to_csv(directory / "bills.csv", index=False)
    load_result = reopen_data_file(directory / "homes.csv", fitted_run.project.data, SILENT)
    assert len(load_result.data.datasets[0].bills) == 12 * HOME_COUNT


def test_a_copy_for_sharing_has_no_bills_or_directory_names(fitted_run, tmp_path):
    save_project(fitted_run.project, tmp_path / "copy.recs", household_data=False)
    with zipfile.ZipFile(tmp_path / "copy.recs") as archive:
        assert not [name for name in archive.namelist() if name.startswith(("bills", "weather", "sources"))]
        assert not any(b"private-directory" in archive.read(name) for name in archive.namelist())
    table_keys = {key[1] for key in open_project(tmp_path / "copy.recs").latest_run.tables}
    assert "data_bills" in table_keys
    assert "bill_coverage" not in table_keys


def test_real_bills_load_in_three_fuels(shared):
    homes = pd.read_csv(shared / "data" / "real_bills" / "homes.csv")
    units = {"Electricity": ("kWh", 5), "Natural gas": ("therms", 0.4), "Propane": ("gal", 0.2)}
    schema = DataSchema(
        fuels=tuple(Fuel(name, unit, end_uses=(EndUse(name, "All"),)) for name, (unit, _) in units.items()),
        bills=BillsFile(path=str(shared / "data" / "real_bills" / "bills.csv")),
    )
    homes = homes.assign(**{name: homes.sqft * rate for name, (_, rate) in units.items()})
    datasets = study.load(homes, schema).datasets
    assert [np.count_nonzero(dataset.bills.bill_counts) for dataset in datasets] == [96, 75, 3]
    assert datasets[0].bills.amount.sum() == pytest.approx(
        pd.read_csv(schema.bills.path).query("unit == 'kWh'").amount.sum()
    )
    assert 400 < np.nanmean(datasets[2].annual_bills) < 700
