import numpy as np
import pandas as pd
import pytest

from recs_desktop.core.errors import UserError
from recs_desktop.derived_columns import formulas
from recs_desktop.derived_columns.derivation import add_derived_columns, preview_derived_column
from recs_desktop.io.levels import build_levels
from recs_desktop.io.reading import read_frame
from recs_desktop.preprocessing.selection import redact_derived_columns
from recs_desktop.project.template import read_specification, write_specification
from recs_desktop.schema.data_schema import DataSchema, Filter, Regrouping
from recs_desktop.specification import Specification

NAN = np.nan


@pytest.fixture
def raw_table():
    columns = {
        "has_tank": ["Yes", "no", "YES", None],
        "people": [2, NAN, 4, 1],
        "Floor area": [800, 1000, 12_500, NAN],
        "kind": ["Flat", "house", "flat", None],
        "TYPEHUQ": [5, 2, 4, 3],
    }
    return read_frame(pd.DataFrame(columns), "homes.csv")


def derive_column(raw_table, definition, **fields):
    return add_derived_columns(raw_table, DataSchema(derived={"new": definition}, **fields))


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("has_tank * (700 + 650 * people)", [2000, 0, 3300, NAN]),
        ("`floor area` / PEOPLE", [400, NAN, 3125, NAN]),
        ("2 * people ^ 2 - -1", [9, NAN, 33, 3]),
        ("1 / (people - 2)", [NAN, NAN, 0.5, -1]),
        ("1 < people <= 2", [1, NAN, 0, 0]),
        ("10 if kind == 'FLAT' else 20", [10, 20, 10, NAN]),
        ("where(has_tank == TRUE, people, 0)", [2, 0, 4, NAN]),
        ("TYPEHUQ not in (4, 5)", [0, 1, 0, 1]),
        ("TYPEHUQ == 'Single-family detached'", [0, 1, 0, 0]),
        ("has_tank and people > 2", [0, 0, 1, 0]),
        ("not has_tank or people > 2", [0, 1, 1, NAN]),
        ("MAX(ifblank(people, 3), 2) + isblank(kind)", [2, 3, 4, 3]),
        ("round(people / 4) + round(2.55, 1)", [3.6, NAN, 3.6, 2.6]),
        ("640", [640] * 4),
        ("9 ** 9 ** 9 ** 9", [NAN] * 4),
    ],
)
def test_a_formula_gives_each_home_its_value(raw_table, formula, expected):
    np.testing.assert_allclose(derive_column(raw_table, formula).get_column("new"), expected)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("open('homes.csv')", "no function open"),
        ("__import__('os')", "no function __import__"),
        ("import os", r"an import \(os\)"),
        ("people.__class__", r"an attribute \(.__class__\)"),
        ("people.to_csv('out.csv')", r"an attribute \(.to_csv\)"),
        ("people[0]", "an index"),
        ("(lambda: 1)()", "a function definition"),
        ("[1 for a in people]", "a loop"),
        ("(a := 1)", "an assignment"),
        ("'a' * 10 ** 10", "not a number"),
        ("f'{people}'", "only arithmetic and conditions"),
        ("1 << 10 ** 9", "an unsupported operator"),
        ("abs(people, people)", "wrong number of values"),
        ("1; 2", "one formula"),
        ("", "one formula"),
        ("people +", "cannot be read"),
        ("-" * 3000 + "1", "levels of nesting|cannot be read"),
        ("1+" * 3000 + "1", "longer than"),
        ("persons + 1", "no column persons"),
        ("new + 1", "no column new"),
    ],
    ids=lambda text: text[:20],
)
def test_unsupported_syntax_is_rejected_and_named(raw_table, formula, message):
    with pytest.raises(UserError, match=f"^The derived column new: .*({message})"):
        derive_column(raw_table, formula)


def test_a_formula_times_out(raw_table, monkeypatch):
    monkeypatch.setattr(formulas, "TIMEOUT_SECONDS", -1)
    with pytest.raises(UserError, match="new: it takes more than"):
        derive_column(raw_table, "people + 1")


def test_text_in_arithmetic_is_rejected_with_its_row(raw_table):
    with pytest.raises(UserError, match="row 1, column kind: “Flat” is not a number"):
        derive_column(raw_table, "kind + 1")


def test_missing_codes_are_blank_in_a_formula_and_its_result_is_not_a_code(raw_table):
    schema = DataSchema(missing=("4",), derived={"people": "people * 2"})
    twice = add_derived_columns(add_derived_columns(raw_table, schema), schema)
    np.testing.assert_array_equal(twice.get_column("people"), [4, NAN, NAN, 2])


def test_recodes_and_merged_levels(raw_table):
    numbers = derive_column(raw_table, Regrouping("kind", {"flat": 0.5, "House": 2.0, "": 1.0}))
    assert numbers.get_column("new").tolist() == [0.5, 2, 0.5, 1]
    merged = derive_column(
        raw_table, Regrouping("TYPEHUQ", {"4": "Flat", "Apartment, 5 or more units": "Flat", "3": ""})
    )
    assert merged.get_column("new").fillna("").tolist() == ["Flat", "Single-family detached", "Flat", ""]


def test_bands_keep_their_order_and_blanks(raw_table):
    levels = build_levels(derive_column(raw_table, Regrouping("Floor area", bands=(1000, 10_000))), ["new"])
    assert levels.labels == ("Under 1000", "1000 to under 10,000", "10,000 or more", "Missing")
    assert levels.index.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (Regrouping("people"), "either"),
        (Regrouping("people", bands=(2, 2)), "must be increasing"),
        (Regrouping("people", bands=(2,), labels=("few",)), "2 bands"),
        (Regrouping("kind", {"flat": "a", "FLAT": "b"}), "recoded twice"),
    ],
)
def test_an_invalid_regrouping_is_rejected(raw_table, rule, message):
    with pytest.raises(UserError, match=message):
        derive_column(raw_table, rule)


def test_a_preview_shows_inputs_beside_the_result(raw_table):
    schema = DataSchema(derived={"room": "`Floor area` / people", "size": "0", "later": "nonsense("})
    preview = preview_derived_column(
        raw_table, schema, "size", Regrouping("room", bands=(500,), labels=("Tight", "Roomy"))
    )
    assert preview.dropna().to_dict("list") == {"room": [400, 3125], "size": ["Tight", "Roomy"]}


def test_derived_columns_are_usable_as_variables_and_saved_in_a_template(homes, load_test_dataset, tmp_path):
    columns = {"x3": "2 * third", "size": Regrouping("x1", bands=(2500.0,)), "big": "y > 6000"}
    write_specification(Specification(layout=DataSchema(derived=columns)), tmp_path / "s.toml")
    definitions = read_specification(tmp_path / "s.toml").layout.derived
    homes = homes.rename(columns={"x3": "third"})
    dataset = load_test_dataset(
        homes, derived=definitions, cells=("size",), filters=(Filter("big", "is", ("TRUE",)),)
    )
    np.testing.assert_array_equal(dataset.estimates[:, 2], 2 * homes.third[homes.y > 6000])
    assert dataset.cells.labels == ("Under 2500", "2500 or more")


def test_a_definition_that_identifies_a_home_is_not_exported(homes):
    general = {"a": "x1 * (TYPEHUQ == 2) * (x3 != 0)", "b": Regrouping("y", bands=(5000.0,))}
    identifying = {
        "c": "5120 if doeid == 17 else y",
        "d": "y == 7777.7",
        "e": Regrouping("x3", {"512.25": 0.0}),
    }
    actual = redact_derived_columns(DataSchema(id="DOEID", derived=general | identifying), read_frame(homes))
    assert actual == general | {"c": "(withheld 3)", "d": "(withheld 4)", "e": "(withheld 5)"}
