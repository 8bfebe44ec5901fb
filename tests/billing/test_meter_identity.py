"""Meters, tariffs, directions and times of day distinguish a home's bills."""

import numpy as np
import pandas as pd
import pytest

from recs_desktop import study
from recs_desktop.billing.errors import BillsError
from recs_desktop.core.calendar import format_date
from recs_desktop.core.errors import UserError
from recs_desktop.core.progress import SILENT
from recs_desktop.project.file.archive import open_project, save_project
from recs_desktop.project.loading import try_load_survey
from recs_desktop.project.project import Project
from recs_desktop.schema.data_schema import DataSchema, Filter
from recs_desktop.specification import Specification
from tests.billing.helpers import (
    HOME_COUNT,
    assert_energy_balances,
    build_daily_weather,
    build_homes,
    build_monthly_bills,
    load_dataset,
)

BILLS = build_monthly_bills()
ANNUAL = BILLS.groupby("DOEID").amount.sum().to_numpy()
IS_SUMMER = BILLS.start.between("2020-06", "2020-10")


def scale_amounts(bills, share, **columns):
    return bills.assign(amount=bills.amount * share, **columns)


def assert_annual(dataset, expected=ANNUAL, rel=1e-9):
    assert dataset.annual_bills == pytest.approx(expected, rel=rel)
    assert_energy_balances(dataset)


def build_hourly_reads(year=2021):
    """Three homes with 1.0, 1.1 and 1.2 kWh in every hour, in local time."""
    times = pd.date_range(str(year), str(year + 1), freq="h", tz="Europe/Berlin", inclusive="left")
    times = times.tz_localize(None)
    return pd.concat(
        pd.DataFrame({"DOEID": home + 1, "time": times, "kwh": 1 + home / 10}) for home in range(3)
    )


@pytest.mark.parametrize("column", ["Meter ID", "Gerät", None])
def test_meters_read_on_different_days_add_up(column):
    edges = pd.date_range("2019-12-01", periods=14, freq="MS") + pd.Timedelta(days=11)
    second = pd.DataFrame({"start": edges[:-1].astype(str), "end": edges[1:].astype(str), "meter": "B"})
    second = second.assign(amount=7.0 * np.diff(edges).astype("timedelta64[D]").astype(int))
    bills = pd.concat([BILLS.assign(meter="A"), *(second.assign(DOEID=home) for home in (1, 2))])
    dataset = load_dataset(bills.rename(columns={"meter": column}) if column else bills.drop(columns="meter"))
    assert_annual(dataset, ANNUAL + 7 * 366 * (np.arange(HOME_COUNT) < 2))


@pytest.mark.parametrize("missing_index", [0, 5])
def test_a_missing_bill_of_one_meter_is_not_zero(missing_index):
    dataset = load_dataset(
        pd.concat(
            [
                scale_amounts(BILLS, 0.6, meter="A"),
                scale_amounts(BILLS, 0.4, meter="B").drop(index=missing_index),
            ]
        )
    )
    assert_annual(dataset)
    assert dataset.bills.energy["meter_gap"].amount == pytest.approx(0.4 * BILLS.amount[missing_index])


def test_a_long_gap_in_one_meter_needs_confirmation():
    bills = pd.concat(
        [scale_amounts(BILLS, 0.6, meter="A"), scale_amounts(BILLS, 0.4, meter="B")[~IS_SUMMER]]
    )
    with pytest.raises(BillsError, match="no bill for over 100 days") as error:
        load_dataset(bills)
    assert_annual(load_dataset(bills, **error.value.resolutions["Estimate them"]))


def test_a_replaced_meter_leaves_no_gap():
    assert_annual(load_dataset(BILLS.assign(meter=np.where(BILLS.start < "2020-12", "old", "new"))))


def test_equal_amounts_of_two_meters_are_not_duplicates():
    bills = pd.concat([scale_amounts(BILLS, 0.5, meter=name) for name in "AB"])
    assert_annual(load_dataset(bills))
    assert_annual(load_dataset(bills.pivot_table("amount", ["DOEID", "meter"], "start").reset_index()))


@pytest.mark.parametrize("labels", [("original", "revised"), ("K", "L")])
def test_versions_of_each_bill_are_not_added(labels):
    bills = pd.concat([BILLS.assign(Stand=labels[0]), scale_amounts(BILLS, 1.01, Stand=labels[1])])
    with pytest.raises(BillsError, match=r"perhaps Stand") as error:
        load_dataset(bills)
    assert_annual(load_dataset(bills, **error.value.resolutions["Count once"]), ANNUAL * 1.005)


def test_seasonal_tariff_rows_add_up_or_stop():
    summer = [scale_amounts(BILLS[IS_SUMMER], share, Zone=name) for name, share in (("Z1", 0.3), ("Z2", 0.7))]
    bills = pd.concat([BILLS[~IS_SUMMER].assign(Zone="Z0"), *summer])
    assert_annual(load_dataset(bills))
    with pytest.raises(BillsError, match=r'(?s)separate meters or tariffs.*overlaps = "add"'):
        load_dataset(bills.drop(columns="Zone"))
    assert_annual(load_dataset(bills.drop(columns="Zone"), overlaps="add"))


def test_a_total_row_is_not_added_to_its_parts():
    shares = {"Peak": 0.3, "Off-peak": 0.7, "Total": 1}
    assert_annual(
        load_dataset(pd.concat(scale_amounts(BILLS, share, tariff=name) for name, share in shares.items()))
    )


def test_tariff_columns_add_up():
    columns = {"Peak kWh": BILLS.amount * 0.3, "Off-peak kWh": BILLS.amount * 0.7}
    assert_annual(load_dataset(BILLS.drop(columns="amount").assign(**columns)))


def test_an_opaque_column_that_may_split_fuels_stops():
    gas = BILLS.assign(amount=np.where(IS_SUMMER, 12.0, 110.0), Sparte=2)
    bills = pd.concat([BILLS.assign(Sparte=1), gas])
    with pytest.raises(BillsError, match=r"column Sparte: .* may be different fuels"):
        load_dataset(bills)
    fields = {"id": "DOEID", "fuels": (load_dataset(BILLS).fuel,)}
    assert_annual(
        load_dataset(bills, schema_fields=fields, fuel="Sparte", fuel_names={"1": "Electricity", "2": ""})
    )


@pytest.mark.parametrize("form", ["timestamps", "time column", "hour ending", "twice"])
def test_interval_reads_sum_to_days_across_clock_changes(form):
    reads = build_hourly_reads()
    dates, times = reads.time.dt.strftime("%Y-%m-%d"), reads.pop("time")
    bills = {
        "timestamps": lambda: reads.assign(date=times),
        "time column": lambda: reads.assign(date=dates, Uhrzeit=times.dt.strftime("%I:%M %p")),
        "hour ending": lambda: reads.assign(date=dates, hour=times.dt.hour + 1),
        "twice": lambda: pd.concat([reads.assign(date=times)] * 2),
    }[form]()
    dataset = load_dataset(bills, homes=build_homes().head(3))
    assert_annual(dataset, 8760 * np.array([1, 1.1, 1.2]))
    daily = dict(zip(map(format_date, dataset.bills.start[:365]), dataset.bills.amount[:365], strict=True))
    assert (daily["2021-03-28"], daily["2021-06-01"], daily["2021-10-31"]) == (23, 24, 25)


def test_missing_hours_are_not_zero():
    reads = build_hourly_reads().rename(columns={"time": "date"})
    dataset = load_dataset(reads[reads.index % 50 != 7], homes=build_homes().head(3))
    assert_annual(dataset, 8760 * np.array([1, 1.1, 1.2]), rel=3e-4)


def test_a_daily_date_is_the_day_of_use():
    days = pd.date_range("2020-01-01", "2020-12-31").strftime("%Y-%m-%d")
    rows = [
        (home, day, 20.0 + home + index % 7)
        for home in range(1, HOME_COUNT + 1)
        for index, day in enumerate(days)
    ]
    bills = load_dataset(
        pd.DataFrame(rows, columns=["id", "date", "kwh"]).drop(index=2), schema_fields={"id": "DOEID"}
    ).bills
    assert [format_date(day) for day in bills.start[:3]] == ["2020-01-01", "2020-01-02", "2020-01-04"]
    assert (list(bills.amount[:3]), set(bills.days)) == ([21, 22, 24], {1})


@pytest.mark.parametrize("sign", [1, -1])
def test_exports_need_the_generation(sign):
    exports = BILLS[BILLS.DOEID <= 3].assign(amount=sign * 100.0, Kanal="Export")
    bills = pd.concat([BILLS.assign(Kanal="Import"), exports])
    with pytest.raises(BillsError, match="Give its generation") as error:
        load_dataset(bills)
    assert_annual(load_dataset(bills, **error.value.resolutions["Count imports only"]))
    generation = 3000.0 * (np.arange(HOME_COUNT) < 3)
    assert_annual(
        load_dataset(bills, homes=build_homes(generation=generation)), ANNUAL + 0.6 * generation, rel=0.002
    )


def test_unlabeled_negative_rows_beside_every_bill_stop():
    with pytest.raises(UserError, match="give its generation"):
        load_dataset(pd.concat([BILLS, BILLS[BILLS.DOEID == 1].assign(amount=-100.0)]))


@pytest.mark.parametrize(("is_southern", "sunny_month", "dark_month"), [(False, 5, 11), (True, 11, 5)])
def test_generation_follows_the_warm_season(is_southern, sunny_month, dark_month):
    weather = build_daily_weather()
    weather["tavg_f"] = 115 - weather.tavg_f if is_southern else weather.tavg_f
    homes = build_homes(generation=[3000] + [0] * (HOME_COUNT - 1))
    bills = load_dataset(BILLS, weather, homes).bills
    added = (bills.amount - BILLS.amount.to_numpy()) / bills.days
    assert added[sunny_month] / added[dark_month] == pytest.approx(2, abs=0.1)


def test_ids_match_whatever_their_case_and_punctuation():
    homes = build_homes(DOEID=[f"AB-{home}" for home in range(1, HOME_COUNT + 1)])
    prefixes = np.select([BILLS.DOEID == 1, BILLS.DOEID == 2], ["ab-", "AB "], "AB-")
    assert_annual(load_dataset(BILLS.assign(DOEID=prefixes + BILLS.DOEID.astype(str)), homes=homes))


def test_ids_of_different_homes_may_differ_only_in_case():
    ids = np.array(["a", "A", *"cdefgh"])
    bills, homes = BILLS.assign(DOEID=ids[BILLS.DOEID - 1]), build_homes(DOEID=ids, group=[0] + [1] * 7)
    assert_annual(
        load_dataset(bills, homes=homes, schema_fields={"filters": (Filter("group", "is", ("1",)),)}),
        ANNUAL[1:],
    )


def test_a_project_stores_the_columns_that_were_found_by_value(tmp_path):
    parts = [
        scale_amounts(BILLS, share, Gerät=name, Maß="MWh") for name, share in (("K", 0.0003), ("L", 0.0007))
    ]
    data = study.load(build_homes(), DataSchema(), frames={"bills": pd.concat(parts)})
    save_project(Project(data, Specification(layout=data.layout), ()), tmp_path / "study.recs")
    reopened = open_project(tmp_path / "study.recs").data
    assert reopened.datasets[0].bills.energy == data.datasets[0].bills.energy
    assert_annual(try_load_survey(reopened, reopened.layout, SILENT).data.datasets[0])
