"""Simulated hourly reads of three homes, over an autumn in which the clocks go back."""

import numpy as np
import pandas as pd
import pytest

from recs_desktop import study
from recs_desktop.core.calendar import format_dates
from recs_desktop.schema.data_schema import BillsFile, DataSchema
from tests.billing.helpers import assert_energy_balances

ZONE = "America/Denver"
HOMES = pd.DataFrame({"id": ["H-1041", "H-1042", "H-1057"], "x1": [8000.0, 8500, 9500]})
TIMES = pd.date_range("2021-09-01", "2021-12-05", freq="h", tz=ZONE, inclusive="left")
READS = pd.concat([pd.DataFrame({"id": home_id, "time": TIMES}) for home_id in HOMES.id], ignore_index=True)
READS["kwh"] = np.random.default_rng(0).gamma(3, 0.33, len(READS)).round(3)
LOCAL = READS.time.dt.tz_localize(None)
DAILY = READS.groupby(["id", LOCAL.dt.strftime("%Y-%m-%d").rename("date")]).kwh.sum()


def load_reads(reads, homes=HOMES, **settings):
    """Load `reads`, a path or a frame. `settings` are fields of `BillsFile`."""
    if isinstance(reads, pd.DataFrame):
        return study.load(homes, DataSchema(bills=BillsFile(**settings)), frames={"bills": reads})
    return study.load(homes, DataSchema(bills=BillsFile(str(reads), **settings)))


def assert_same_days(data):
    (dataset,) = data.datasets
    assert_energy_balances(dataset)
    assert list(format_dates(dataset.bills.start)) == list(DAILY.index.get_level_values("date"))
    assert (dataset.bills.days == 1).all()
    assert dataset.bills.amount == pytest.approx(DAILY.to_numpy())


def write_home_files(directory):
    """Write the homes' reads as three utilities would, beside files that hold no reads."""
    directory.mkdir()
    first, second, third = (READS[READS.id == home_id] for home_id in HOMES.id)
    preamble = 'Name,A RESIDENT\nAddress,"1 Any Street, Anytown"\nAccount Number,{}\n'
    rows = (
        f"Electric usage,{time:%Y-%m-%d,%H:00,%H:59},{kwh},${kwh / 5:.2f}\n"
        for time, kwh in zip(first.time, first.kwh, strict=True)
    )
    header = "Service,Service 1\n\nTYPE,DATE,START TIME,END TIME,USAGE (kWh),COST,NOTES\n"
    (directory / f"{HOMES.id[0]}.csv").write_text(preamble.format(7) + header + "".join(rows), "utf-8-sig")
    rows = (
        f'"0551","{time:%m/%d/%Y}","{time:%I:%M %p}","60","{1000 * kwh:.0f}","","{1000 * kwh:.0f}"\n'
        for time, kwh in zip(second.time, second.kwh, strict=True)
    )
    header = "Resource,Electric\nUOM,Wh\nMeter Number,Date,Start Time,Duration,Consumption,Generation,Net\n"
    (directory / "download.csv").write_text(preamble.format(HOMES.id[1]) + header + "".join(rows))
    DAILY[third.id.iloc[0]].reset_index().to_excel(directory / f"usage_{HOMES.id[2]}_2021.xlsx", index=False)
    (directory / "README.txt").write_text("Reads for the pilot.\n")
    HOMES.to_csv(directory / "homes.csv", index=False)
    return directory
