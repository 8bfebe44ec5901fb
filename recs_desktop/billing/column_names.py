"""Recognising roles, units and months in the column names of bills and weather files."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from recs_desktop.io.dates import MONTH_BY_NAME, VALID_YEARS, parse_year
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.schema.units import GAS, PROPANE, get_heat_content, infer_fuel_from_name, normalize_unit

FROM_BILLS_SUFFIX = " from bills"
"""The suffix of a column that is computed from dated bills, and so is in no file."""

NO_COLUMN = "(none)"
"""The value of a setting that prevents a column with a default name from taking the role."""

READS_AUDIT_COLUMNS = ("coverage", "repeated", "conflicting")
"""Columns of imported reads: the share of each day that has reads, and the energy of the reads that were left
out as duplicates and by averaging."""

MIN_MONTH_COLUMNS = 3

_SCALE = re.compile(r"(?i)00|hundred|thousand|million|\buk\b|imperial")
_OTHER_UNIT = re.compile(r"(?i)[kmgt]?(wh?|va|varh?|j|cal)|kg|lbs?|tonnes?|tons?|cords?")
_COST = re.compile(
    r"(?i)cost|charge[sd]?\b|price|dol|usd|\b(paid|due|spend|cad|aud|nzd|eur|euros?|gbp|chf|cents|pence)\b|[$£€¥]"
)

# The names for each role, most likely first, as `normalize_label` returns them.
DEFAULT_COLUMN_NAMES = {
    "id": "doeid id home homeid household householdid hhid house houseid bldgid buildingid premise premiseid "
    "account accountid accountnumber customer customerid site siteid",
    "start": "start startdate from fromdate datefrom begin begindate periodstart billstart billstartdate "
    "billingstart servicestart servicefrom previousreaddate priorreaddate servicestartdate periodstartdate "
    "billingstartdate billingperiodstart intervalstart startdatetime starttimestamp",
    "end": "end enddate to todate dateto until through periodend billend billenddate billingend serviceend "
    "serviceto serviceenddate periodenddate billingenddate billingperiodend intervalend enddatetime "
    "endtimestamp readdate currentreaddate meterreaddate dateread readingdate deliverydate usagedate "
    "billdate date read datetime timestamp",
    "delivery": "deliverydate datedelivered",
    "hour": "hour hr hourofday hourending hourbeginning",
    "meter": "meter meterid meternumber meterno meternum meterserial meterserialnumber metername "
    "servicepoint servicepointid mpan mprn nmi",
    "tariff": "tariff tariffname tarifftype rate ratename ratetype rateperiod tou touperiod timeofuse "
    "tier band",
    "direction": "direction flow flowdirection importexport",
    "month": "month yearmonth billmonth billingmonth period",
    "year": "year",
    "day": "day",
    "days": "days billdays billingdays daysbilled numberofdays servicedays",
    "amount": "usage consumption usagequantity totalusage billedusage energyusage energyuse "
    "energyconsumption totalconsumption consumed use quantity energy amount value y "
    "delivered import imported",
    "register": "register reading meterreading meterindex",
    "fuel": "fuel fueltype commodity service energysource energytype",
    "unit": "unit units uom unitofmeasure usageunit usageunits",
    "cost": "cost charge charges dollars totalcost",
    "status": "status readtype estimated readstatus readcode estimatedread isestimated estimation "
    "readingtype readquality",
    "vacant": "vacant vacancy",
    "change": "changedate dateofchange change retrofitdate installdate",
    "station": "station stationid weatherstation",
    "state": "state statepostal statename statecode",
    "area": "area region territory zone serviceterritory servicearea district province canton utility",
    "sales": "sales residentialsales totalsales sold",
    "customers": "customers customercount accounts consumers",
    "date": "date day datetime time",
    "mean": "tavgf tavgc tavg tempf tempc temperaturef temperaturec temperature temp tmean meantemp",
    "highest": "tmaxf tmaxc tmax",
    "lowest": "tminf tminc tmin",
}


def normalize_label(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def find_default_column(raw_table: RawTable, role: str) -> str:
    """Return the column with a default name of `role`, ignoring a unit in brackets; "" if there is none."""
    columns = list(reversed(raw_table.frame.columns))
    columns_by_label = {normalize_label(re.sub(r"[(\[].*", "", column)): column for column in columns}
    columns_by_label |= {normalize_label(column): column for column in columns}
    return next(
        (columns_by_label[name] for name in DEFAULT_COLUMN_NAMES[role].split() if name in columns_by_label),
        "",
    )


def resolve_column(raw_table: RawTable, setting: str, *roles: str) -> str:
    """Return the column that `setting` names or, if it is empty, the first default column of `roles`."""
    if setting:
        return "" if setting == NO_COLUMN else setting
    return next(filter(None, (find_default_column(raw_table, role) for role in roles)), "")


def is_known_unit(text: str) -> bool:
    return bool(get_heat_content(text, GAS, {}) or get_heat_content(text, PROPANE, {}))


def strip_unit_gloss(text: str) -> str:
    """Return the unit in a text such as "kWh (thousand Watt-hours)".

    If the unit and its gloss in brackets disagree, the gloss decides. A gloss that may change the unit's
    size, as in "Gallons (UK)", is retained, so that the unit is unknown.
    """
    if not (match := re.fullmatch(r"\s*([^(\[]+?)\s*[(\[](.*)[)\]]\s*", text)):
        return text
    unit, gloss = match.groups()
    if is_known_unit(gloss):
        return unit if normalize_unit(unit) == normalize_unit(gloss) else gloss
    return text if _SCALE.search(gloss) else unit


def parse_heading_unit(heading: str) -> str:
    """Return the unit in a heading such as "Usage (kWh)", or "". The unit may be an unknown one."""
    heading = unicodedata.normalize("NFKC", heading)
    words = re.findall(r"[^\W_]{2,}", re.sub(r"(?<=[a-z]{3})(?=[A-Z])", " ", heading))
    phrases = [
        " ".join(words[start : start + word_count]) for word_count in (3, 2, 1) for start in range(len(words))
    ]
    unit = next(filter(is_known_unit, phrases), "")
    for text in re.findall(r"[(\[]([^)\]]*)", heading):
        if is_known_unit(text):
            return text
        if _OTHER_UNIT.fullmatch(text) or (unit and _SCALE.search(text)):
            return text if unit in text else f"{unit} ({text})"
    return unit


def is_cost_name(heading: str) -> bool:
    return bool(_COST.search(heading.replace("_", " ")))


class MonthHeading(NamedTuple):
    month: int
    """From 1 to 12."""
    year: int
    """0 if the heading has none."""
    label: str
    """The heading's other words."""


def _parse_month_heading(heading: str) -> MonthHeading | None:
    """Parse a heading such as kwh_2020_01, Jan-20 or m1. Return None if it names no month."""
    parts = re.findall(r"m3|\d{1,9}|[^\W\d_]+|\$", re.sub(r"[t ]00:00.*", "", heading.casefold()))
    months = [MONTH_BY_NAME[part] for part in parts if part in MONTH_BY_NAME]
    numbers = [part for part in parts if part.isdecimal()]
    words = [part for part in parts if part not in MONTH_BY_NAME and not part.isdecimal()]
    # If nothing else in the heading can be the month, m3 means March and not cubic metres.
    if "m3" in words and not months and all(int(number) > 12 for number in numbers):
        words[words.index("m3")] = "m"
        numbers.append("3")
    if len(numbers) == 1 and len(numbers[0]) in (6, 8):
        numbers = list(filter(None, (numbers[0][:4], numbers[0][4:6], numbers[0][6:])))
    years = [int(number) for number in numbers if int(number) in VALID_YEARS]
    other_numbers = [int(number) for number in numbers if int(number) not in VALID_YEARS]
    if len(months) + len(other_numbers) > 1 and years and 1 in other_numbers:
        other_numbers.remove(1)  # The first of the month, as a spreadsheet writes a month.
    if months and len(other_numbers) == 1 and not years:
        years = [parse_year(str(other_numbers.pop()))]
    months += other_numbers
    if len(months) != 1 or len(years) > 1 or not 1 <= months[0] <= 12:
        return None
    return MonthHeading(months[0], sum(years), " ".join(words))


def find_month_headings(raw_table: RawTable) -> dict[str, MonthHeading]:
    """Return the month, year and remaining words of each column that is named after a month.

    At least `MIN_MONTH_COLUMNS` must share their words, which excludes a column such as address_1.
    """
    headings = {name: parsed for name in raw_table.frame.columns if (parsed := _parse_month_heading(name))}
    column_counts = Counter(heading.label for heading in headings.values())
    return {
        name: parsed for name, parsed in headings.items() if column_counts[parsed.label] >= MIN_MONTH_COLUMNS
    }


def find_home_billing_columns(home_table: RawTable) -> set[str]:
    """Return the homes' columns that bills and weather find by name, which a project must store."""
    default_columns = {
        find_default_column(home_table, role) for role in ("station", "state", "area", "change")
    }
    key_columns = {
        home_table.find_column(find_default_column(file, role))
        for file in home_table.attached.values()
        for role in ("id", "station", "area")
    }
    return default_columns | key_columns if home_table.attached else set()


def iter_retained_columns(raw_table: RawTable, assigned_columns: Iterable[str]) -> Iterator[str]:
    """Yield the bills or weather columns that a project stores. Names and addresses are not among them."""
    retained = {
        *map(raw_table.find_column, assigned_columns),
        *(find_default_column(raw_table, role) for role in DEFAULT_COLUMN_NAMES),
    }
    retained |= find_month_headings(raw_table).keys()
    if raw_table.history.reads:
        retained |= set(READS_AUDIT_COLUMNS)
    return (
        name
        for name in raw_table.frame.columns
        if name in retained or parse_heading_unit(name) or infer_fuel_from_name(name)
    )
