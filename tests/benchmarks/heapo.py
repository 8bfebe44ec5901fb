"""The 774 Swiss homes of HEAPO as a survey of daily reads. They have heat pumps, and no metered end uses."""

import os
from pathlib import Path

import msgspec
import pandas as pd

from recs_desktop import study
from recs_desktop.schema.data_schema import DataSchema

YEAR = 2023
LABEL_BY_KIND = {
    "heat_pump": "Heat pump heating",
    "water_heating": "Water heating",
    "refrigerators": "Refrigerators",
    "lighting": "Lighting",
}


def read_heapo():
    """Return the frames of homes, reads and weather. The reads are the imports from the grid."""
    directory = Path(os.environ["RECS_SHARED"], "data", "heapo")
    homes = pd.read_csv(directory / "homes.csv", usecols=["id", "station"])
    reads = pd.read_csv(directory / "daily.csv.gz", usecols=["id", "date", "kwh"], parse_dates=["date"])
    return homes, reads, pd.read_csv(directory / "weather.csv.gz")


def load_heapo(homes, reads, weather):
    """Load the frames as a survey in which every home has the same estimates, from unit consumptions."""
    end_uses = [
        {"column": kind, "label": label, "typical": {"kind": kind}} for kind, label in LABEL_BY_KIND.items()
    ]
    fuel = {"name": "Electricity", "unit": "kWh", "end_uses": end_uses}
    schema = msgspec.convert({"id": "id", "fuels": [fuel], "bills": {"year": YEAR}}, DataSchema)
    return study.load(homes, schema, frames={"bills": reads, "weather": weather})
