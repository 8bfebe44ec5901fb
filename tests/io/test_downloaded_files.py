"""Files in the formats that utilities and weather services export."""

import gzip

import numpy as np
import pandas as pd
import pytest

from recs_desktop.core.errors import UserError
from recs_desktop.io.readers import csv_body, delimited
from recs_desktop.io.reading import read_raw_table
from recs_desktop.schema.numeric_columns import find_currency_rows, read_valid_numbers

TABLE = "day,temp,rain\n2022-03-01,4.5,0\n2022-03-02,6.5,1\n2022-03-03,5.5,0\n"


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["$157.07 ", "-$3.20", "($3.20)", "$-1.50", "$ (2.00)"], [157.07, -3.2, -3.2, -1.5, -2]),
        (["$1,234.50", "$ -", "US$ 7", "$4.10 CR", "9", "N/A"], [1234.5, 0, 7, -4.1, 9, np.nan]),
        (["12,50 €", "-1.234,00\u00a0€", "€ 3,10", "(2,00 €)"], [12.5, -1234, 3.1, -2]),
        (["CHF 1'200.50", "£8.25", "3.75 EUR"], [1200.5, 8.25, 3.75]),
    ],
)
def test_currency_amounts_are_parsed(write_test_csv, cells, expected):
    raw_table = read_raw_table(write_test_csv(pd.DataFrame({"id": range(len(cells)), "cost": cells})))
    np.testing.assert_array_equal(read_valid_numbers(raw_table, "cost"), expected)
    assert find_currency_rows(raw_table, "cost")[0]
    assert not find_currency_rows(raw_table, "id").any()


@pytest.mark.parametrize("cell", ["$5 to $9", "-$-3", "$", "(4)"])
def test_malformed_currency_amount_is_rejected(write_test_csv, cell):
    with pytest.raises(UserError, match=r"row 3, column cost: .* is not a number"):
        read_valid_numbers(read_raw_table(write_test_csv(f"id,cost\n1,$2.50\n2,{cell}\n3,$1.00\n")), "cost")


def test_accounting_negatives_are_parsed(write_test_csv):
    raw_table = read_raw_table(write_test_csv('id,cost\n1,12.50\n2,(3.25)\n3,"1,400.75-"\n'))
    assert read_valid_numbers(raw_table, "cost").tolist() == [12.5, -3.25, -1400.75]


def test_unknown_unit_alone_in_its_row_is_skipped(write_test_csv):
    raw_table = read_raw_table(
        write_test_csv("site,day,temp\n,,(mean)\nA,2022-03-01,4.5\nA,2022-03-02,6.5\n")
    )
    assert raw_table.frame.temp.tolist() == [4.5, 6.5]


def test_ambiguous_currency_amount_requires_decimal_mark(write_test_csv):
    with pytest.raises(UserError, match="Set the file's decimal mark"):
        read_valid_numbers(read_raw_table(write_test_csv("id;cost\n1;1.234 €\n2;950 €\n")), "cost")


def test_currency_column_is_rejected_as_energy(homes, load_test_dataset):
    with pytest.raises(UserError, match=r"row 2, column y: .* has a currency sign"):
        load_test_dataset(homes.assign(y=homes.y.map("${:.2f}".format)))


@pytest.mark.parametrize("block_size", [csv_body.BLOCK_SIZE, 20])
@pytest.mark.parametrize(
    "body",
    [
        "1,5,2.5,\n2,6,3.5,moved\n3,7,,\n4,8,4.5,\n5,9,5.5,\n",
        "1,5,2.5,\n2,6,3.5,\n3,7,4.5,",
        "1,5,2.5,\n\n  \n,,,,,,\n2,6,,\n3,7,,\n4,8,1.5,late\n\nSource: invented\n",
    ],
)
def test_omitted_trailing_fields_are_blank(write_test_csv, monkeypatch, body, block_size):
    monkeypatch.setattr(csv_body, "BLOCK_SIZE", block_size)
    header = "id,kwh,cost,note\n"
    expected = read_raw_table(write_test_csv(header + body)).frame
    short_body = "\n".join(line.rstrip(",") or line for line in body.split("\n"))
    raw_table = read_raw_table(write_test_csv(header + short_body))
    pd.testing.assert_frame_equal(raw_table.frame, expected)
    assert any("omitted" in message for message in raw_table.history.remarks)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("1,500,2.5\n2,600,3.5\n3,70", "row 4: it has 2 values"),
        ("1,500,2.5\n2,600,3.5\n3,70\n", "row 4: it has 2 values"),
        ("1,500,2.5,\n2,600,3.5,\n3,700,4", "row 4: it has 3 values"),
        ("1,500,2.5,\n2,3.5,\n3,700,4.5,\n", "row 3: it has 3 values"),
        ('1,500,2.5\n2,"600,3.5\n3,700,4.5\n', "row 3: a quotation mark"),
    ],
)
def test_truncated_row_is_rejected(write_test_csv, body, message):
    with pytest.raises(UserError, match=message):
        read_raw_table(write_test_csv("id,kwh,cost,note\n" + body))


@pytest.mark.parametrize(
    "metadata",
    [
        "latitude,longitude,elevation,offset,zone,zone_code\n41.5,-3.25,812.0,0,GMT,GMT\n\n",
        "site,latitude,longitude,elevation\n0,41.5,-3.25,812\n1,40.5,-4.25,655\n2,39.5,-2.5,700\n\n",
        "Source,Site,City,State,Zone,Altitude\nModel,4471,-,-,-7,1650\n",
        'Name,A CUSTOMER\nAddress,"1 High St, Town"\nAccount,12345\nMeter,778\nFrom,2022-03-01\n\n',
        "Customer,Street,Town,Tariff,Meter\nA Customer,High St,Town,Flat,M-1\n\n",
        "# Daily values\n# Elevation: 812 m\n",
    ],
)
def test_metadata_block_is_skipped(write_test_csv, metadata):
    frame = read_raw_table(write_test_csv(metadata + TABLE)).frame
    assert frame.temp.tolist() == [4.5, 6.5, 5.5]
    assert frame.index[0] == metadata.count("\n") + 2


def test_first_of_two_tables_is_not_skipped_as_metadata(write_test_csv):
    raw_table = read_raw_table(
        write_test_csv("id,start,kwh,cost\n1,2022-01-01,500,80\n2,2022-01-01,600,90\n\n" + TABLE)
    )
    with pytest.raises(UserError, match="row 5, column kwh"):
        read_valid_numbers(raw_table, "kwh")


@pytest.mark.parametrize("unit_row", [",°C", "yyyy-mm-dd,degC", "UTC,degC", "-,[K]"])
def test_single_unit_under_header_is_skipped(write_test_csv, unit_row):
    raw_table = read_raw_table(write_test_csv(f"day,Mean temp\n{unit_row}\n2022-03-01,4.5\n2022-03-02,6.5\n"))
    assert raw_table.frame["Mean temp"].tolist() == [4.5, 6.5]
    assert raw_table.history.units["Mean temp"] == unit_row.split(",")[1]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("bill.pdf", b"%PDF-1.4\n1 0 obj\n<< /Type /Catalog >>\nendobj\n"),
        ("bill.csv", b"%PDF-1.7\n%\xe2\xe3\xcf\xd3\nstream\n\x81\x8d\x90\n"),
        ("scan.png", b"\x89PNG\r\n\x1a\n" + bytes(range(256))),
        ("dump.gz", gzip.compress(np.random.default_rng(0).bytes(2000))),
    ],
    ids=["pdf", "renamed pdf", "png", "random"],
)
def test_binary_file_is_rejected(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=f"{name} is not a table"):
        read_raw_table(tmp_path / name)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("sample_size", [100, 101, 102, 103])
def test_encoding_sample_may_end_inside_a_character(write_test_csv, monkeypatch, encoding, sample_size):
    monkeypatch.setattr(delimited, "BLOCK_SIZE", sample_size)
    byte_order_mark = "" if encoding == "utf-8" else "\ufeff"
    path = write_test_csv(byte_order_mark + "town,y\n" + f"{'é' * 30},1\n" * 5, encoding=encoding)
    assert set(read_raw_table(path).frame.town) == {"é" * 30}
