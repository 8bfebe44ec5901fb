"""Serialisation of a dataset's monthly sales as a member of a project file."""

from recs_desktop.core.calendar import get_year_boundaries
from recs_desktop.core.record import Record
from recs_desktop.project.file.billing import pack_weather, read_index_column, unpack_weather
from recs_desktop.project.file.members import MemberReader, MemberWriter, require_valid
from recs_desktop.project.file.records import Member
from recs_desktop.schema.sales import Sales


class StoredSales(Record, frozen=True):
    """The stored form of `Sales`, with the same field names."""

    source: str
    is_shipped: bool
    year: int
    first_month: int
    area_count: int
    month_count: int
    amounts: Member
    weather: Member
    area_weights: Member
    region_by_area: Member
    region_by_home: Member
    regions: tuple[str, ...]


def pack_sales(sales: Sales, writer: MemberWriter) -> Member:
    stored = StoredSales(
        source=sales.source,
        is_shipped=sales.is_shipped,
        year=sales.year,
        first_month=sales.first_month,
        area_count=sales.amounts.shape[0],
        month_count=sales.amounts.shape[1],
        amounts=writer.write_array(sales.amounts),
        weather=pack_weather(sales.weather, writer),
        area_weights=writer.write_array(sales.area_weights),
        region_by_area=writer.write_column(sales.region_by_area),
        region_by_home=writer.write_column(sales.region_by_home),
        regions=sales.regions,
    )
    return writer.write_record(stored, "sales")


def unpack_sales(member: Member, reader: MemberReader, home_count: int) -> Sales:
    stored = reader.read_record(member, StoredSales)
    area_count, region_count = stored.area_count, len(stored.regions)
    require_valid(0 < stored.year < 10_000 and stored.month_count >= 12, "the sales have invalid dates")
    sales = Sales(
        source=stored.source,
        is_shipped=stored.is_shipped,
        year=stored.year,
        first_month=stored.first_month,
        amounts=reader.read_array(stored.amounts, (area_count, stored.month_count)),
        weather=unpack_weather(stored.weather, reader, area_count, get_year_boundaries(stored.year)),
        area_weights=reader.read_array(stored.area_weights, (area_count,)),
        region_by_area=read_index_column(reader, stored.region_by_area, area_count, region_count),
        region_by_home=read_index_column(reader, stored.region_by_home, home_count, region_count),
        regions=stored.regions,
    )
    days, boundaries = sales.weather.days, sales.month_boundaries
    require_valid(
        days[0] <= boundaries[0] and boundaries[-1] <= days[-1] + 1, "the weather does not span the sales"
    )
    return sales
