import io

import pyarrow.parquet as pq
import pytest

from recs_desktop.core.errors import UserError
from recs_desktop.project.comparison import build_input_differences_table
from recs_desktop.project.file.archive import open_project, save_project
from recs_desktop.project.locking import describe_lock_compliance, lock_specification
from recs_desktop.project.project import Project
from recs_desktop.reporting.disclosure.release import iter_released_tables
from recs_desktop.reporting.registry import (
    TABLE_REGISTRY,
    get_option_choices,
    is_table_available,
    iter_exported_tables,
)
from recs_desktop.reporting.results.table_spec import Section, TableContext
from recs_desktop.schema.data_schema import DataSchema, Filter, Join
from recs_desktop.specification import Reporting
from tests.project.projects import assert_deep_equal, build_project, fit_run, read_members
from tests.studies import build_result_table, simulate_small_frame

MARKER_VALUES = {
    "bill": "48213.7",
    "ID": "7700123",
    "dropped bill": "91827.3",
    "dropped ID": "7700456",
    "street": "Quince",
}


def read_all_text(path):
    texts = []
    for name, content in read_members(path).items():
        is_parquet = name.endswith(".parquet")
        texts.append(
            str(pq.read_table(io.BytesIO(content)).to_pydict()) if is_parquet else content.decode("latin-1")
        )
    return "\n".join(texts)


def test_a_copy_for_sharing_holds_no_marker_value_and_no_directory(tmp_path):
    frame = simulate_small_frame().assign(
        address=lambda f: [f"{index} High Street" for index in range(len(f))]
    )
    frame.loc[frame.index[:3], "y"] = [48213.7, 91827.3, 9000]
    frame.loc[frame.index[:3], "DOEID"] = [7700123, 7700001, 7700456]
    frame.loc[frame.index[3], "address"] = "1 Quince Lane"
    frame[["DOEID", "x1"]].to_csv(tmp_path / "more.csv", index=False)
    filters = (
        Filter("y", "<", ("91827.3",)),
        Filter("doeid", "is not", ("7700456",)),
        Filter("address", "is not", ("1 Quince Lane",)),
        Filter("TYPEHUQ", "is not", ("1",)),
    )
    frame.loc[frame.index[0], "TYPEHUQ"] = 2
    schema = DataSchema(id="DOEID", joins=(Join(str(tmp_path / "more.csv")),), filters=filters)
    project = build_project(frame.drop(columns="x1"), tmp_path, schema)
    project = lock_specification(project, project.latest_run.specification)
    list(iter_exported_tables(project.latest_run, extra_keys=TABLE_REGISTRY))
    save_project(project, tmp_path / "full.recs")
    save_project(project, tmp_path / "shared.recs", household_data=False)

    full = read_all_text(tmp_path / "full.recs")
    shared = read_all_text(tmp_path / "shared.recs")
    assert_deep_equal(project, open_project(tmp_path / "full.recs"))
    for label, value in (MARKER_VALUES | {"directory": tmp_path.name}).items():
        assert value in full, label
        assert value not in shared, label
    assert "TYPEHUQ is not 1" in shared
    assert {name.split("/")[0] for name in read_members(tmp_path / "shared.recs")} == {
        "format.json",
        "project.json",
        "runs",
        "tables",
    }
    copy = open_project(tmp_path / "shared.recs")
    assert describe_lock_compliance(copy.lock, copy.latest_run) == describe_lock_compliance(
        project.lock, project.latest_run
    )


def test_the_copy_exports_the_same_tables_and_can_be_shared_again(project, tmp_path):
    save_project(project, tmp_path / "once.recs", household_data=False)
    save_project(open_project(tmp_path / "once.recs"), tmp_path / "twice.recs", household_data=False)
    copy = open_project(tmp_path / "twice.recs")
    assert copy.data is None
    assert not copy.latest_run.calibrations
    before, after = (
        {export.name: export.table for export in iter_released_tables(candidate.latest_run)}
        for candidate in (project, copy)
    )
    assert_deep_equal(before, {name: after[name] for name in before})
    assert build_input_differences_table(project.runs[0], copy.runs[0]).data.empty
    with pytest.raises(UserError, match="needs the household data"):
        build_result_table(copy.latest_run, "homes")


def test_the_copys_choices_keep_their_labels(project, tmp_path):
    list(iter_exported_tables(project.latest_run, Section))
    save_project(project, tmp_path / "copy.recs", household_data=False)
    run = open_project(tmp_path / "copy.recs").latest_run
    context = TableContext(run, next(iter(run.provenance.fuels)))
    choices = {
        (table_spec.key, option.key): get_option_choices(table_spec, option, context)
        for table_spec in TABLE_REGISTRY.values()
        if is_table_available(table_spec, context)
        for option in table_spec.options
    }
    assert all(choices.values())
    assert choices["breakdown_table", "measure"]["user_average"] == "Average per home that has it"


def test_the_copy_has_the_checks_that_were_asked_for(project, tmp_path):
    run = fit_run(project.data, reporting=Reporting(checks=True))
    save_project(Project.from_run(project.data, run), tmp_path / "copy.recs", household_data=False)
    checks = [
        export.name
        for export in iter_exported_tables(open_project(tmp_path / "copy.recs").latest_run, [Section.CHECKS])
    ]
    assert checks
    assert set(checks) == {export.name for export in iter_exported_tables(run, [Section.CHECKS])}
