import dataclasses
import tomllib

import msgspec
import numpy as np
import pytest
from msgspec.structs import replace

from recs_desktop import study
from recs_desktop.core.errors import UserError
from recs_desktop.datasets.simulated.annual import simulate_survey
from recs_desktop.io.reading import read_raw_table
from recs_desktop.preprocessing.building import build_datasets, prepare_table
from recs_desktop.preprocessing.setup.proposal import propose_schema
from recs_desktop.schema.data_schema import Correction, Filter
from recs_desktop.schema.fuel_dataset import HomeStatus
from recs_desktop.specification import Specification
from recs_desktop.validation.suspected_errors import SuspectedErrorsDetected
from tests.benchmarks.data_errors import find_stopped_clean_surveys

CLEAN = simulate_survey(
    600, seed=4, end_use_count=8, division_count=4, replicate_count=0, includes_truth=False
)
ESTIMATES = [f"x{k}" for k in range(1, 9)]


def build_dataset(frame, *corrections, **fields):
    raw_table = dataclasses.replace(CLEAN, frame=frame)
    return build_datasets(raw_table, replace(propose_schema(raw_table), corrections=corrections, **fields))[0]


def scale_values(columns, factor, where=None, frame=CLEAN.frame):
    frame = frame.copy()
    frame.loc[frame.index if where is None else where, columns] *= factor
    return frame


def catch_suspected_errors(frame, *corrections):
    with pytest.raises(SuspectedErrorsDetected) as raised:
        build_dataset(frame, *corrections)
    return raised.value


def parse_suggested_corrections(exception):
    """Return the corrections in the hint of `exception`, parsed as a specification."""
    (hint,) = exception.__notes__
    text = hint[hint.index("[[") :]
    return msgspec.convert(tomllib.loads(text), Specification).layout.corrections


@pytest.mark.parametrize("homes", [30, 600])
@pytest.mark.parametrize(("column", "factor"), [("y", 100), ("y", 1e4), ("NWEIGHT", 100), ("x4", 1000)])
def test_one_outlier_is_reported_by_row(homes, column, factor):
    clean = CLEAN.frame[:homes]
    frame = scale_values(column, factor, [19], clean)
    (error,) = catch_suspected_errors(frame).issues
    assert (error.row, error.column) == (19, column)
    corrected = build_dataset(frame, error.build_correction("rescale", 1 / factor))
    np.testing.assert_allclose(corrected.raw_table.frame[column], clean[column])


def test_each_correction_action_for_a_bill():
    frame = CLEAN.frame.assign(y=CLEAN.frame.y.mask(CLEAN.frame.index.isin([7, 30]), 9_999_999))
    raised = catch_suspected_errors(frame)
    (error,) = raised.issues
    assert "a code for a missing value" in error.cause
    statuses = build_dataset(frame, *parse_suggested_corrections(raised)).home_statuses
    assert np.flatnonzero(statuses == HomeStatus.NO_BILL).tolist() == [5, 28]
    np.testing.assert_array_equal(
        build_dataset(frame, error.build_correction("leave out")).annual_bills, CLEAN.frame.y.drop([7, 30])
    )
    confirmed = build_dataset(frame, error.build_correction("confirm"))
    assert confirmed.annual_bills.max() == 9_999_999
    assert confirmed.data_warnings[0].casts_doubt


def test_confirming_one_row_does_not_confirm_another():
    confirmation = Correction(("y",), "confirm", rows=(19,))
    assert [
        error.row for error in catch_suspected_errors(scale_values("y", 100, [19, 44]), confirmation).issues
    ] == [44]


def test_recorded_corrections_contain_no_value_or_id():
    frame = scale_values("NWEIGHT", 1000, [8], scale_values("y", 100, [19]))
    errors = catch_suspected_errors(frame).issues
    for action in ("rescale", "leave out", "confirm"):
        corrections = [error.build_correction(action) for error in errors]
        dataset = build_dataset(frame, *corrections)
        record = msgspec.json.encode(
            [corrections, dataset.data_warnings, dataset.notes, dataset.raw_table.history]
        )
        for value in (frame.y[19], frame.NWEIGHT[8], frame.DOEID[19], frame.DOEID[8]):
            assert str(int(value))[:5] not in record.decode().replace(",", "")
    with pytest.raises(UserError, match="fewer than 3 homes"):
        build_dataset(frame, Correction(("y",), "missing", by="DOEID", level="10018"))


@pytest.mark.parametrize("has_affected_replicates", [True, False])
def test_replicates_are_rescaled_only_if_they_share_the_error(has_affected_replicates):
    clean = simulate_survey(
        200, seed=1, end_use_count=8, division_count=4, replicate_count=16, includes_truth=False
    ).frame
    columns = ["NWEIGHT", *(clean.filter(like="BRRWT") if has_affected_replicates else [])]
    frame = scale_values(columns, 100, [19], clean)
    corrected = build_dataset(
        frame, catch_suspected_errors(frame).issues[0].build_correction("rescale", 0.01)
    )
    np.testing.assert_allclose(corrected.design.replicates, clean.filter(like="BRRWT").T)


@pytest.mark.parametrize(
    ("column", "factor", "cause"),
    [("x2", 1e-3, "MWh"), ("x1", 1e3, "Wh"), ("x3", 1 / 29.3, "therms"), ("y", 3.412, "thousand Btu")],
)
def test_a_column_in_another_unit(column, factor, cause):
    raised = catch_suspected_errors(frame := scale_values(column, factor))
    assert [error.column for error in raised.issues] == [column]
    assert f"they are in {cause}, not kWh" in str(raised)
    np.testing.assert_allclose(
        build_dataset(frame, *parse_suggested_corrections(raised)).raw_table.frame[column],
        CLEAN.frame[column],
        1e-3,
    )
    assert build_dataset(frame, raised.issues[0].build_correction("confirm")).data_warnings[0].casts_doubt


@pytest.mark.parametrize("factor", [1e-3, 1e3])
@pytest.mark.parametrize("column", ["x2", "x8", "y"])
def test_a_column_in_another_unit_among_thirty_homes(column, factor):
    assert [
        error.column
        for error in catch_suspected_errors(scale_values(column, factor, frame=CLEAN.frame[:30])).issues
    ] == [column]


@pytest.mark.parametrize("by", ["DIVISION", "utility", "Gebiet"])
@pytest.mark.parametrize(
    ("columns", "factor"), [(["y"], 3.412), (["y"], 1e-3), (["x1"], 1e3), (ESTIMATES, 1e3)]
)
def test_a_level_in_another_unit(by, columns, factor):
    clean = CLEAN.frame.assign(**{by: np.resize([1, 2, 3, 4], 600)})
    frame = scale_values(columns, factor, clean[by] == 3, clean)
    if by == "Gebiet" and columns != ["y"]:
        # Its name does not mark it as a region, so the error is attributed to rows.
        assert {error.column for error in catch_suspected_errors(frame).issues} == set(columns)
        return
    raised = catch_suspected_errors(frame)
    assert {(error.suggested_correction.by, error.suggested_correction.level) for error in raised.issues} == {
        (by, "3")
    }
    np.testing.assert_allclose(
        build_dataset(frame, *parse_suggested_corrections(raised)).raw_table.frame[columns],
        clean[columns],
        1e-4,
    )
    assert len(build_dataset(frame, raised.issues[0].build_correction("leave out")).home_statuses) == 450
    build_dataset(frame, *(error.build_correction("confirm") for error in raised.issues))


def test_the_erroneous_level_may_hold_most_homes():
    clean = CLEAN.frame.assign(supplier=np.resize(["A", "A", "A", "B"], 600))
    (error,) = catch_suspected_errors(scale_values("y", 3.412, clean.supplier == "A", clean)).issues
    assert (error.suggested_correction.by, error.suggested_correction.level) == ("supplier", "A")


def test_vacant_homes_are_not_errors():
    frame = CLEAN.frame.assign(occupied=np.resize([0, *[1] * 19], 600))
    assert len(build_dataset(scale_values("y", 0.25, frame.occupied == 0, frame)).fitted_homes) == 600


@pytest.mark.parametrize("columns", [ESTIMATES, ["x3"]])
def test_flags_are_not_energy(columns):
    raised = catch_suspected_errors(CLEAN.frame.assign(**(CLEAN.frame[columns] > 0).astype(float)))
    assert "flags or counts, not energy" in str(raised)
    assert [error.column for error in raised.issues] == columns


def test_top_coded_bills_get_a_warning_and_rounded_ones_do_not():
    bills = CLEAN.frame.y
    (warning,) = build_dataset(CLEAN.frame.assign(y=bills.clip(upper=bills.quantile(0.9)))).data_warnings
    assert "top-coded: 60 homes" in warning.cause
    assert build_dataset(CLEAN.frame.assign(y=bills.round(-3).clip(1000))).data_warnings == ()


def test_blank_bills_of_a_single_end_use_are_users():
    frame = CLEAN.frame.assign(x1=CLEAN.frame[ESTIMATES].sum(axis=1)).drop(columns=ESTIMATES[1:])
    dataset = build_dataset(frame.assign(y=frame.y.mask(frame.index < 122)))
    assert (dataset.home_statuses == HomeStatus.NO_BILL).sum() == 120


@pytest.mark.parametrize(
    ("correction", "message"),
    [
        (
            Correction(("y",), "rescale", 0.01, rows=(CLEAN.frame.y.sort_values().index[300],)),
            "ordinary value",
        ),
        (Correction(("y",), "missing", rows=(9999,)), "homes that the file lacks"),
        (Correction(("y",), "rescale"), "needs a factor"),
        (Correction(("y",), "leave out"), "needs rows or a level"),
        (Correction(("z",), "confirm"), "no column z"),
    ],
)
def test_a_correction_that_does_not_fit_the_file(correction, message):
    with pytest.raises(UserError, match=message):
        build_dataset(CLEAN.frame, correction)


def test_corrections_apply_to_column_totals_and_survive_a_filter():
    frame = scale_values("y", 100, [19])
    correction = Correction(("y",), "rescale", 0.01, rows=(19,))
    schema = replace(propose_schema(CLEAN), fuels=(), corrections=(correction,))
    np.testing.assert_allclose(
        prepare_table(dataclasses.replace(CLEAN, frame=frame), schema).frame.y, CLEAN.frame.y
    )
    others = Filter("DIVISION", "is not", (str(frame.DIVISION[19]),))
    assert 19 not in build_dataset(frame, correction, filters=(others,)).raw_table.frame.index


def test_one_dated_bill_is_named_by_its_home_and_date():
    data = study.load_billed_example()
    file = data.source.attached["bills"]
    bill = file.frame.iloc[110]
    corrupted = dataclasses.replace(file, frame=scale_values("amount", 100, [bill.name], file.frame))
    raw_table = dataclasses.replace(data.source, attached={**data.source.attached, "bills": corrupted})
    with pytest.raises(SuspectedErrorsDetected, match=f"bill from {bill.start}") as raised:
        build_datasets(raw_table, data.layout)
    (dataset,) = build_datasets(
        raw_table, replace(data.layout, corrections=parse_suggested_corrections(raised.value))
    )
    assert dataset.raw_table.frame.DOEID[dataset.home_statuses == HomeStatus.NO_BILL].tolist() == [bill.DOEID]
    assert dataset.bills.amount.max() <= data.datasets[0].bills.amount.max()


def test_clean_simulated_surveys_are_not_stopped():
    assert find_stopped_clean_surveys(30, max_homes=1000) == []


@pytest.mark.parametrize("name", ["recs2015_mountain", "recs2015_mountain_study", "recs2009_study"])
def test_real_files_are_not_stopped(shared, name):
    data = study.load(shared / "data" / f"{name}.csv.gz")
    assert not any(warning.casts_doubt for dataset in data.datasets for warning in dataset.data_warnings)


def test_single_states_of_recs_2009_are_not_stopped(shared):
    raw_table = read_raw_table(shared / "data" / "recs2009_public.csv.gz")
    # Those with the fewest and oddest users of gas, propane and oil: KS and NE, Florida, Arizona, California.
    for domain in (11, 17, 24, 26):
        state = dataclasses.replace(
            raw_table, frame=raw_table.frame[domain == raw_table.frame.REPORTABLE_DOMAIN]
        )
        assert len(build_datasets(state, propose_schema(state))) >= 2


def test_errors_in_real_gas_bills_are_detected(shared):
    data = study.load(shared / "data" / "recs2015_mountain.csv.gz")
    frame, gas = data.source.frame, data.datasets[1].fuel.bill
    row = frame[gas].sort_values().index[300]
    for where, factor, scope in ((frame.DIVISION == 9, 0.01, ((), "9")), ([row], 100, ((row,), ""))):
        with pytest.raises(SuspectedErrorsDetected) as raised:
            build_datasets(
                dataclasses.replace(data.source, frame=scale_values(gas, factor, where, frame)), data.layout
            )
        (error,) = raised.value.issues
        assert (error.column, error.suggested_correction.rows, error.suggested_correction.level) == (
            gas,
            *scope,
        )
