import uuid
from datetime import date, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from recs_desktop.core.errors import UserError
from recs_desktop.core.numerals import round_float32_to_decimal
from recs_desktop.io.codes import UnresolvedCodesError
from recs_desktop.io.reading import EncodingError, read_frame, read_raw_table
from recs_desktop.preprocessing.selection import select_homes
from recs_desktop.preprocessing.setup.proposal import propose_schema
from recs_desktop.schema.data_schema import DataSchema, Filter, ReadOptions, Regrouping


@pytest.fixture
def buildings():
    """Simulated, with the names and codes of CBECS."""
    floors = [1, 2, 3, 4, 994, 995]
    constant_columns = dict.fromkeys(
        ("REGION", "CENDIV", "PBA", "PUBCLIM", "SQFT", "ELBTU", "MFBTU", "FINALWT"), 1
    )
    return pd.DataFrame({"PUBID": range(6), **constant_columns, "NFLOOR": floors})


def test_a_code_for_a_range_stops_a_total_until_it_is_resolved(buildings, tabulate_totals):
    with pytest.raises(UnresolvedCodesError, match=r"NFLOOR.*994.*995"):
        tabulate_totals(buildings, "NFLOOR")
    with pytest.raises(UnresolvedCodesError):
        tabulate_totals(buildings, "SQFT", derived={"floor_size": "SQFT / NFLOOR"})
    assert (
        tabulate_totals(
            buildings, "NFLOOR", codes={"nfloor": {"994": 20, "995": "leave out"}}
        ).data.total.item()
        == 30
    )


def test_a_range_is_compared_and_banded_where_all_of_it_agrees(buildings, tabulate_totals):
    assert tabulate_totals(buildings, "SQFT", filters=(Filter("NFLOOR", ">", ("3",)),)).data.total.item() == 3
    banded = tabulate_totals(buildings, "SQFT", "tall", derived={"tall": Regrouping("NFLOOR", bands=(4,))})
    assert banded.data.total.tolist() == [6, 3, 3]
    with pytest.raises(UnresolvedCodesError, match="995") as raised:
        tabulate_totals(buildings, "SQFT", filters=(Filter("NFLOOR", ">", ("30",)),))
    assert [code.value for code in raised.value.codes] == [995]


def test_a_not_applicable_code_is_not_a_temperature(shared):
    raw_table = read_raw_table(shared / "data" / "recs2015_mountain.csv.gz")
    assert len(select_homes(raw_table, DataSchema(filters=(Filter("TEMPHOMEAC", "<", ("70",)),))).frame) == 50


def test_a_value_labeled_as_nonresponse_is_blank(tabulate_totals, tmp_path):
    homes, path = pd.DataFrame({"rooms": [2, 3, 4, 99, -1], "one": 1}), tmp_path / "homes.sav"
    pyreadstat.write_sav(homes, path, variable_value_labels={"rooms": {99: "Refused", -1: "Don't know"}})
    assert tabulate_totals(path, "valid", derived={"valid": "not isblank(rooms)"}).data.total.item() == 3
    assert tabulate_totals(path, "rooms").data.total.item() == 9
    assert tabulate_totals(path, "one", filters=(Filter("rooms", "<", ("5",)),)).data.total.item() == 3


@pytest.mark.parametrize("name", ["homes.dta", "homes.parquet"])
def test_codes_match_in_32_bit_floats(tabulate_totals, tmp_path, name):
    homes = pd.DataFrame({"y": [0.1, 0.1, 0.1, 7231.4, 99999.9, 99999999]}, dtype=np.float32)
    path = tmp_path / name
    homes.to_stata(path, write_index=False) if name.endswith("dta") else homes.to_parquet(path)
    assert tabulate_totals(path, "y", missing=("99999.9", "99999999")).data.total.item() == pytest.approx(
        7231.7, 1e-12
    )
    for test in ("is", "<="):
        assert (
            len(select_homes(read_raw_table(path), DataSchema(filters=(Filter("y", test, ("0.1",)),))).frame)
            == 3
        )


@settings(deadline=None, derandomize=True)
@given(st.integers(-999_999, 999_999), st.integers(-12, 12))
def test_six_digits_survive_a_32_bit_float(digits, exponent):
    number = float(f"{digits}e{exponent}")
    assert round_float32_to_decimal(np.array([number], dtype=np.float32))[0] == number


WRITERS = {
    "a.sav": pyreadstat.write_sav,
    "a.dta": pyreadstat.write_dta,
    "a.xpt": pyreadstat.write_xport,
    "a.parquet": pd.DataFrame.to_parquet,
    "a.xlsx": lambda frame, path: frame.to_excel(path, index=False),
}


@pytest.mark.parametrize("name", WRITERS)
def test_dates_are_iso_text(tmp_path, name):
    columns = {
        "kwh": [1.0, 2.0, 3.0],
        "day": [date(2020, 1, 15), None, date(1959, 12, 31)],
        "midnight": pd.to_datetime(["2020-02-29"] * 3),
        "read": [datetime(2020, 1, 15, 8, 30)] * 3,
    }
    WRITERS[name](pd.DataFrame(columns), tmp_path / name)
    frame = read_raw_table(tmp_path / name).frame
    assert frame.day.fillna("").tolist() == ["2020-01-15", "", "1959-12-31"]
    assert frame.iloc[0, 2:].tolist() == ["2020-02-29", "2020-01-15 08:30:00"]


def test_stata_monthly_and_custom_date_formats(tmp_path):
    formats = {"month": "%tm", "day": "%tdCCYY-NN-DD"}
    pyreadstat.write_dta(
        pd.DataFrame({"month": [721.0], "day": [366.0]}), tmp_path / "a.dta", variable_format=formats
    )
    assert read_raw_table(tmp_path / "a.dta").frame.iloc[0].tolist() == ["2020-02-01", "1961-01-01"]


def test_true_is_1_but_no_is_not_an_amount(tabulate_totals):
    text = "NWEIGHT,has_ac,kwh\n10,TRUE,5\n10,FALSE,no\n10,true,7\n10,NA,8\n10,True,9\n"
    assert tabulate_totals(text, "has_ac").data.total.item() == 30
    assert tabulate_totals(text, "kwh", filters=(Filter("has_ac", "is", ("1",)),)).data.total.item() == 210
    with pytest.raises(UserError, match="“no” is not a number"):
        tabulate_totals(text, "kwh")


def test_levels_ignore_letter_case(homes, load_test_dataset):
    categories = np.resize(["single family.", "Single family", "Flat", "Single family"], len(homes))
    cells = load_test_dataset(homes.assign(kind=categories), cells=("kind",)).cells
    assert (cells.labels, np.bincount(cells.index).tolist()) == (("Flat", "Single family"), [10, 30])


def test_parquet_keeps_an_index_of_consecutive_ids_and_uuids(homes, tmp_path):
    path = tmp_path / "a.parquet"
    homes.drop(columns="DOEID").set_axis(pd.RangeIndex(101, 141, name="DOEID")).to_parquet(path)
    raw_table = read_raw_table(path)
    assert raw_table.get_column(propose_schema(raw_table).id).tolist() == list(range(101, 141))
    ids = [uuid.UUID(int=2**127 + number) for number in range(3)]
    raw = pa.array([uuid_value.bytes for uuid_value in ids], pa.binary(16))
    parquet.write_table(pa.table({"id": raw.cast(pa.uuid()), "raw": raw}), path)
    frame = read_raw_table(path).frame
    assert [list(map(uuid.UUID, frame[name])) for name in frame] == [ids, ids]


def test_a_frame_is_read_as_a_file_is_and_not_modified():
    columns = {
        "kind": pd.Categorical(["a", None]),
        "flag": [True, False],
        "mixed": [1, "two"],
        7: [0.5, None],
    }
    frame = pd.DataFrame(columns, index=pd.Index(["h1", "h2"], name="DOEID"))
    before, read = frame.copy(), read_frame(frame).frame
    assert read.iloc[0].to_dict() == {"DOEID": "h1", "kind": "a", "flag": 1, "mixed": "1", "7": 0.5}
    pd.testing.assert_frame_equal(frame, before)


def test_an_unreadable_sas_catalog_loses_only_the_labels(homes, tmp_path):
    pyreadstat.write_xport(homes, tmp_path / "homes.xpt")
    (tmp_path / "formats.sas7bcat").write_bytes(b"not a catalogue" * 100)
    raw_table = read_raw_table(tmp_path / "homes.xpt")
    assert len(raw_table.frame) == 40
    assert "formats.sas7bcat could not be read" in raw_table.history.remarks[0]


def test_a_statistical_file_in_another_encoding_asks_for_it(tmp_path):
    path = tmp_path / "a.xpt"
    pyreadstat.write_xport(pd.DataFrame({"kwh": [1.5]}), path, column_labels=["Use at 65_F"])
    path.write_bytes(path.read_bytes().replace(b"65_F", b"65\xb0F"))
    with pytest.raises(EncodingError) as raised:
        read_raw_table(path)
    assert raised.value.path == path
    for encoding in ("cp1252", "latin-1"):
        assert read_raw_table(path, DataSchema(reading=ReadOptions(encoding=encoding))).column_labels == {
            "kwh": "Use at 65°F"
        }


def test_text_that_is_not_utf_8_is_named_or_asked_about(write_test_csv):
    assert (
        "read as cp1252"
        in read_raw_table(write_test_csv("town,y\nMünchen,1\n", encoding="cp1252")).history.remarks[0]
    )
    with pytest.raises(EncodingError):
        read_raw_table(write_test_csv("town,y\n東京、大阪,1\n", encoding="shift_jis"))
