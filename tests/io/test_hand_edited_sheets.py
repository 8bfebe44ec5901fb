"""Hand-edited sheets. Each holds the same six homes, of 100 to 600 kWh."""

import csv
import zipfile

import openpyxl
import pytest

from recs_desktop.core.errors import UserError
from recs_desktop.io.reading import read_raw_table

KWH = [100, 200, 300, 400, 500, 600]
NAMES = ["id", "weight", "region", "kwh"]
HOMES = [[number, 10, "North" if number < 4 else "South", kwh] for number, kwh in enumerate(KWH, 1)]
NORTH, SOUTH = HOMES[:3], HOMES[3:]
_ = None


@pytest.fixture(params=["csv", "xlsx"])
def read_rows(request, tmp_path):
    def write_and_read(rows):
        path = tmp_path / f"homes.{request.param}"
        if request.param == "xlsx":
            return read_raw_table(write_workbook(path, rows))
        with path.open("w", newline="") as file:
            csv.writer(file).writerows(rows)
        return read_raw_table(path)

    return write_and_read


def write_workbook(path, rows, merged=(), hidden=()):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    for cells in merged:
        workbook.active.merge_cells(cells)
    for row in hidden:
        workbook.active.row_dimensions[row].hidden = True
    workbook.save(path)
    return path


def drop_id_and_weight(rows):
    return [row[2:] for row in rows]


SHEETS = {
    "Excel's subtotals": drop_id_and_weight(
        [
            NAMES,
            *NORTH,
            [_, _, "North Total", 600],
            *SOUTH,
            [_, _, "South Total", 1500],
            [_, _, "Grand Total", 2100],
        ]
    ),
    "stale subtotals": drop_id_and_weight(
        [NAMES, *NORTH, [_, _, "North Total", 1], *SOUTH, [_, _, "Subtotal", 2]]
    ),
    "one label for each": drop_id_and_weight(
        [NAMES, *NORTH, [_, _, "Total", 600], *SOUTH, [_, _, "Total", 1500]]
    ),
    "totals above": drop_id_and_weight(
        [NAMES, [_, _, "Total North", 600], *NORTH, [_, _, "Total South", 1500], *SOUTH]
    ),
    "weighted totals": [NAMES, *NORTH, [_, 30, "Total", 6000], *SOUTH, [_, 30, "Total", 15000]],
    "sum and mean": [NAMES, *HOMES, ["Sum", 60, _, 2100], ["Average", 10, _, 350]],
    "bare subtotals": [NAMES, *NORTH, [_, 30, _, 600], *SOUTH, [_, 30, _, 1500], [_, 60, _, 2100]],
    "bare total": [NAMES, *HOMES, [_, _, _, 2100]],
    "names again": [NAMES, *NORTH, NAMES, *SOUTH],
    "footnotes": [NAMES, *HOMES, ["Source: meters", _, _, _], [_, _, "Note", "provisional"]],
    "short footnotes": [NAMES, *HOMES, [], ["Source:", 2020], ["* Estimated", "in part"]],
    "footnote under two columns": [*drop_id_and_weight([NAMES, *HOMES]), ["Source: meters", _]],
    "two header rows": [["id", "weight", "Home", _], [_, _, "region", "kwh"], *HOMES],
    "heading over most": [["id", "Survey", _, _], [_, "weight", "region", "kwh"], *HOMES],
}


@pytest.mark.parametrize("name", SHEETS)
def test_only_the_homes_are_read_and_other_rows_are_reported(read_rows, name):
    raw_table = read_rows(SHEETS[name])
    assert raw_table.frame.kwh.tolist() == KWH
    assert raw_table.frame.region.tolist() == ["North"] * 3 + ["South"] * 3
    assert raw_table.history.remarks


@pytest.mark.parametrize(
    "responses",
    [
        ["Gas", "Gas", "Total electric", "Total electric", "Gas", "Total electric"],
        ["Low", "High", "Average", "Low", "Average", "Average"],
        ["Electric", "Gas", "Gas", "Gas", "Total electric", "Gas"],
        ["North", _, _, "South", _, _],
        ["High", "Low", "Low average", "Low", "High average", "High"],
        ["Good", "Good", "Poor", "Poor", "Average", "Average"],
        ["Acme", "Total Wine", "Count Basie Hall", "Best", "Corner", "Dale"],
    ],
)
def test_homes_that_resemble_totals_are_retained(read_rows, responses):
    assert read_rows([["kind", "kwh"], *zip(responses, KWH, strict=True)]).frame.kwh.tolist() == KWH


def test_a_response_that_skips_a_question_or_shares_a_weight_is_not_a_total(read_rows):
    responses = [("Gas", 50), ("Gas", 70), ("Total electric", _), ("Gas", 60), ("Gas", 9), ("Average", _)]
    homes = [
        [number, 10, 2020, 1, *response, kwh]
        for number, response, kwh in zip("abcdef", responses, KWH, strict=True)
    ]
    assert (
        read_rows([["id", "weight", "year", "owns", "heat", "therms", "kwh"], *homes]).frame.kwh.tolist()
        == KWH
    )


def test_a_last_home_with_a_word_for_its_bill_is_not_a_footnote(read_rows):
    assert len(read_rows([["id", "kwh"], ["a", 1], ["b", 2], ["c", "refused"]]).frame) == 3


def test_names_that_repeat_take_their_heading(read_rows):
    raw_table = read_rows(
        [["id", "Electricity", _, "Gas", _], [_, "heat", "all", "heat", "all"], *[[1, 2, 3, 4, 5]] * 2]
    )
    assert list(raw_table.frame) == ["id", "Electricity heat", "Electricity all", "Gas heat", "Gas all"]


def test_merged_cells_and_hidden_rows(tmp_path):
    rows = [[_, "id", "region", "kwh", _], [_, _, _, 2019, 2020]]
    rows += [[_, number, region, kwh, kwh] for number, _weight, region, kwh in HOMES]
    merged = ["B1:B2", "C1:C2", "D1:E1", "C3:C5", "C6:C8"]
    raw_table = read_raw_table(write_workbook(tmp_path / "a.xlsx", rows, merged, hidden=(4, 5, 20)))
    assert raw_table.frame.groupby("region")["kwh 2020"].sum().to_dict() == {"North": 600, "South": 1500}
    assert "Hidden rows were counted like the others (2)" in raw_table.history.remarks[-1]


def test_merged_cells_and_hidden_rows_in_opendocument(tmp_path):
    def format_text_cell(content, attributes=""):
        paragraph = f"<text:p>{content}</text:p>"
        return f'<table:table-cell office:value-type="string" {attributes}>{paragraph}</table:table-cell>'

    number = '<table:table-cell office:value-type="float" office:value="5"/>'
    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    north = format_text_cell("North", 'table:number-rows-spanned="2"')
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {namespaces}><office:body><office:spreadsheet>"
            '<table:table table:name="A">'
            f"<table:table-row>{format_text_cell('region')}{format_text_cell('kwh')}</table:table-row>"
            f"<table:table-row>{north}{number}</table:table-row>"
            f'<table:table-row table:visibility="collapse"><table:covered-table-cell/>{number}'
            "</table:table-row>"
            "</table:table></office:spreadsheet></office:body></office:document-content>",
        )
    raw_table = read_raw_table(tmp_path / "a.ods")
    assert raw_table.frame.region.tolist() == ["North", "North"]
    assert "Hidden rows" in raw_table.history.remarks[-1]


@pytest.mark.parametrize("separator", ["\t", " ", ",", ";"])
def test_the_row_names_of_r(write_test_csv, separator):
    rows = [['"region"', '"kwh"'], *([f'"{home[0]}"', f'"{home[2]} side"', str(home[3])] for home in HOMES)]
    frame = read_raw_table(write_test_csv("\n".join(map(separator.join, rows)))).frame
    assert (frame.kwh.tolist(), frame.region.iloc[0]) == (KWH, "North side")


def test_decimal_commas_are_not_taken_for_separators(write_test_csv):
    assert read_raw_table(write_test_csv("kwh\n0,5\n1,25\n2\n")).frame.kwh.tolist() == [0.5, 1.25, 2]
    with pytest.raises(UserError, match="row 2: it has 3 values where there are 2"):
        read_raw_table(write_test_csv("id,kwh\n1,0,5\n2,1,25\n"))
