from dataclasses import replace

import pytest
from msgspec import structs

from recs_desktop import study
from recs_desktop.core.errors import UserError
from recs_desktop.models.priors import Priors
from recs_desktop.project import staleness
from recs_desktop.project.file.archive import open_project, save_project
from recs_desktop.reporting.registry import TABLE_REGISTRY
from tests.project.projects import build_project
from tests.studies import simulate_small_frame


@pytest.mark.parametrize("change", [{"scheme": "other"}, {"scheme": "other", "replicate_factor": 0.3}])
def test_another_replicate_scheme_makes_a_run_stale(project, change):
    assert staleness.list_changes_since(project, project.latest_run) == []
    loaded_survey = study.load(project.data.path, structs.replace(project.data.layout, **change))
    changed = replace(project, data=loaded_survey)
    assert staleness.list_changes_since(changed, project.latest_run) == ["data"]
    assert staleness.build_preview_specification(changed, project.latest_run) is None


def test_an_edited_prior_is_previewed_by_the_built_in_engine(project):
    specification = structs.replace(
        project.specification,
        priors={"Electricity": Priors({"x1": {"mean": 2.0}})},
        sampling=structs.replace(project.specification.sampling, engine="stan"),
    )
    preview = staleness.build_preview_specification(
        replace(project, specification=specification), project.latest_run
    )
    assert (preview.models, preview.sampling.engine) == (("I", "II"), "builtin")
    assert preview.priors == specification.priors


def test_a_table_that_cannot_be_built_stops_a_copy_for_sharing_but_not_a_save(tmp_path, monkeypatch):
    project = build_project(simulate_small_frame(), tmp_path)
    monkeypatch.setitem(
        TABLE_REGISTRY, "correlations", replace(TABLE_REGISTRY["correlations"], build=lambda _: 1 / 0)
    )
    with pytest.raises(UserError, match="would lack “Correlations”"):
        save_project(project, tmp_path / "copy.recs", household_data=False)
    assert not (tmp_path / "copy.recs").exists()
    save_project(project, tmp_path / "full.recs")
    assert open_project(tmp_path / "full.recs").runs
