"""The tables that need bills, meters, solar homes or costs, which the planted surveys lack."""

from dataclasses import replace

import numpy as np
import pytest

from recs_desktop.datasets.simulated.daily import simulate_daily
from recs_desktop.export.report.contents import build_report
from recs_desktop.export.report.elements import ReportTable
from recs_desktop.inference.fit import SamplingSettings
from recs_desktop.preprocessing.building import build_datasets
from recs_desktop.preprocessing.setup.proposal import propose_schema
from recs_desktop.reporting.disclosure.release import iter_released_tables
from recs_desktop.reporting.registry import iter_exported_tables
from recs_desktop.specification import Specification
from tests.export.selections import select_all_sections
from tests.studies import run_unchecked_study

RARE_END_USE = "x5"


@pytest.fixture(scope="module")
def run():
    """One home has the fifth end use, and two have solar."""
    simulated = simulate_daily(
        60,
        year_count=2,
        treated_share=0.3,
        mean_saving=0.1,
        metered_count=20,
        missing_share=0,
        replicate_count=0,
    )
    frame = simulated.raw_table.frame
    is_first_home = np.arange(60) == 0
    frame = frame.assign(
        **{RARE_END_USE: is_first_home * 777.7}, generation=(np.arange(60) >= 58) * 3000.0, cost=900.0
    )
    raw_table = replace(
        simulated.raw_table, frame=frame.drop(columns=frame.filter(regex=f"_{RARE_END_USE}$").columns)
    )
    schema = propose_schema(raw_table, simulated.schema)
    specification = Specification(("V",), sampling=SamplingSettings(chains=2, draws=100), layout=schema)
    return run_unchecked_study(build_datasets(raw_table, schema), specification)


def test_no_table_has_a_figure_of_the_single_owner_or_the_two_solar_homes(run):
    def list_disclosing_tables(tables):
        names = set()
        for exported in (exported for exported in tables if exported.name != "priors"):
            query = (
                f"end_use == '{RARE_END_USE}'"
                if "end_use" in exported.table.data
                else "cases == 2" * (exported.name == "solar")
            )
            if query and exported.table.data.query(query).select_dtypes("float").notna().any(axis=None):
                names.add(exported.name)
        return names

    assert list_disclosing_tables(iter_exported_tables(run)) >= {
        "monthly",
        "monthly_chart",
        "costs",
        "emissions",
        "appliances",
        "solar",
    }
    assert list_disclosing_tables(iter_released_tables(run)) == set()


def test_the_report_has_the_months_the_appliances_and_the_costs(run):
    captions = " ".join(
        element.caption
        for element in build_report(select_all_sections(run), checks=False).elements
        if isinstance(element, ReportTable)
    )
    for words in ("by end use and month", "saved", "saturation", "cost and emissions", "generation"):
        assert words in captions
