import numpy as np
import pytest

from recs_desktop.core.errors import UserError
from recs_desktop.io.reading import read_raw_table
from recs_desktop.preprocessing.building import build_datasets
from recs_desktop.preprocessing.setup.proposal import propose_schema
from recs_desktop.schema.data_schema import DataSchema, Filter, Join
from recs_desktop.schema.fuel_dataset import HomeStatus

REPLICATES = ["BRRWT1", "BRRWT2", "BRRWT3", "BRRWT4"]


def test_separate_files_give_the_same_dataset(homes, write_test_csv, load_test_dataset, tmp_path):
    bills = homes[["DOEID", "y"]].astype({"DOEID": int}).rename(columns={"DOEID": "home"})
    bills[::-1].to_excel(tmp_path / "bills.xlsx", index=False)
    write_test_csv(homes[["DOEID", "NWEIGHT", *REPLICATES]].sample(frac=1, random_state=1), "weights.csv")
    joins = (Join("bills.xlsx", "home"), Join(str(tmp_path / "weights.csv")))
    dataset = load_test_dataset(homes.drop(columns=["y", *REPLICATES]), joins=joins)
    assert dataset.fingerprint == load_test_dataset(homes).fingerprint
    assert dataset.data_warnings == ()


def test_unmatched_homes_are_reported_on_both_sides(homes, write_test_csv, load_test_dataset):
    write_test_csv(homes[["DOEID", "y"]][2:], "bills.csv")
    dataset = load_test_dataset(homes.drop(columns="y")[:-1], joins=(Join("bills.csv"),))
    (join,) = dataset.raw_table.history.joins
    assert (join.matched, join.unmatched_rows, join.unused_rows) == (37, (2, 3), (39,))
    assert (dataset.home_statuses == HomeStatus.NO_BILL).nonzero()[0].tolist() == [0, 1]
    assert len(dataset.data_warnings) == 2


def test_a_home_without_its_estimates_is_rejected_until_it_is_left_out(
    homes, write_test_csv, load_test_dataset
):
    write_test_csv(homes[["DOEID", "x1"]][1:], "more.csv")
    main, joins = homes.drop(columns="x1"), (Join("more.csv"),)
    for blank_is_zero in (False, True):
        with pytest.raises(UserError, match=r"homes.csv, row 2, column x1: this home is not in more.csv"):
            load_test_dataset(main, joins=joins, blank_is_zero=blank_is_zero)
    dataset = load_test_dataset(main, joins=joins, filters=(Filter("Row in more.csv", "is not blank"),))
    assert dataset.raw_table.history.exclusions[0].weight == homes.NWEIGHT[0]


def test_a_bad_value_is_located_in_the_joined_file(homes, write_test_csv, load_test_dataset):
    homes.loc[39, "y"] = -5
    write_test_csv(homes[["DOEID", "y"]][::-1], "bills.csv")
    with pytest.raises(UserError, match=r"bills.csv, row 2, column y"):
        load_test_dataset(homes.drop(columns="y"), joins=(Join("bills.csv"),))


def test_duplicate_or_entirely_unmatched_ids_stop_a_join(homes, write_test_csv, load_test_dataset):
    write_test_csv(homes.loc[[0, 1, 0], ["DOEID", "y"]], "bills.csv")
    with pytest.raises(UserError, match=r"bills.csv, row 4, column DOEID: duplicate ID 0001, which row 2"):
        load_test_dataset(homes, joins=(Join("bills.csv"),))
    write_test_csv("DOEID,z\nA,1\n", "bills.csv")
    with pytest.raises(UserError, match=r"No DOEID in bills.csv matches"):
        load_test_dataset(homes, joins=(Join("bills.csv"),))


def test_a_column_that_differs_between_files_is_renamed(homes, write_test_csv, load_test_dataset):
    write_test_csv(homes[["DOEID"]].assign(y=homes.y + 1), "bills.csv")
    dataset = load_test_dataset(homes, joins=(Join("bills.csv"),))
    np.testing.assert_array_equal(dataset.raw_table.frame["y (bills.csv)"], dataset.annual_bills + 1)
    assert "y differs" in dataset.data_warnings[0].cause


def test_each_filter_counts_what_it_drops(homes, write_test_csv):
    filters = (Filter("division", "is not", ("île nord",)), Filter("x1", ">=", ("1,000",)))
    raw_table = read_raw_table(write_test_csv(homes))
    schema = propose_schema(raw_table, DataSchema(filters=filters))
    (dataset,) = build_datasets(raw_table, schema)
    north = homes.DIVISION == "Île Nord"
    small = ~north & (homes.x1 < 1000)
    assert [(exclusion.homes, exclusion.weight) for exclusion in dataset.raw_table.history.exclusions] == [
        (dropped.sum(), pytest.approx(homes.NWEIGHT[dropped].sum())) for dropped in (north, small)
    ]
    np.testing.assert_array_equal(dataset.annual_bills, homes.y[~north & ~small])
    assert build_datasets(dataset.raw_table, schema)[0].raw_table.history == dataset.raw_table.history


def test_a_filter_takes_a_value_label(homes, load_test_dataset):
    homes["TYPEHUQ"] = homes.TYPEHUQ.replace(10, 1)
    dataset = load_test_dataset(
        homes, cells=("TYPEHUQ",), filters=(Filter("TYPEHUQ", "is", ("mobile home",)),)
    )
    assert dataset.cells.codes == ("1",)


@pytest.mark.parametrize(
    ("rule", "message"),
    [(Filter("TYPEHUQ", "is", ("7",)), "No home"), (Filter("y", "<", ("few",)), "needs one number")],
)
def test_an_invalid_filter_is_rejected(homes, load_test_dataset, rule, message):
    with pytest.raises(UserError, match=message):
        load_test_dataset(homes, filters=(rule,))


def test_missing_codes_are_missing_where_they_apply(homes, load_test_dataset):
    homes = homes.astype({"y": object})
    homes.loc[:2, "y"] = [-9, "Refused", "10.0"]
    dataset = load_test_dataset(homes, missing=("-9", "refused", "10"), missing_columns=("Y",))
    assert np.isnan(dataset.annual_bills).nonzero()[0].tolist() == [0, 1, 2]
    assert dataset.cells.codes[-1].startswith("10,")
    assert load_test_dataset(homes, missing=("-9", "refused", "10")).cells.codes[-1].startswith("missing,")
