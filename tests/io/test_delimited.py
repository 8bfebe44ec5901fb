import csv
import gzip

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recs_desktop.core.errors import UserError
from recs_desktop.core.numerals import parse_numbers
from recs_desktop.io.readers import csv_body
from recs_desktop.io.reading import read_raw_table
from recs_desktop.schema.data_schema import DataSchema, ReadOptions
from recs_desktop.schema.numeric_columns import read_valid_numbers


def format_number(number, mark, group):
    return f"{number:,}".removesuffix(".0").translate({ord(","): group, ord("."): mark})


def format_csv(homes, separator=",", mark=".", group="", **options):
    numbers = homes.select_dtypes("number").map(format_number, mark=mark, group=group)
    return homes.assign(**numbers).to_csv(index=False, sep=separator, **options)


def insert_line(text, position, line):
    rows = text.splitlines()
    return "\n".join([*rows[:position], line, *rows[position:]]) + "\n"


CSV_VARIANTS = {
    "semicolons": lambda homes: format_csv(homes, ";"),
    "tabs": lambda homes: format_csv(homes, "\t"),
    "decimal commas": lambda homes: format_csv(homes, ";", ","),
    "quoted decimal commas": lambda homes: format_csv(homes, ",", ",", "."),
    "thousands commas": lambda homes: format_csv(homes, ",", ".", ","),
    "thousands points": lambda homes: format_csv(homes, ";", ",", "."),
    "thousands spaces": lambda homes: format_csv(homes, ";", ",", "\u00a0"),
    "all quoted": lambda homes: format_csv(homes, quoting=csv.QUOTE_ALL),
    "spaces after separators": lambda homes: format_csv(homes, "|", quoting=csv.QUOTE_ALL).replace("|", ", "),
    "Windows line ends": lambda homes: format_csv(homes, lineterminator="\r\n"),
    "old Mac line ends": lambda homes: format_csv(homes, lineterminator="\r"),
    "letter case": lambda homes: format_csv(homes.rename(columns=lambda name: name.swapcase() + " ")),
    "title": lambda homes: "Homes, by type\nExported,2015\n\n" + format_csv(homes),
    "separator line": lambda homes: "sep=;\n" + format_csv(homes, ";"),
    "labels above names": lambda homes: ",".join(f"The {n}" for n in homes) + "\n" + format_csv(homes),
    "units": lambda homes: insert_line(format_csv(homes), 1, ",,,homes,kWh,kWh,kWh,kWh,kWh,,,,"),
    "empty rows": lambda homes: insert_line(format_csv(homes), 5, "\n  ") + ",,,,,,,,,,,,\n\n",
    "empty last column": lambda homes: format_csv(homes).replace("\n", ",\n"),
    "note below": lambda homes: format_csv(homes) + "\nSource: made up\n",
    "labelled totals": lambda homes: format_csv(homes) + "Total,,,,123,,,,,,,,\n",
    "bare totals": lambda homes: format_csv(homes) + f",,,,{homes.y.sum()},{homes.x1.sum()},,,,,,,\n",
    "decomposed accents": lambda homes: format_csv(homes).replace("Î", "I\u0302", 3),
}


@pytest.mark.parametrize("block_size", [csv_body.BLOCK_SIZE, 700])
@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_each_csv_variant_reads_as_the_standard_file(
    homes, load_test_dataset, monkeypatch, variant, block_size
):
    expected = load_test_dataset(homes)
    monkeypatch.setattr(csv_body, "BLOCK_SIZE", block_size)
    dataset = load_test_dataset(CSV_VARIANTS[variant](homes))
    assert (dataset.fingerprint, dataset.cells.labels) == (expected.fingerprint, expected.cells.labels)
    np.testing.assert_array_equal(dataset.annual_bills, homes.y)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
def test_windows_encodings(homes, write_test_csv, encoding):
    frame = read_raw_table(write_test_csv(homes, encoding=encoding)).frame
    assert frame[["DOEID", "DIVISION"]].values.tolist() == homes[["DOEID", "DIVISION"]].values.tolist()


def test_another_encoding_can_be_named(write_test_csv):
    path = write_test_csv("town,y\nМосква,1\n", encoding="cp1251")
    assert read_raw_table(path, DataSchema(reading=ReadOptions(encoding="cp1251"))).frame.town.tolist() == [
        "Москва"
    ]
    with pytest.raises(UserError, match="encoding"):
        read_raw_table(path, DataSchema(reading=ReadOptions(encoding="utf-8")))


def test_an_ambiguous_number_needs_its_decimal_mark(write_test_csv):
    path = write_test_csv("id;y\n1;950\n2;1.234\n3;12.500\n")
    with pytest.raises(UserError, match=r"row 3, column y: “1.234”.*decimal mark"):
        read_valid_numbers(read_raw_table(path), "y")
    for mark, expected in ((".", [950, 1.234, 12.5]), (",", [950, 1234, 12500])):
        assert (
            read_valid_numbers(
                read_raw_table(path, DataSchema(reading=ReadOptions(decimal=mark))), "y"
            ).tolist()
            == expected
        )


def test_a_file_with_both_marks_is_not_guessed_at(write_test_csv):
    raw_table = read_raw_table(write_test_csv("version;y;x1\n2.5;12.345;7,5\n2.6;9.100;8,25\n"))
    assert read_valid_numbers(raw_table, "x1").tolist() == [7.5, 8.25]
    with pytest.raises(UserError, match="Set the file's decimal mark"):
        read_valid_numbers(raw_table, "y")


@settings(deadline=None, derandomize=True)
@given(st.integers(-(10**12), 10**12), st.sampled_from([".,", ",.", ", ", ".'", ".", ","]))
def test_a_number_reads_back_in_every_format(thousandths, marks):
    text = format_number(thousandths / 1000, marks[0], marks[1:])
    assert parse_numbers(pa.array([text]), marks[0]).numbers[0] == thousandths / 1000


def test_rows_are_numbered_as_a_spreadsheet_shows_them(write_test_csv):
    raw_table = read_raw_table(write_test_csv('Title\n\nid,note,y\n1,"two\nlines",5\n\n  \n2,b,oops\n'))
    with pytest.raises(UserError, match=r"homes.csv, row 7, column y: “oops” is not a number"):
        read_valid_numbers(raw_table, "Y")


def test_text_far_down_a_column_keeps_the_earlier_values_as_written(write_test_csv, monkeypatch):
    monkeypatch.setattr(csv_body, "BLOCK_SIZE", 100)
    codes = ["1.50"] * 100 + ["A7"]
    raw_table = read_raw_table(write_test_csv(pd.DataFrame({"code": codes, "y": 1.5})))
    assert raw_table.frame.code.tolist() == codes


def test_codes_stay_as_written(write_test_csv):
    frame = read_raw_table(
        write_test_csv("id,long,area,y\n007,12345678901234567891,NA,NA\n7,12345678901234567892,EU,2\n")
    ).frame
    assert frame.id.tolist() == ["007", "7"]
    assert frame.long.nunique() == 2
    assert frame.area.tolist() == ["NA", "EU"]
    np.testing.assert_array_equal(frame.y, [np.nan, 2])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("\n \n", "is empty"),
        ("y,x1\n", "no rows of data"),
        ("1,2\n3,4\n", "no row of column names"),
        ("y,x1,x2\n1,2,3\n4,5\n", "row 3: it has 2 values where there are 3"),
        ("y,x1,x2\n1,2,3\n4,5,6,7\n", "row 3: it has 4 values"),
        ("y,x1,x2\n1,2,3\nbroken\n4,5,6\n", "row 3: it has 1 value "),
        ('y,x1,note\n1,2,a\n3,4,"b\n5,6,c\n', "row 3: a quotation mark"),
        ("\0\0\1\2", "is not a table"),
    ],
)
def test_a_malformed_file_is_rejected(write_test_csv, text, message):
    with pytest.raises(UserError, match=message):
        read_raw_table(write_test_csv(text))


def test_a_repeated_name_matters_only_where_it_is_used(write_test_csv):
    raw_table = read_raw_table(write_test_csv("y,x1,x1\n1,2,3\n"))
    assert read_valid_numbers(raw_table, "y").tolist() == [1]
    with pytest.raises(UserError, match="more than one column named x1"):
        read_valid_numbers(raw_table, "x1")


def test_a_missing_file_is_reported(tmp_path):
    with pytest.raises(UserError, match="does not exist"):
        read_raw_table(tmp_path / "absent.csv")


@pytest.mark.parametrize(
    ("body", "limit"),
    [(b"1,2\n" * 2_600_000, "2,500,000 homes"), (b"1" * 5_000_000, "characters in a line")],
    ids=["homes", "line"],
)
def test_limits_hold_once_unzipped(tmp_path, body, limit):
    (tmp_path / "big.csv.gz").write_bytes(gzip.compress(b"y,x1\n" + body, 1))
    with pytest.raises(UserError, match=limit):
        read_raw_table(tmp_path / "big.csv.gz")


def test_a_real_file_reads_as_pandas_reads_it(shared):
    path = shared / "data" / "recs2009_public.csv.gz"
    frame, expected = read_raw_table(path).frame, pd.read_csv(path, na_values=".", low_memory=False)
    numeric = expected.select_dtypes("number").columns.drop("DOEID")
    np.testing.assert_allclose(frame[numeric].to_numpy(float), expected[numeric].to_numpy(float), rtol=1e-12)
