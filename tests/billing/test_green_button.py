"""Green Button XML, simulated and real."""

from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from recs_desktop import study
from recs_desktop.core.errors import UserError
from recs_desktop.core.progress import SILENT
from recs_desktop.io.chunks import iter_file_chunks
from recs_desktop.io.readers import green_button
from recs_desktop.schema.data_schema import BillsFile, DataSchema, ReadOptions
from tests.billing.simulated_reads import HOMES, READS, assert_same_days, load_reads

DENVER = {"dstEndRule": "B40E2000", "dstOffset": 3600, "dstStartRule": "360E2000", "tzOffset": -25_200}


def format_elements(values):
    return "".join(f"<espi:{name}>{value}</espi:{name}>" for name, value in values.items())


def format_entry(resource_type, url, content, related_url=""):
    links = f'<link rel="self" href="{url}"/><link rel="related" href="{related_url}"/>'
    return f"<entry>{links}<content>{format_elements({resource_type: content})}</content></entry>\n"


def list_entries(customer, times, kwh, flow=1):
    point = f"RetailCustomer/{customer}/UsagePoint/1"
    reading_type = {"flowDirection": flow, "powerOfTenMultiplier": -1, "uom": 72}
    readings = "\n".join(
        format_elements(
            {
                "IntervalReading": format_elements(
                    {
                        "timePeriod": format_elements({"duration": 3600, "start": int(time.timestamp())}),
                        "value": round(10_000 * amount),
                    }
                )
            }
        )
        for time, amount in zip(times, kwh, strict=True)
    )
    return [
        format_entry("UsagePoint", point, format_elements({"ServiceCategory": format_elements({"kind": 0})})),
        format_entry("MeterReading", f"{point}/MeterReading/{flow}", "", f"ReadingType/{flow}"),
        format_entry("ReadingType", f"ReadingType/{flow}", format_elements(reading_type)),
        format_entry("IntervalBlock", f"{point}/MeterReading/{flow}/IntervalBlock/1", readings),
    ]


def write_feed(path, entries, time_parameters=DENVER, prolog=""):
    clock = format_entry("LocalTimeParameters", "LocalTimeParameters/1", format_elements(time_parameters))
    namespaces = 'xmlns="http://www.w3.org/2005/Atom" xmlns:espi="http://naesb.org/espi"'
    path.write_text(f"{prolog}<feed {namespaces}>{clock}{''.join(entries)}</feed>")
    return path


ENTRIES = {home_id: list_entries(home_id, reads.time, reads.kwh) for home_id, reads in READS.groupby("id")}
ALL_ENTRIES = [entry for entries in ENTRIES.values() for entry in entries]


def test_a_feed_for_each_home(tmp_path):
    for home_id, entries in ENTRIES.items():
        write_feed(tmp_path / f"{home_id}.xml", [entry.replace(home_id, "1") for entry in entries])
    assert_same_days(load_reads(tmp_path))


@pytest.mark.parametrize("step", [1, -1])
def test_a_feed_of_many_homes_is_streamed_in_any_order(tmp_path, monkeypatch, step):
    monkeypatch.setattr(green_button, "BLOCK_BYTES", 100_000)
    assert_same_days(load_reads(write_feed(tmp_path / "batch.xml", ALL_ENTRIES[::step])))


def test_reverse_flow_is_export(tmp_path):
    reads = READS[READS.id == HOMES.id[0]]
    exports = list_entries(HOMES.id[0], reads.time, 2.0 * (reads.time.dt.hour == 12), flow=19)[1:]
    path = write_feed(tmp_path / "batch.xml", [*ALL_ENTRIES, *exports])
    assert load_reads(path).datasets[0].bills.energy["daily_export"].amount == pytest.approx(2 * 95)
    assert_same_days(load_reads(path, confirmed=("exports",)))


@pytest.mark.parametrize(
    ("zone", "parameters"),
    [
        ("America/Denver", DENVER),
        ("Europe/Zurich", DENVER | {"dstStartRule": "3E0E2000", "dstEndRule": "AE0E3000", "tzOffset": 3600}),
        (
            "Australia/Sydney",
            DENVER | {"dstStartRule": "A40E2000", "dstEndRule": "440E3000", "tzOffset": 36_000},
        ),
        ("America/Phoenix", DENVER | {"dstStartRule": "FFFFFFFF"}),
    ],
)
def test_daylight_saving_rules_agree_with_the_time_zone_database(tmp_path, zone, parameters):
    times = pd.date_range("2021-03-01", "2021-11-20", freq="h", tz=zone)
    times = times[times.day_of_week == 6]
    path = write_feed(tmp_path / "feed.xml", list_entries(1, times, np.ones(len(times))), parameters)
    (table,) = iter_file_chunks(path, ReadOptions(), SILENT)
    assert table.frame.start.tolist() == times.strftime("%Y-%m-%d %H:%M:%S").tolist()


@pytest.mark.parametrize(
    ("prolog", "old", "new", "message"),
    [
        ('<!DOCTYPE feed [<!ENTITY unit "72">]>', ">72<", ">&unit;<", "has a document type declaration"),
        ("", ">72<", ">5<", "line 5: the unit of these readings"),
        ("", "<espi:value>", "<espi:value>about ", "line 5: the reading's value"),
        ("", "</entry>", "", "could not be read as Green Button XML: mismatched tag"),
        ("", "IntervalReading", "Other", "has no rows"),
    ],
)
def test_an_invalid_feed_is_rejected(tmp_path, prolog, old, new, message):
    entries = [entry.replace(old, new) for entry in ENTRIES[HOMES.id[0]]]
    with pytest.raises(UserError, match=f"feed.xml.*{message}"):
        load_reads(write_feed(tmp_path / "feed.xml", entries, prolog=prolog))


def test_real_feeds_keep_their_energy_and_dates(shared):
    directory = shared / "data" / "green_button"
    paths = sorted(directory.glob("*.xml"))
    homes = pd.DataFrame({"id": [path.stem for path in paths], "x1": [8000.0, 8500, 9000]})
    table = study.read_survey_files(homes, DataSchema(bills=BillsFile(str(directory))), SILENT).attached[
        "bills"
    ]
    for path, day_count, first_date, factor in zip(
        paths, (9, 444, 5), ("2014-01-01", "2013-01-01", "2021-05-26"), (0.001,) * 3, strict=True
    ):
        values = ElementTree.parse(path).iterfind(".//{*}IntervalReading/{*}value")
        rows = table.frame[table.frame.id == path.stem]
        assert rows.amount.sum() == pytest.approx(factor * sum(int(value.text) for value in values))
        assert (len(rows), rows.start.min()) == (day_count, first_date)
    bills = (
        load_reads(directory, pd.concat([homes, HOMES]).assign(y=[np.nan] * 3 + [8000, 9000, 9900]))
        .datasets[0]
        .bills
    )
    assert bills.bill_counts[:3].tolist() == [9, 444, 0]
    assert (bills.days[:453] == 1).all()
