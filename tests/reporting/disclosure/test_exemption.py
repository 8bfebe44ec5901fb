from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from msgspec import structs

from recs_desktop import study
from recs_desktop.io.public import digests
from recs_desktop.io.reading import read_raw_table
from recs_desktop.project.file.archive import open_project, save_project
from recs_desktop.project.project import Project, SavedRun
from recs_desktop.reporting.disclosure.exemption import is_public_source
from recs_desktop.reporting.disclosure.release import iter_released_tables, requires_suppression
from recs_desktop.schema.data_schema import DataSchema, Join
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.specification import Reporting, Specification
from tests.studies import FAST_SAMPLING, build_result_table


@pytest.fixture
def public_frame(monkeypatch):
    """A simulated file with the columns that identify RECS 2020, registered as the public one."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "DOEID": np.arange(40),
            "NWEIGHT": rng.uniform(1000, 9000, 40).round(3),
            "BA_climate": rng.choice(["Cold", "Marine"], 40),
            "KWH": np.append(rng.uniform(3000, 20000, 39).round(2), np.nan),
        }
    )
    registered = {"recs2020": digests.compute_row_digests(frame)}
    monkeypatch.setattr(digests, "load_public_digests", lambda: registered)
    return frame


def is_exempt(data, schema=None):
    schema = schema or DataSchema(id="DOEID")
    return is_public_source(read_raw_table(data, schema), schema)


def test_a_public_file_is_exempt_in_any_order_format_and_selection_of_rows(public_frame, tmp_path):
    public_frame.to_csv(tmp_path / "homes.csv", index=False, na_rep=".")
    assert is_exempt(tmp_path / "homes.csv")
    assert is_exempt(public_frame.iloc[::-2, ::-1].rename(columns=str.lower))


def test_a_file_that_only_resembles_a_public_one_is_not_exempt(public_frame):
    edited = public_frame.assign(KWH=public_frame["KWH"].mask(public_frame.index == 7, 4321.0))
    assert not is_exempt(edited)
    assert not is_exempt(public_frame.assign(KWH=public_frame["KWH"].to_numpy()[::-1]))
    assert not is_exempt(public_frame.assign(income=1.0))
    assert not is_exempt(pd.concat([public_frame[:20], edited[7:8].assign(DOEID=99)]))


def test_joined_attached_or_typed_in_data_ends_the_exemption(public_frame, tmp_path):
    public_frame[["DOEID"]].assign(metered=5.0).to_csv(tmp_path / "meters.csv", index=False)
    assert not is_exempt(public_frame, DataSchema(id="DOEID", joins=(Join(str(tmp_path / "meters.csv")),)))
    assert not is_exempt(public_frame, DataSchema(id="DOEID", derived={"y": "5120 if DOEID == 17 else KWH"}))
    assert is_exempt(public_frame, DataSchema(id="DOEID", derived={"y": "KWH * 2"}))
    with_bills = replace(
        read_raw_table(public_frame), attached={"bills": RawTable("bills.csv", pd.DataFrame())}
    )
    assert not is_public_source(with_bills, DataSchema(id="DOEID"))


def test_a_real_public_file_loses_no_cell_after_saving_unless_the_run_is_applied(shared, tmp_path):
    data = study.load(shared / "data" / "recs2015_mountain.csv.gz")
    reporting = Reporting((("TYPEHUQ",),))
    specification = Specification(("I",), sampling=FAST_SAMPLING, layout=data.layout, reporting=reporting)
    run = study.run_study(data.datasets[:1], specification)
    save_project(Project(data, run.specification, (SavedRun(run, "Run 1"),)), tmp_path / "study.recs")
    run = open_project(tmp_path / "study.recs").runs[0].run
    breakdown = next(iter_released_tables(run, (), ["breakdown"])).table.data
    assert breakdown["cases"].isin([1, 2]).any()
    pd.testing.assert_frame_equal(breakdown, build_result_table(run, "breakdown").data)
    assert requires_suppression(
        replace(run, provenance=structs.replace(run.provenance, applied_from="other"))
    )
