"""NOAA's monthly mean temperatures by state (nClimDiv), which are bundled in resources/weather."""

from functools import cache

import pandas as pd

from recs_desktop.billing.weather.records import StationRecord
from recs_desktop.core.arrays import FloatArray
from recs_desktop.core.calendar import get_year_boundaries, to_day_number, to_month_number
from recs_desktop.core.files import get_resource_path

NOAA_SOURCE_NAME = "NOAA's monthly state temperatures (nClimDiv)"
NORMAL_YEARS = (1991, 2020)
SUBSTITUTE_STATES = {"DC": "MD"}
"""NOAA's table lacks the District of Columbia."""

_STATES = """AL Alabama, AK Alaska, AZ Arizona, AR Arkansas, CA California, CO Colorado, CT Connecticut,
DE Delaware, DC District of Columbia, DC Washington DC, FL Florida, GA Georgia, HI Hawaii, ID Idaho,
IL Illinois, IN Indiana, IA Iowa, KS Kansas, KY Kentucky, LA Louisiana, ME Maine, MD Maryland,
MA Massachusetts, MI Michigan, MN Minnesota, MS Mississippi, MO Missouri, MT Montana, NE Nebraska, NV Nevada,
NH New Hampshire, NJ New Jersey, NM New Mexico, NY New York, NC North Carolina, ND North Dakota, OH Ohio,
OK Oklahoma, OR Oregon, PA Pennsylvania, RI Rhode Island, SC South Carolina, SD South Dakota, TN Tennessee,
TX Texas, UT Utah, VT Vermont, VA Virginia, WA Washington, WV West Virginia, WI Wisconsin, WY Wyoming"""


def _normalize_state_name(text: str) -> str:
    return "".join(filter(str.isalpha, text.casefold()))


_CODES = {
    _normalize_state_name(spelling): entry[:2]
    for entry in map(str.strip, _STATES.split(","))
    for spelling in (entry[:2], entry[3:])
}


def parse_state_code(text: str) -> str:
    """Return the postal code of a state from its code or name, or "" for any other text."""
    return _CODES.get(_normalize_state_name(text), "")


@cache
def _load_state_temperatures() -> pd.DataFrame:
    return pd.read_csv(
        get_resource_path("resources") / "weather" / "state_temperatures.csv.gz", index_col="month"
    )


@cache
def load_state_record(code: str) -> StationRecord:
    means = _load_state_temperatures()[SUBSTITUTE_STATES.get(code, code)].dropna()
    return StationRecord.from_monthly_means(
        int(to_month_number(to_day_number(means.index[0]))), means.to_numpy()
    )


def compute_state_normals(code: str) -> FloatArray:
    """Return the state's monthly means over `NORMAL_YEARS` in °F, shape (12,), from January."""
    start = get_year_boundaries(NORMAL_YEARS[0])[0]
    end = get_year_boundaries(NORMAL_YEARS[1])[1]
    return load_state_record(code).compute_monthly_means(start, end)[0]
