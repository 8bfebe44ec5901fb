import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from recs_desktop import study
from recs_desktop.core.errors import UserError
from recs_desktop.datasets.public.recognition import add_estimates
from recs_desktop.engineering.questionnaire.columns import add_default_end_uses, iter_response_notes
from recs_desktop.engineering.questionnaire.questions import (
    find_unidentified_ownership,
    use_engineering_end_uses,
)
from recs_desktop.engineering.questionnaire.suggestions import (
    suggest_end_uses,
    suggest_question,
    suggest_questions,
)
from recs_desktop.engineering.questionnaire.uec import build_uec_end_use, replace_uec_end_uses
from recs_desktop.project.template import parse_specification, read_specification, write_specification
from recs_desktop.schema.data_schema import DataSchema, EndUse, Fuel
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.schema.responses import ResponseMapping, UecSettings
from recs_desktop.specification import Specification
from tests.utility_survey import simulate_utility

ELECTRICITY = Fuel(bill="kwh")
GAS = Fuel("Natural gas", "therms", "gas")


def build_raw_table(**columns):
    frame = pd.DataFrame(columns)
    return RawTable("survey.csv", frame.set_axis(frame.index + 2))


def compute_estimates(raw_table, fuel, **settings):
    frame = add_estimates(raw_table, DataSchema(fuels=(fuel,), **settings)).frame
    return pd.DataFrame({end_use.label: frame[end_use.column] for end_use in fuel.end_uses})


def estimate_appliance(kind, responses, fuel=ELECTRICITY, codes=None, **settings):
    end_use = build_uec_end_use(fuel, kind, ResponseMapping("q", codes or {}))
    actual = compute_estimates(
        build_raw_table(q=responses), replace_uec_end_uses(fuel, [end_use]), **settings
    )
    return (actual[end_use.label] / end_use.typical.amount).tolist()


@pytest.mark.parametrize(
    "responses",
    [["Yes", "no", " YES"], [True, False, True], ["TRUE", "FALSE", "true"], [1, 0, 1], ["Y", "N", "y"]],
)
def test_yes_and_no_are_read_as_people_write_them(responses):
    assert estimate_appliance("pools", responses) == [1, 0, 1]


def test_counts_multiply_and_codes_stand_for_counts():
    assert estimate_appliance("freezers", [0, 1, 3]) == [0, 1, 3]
    assert estimate_appliance("pools", [1.0, 2.0, np.nan], codes={"2": 0, "": 0}) == [1, 0, 0]


@pytest.mark.parametrize("responses", [[1, 2], ["yes", "perhaps"], [0, -9]])
def test_an_unexplained_code_is_rejected_by_row_and_column(responses):
    with pytest.raises(UserError, match=r"row 3, column q: .* is not an answer"):
        estimate_appliance("pools", responses)


def test_missing_answers_keep_the_saturation_whatever_the_order_of_the_rows():
    raw_table = build_raw_table(id=range(1000), q=[1, 0, 0, 0, 9] * 100 + [np.nan] * 500)
    fuel = replace_uec_end_uses(ELECTRICITY, [build_uec_end_use(ELECTRICITY, "pools", ResponseMapping("q"))])
    pools = compute_estimates(raw_table, fuel, id="id", missing=("9",))["Pool pumps"]
    assert set(pools) == {0, 2600}
    assert (pools > 0).mean() == pytest.approx(0.25, abs=0.03)
    reversed_estimates = compute_estimates(
        RawTable("survey.csv", raw_table.frame[::-1]), fuel, id="id", missing=("9",)
    )
    assert reversed_estimates["Pool pumps"][::-1].equals(pools)


def test_a_missing_answer_gives_a_home_one_kind_of_heating():
    heat = ["pump", "baseboard"] * 50 + [None] * 100
    end_uses = [
        build_uec_end_use(ELECTRICITY, kind, ResponseMapping("heat", {"pump": pump, "baseboard": 1 - pump}))
        for kind, pump in (("heating", 0), ("heat_pump", 1))
    ]
    actual = compute_estimates(build_raw_table(heat=heat), replace_uec_end_uses(ELECTRICITY, end_uses)).drop(
        columns="Unknown"
    )
    assert ((actual > 0).sum(axis=1) == 1).all()


def test_ownership_is_identified_only_where_it_was_asked():
    fuel = use_engineering_end_uses(ELECTRICITY)
    unidentified = find_unidentified_ownership(
        DataSchema(questions={"dishwasher": ResponseMapping("q")}), fuel
    )
    assert {"Dishwashers", "Lighting", "Clothes washers"} & {
        fuel.labels[index] for index in unidentified
    } == {"Clothes washers"}


def test_a_template_keeps_blank_codes_zeros_and_no_scaling(tmp_path):
    end_use = EndUse(
        "ac", "Cooling", UecSettings("cooling", ResponseMapping("q", {"": 0, "2": 0}), scales_with=())
    )
    schema = DataSchema(
        fuels=(replace_uec_end_uses(ELECTRICITY, [end_use]),), questions={"pool": ResponseMapping(value=0)}
    )
    write_specification(Specification(layout=schema), tmp_path / "template.toml")
    actual = read_specification(tmp_path / "template.toml").layout
    assert (actual.fuels, actual.questions) == (schema.fuels, schema.questions)


def test_a_missing_code_is_not_a_blank_that_means_no():
    assert estimate_appliance("pools", [1, 1, 9], codes={"": 0}, missing=("9",)) == [1, 1, 1]


def test_a_uec_scales_with_the_home_in_the_fuels_unit():
    raw_table = build_raw_table(m2=[1800 / 10.764, 3600 / 10.764], hdd=[4100, 2050])
    questions = {
        "floor_area": ResponseMapping("m2", factor=10.764),
        "heating_degree_days": ResponseMapping("hdd"),
    }
    actual = compute_estimates(
        raw_table, replace_uec_end_uses(GAS, [build_uec_end_use(GAS, "heating")]), questions=questions
    )
    np.testing.assert_allclose(actual, [[590, 10], [590 * 2**0.7 / 2, 10]])


def test_a_unit_with_unknown_heat_content_is_rejected():
    with pytest.raises(UserError, match="heat content of its unit"):
        build_uec_end_use(Fuel("Natural gas", "sacks"), "heating")


def test_a_residual_is_appended_after_the_last_appliance():
    fuel = replace(
        ELECTRICITY,
        end_uses=(EndUse("sauna", "Saunas", UecSettings(owned=ResponseMapping("q"), amount=900)),),
    )
    schema = add_default_end_uses(DataSchema(fuels=(fuel,)))
    fuel = schema.fuels[0]
    assert (fuel.labels, fuel.unknown_index) == (["Saunas", "Unknown"], 1)
    assert add_default_end_uses(schema) == schema
    assert compute_estimates(build_raw_table(q=[0, 1]), fuel)["Saunas"].tolist() == [0, 900]
    assert any("not scaled by floor area and people" in note for note in iter_response_notes(schema, fuel))


def test_estimates_never_replace_the_answers():
    fuel = replace(
        ELECTRICITY, end_uses=(EndUse("Pool", "Pools", UecSettings("pools", ResponseMapping("pool"))),)
    )
    with pytest.raises(UserError, match="Pool is in use"):
        compute_estimates(build_raw_table(pool=[0, 1]), fuel)


def test_a_derived_column_can_be_the_answer():
    fuel = replace_uec_end_uses(
        ELECTRICITY, [build_uec_end_use(ELECTRICITY, "pools", ResponseMapping("big"))]
    )
    actual = compute_estimates(build_raw_table(feet=[0, 30]), fuel, derived={"big": "feet > 10"})
    assert actual["Pool pumps"].tolist() == [0, 2600]


def test_states_give_degree_days_near_noaas_own(shared):
    noaa = pd.read_csv(shared / "data" / "noaa_state_monthly.csv.gz").query("1991 <= year <= 2020")
    expected = 12 * noaa.groupby("state")["hdd65"].mean().dropna().drop("CONUS")
    end_use = EndUse("hdd", "Degree days", UecSettings(amount=4100, scales_with=("heating_degree_days",)))
    raw_table = build_raw_table(st=expected.index.str.lower())
    actual = compute_estimates(
        raw_table, replace(ELECTRICITY, end_uses=(end_use,)), questions={"state": ResponseMapping("st")}
    )
    errors = np.abs(actual["Degree days"].to_numpy() / expected - 1)
    print(f"median {errors.median():.1%}, largest {errors.nlargest(3).round(2).to_dict()}")
    assert errors.median() < 0.08
    # Most homes in these states are far warmer than the mean over the area, which is 65% off.
    assert errors[["AZ", "NV"]].max() < 0.25


def test_user_questions_and_a_public_file_give_the_same_estimates(recs2015_mountain):
    frame = recs2015_mountain.frame.query("WASHLOAD > 0").head(50)
    fuels = {"1": "gas", "2": "propane", "5": "electric", "-2": "other"}
    questions = {
        "dryer": ResponseMapping("DRYER"),
        "dryer_fuel": ResponseMapping("DRYRFUEL", fuels),
        "dryer_loads": ResponseMapping("DRYRUSE", {"-2": 0}),
        "washer_style": ResponseMapping("TOPFRONT", {"1": "top loading", "2": "front_loading"}),
    }
    actual = compute_estimates(RawTable("own.csv", frame), use_engineering_end_uses(GAS), questions=questions)
    expected = compute_estimates(
        RawTable("recs.csv", frame), use_engineering_end_uses(GAS), recognised="recs2015"
    )
    assert expected["Clothes dryers"].any()
    np.testing.assert_allclose(actual["Clothes dryers"], expected["Clothes dryers"] / 100)


def test_a_home_with_electric_heat_is_given_no_gas_that_it_was_not_asked_about():
    questions = {"heating_fuel": ResponseMapping("heat")}
    actual = compute_estimates(
        build_raw_table(heat=["electric", "Gas"]), use_engineering_end_uses(GAS), questions=questions
    )
    assert (actual.sum(axis=1) > 0).tolist() == [False, True]


@pytest.mark.parametrize(
    ("questions", "message"),
    [
        ({"colour": ResponseMapping("q")}, "no characteristic"),
        ({"heating_fuel": ResponseMapping("q", {"1": "dung"})}, "cannot be “dung”"),
        ({"floor_area": ResponseMapping("q")}, "row 2, column q"),
        ({"people": ResponseMapping("absent")}, "no column absent"),
        ({"state": ResponseMapping(value="Ontario")}, "U.S. state"),
    ],
)
def test_a_bad_mapping_is_rejected(questions, message):
    with pytest.raises(UserError, match=message):
        compute_estimates(
            build_raw_table(q=[1, 2]), use_engineering_end_uses(ELECTRICITY), questions=questions
        )


@pytest.mark.parametrize(
    ("name", "responses", "expected"),
    [
        ("floor_area", ["1,000 to 1,500", "Don't know"], [1250, "unknown"]),
        ("year_built", ["1970s", "Before 1950"], [1975, 1950]),
        ("heating_fuel", ["Bottled gas", "Natural gas", "Solar"], ["propane", "gas", "other"]),
        ("housing", ["Single-family attached", "Apartment, 2-4 units"], ["attached", "apartment_2_to_4"]),
        ("pool", [1, 2, 99], [1, 0, "unknown"]),
        ("refrigerators", [1, 2], [1, 2]),
        ("heating_fuel", [1, 2, 3], ["unknown"] * 3),
    ],
)
def test_codes_are_suggested_only_for_interpretable_responses(name, responses, expected):
    codes = suggest_question(build_raw_table(q=responses), name, "q").codes
    assert [codes[str(response)] for response in responses] == expected


def test_a_blank_is_suggested_as_none_only_beside_equipment():
    raw_table = build_raw_table(heat_pump=["air-to-air", None], water_fuel=["Electricity", None])
    assert [
        end_use.typical.owned.codes.get("") for end_use in suggest_end_uses(raw_table, ELECTRICITY)[:2]
    ] == [0, None]
    assert suggest_questions(raw_table)["heating_equipment"].codes[""] == "furnace"


def test_suggestions_find_the_owners_in_a_utilitys_survey():
    homes = simulate_utility().joined
    raw_table = RawTable("survey.xlsx", homes)
    questions = suggest_questions(raw_table)
    by_uec = (
        compute_estimates(
            raw_table,
            replace_uec_end_uses(ELECTRICITY, suggest_end_uses(raw_table, ELECTRICITY)),
            questions=questions,
        )
        > 0
    )
    by_model = compute_estimates(raw_table, use_engineering_end_uses(ELECTRICITY), questions=questions) > 0
    expected_owners = {
        "Water heating": homes["Elec water heater"],
        "Cooking": homes["Range fuel"] == "Electric",
        "Clothes dryers": homes["Clothes dryer"] == "Electric",
        "Freezers": homes["Freezer"] == 1,
        "Hot tubs": homes["Hot tub"] == "x",
        "Electric vehicles": homes["EV"] == 1,
    }
    for label, owners in expected_owners.items():
        assert by_uec[label].equals(owners) and by_model[label].equals(owners), label
    assert by_uec["Space heating"].equals(homes["Main heat"] == "Electric baseboard")
    assert by_uec["Heat pump heating"].equals(homes["Main heat"] == "Heat pump")
    assert by_uec["Room air conditioning"].equals(homes["Window AC units"] > 0)
    assert by_model["Space heating"].equals(by_uec["Space heating"] | by_uec["Heat pump heating"])


@pytest.mark.parametrize(
    ("end_uses", "expected_count", "expected_sds"),
    [
        (
            [
                {"column": "p", "label": "Pools", "typical": {"kind": "pools", "owned": {"column": "Pool"}}},
                {
                    "column": "rooms",
                    "label": "Rooms",
                    "typical": {"amount": 6000, "scales_with": ["floor_area"]},
                },
            ],
            3,
            {0.5, 1},
        ),
        ([], 25, {0.25, 0.5, 1}),
    ],
)
def test_a_specification_takes_either_estimate_source_with_matching_priors(
    end_uses, expected_count, expected_sds
):
    fuel = {"bill": "Annual kWh", "solar": {"size": "PV kW"}, "end_uses": end_uses}
    schema = {"fuels": [fuel], "questions": {"floor_area": {"column": "Living area (sq ft)"}}}
    user_specification = parse_specification({"layout": schema}, "survey.toml")
    data = study.load(simulate_utility(home_count=300).joined, user_specification.layout)
    specification = study.resolve_defaults(replace(user_specification, layout=data.layout), data.datasets)
    fitted = specification.layout.fuels[0]
    assert (len(fitted.end_uses), fitted.labels[fitted.unknown_index]) == (expected_count, "Unknown")
    assert {row["sd"] for row in specification.priors["Electricity"].end_uses.values()} == expected_sds
