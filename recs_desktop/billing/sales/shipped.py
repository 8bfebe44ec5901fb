"""EIA's monthly residential sales by state, and the regions of RECS, which are bundled in resources/sales."""

from functools import cache

import pandas as pd

from recs_desktop.core.calendar import to_day_number, to_month_number
from recs_desktop.core.files import get_resource_path
from recs_desktop.schema.units import ELECTRICITY, GAS, infer_fuel_from_name

EIA_SOURCE_NAME = "EIA's residential sales by state"
_FILE_NAMES = {ELECTRICITY: "electricity.csv.gz", GAS: "natural_gas.csv.gz"}


@cache
def load_shipped_sales(fuel_name: str) -> pd.DataFrame | None:
    """Return a row for each month since January 1970 and a column for each state, if the fuel has sales."""
    if not (file_name := _FILE_NAMES.get(infer_fuel_from_name(fuel_name))):
        return None
    frame = pd.read_csv(get_resource_path("resources") / "sales" / file_name, index_col="month")
    return frame.set_axis(to_month_number(to_day_number(frame.index.tolist())))


@cache
def load_survey_regions(survey_key: str) -> pd.DataFrame:
    """Return a row for each region of a public survey, with the columns of resources/sales/regions.csv."""
    regions = pd.read_csv(get_resource_path("resources") / "sales" / "regions.csv", dtype={"code": str})
    return regions[regions["survey"] == survey_key]
