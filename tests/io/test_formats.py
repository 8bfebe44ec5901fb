import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from pyarrow import parquet

from recs_desktop.core.errors import UserError
from recs_desktop.core.progress import Cancelled, Progress
from recs_desktop.io.reading import read_raw_table
from recs_desktop.schema import limits
from recs_desktop.schema.data_schema import DataSchema, ReadOptions

WRITERS = {
    **{
        f"homes.csv{suffix}": lambda homes, path: homes.to_csv(path, index=False)
        for suffix in (".gz", ".bz2", ".xz", ".zip")
    },
    "HOMES.XLSX": lambda homes, path: homes.to_excel(path, index=False, engine="openpyxl"),
    "homes.parquet": lambda homes, path: homes.astype({"DIVISION": "category"}).to_parquet(path),
    "homes.dta": pyreadstat.write_dta,
    "homes.sav": pyreadstat.write_sav,
    "homes.xpt": pyreadstat.write_xport,
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_dataset(homes, load_test_dataset, tmp_path, name):
    homes.loc[3, "y"] = np.nan
    WRITERS[name](homes, tmp_path / name)
    dataset, expected = load_test_dataset(tmp_path / name), load_test_dataset(homes)
    assert dataset.fingerprint == expected.fingerprint
    assert dataset.cells.codes == expected.cells.codes
    assert dataset.raw_table.frame["DOEID"].tolist() == homes["DOEID"].tolist()
    np.testing.assert_array_equal(dataset.estimates, homes[["x1", "x2", "x3"]])


@pytest.mark.parametrize("name", WRITERS)
def test_a_damaged_file_is_rejected_by_name(homes, tmp_path, name):
    path = tmp_path / name
    WRITERS[name](homes, path)
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(UserError, match=name):
        read_raw_table(path)


@pytest.mark.parametrize("name", WRITERS)
def test_limits_hold_in_every_format(homes, tmp_path, monkeypatch, name):
    monkeypatch.setitem(limits.LIMITS, "homes", 30)
    WRITERS[name](homes, tmp_path / name)
    with pytest.raises(UserError, match="more than 30 homes"):
        read_raw_table(tmp_path / name)


@pytest.mark.parametrize("name", WRITERS)
def test_reading_can_be_cancelled(homes, tmp_path, name):
    WRITERS[name](homes, tmp_path / name)
    progress = Progress(lambda update: progress.cancelled.set())
    with pytest.raises(Cancelled):
        read_raw_table(tmp_path / name, progress=progress)


@pytest.mark.parametrize("name", ["homes.dta", "homes.sav"])
def test_labels_come_from_the_file(homes, load_test_dataset, tmp_path, name):
    labels = {"TYPEHUQ": {2: "House", 10: "Flat"}}
    WRITERS[name](homes, tmp_path / name, variable_value_labels=labels, column_labels={"x1": "Heating"})
    dataset = load_test_dataset(tmp_path / name, cells=("typehuq",))
    assert (dataset.cells.codes, dataset.cells.labels) == (("2", "10"), ("House", "Flat"))
    assert dataset.fuel.labels == ["Heating", "x2", "x3"]


def test_the_missing_codes_of_an_spss_file_are_missing(homes, load_test_dataset, tmp_path):
    homes.loc[3, "y"] = 99999
    pyreadstat.write_sav(homes, tmp_path / "homes.sav", missing_ranges={"y": [99999]})
    assert np.isnan(load_test_dataset(tmp_path / "homes.sav").annual_bills).nonzero()[0].tolist() == [3]


def test_a_workbook_opens_on_its_data_and_other_sheets_can_be_chosen(homes, tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as workbook:
        pd.DataFrame({"Notes": ["Collected in", 2015]}).to_excel(workbook, sheet_name="About", index=False)
        homes.to_excel(workbook, sheet_name="All", index=False, startrow=3, startcol=2)
        homes[:9].to_excel(workbook, sheet_name="Few", index=False)
    raw_table = read_raw_table(path)
    assert raw_table.history.sheets == ("All", "About", "Few")
    assert list(raw_table.frame.columns) == list(homes.columns)
    assert raw_table.frame.index[0] == 5
    assert len(read_raw_table(path, DataSchema(reading=ReadOptions(sheet="few"))).frame) == 9
    with pytest.raises(UserError, match=r"no sheet “Rest”. It has About, All, Few"):
        read_raw_table(path, DataSchema(reading=ReadOptions(sheet="Rest")))


def test_a_workbook_may_mix_numbers_and_text_and_its_errors_are_not_blanks(
    homes, load_test_dataset, tmp_path
):
    path = tmp_path / "book.xlsx"
    homes.to_excel(path, index=False)
    workbook = openpyxl.load_workbook(path)
    workbook.active["H2"] = f"{homes.x3[0]:.4f}".replace(".", ",")
    workbook.save(path)
    assert load_test_dataset(path).fingerprint == load_test_dataset(homes).fingerprint
    workbook.active["E7"] = "#DIV/0!"
    workbook.save(path)
    with pytest.raises(UserError, match="row 7, column y: “#DIV/0!” is not a number"):
        load_test_dataset(path)


def test_an_archive_opens_on_its_largest_table(homes, tmp_path):
    path = tmp_path / "all.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("few.csv", homes[:9].to_csv(index=False))
        archive.writestr("data/all.csv", homes.to_csv(index=False))
    assert len(read_raw_table(path).frame) == 40
    assert len(read_raw_table(path, DataSchema(reading=ReadOptions(sheet="few.csv"))).frame) == 9


def test_parquet_keeps_long_ids_and_dotted_names(tmp_path):
    pd.DataFrame({"id2": [2**60, 2**60 + 1], "out.kwh": [1.5, None]}).to_parquet(tmp_path / "a.parquet")
    frame = read_raw_table(tmp_path / "a.parquet").frame
    assert frame["id2"].tolist() == [2**60, 2**60 + 1]
    np.testing.assert_array_equal(frame["out.kwh"], [1.5, np.nan])


def test_parquet_columns_with_colliding_names_keep_their_values(tmp_path):
    arrays = [pa.array([{"b": 1}]), pa.array([2]), pa.array([3]), pa.array([4])]
    parquet.write_table(pa.table(arrays, names=["a", "a.b", "c", "c"]), tmp_path / "a.parquet")
    assert read_raw_table(tmp_path / "a.parquet").frame.iloc[0].tolist() == ["{'b': 1}", 2, 3, 4]
