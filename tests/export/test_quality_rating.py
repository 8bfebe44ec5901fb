"""Every export includes the quality rating."""

import json

import numpy as np
import openpyxl
import pandas as pd
import pytest

from recs_desktop.export.directory import write_results
from recs_desktop.export.publication import write_publication
from recs_desktop.export.report.contents import build_report
from recs_desktop.export.report.elements import RatingBox
from recs_desktop.models.priors import Priors
from recs_desktop.tables.quality_rating import RATING_LABELS
from tests.diagnostics.surveys import simulate_clean_frame
from tests.export.runs import fit_unconverged_run
from tests.export.selections import ALL_RESULTS, select_all_sections
from tests.studies import fit_study, simulate_small_frame


def fit_clean_survey():
    """Model II describes these homes exactly. The last estimate is a small residual end use."""
    return fit_study(simulate_clean_frame(homes=300, beta=[1] * 6).assign(x7=np.linspace(1, 9, 300)))


def fit_with_conflicting_prior():
    return fit_study(
        simulate_small_frame(), priors={"Electricity": Priors({"x1": {"mean": 6.0, "sd": 0.05}})}
    )


@pytest.mark.parametrize(
    ("fit_run", "level"),
    [
        (fit_with_conflicting_prior, "unsound"),
        (fit_unconverged_run, "unsound"),
        (fit_clean_survey, "sound"),
    ],
)
def test_the_quality_rating_is_in_every_kind_of_export(fit_run, level, tmp_path):
    run = fit_run()
    write_results(
        run,
        tmp_path,
        ALL_RESULTS,
        extra_writers={"publication.xlsx": lambda path: write_publication(run, path)},
    )
    assert json.loads((tmp_path / "run.json").read_bytes())["trust"]["level"] == level
    for path in tmp_path.glob("*.csv"):
        assert set(pd.read_csv(path)["trust"]) == {level}, path.name
    for name in ("results.xlsx", "publication.xlsx"):
        for sheet in openpyxl.load_workbook(tmp_path / name, read_only=True):
            assert any(
                (cell.value or "").startswith(f"Quality rating: {RATING_LABELS[level]}") for cell in sheet[3]
            ), sheet.title
    assert [
        element.level
        for element in build_report(select_all_sections(run), checks=False).elements[:3]
        if isinstance(element, RatingBox)
    ] == [level]
