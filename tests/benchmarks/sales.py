"""What monthly sales add on real data: `python -m tests.benchmarks.sales [recs] [rbsa]`."""

import os
import sys
from pathlib import Path

import msgspec

from recs_desktop import api
from tests.benchmarks.measuring import print_table
from tests.benchmarks.rbsa import THERMAL_END_USES, YEAR, read_rbsa

RECS_FILES = {2015: "recs2015_public_v4.csv.gz", 2020: "recs2020_public_v5.csv.gz"}


def format_interval(row, scale):
    margin = (row["upper_95"] - row["lower_95"]) / 2 / row["estimate"]
    estimate, lower, upper = (row[key] / scale for key in ("estimate", "lower_95", "upper_95"))
    return f"{estimate:,.0f} ({lower:,.0f} to {upper:,.0f}, ±{margin:.1%})"


def measure_recs():
    rows = []
    for year, file_name in RECS_FILES.items():
        for sales in (None, "none"):
            fitted = api.fit(Path(os.environ["RECS_SHARED"], "data", file_name), models="IV", sales=sales)
            for fuel, scale in (("Electricity", 1e9), ("Natural gas", 1e9)):
                totals = fitted.table("national", fuel).query("method == 'IV'").set_index("label")
                row = {
                    "Survey": year,
                    "Fuel": fuel,
                    "Sales": sales or "EIA",
                    "Rating": fitted.trust(fuel).level,
                }
                for label in ("Space heating", "Air conditioning"):
                    row[label] = format_interval(totals.loc[label], scale) if label in totals.index else ""
                row["Left-out months inside"] = ""
                if not sales:
                    regions = fitted.table("sales_regions", fuel)
                    row["Left-out months inside"] = (
                        f"{regions['months_inside'].sum()} of {regions['months'].sum()}"
                    )
                rows.append(row)
    print_table("RECS, in billion kWh and trillion Btu", list(rows[0]), [row.values() for row in rows])


def measure_rbsa():
    """Each home has only its annual total, and the sales are the homes' monthly sums."""
    rows = []
    for half in ("", "training", "test"):
        survey = read_rbsa(half)
        bills = survey.build_bills("monthly")
        sales = (
            (bills.groupby("start")["kwh"].mean() * len(survey.homes))
            .rename_axis("date")
            .reset_index(name="amount")
        )
        schema = survey.build_schema("annual")
        group = {"label": "Heating and cooling", "end_uses": [f"x{index + 1}" for index in THERMAL_END_USES]}
        layout = msgspec.to_builtins(schema)
        layout["fuels"][0]["groups"] = [group]
        for options in ({}, {"sales": sales, "weather": survey.weather, "year": YEAR}):
            fitted = api.fit(survey.homes, spec={"layout": layout}, models="IV", **options)
            totals = fitted.table("groups").query("method == 'IV'").set_index("label").loc[group["label"]]
            rows.append(
                {
                    "Homes": half or "all",
                    "Sales": "yes" if options else "no",
                    "Metered, MWh": f"{survey.metered_thermal.sum() / 1e3:,.0f}",
                    "Estimate": format_interval(totals, 1e3),
                    "Calibration SE": f"{totals['se_calibration'] / 1e3:.1f}",
                    "Sampling SE": f"{totals['se_sampling'] / 1e3:.1f}",
                    "Rating": fitted.trust().level,
                }
            )
    print_table("RBSA, heating and cooling in MWh", list(rows[0]), [row.values() for row in rows])


if __name__ == "__main__":
    for part in sys.argv[1:] or ("recs", "rbsa"):
        {"recs": measure_recs, "rbsa": measure_rbsa}[part]()
