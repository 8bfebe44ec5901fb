import numpy as np
import pytest

from recs_desktop.export.directory import write_results
from recs_desktop.export.report.contents import build_report
from recs_desktop.project.comparison import build_change_table
from recs_desktop.project.file.archive import open_project, save_project
from recs_desktop.project.project import Project, SavedRun
from recs_desktop.reporting.disclosure.cross_run import ReleaseExtent, compute_release_extents
from recs_desktop.reporting.disclosure.release import CROSS_RUN_NOTE, suppress_comparison
from recs_desktop.specification import Reporting
from tests.export.selections import select_all_sections
from tests.reporting.disclosure.recovery import extract_numbers, is_derivable_from_pair
from tests.studies import build_result_table, fit_study, simulate_small_frame


@pytest.fixture(scope="module")
def frame():
    frame = simulate_small_frame().reset_index(drop=True)
    return frame.assign(half=frame.index >= 150, nearly=frame.index >= 151, third=frame.index % 3)


def fit_by(frame, *columns):
    return fit_study(frame, reporting=Reporting(tuple((column,) for column in columns)))


def test_runs_that_disclose_nothing_together_release_everything(frame):
    single_owner = frame.assign(x1=[900.0, *[0.0] * 299], official_x1=0.0)
    pairs = [
        (fit_by(frame), fit_by(frame, "half")),
        (fit_by(frame, "third"), fit_by(frame, "half")),
        (fit_by(frame), fit_by(frame[:200])),
        (fit_by(single_owner, "half"), fit_by(single_owner, "half")),
    ]
    assert [compute_release_extents(pair) for pair in pairs] == [[ReleaseExtent.ALL] * 2] * len(pairs)


def test_an_earlier_run_is_suppressed_for_a_later_one(frame):
    edited = frame.assign(y=frame["y"].mask(frame.index == 5, 9000))
    assert compute_release_extents([fit_by(frame, "nearly"), fit_by(frame, "half")]) == [
        ReleaseExtent.NATIONAL,
        ReleaseExtent.ALL,
    ]
    assert compute_release_extents([fit_by(frame), fit_by(edited)]) == [ReleaseExtent.NONE, ReleaseExtent.ALL]


def test_a_home_dropped_between_two_runs_does_not_follow_from_their_copy(frame, tmp_path):
    runs = (SavedRun(fit_by(frame, "half"), "Before"), SavedRun(fit_by(frame[1:], "half"), "After"))
    secrets = frame["NWEIGHT"][0] * np.array([frame["y"][0], 1])
    is_derivable = {}
    for household_data in (True, False):
        path = tmp_path / str(household_data) / "study.recs"
        save_project(Project(None, runs[1].run.specification, runs), path, household_data=household_data)
        is_derivable[household_data] = [
            is_derivable_from_pair(extract_numbers(path.parent), secret) for secret in secrets
        ]
    assert is_derivable == {True: [True, True], False: [False, False]}
    before, after = (saved.run for saved in open_project(path).runs)
    assert build_result_table(before, "national").all_notes == (CROSS_RUN_NOTE,)
    assert build_result_table(before, "parameters").data["mean"].notna().all()
    assert build_result_table(after, "national").data["estimate"].notna().all()
    assert write_results(before, tmp_path / "out") == []
    assert build_report(select_all_sections(before)).elements


def test_a_comparison_is_saved_without_a_single_owner(frame):
    single_owner = frame.assign(x1=[900.0, *[0.0] * 299], official_x1=0.0)
    first, second = SavedRun(fit_by(single_owner), "First"), SavedRun(fit_by(single_owner), "Second")
    comparison = suppress_comparison(
        build_change_table(first, second, "Electricity"), (first.run, second.run), "Electricity"
    )
    assert comparison.data[["first", "second", "change"]].isna().sum().tolist() == [2, 2, 2]
