"""The same simulated hourly reads give the same days, whatever their layout, clock or number of files."""

import dataclasses
import zipfile

import pandas as pd
import pytest
from msgspec.structs import replace

from recs_desktop.billing.errors import BillsError
from recs_desktop.billing.reads import store
from recs_desktop.core.errors import UserError
from recs_desktop.core.progress import SILENT
from recs_desktop.io.readers import csv_body
from recs_desktop.io.reading import read_frame
from recs_desktop.preprocessing.loaded_survey import LoadedSurvey
from recs_desktop.project.file.archive import open_project, save_project
from recs_desktop.project.loading import try_load_survey
from recs_desktop.project.project import Project
from recs_desktop.schema.data_schema import BillsFile, DataSchema
from recs_desktop.specification import Specification
from tests.billing.helpers import assert_energy_balances
from tests.billing.simulated_reads import (
    DAILY,
    HOMES,
    LOCAL,
    READS,
    ZONE,
    assert_same_days,
    load_reads,
    write_home_files,
)

HOUR = pd.Timedelta(hours=1)
BASE = READS[["id", "kwh"]]
DATES = LOCAL.dt.strftime("%Y-%m-%d")
LONG = BASE.assign(timestamp=LOCAL)
HOUR_NUMBERS = READS.groupby(["id", DATES]).cumcount() + 1


def build_registers(name):
    opening = LONG.groupby("id").head(1).assign(kwh=5000.0)
    readings = pd.concat([opening, BASE.assign(timestamp=(READS.time + HOUR).dt.tz_localize(None))])
    return readings.assign(**{name: readings.groupby("id").kwh.cumsum().to_numpy()})[
        ["id", "timestamp", name]
    ]


def build_quarter_hours():
    quarters = (LONG.assign(timestamp=LOCAL + HOUR * index / 4) for index in range(4))
    return pd.concat(quarters).rename(columns={"kwh": "Power (kW)"})


LAYOUTS = {
    "long": lambda: LONG,
    "shuffled, twice": lambda: pd.concat([LONG, LONG]).sample(frac=1, random_state=0),
    "offsets": lambda: BASE.assign(timestamp=READS.time.map(pd.Timestamp.isoformat)),
    "day first": lambda: BASE.assign(when=LOCAL.dt.strftime("%d/%m/%Y %H:%M")),
    "interval ending": lambda: BASE.assign(timestamp=(READS.time + HOUR).dt.tz_localize(None)),
    "start and end": lambda: BASE.assign(start=LOCAL, end=LOCAL + HOUR),
    "date, start and end": lambda: BASE.assign(date=DATES, start_time=LOCAL, end_time=LOCAL + HOUR),
    "hour numbers": lambda: BASE.assign(date=DATES, period=HOUR_NUMBERS),
    "date parts": lambda: BASE.assign(year=2021, month=LOCAL.dt.month, day=LOCAL.dt.day, hour=LOCAL.dt.hour),
    "serial numbers": lambda: BASE.assign(timestamp=(LOCAL - pd.Timestamp("1899-12-30")) / (24 * HOUR)),
    "watt-hours": lambda: LONG.assign(kwh=READS.kwh * 1000, unit="Wh").rename(columns={"kwh": "value"}),
    "power": build_quarter_hours,
    "register": lambda: build_registers("reading"),
    "unnamed register": lambda: build_registers("kwh"),
    "other ID name": lambda: LONG.rename(columns={"id": "Zählpunkt"}),
    "column for each hour": lambda: (
        BASE.assign(date=DATES, hour=HOUR_NUMBERS)
        .pivot(index=["id", "date"], columns="hour", values="kwh")
        .add_prefix("HE")
        .reset_index()
    ),
    "column for each home": lambda: (
        LONG.assign(row=READS.groupby("id").cumcount())
        .pivot(index=["row", "timestamp"], columns="id", values="kwh")
        .reset_index("timestamp")
        .reset_index(drop=True)
    ),
    "daily column for each home": lambda: DAILY.unstack("id").add_suffix(" (kWh)").reset_index(),
    "column for each day": lambda: DAILY.unstack("date").add_prefix("kwh_").reset_index(),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_days(tmp_path, layout):
    LAYOUTS[layout]().to_csv(tmp_path / "reads.csv", index=False)
    assert_same_days(load_reads(tmp_path / "reads.csv"))


@pytest.mark.parametrize("name", ["reads.csv.gz", "reads.parquet", "frame"])
def test_streaming_gives_the_same_days(tmp_path, monkeypatch, name):
    monkeypatch.setattr(csv_body, "BLOCK_SIZE", 60_000)
    for module in ("chunks", "readers.typed_formats"):
        monkeypatch.setattr(f"recs_desktop.io.{module}.MAX_BATCH_VALUES", 6000)
    monkeypatch.setattr(store, "MAX_MEMORY_BYTES", 1000)
    monkeypatch.setattr(store, "MAX_BATCH_READS", 1000)
    reads = pd.concat([LONG.sort_values("timestamp"), LONG.head(30)])
    path = tmp_path / name
    if name == "reads.parquet":
        reads.to_parquet(path, index=False)
    elif name != "frame":
        reads.to_csv(path, index=False, sep=";", decimal=",", date_format="%d.%m.%Y %H:%M")
    data = load_reads(reads if name == "frame" else path)
    assert_same_days(data)
    assert len(data.source.attached["bills"].frame) == len(DAILY)
    assert data.datasets[0].bills.energy["duplicate"].amount == pytest.approx(-LONG.kwh.head(30).sum())


@pytest.mark.parametrize("form", ["text", "epoch", "typed"])
def test_utc_is_converted_to_the_time_zone(form):
    utc = READS.time.dt.tz_convert("UTC")
    timestamps = {
        "text": utc.dt.strftime("%Y-%m-%dT%H:%M:%SZ"),
        "epoch": utc.map(pd.Timestamp.timestamp),
        "typed": utc,
    }[form]
    reads = BASE.assign(timestamp=timestamps)
    assert_same_days(load_reads(reads, time_zone=ZONE))
    # Without the zone, the first read gives the offset, which holds until the clocks change.
    bills = load_reads(reads).datasets[0].bills
    assert bills.amount[:10] == pytest.approx(DAILY.to_numpy()[:10])


def test_unknown_local_time_is_reported():
    reads = BASE.assign(timestamp=READS.time.dt.tz_convert("UTC"))[5:]
    assert any("UTC" in warning.message for warning in load_reads(reads).datasets[0].data_warnings)
    with pytest.raises(UserError, match="“Mars/Base” is not a time zone"):
        load_reads(reads, time_zone="Mars/Base")


def test_partial_days_are_scaled_or_missing():
    is_first_home = READS.id == HOMES.id[0]
    is_missing = is_first_home & (((DATES == "2021-09-02") & (LOCAL.dt.hour < 6)) | (DATES == "2021-09-03"))
    reads = LONG.assign(kwh=READS.kwh.mask(is_missing & (LOCAL.dt.hour < 20)))
    (dataset,) = load_reads(reads).datasets
    assert_energy_balances(dataset)
    observed = READS.kwh[is_first_home & (DATES == "2021-09-02") & ~is_missing].sum()
    assert dataset.bills.amount[1:3] == pytest.approx([observed * 24 / 18, DAILY.iloc[3]])


def test_a_single_hour_is_not_a_bill():
    bills = load_reads(LONG[(READS.id != HOMES.id[0]) | (READS.index == 5)]).datasets[0].bills
    assert bills.bill_counts.tolist() == [0, 95, 95]


def test_numeric_ids_head_the_columns_below_a_title(tmp_path):
    wide = DAILY.unstack("id").set_axis([1041, 1042, 1057], axis=1)
    (tmp_path / "reads.csv").write_text("Daily use of the pilot homes\n\n" + wide.to_csv())
    assert_same_days(load_reads(tmp_path / "reads.csv", HOMES.assign(id=[1041, 1042, 1057])))


def test_a_register_keeps_the_energy_of_a_gap_and_survives_a_reset():
    readings = build_registers("reading").sort_values(["id", "timestamp"], kind="stable", ignore_index=True)
    is_first_home = readings.id == HOMES.id[0]
    readings.loc[is_first_home & (readings.timestamp > "2021-10-10 12:00"), "reading"] -= 5000
    readings.loc[500, "reading"] = 0
    is_gap = is_first_home & readings.timestamp.between("2021-09-02 01:00", "2021-09-05 23:00")
    bills = load_reads(readings[~is_gap]).datasets[0].bills
    assert (bills.days[1], bills.amount[1]) == (4, pytest.approx(DAILY.iloc[1:5].sum()))
    expected = DAILY[HOMES.id[0]].drop("2021-10-10").sum()
    assert bills.sum_by_home(bills.amount)[0] == pytest.approx(expected)


def test_negative_reads_in_daylight_are_exports():
    exports = 3.0 * ((READS.id == HOMES.id[0]) & LOCAL.dt.hour.between(11, 13))
    net = READS.kwh - exports
    split = load_reads(LONG.assign(kwh=net.clip(0), exported_kwh=(-net).clip(0))).datasets[0]
    netted = load_reads(LONG.assign(kwh=net)).datasets[0]
    assert_energy_balances(netted)
    assert netted.bills.is_exporter.tolist() == [True, False, False]
    assert netted.bills.amount == pytest.approx(split.bills.amount)


def test_conflicting_reads_stop_until_they_are_resolved():
    reads = pd.concat([LONG, LONG.head(600).assign(kwh=READS.kwh / 2)])
    with pytest.raises(BillsError, match="same dates") as error:
        load_reads(reads)
    bills = load_reads(reads, **error.value.resolutions["Add them up"]).datasets[0].bills
    assert bills.amount.sum() == pytest.approx(reads.kwh.sum())


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("kwh", "lots", "“lots” is not a number"),
        ("kwh", -999, "-999 is far more frequent"),
        ("timestamp", "2021-02-30 01:00", "“2021-02-30” is not a date"),
        ("timestamp", "2021-09-01 27:00", "“27:00” is not a time"),
        ("timestamp", None, "the date is blank"),
        ("id", None, "the ID is blank"),
    ],
)
def test_an_invalid_read_is_located(tmp_path, monkeypatch, column, value, message):
    monkeypatch.setattr(csv_body, "BLOCK_SIZE", 60_000)
    reads = LONG.astype(object)
    reads.loc[5000, column] = value
    reads.to_csv(tmp_path / "reads.csv", index=False)
    with pytest.raises(UserError, match=f"reads.csv, row 5002, column {column}: {message}"):
        load_reads(tmp_path / "reads.csv")


@pytest.mark.parametrize("is_zipped", [False, True])
def test_a_file_for_each_home(tmp_path, is_zipped):
    path = write_home_files(tmp_path / "reads")
    if is_zipped:
        with zipfile.ZipFile(tmp_path / "reads.zip", "w") as archive:
            for file in path.iterdir():
                archive.write(file, f"export/{file.name}")
        path = tmp_path / "reads.zip"
    data = load_reads(path)
    assert_same_days(data)
    assert any("skipped (2)" in warning.message for warning in data.datasets[0].data_warnings)


def test_an_error_names_the_file_of_the_home(tmp_path):
    directory = write_home_files(tmp_path / "reads")
    path = directory / "download.csv"
    path.write_text(path.read_text().replace('"09/03/2021"', '"09/31/2021"'))
    with pytest.raises(UserError, match=r"download\.csv, row 55, column Date: “09/31/2021” is not a date"):
        load_reads(directory)


def test_several_files_are_combined(tmp_path):
    is_early = DATES < "2021-10"
    LONG[is_early].to_csv(tmp_path / "september.csv", index=False)
    DAILY.reset_index().query("date >= '2021-10'").to_csv(tmp_path / "later.csv", index=False)
    assert_same_days(load_reads(tmp_path / "september.csv", more_paths=(str(tmp_path / "later.csv"),)))


def test_reads_replace_the_bills_of_their_days(tmp_path):
    LONG.assign(meter=READS.id + "-E").to_csv(tmp_path / "reads.csv", index=False)
    months = READS[DATES < "2021-12"].groupby(["id", DATES.str[:7].rename("month")]).kwh.sum().reset_index()
    tariffs = (
        months.assign(tariff=name, kwh=months.kwh * share) for name, share in (("day", 0.6), ("night", 0.4))
    )
    pd.concat(tariffs).to_csv(tmp_path / "bills.csv", index=False)
    assert_same_days(load_reads(tmp_path))


def test_a_project_stores_the_days_and_no_names(tmp_path):
    data = load_reads(directory := write_home_files(tmp_path / "reads"))
    save_project(Project(data, Specification(layout=data.layout), ()), tmp_path / "study.recs")
    directory.rename(tmp_path / "moved")
    with zipfile.ZipFile(tmp_path / "study.recs") as archive:
        contents = b"".join(map(archive.read, archive.namelist()))
    assert b"RESIDENT" not in contents
    assert b"download.csv" not in contents
    reopened = open_project(tmp_path / "study.recs").data
    rebuilt = try_load_survey(reopened, reopened.layout, SILENT).data.datasets[0]
    assert (rebuilt.fingerprint, rebuilt.bills.energy) == (
        data.datasets[0].fingerprint,
        data.datasets[0].bills.energy,
    )


def test_a_failed_import_can_be_corrected_by_choosing_a_column(tmp_path):
    LONG.rename(columns={"kwh": "Verbrauch"}).to_csv(tmp_path / "reads.csv", index=False)
    data = LoadedSurvey(
        read_frame(HOMES), DataSchema(bills=BillsFile("reads.csv")), (), tmp_path / "homes.csv"
    )
    result = try_load_survey(data, DataSchema(), SILENT)
    assert "no column of energy amounts" in result.error
    schema = replace(result.data.layout, bills=BillsFile("reads.csv", amount="Verbrauch"))
    edited = dataclasses.replace(result.data, layout=schema)
    assert_same_days(try_load_survey(edited, result.read_schema, SILENT).data)
