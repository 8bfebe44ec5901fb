"""Serialisation of a dataset's dated bills and weather as members of a project file."""

import numpy as np

from recs_desktop.core.calendar import get_year_boundaries
from recs_desktop.core.record import Record
from recs_desktop.project.file.members import MemberReader, MemberWriter, require_valid
from recs_desktop.project.file.records import Member
from recs_desktop.schema.bills import Bills, EnergyEntry
from recs_desktop.schema.weather import Weather


class StoredBills(Record, frozen=True):
    """The stored form of `Bills`. `pack_bills` shows the attribute that each field holds."""

    count: int
    year: int
    home: Member
    start: Member
    end: Member
    amount: Member
    vacant: Member
    cost: Member | None
    changed: Member | None
    account: dict[str, int]
    energy: dict[str, EnergyEntry] = {}
    exporters: Member | None = None


class StoredWeather(Record, frozen=True):
    """The stored form of `Weather`. `pack_weather` shows the attribute that each field holds."""

    stations: tuple[str, ...]
    station_of_home: Member
    first_day: int
    days: int
    temperatures: Member
    scatter: Member
    normal: Member | None
    normal_basis: str


def pack_bills(bills: Bills, writer: MemberWriter) -> Member:
    stored = StoredBills(
        count=len(bills),
        year=bills.year,
        home=writer.write_column(bills.home_index),
        start=writer.write_column(bills.start),
        end=writer.write_column(bills.end),
        amount=writer.write_column(bills.amount),
        cost=None if bills.cost is None else writer.write_column(bills.cost),
        changed=None if bills.change_days is None else writer.write_column(bills.change_days),
        vacant=writer.write_array(bills.is_vacant),
        account=bills.cleaning_counts,
        energy=bills.energy,
        exporters=None if bills.is_exporter is None else writer.write_array(bills.is_exporter),
    )
    return writer.write_record(stored, "bills")


def pack_weather(weather: Weather, writer: MemberWriter) -> Member:
    stored = StoredWeather(
        stations=weather.stations,
        station_of_home=writer.write_column(weather.station_by_home),
        first_day=weather.first_day,
        days=weather.temperatures.shape[1],
        temperatures=writer.write_array(weather.temperatures),
        scatter=writer.write_array(weather.daily_sd),
        normal=None
        if weather.normal_temperatures is None
        else writer.write_array(weather.normal_temperatures),
        normal_basis=weather.normal_description,
    )
    return writer.write_record(stored, "weather")


def _read_numeric_column(
    reader: MemberReader, member: Member, row_count: int, dtype_kinds: str
) -> np.ndarray:
    values = reader.read_column(member, row_count)
    require_valid(values.dtype.kind in dtype_kinds, f"{member} has the wrong numeric type")
    return values


def read_index_column(reader: MemberReader, member: Member, row_count: int, level_count: int) -> np.ndarray:
    values = _read_numeric_column(reader, member, row_count, "iu")
    require_valid(0 <= values.min() <= values.max() < level_count, f"{member} is out of range")
    return values


def unpack_bills(member: Member, reader: MemberReader, home_count: int) -> Bills:
    stored = reader.read_record(member, StoredBills)
    home, start, end = (
        _read_numeric_column(reader, column_member, stored.count, "i")
        for column_member in (stored.home, stored.start, stored.end)
    )
    is_sorted = (np.diff(home, prepend=0, append=home_count - 1) >= 0).all() and (start < end).all()
    require_valid(is_sorted and 0 < stored.year < 10_000, "the bills are out of order")
    return Bills(
        home_count=home_count,
        year=stored.year,
        home_index=home,
        start=start,
        end=end,
        amount=_read_numeric_column(reader, stored.amount, stored.count, "f"),
        is_vacant=reader.read_array(stored.vacant, (stored.count,)).astype(bool),
        cost=_read_numeric_column(reader, stored.cost, stored.count, "f") if stored.cost else None,
        change_days=_read_numeric_column(reader, stored.changed, home_count, "f") if stored.changed else None,
        cleaning_counts=stored.account,
        energy=stored.energy,
        is_exporter=reader.read_array(stored.exporters, (home_count,)) > 0 if stored.exporters else None,
    )


def unpack_weather(member: Member, reader: MemberReader, home_count: int, span: tuple[int, int]) -> Weather:
    """Read weather that must cover the days of `span`, which excludes its second day number."""
    stored = reader.read_record(member, StoredWeather)
    station_count = len(stored.stations)
    station_indices = read_index_column(reader, stored.station_of_home, home_count, station_count)
    require_valid(
        stored.first_day <= span[0] and span[1] <= stored.first_day + stored.days,
        "the weather does not span the bills or the study year",
    )
    return Weather(
        stations=stored.stations,
        station_by_home=station_indices,
        first_day=stored.first_day,
        temperatures=reader.read_array(stored.temperatures, (station_count, stored.days)),
        daily_sd=reader.read_array(stored.scatter, (station_count,)),
        normal_temperatures=reader.read_array(stored.normal, (station_count, 365)) if stored.normal else None,
        normal_description=stored.normal_basis,
    )


def unpack_bill_weather(member: Member, reader: MemberReader, bills: Bills | None) -> Weather:
    require_valid(bills is not None, "it has weather but no bills")
    assert bills is not None
    year_start, year_end = get_year_boundaries(bills.year)
    span = int(bills.start.min(initial=year_start)), int(bills.end.max(initial=year_end))
    return unpack_weather(member, reader, bills.home_count, span)
