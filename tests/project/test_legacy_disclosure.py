"""Runs saved without disclosure declarations. The texts here have the wording of version 0.2."""

from dataclasses import replace

import pandas as pd
import pytest
from msgspec import structs

from recs_desktop.project.file import records
from recs_desktop.project.file.archive import open_project, save_project
from recs_desktop.project.project import Project, SavedRun
from recs_desktop.reporting.disclosure.release import get_released_table
from recs_desktop.reporting.registry import TABLE_REGISTRY
from recs_desktop.reporting.results.table_spec import TableContext
from recs_desktop.schema.data_schema import DataSchema, EndUse, Fuel
from recs_desktop.tables.table import Column, create_table
from tests.studies import fit_study, simulate_small_frame

FUEL = "Electricity"
LABELS = ("Heating", "Water heating", "Cooling", "Lighting", "Other")
RELEASED_TEXT = "Water heating has a β of 1.25. The bills say little of heating."
CONVERGENCE_MESSAGE = "Model II did not converge. β: Heating has only 137 effective draws (needed above 400)."


@pytest.fixture(scope="module")
def run():
    """One home has heating, and no text is declared."""
    frame = simulate_small_frame(120).assign(x1=0.0)
    frame.loc[frame.index[7], "x1"] = 7777.7
    end_uses = tuple(EndUse(f"x{number}", label) for number, label in enumerate(LABELS, 1))
    run = fit_study(frame, schema=DataSchema(fuels=(Fuel(bill="y", end_uses=end_uses),)))
    table = create_table(
        "Likelihood-ratio tests, Model II",
        pd.DataFrame({"nested": ["β of Heating at 1", "β of Water heating at 1"], "p": [0.1, 0.2]}),
        (Column("nested", "Nested in it"), Column("p", "p", 4)),
        f"It puts heating at 7,777.7 kWh. {RELEASED_TEXT}",
    )
    record = run.provenance.fuels[FUEL]
    models = {"II": structs.replace(record.models["II"], converged=False, verdict=CONVERGENCE_MESSAGE)}
    provenance = structs.replace(run.provenance, fuels={FUEL: structs.replace(record, models=models)})
    return replace(run, provenance=provenance, tables={(FUEL, "likelihood_ratio", (("model", "II"),)): table})


def save_and_release(run, path):
    save_project(Project(None, run.specification, (SavedRun(run, "Run 1"),)), path)
    context = TableContext(open_project(path).latest_run, FUEL)
    return get_released_table(TABLE_REGISTRY["likelihood_ratio"], context)


def test_an_older_runs_rows_and_sentences_are_suppressed_by_their_labels(run, tmp_path, monkeypatch):
    stored_run_type = records.StoredRun
    with monkeypatch.context() as patch:
        patch.setattr(records, "StoredRun", lambda *fields, has_declarations: stored_run_type(*fields))
        save_project(Project(None, run.specification, (SavedRun(run, "Run 1"),)), tmp_path / "old.recs")
    # The inferred declarations must also survive a save by this version.
    table = save_and_release(open_project(tmp_path / "old.recs").latest_run, tmp_path / "new.recs")
    assert table.data["p"].isna().tolist() == [True, False]
    assert table.notes[0] == f"A sentence with figures on Heating is withheld. {RELEASED_TEXT}"
    assert table.warnings[-1] == "Model II did not converge. A sentence with figures on Heating is withheld."


def test_the_text_of_a_current_run_is_never_searched(run, tmp_path):
    table = save_and_release(run, tmp_path / "new.recs")
    assert table.data["p"].notna().all()
    assert "7,777.7" in table.notes[0]
