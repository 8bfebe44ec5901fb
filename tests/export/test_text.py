import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recs_desktop.export.text import build_clipboard_data, format_csv
from recs_desktop.tables.table import Column, Table


def build_table(labels=("=1+1", "<b>x</b>", "a\tb"), totals=(1234.5678e9, -2e9, np.nan), **fields):
    data = pd.DataFrame({"key": "-2", "label": list(labels), "total": list(totals)})
    total = Column("total", "Total", 1, "billion kWh", 1e9)
    return Table("T", data, (Column("key", "Key", shown=False), Column("label", "Label"), total), **fields)


def parse_csv(text, **dialect):
    return list(csv.reader(io.StringIO(text, newline=""), **dialect))


def test_csv_is_unrounded_in_the_datas_unit_and_warnings_follow_the_columns():
    assert parse_csv(format_csv(build_table(warnings=("Simulated.", "Failed.")))) == [
        ["key", "label", "total", "warning"],
        ["-2", "'=1+1", "1234567800000.0", "Simulated. Failed."],
        ["-2", "<b>x</b>", "-2000000000.0", "Simulated. Failed."],
        ["-2", "a\tb", "", "Simulated. Failed."],
    ]


@pytest.mark.parametrize("label", ["+A1", "-A1", "@SUM(1)", " =1", "\t=1", "-1+1"])
def test_every_start_of_a_formula_is_escaped(label):
    assert parse_csv(format_csv(build_table([label], [1.0])))[1][1] == f"'{label}"


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=5))
def test_csv_numbers_read_back_exactly(values):
    assert [
        float(row[2]) for row in parse_csv(format_csv(build_table(["a"] * len(values), values)))[1:]
    ] == values


def test_a_long_csv_has_one_header_and_every_row():
    written = pd.read_csv(io.StringIO(format_csv(build_table(["a"] * 20_000, np.arange(20_000.0)))))
    assert written["total"].tolist() == list(range(20_000))


def test_the_clipboard_has_unformatted_numbers_for_excel_and_a_table_for_word():
    clipboard_data = build_clipboard_data(build_table(warnings=("Simulated.",)))
    assert parse_csv(clipboard_data.text, delimiter="\t") == [
        ["Label", "Total (billion kWh)"],
        ["'=1+1", "1234.5678"],
        ["<b>x</b>", "-2"],
        ["a\tb", ""],
        ["Simulated."],
    ]
    assert clipboard_data.html.count("<tr>") == 5
    assert 'x:num="1234.5678">1,234.6<' in clipboard_data.html
    assert "&lt;b&gt;x&lt;/b&gt;" in clipboard_data.html


def test_a_selection_keeps_its_order_and_the_users_decimal_comma():
    clipboard_data = build_clipboard_data(build_table(), [1, 0], ["total"], decimal_separator=",")
    assert clipboard_data.text == "Total (billion kWh)\n-2\n1234,5678\n"
    assert ">1234,6<" in clipboard_data.html
