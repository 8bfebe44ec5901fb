from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from msgspec import structs

from recs_desktop.core.errors import UserError
from recs_desktop.datasets.public import recognition
from recs_desktop.engineering import estimates
from recs_desktop.engineering.assumptions import (
    EngineeringParameters,
    list_assumptions,
    load_characteristic_definitions,
    resolve_assumptions,
)
from recs_desktop.engineering.degree_days import build_temperature_bins, compute_humidity_ratio
from recs_desktop.engineering.heating import compute_net_heat_loss
from recs_desktop.engineering.questionnaire.questions import use_engineering_end_uses
from recs_desktop.io.public.definitions import load_public_surveys
from recs_desktop.schema.data_schema import DataSchema, Fuel
from recs_desktop.schema.responses import ResponseMapping

DEFAULTS = EngineeringParameters(resolve_assumptions({}))


def compute_estimates(raw_table, schema=None, **changes):
    schema = structs.replace(schema or recognition.build_public_schema(raw_table), **changes)
    frame = recognition.add_estimates(raw_table, schema).frame.filter(like="estimated_")
    return frame.rename(columns=lambda name: name.removeprefix("estimated_").removeprefix("electricity_"))


def replace_responses(raw_table, **responses):
    return replace(raw_table, frame=raw_table.frame.assign(**responses))


def assert_usable(values):
    assert (np.isfinite(values) & (values >= 0)).all(axis=None)
    assert (values["unknown"] > 0).all()
    gas = values.filter(like="natural_gas")
    assert ((gas["natural_gas_unknown"] > 0) == (gas.sum(axis=1) > 0)).all()


def compute_scores(shared, raw_table, study):
    """Return the squared correlation with the bill, and the prorated share misallocated against EIA."""
    study_frame = pd.read_csv(shared / "data" / f"{study}_study.csv.gz")
    values = compute_estimates(raw_table).to_numpy()[:, :25]
    bills = study_frame["y"].to_numpy()
    weights = study_frame["NWEIGHT"]
    totals = weights.to_numpy() @ (values * (bills / values.sum(axis=1))[:, None])
    officials = study_frame.filter(like="official_x").items()
    differences = np.array(
        [
            totals[int(name.removeprefix("official_x")) - 1] - weights @ official_values
            for name, official_values in officials
        ]
    )
    misallocated = (np.abs(differences).sum() + abs(differences.sum())) / 2 / totals.sum()
    return np.corrcoef(values.sum(axis=1), bills)[0, 1] ** 2, misallocated


def test_2009_does_as_well_as_the_rules_of_thumb(shared, recs2009):
    correlation, misallocated = compute_scores(shared, recs2009, "recs2009")
    print(f"2009: squared correlation {correlation:.3f}, misallocated {misallocated:.1%}")
    assert correlation >= 0.53, "the rules of thumb give 0.534"
    assert misallocated <= 0.07


def test_mountain_beats_the_rules_of_thumb(shared, recs2015_mountain):
    correlation, misallocated = compute_scores(shared, recs2015_mountain, "recs2015_mountain")
    print(f"Mountain: squared correlation {correlation:.3f}, misallocated {misallocated:.1%}")
    assert correlation >= 0.48
    assert misallocated <= 0.085, "the rules of thumb give 8.9%"


@pytest.mark.parametrize("file", ["recs2015_mountain", "recs2009", "simulated_recs2020"])
def test_no_bill_cost_or_published_end_use_is_read(request, file):
    raw_table = request.getfixturevalue(file)
    frame = raw_table.frame.head(300)
    billed = frame.filter(regex="^(KWH|CUFEET|GALLON|DOL|TOTALDOL|PERIOD)|BTU|AMOUNT").columns
    assert {"KWH", "KWHSPH", "BTUNG"} <= set(billed)
    schema = recognition.build_public_schema(raw_table)
    before = compute_estimates(replace(raw_table, frame=frame))
    assert_usable(before)
    pd.testing.assert_frame_equal(
        compute_estimates(replace(raw_table, frame=frame.drop(columns=billed)), schema), before
    )


@pytest.mark.parametrize(("key", "file"), [("recs2009", "recs2009"), ("recs2015", "recs2015_mountain")])
def test_every_code_of_the_codebook_is_read(request, read_codebook, key, file):
    raw_table = request.getfixturevalue(file)
    rng = np.random.default_rng(1)
    frame = raw_table.frame.head(400).copy()
    for name, codes in read_codebook(key).items():
        has_code_list = codes and (
            all(isinstance(code, float) for code in codes) or name.upper().startswith("IECC")
        )
        if has_code_list and name.upper() in load_public_surveys()[key].questions:
            frame[name] = rng.permutation(np.resize(codes, len(frame)))
    assert frame["EQUIPM"].nunique() > 10
    assert_usable(compute_estimates(replace(raw_table, frame=frame)))


def test_every_year_maps_onto_known_characteristics():
    expected = {*load_characteristic_definitions().numeric, *load_characteristic_definitions().categorical}
    assert set().union(*(survey.characteristics for survey in load_public_surveys().values())) <= expected


@pytest.mark.parametrize("missing", [-2, -8, -9, np.nan])
def test_a_missing_answer_takes_the_configured_default(recs2015_mountain, missing):
    expected = compute_estimates(replace_responses(recs2015_mountain, NHSLDMEM=4, TEMPHOME=70, ADQINSUL=2))
    unanswered = replace_responses(recs2015_mountain, NHSLDMEM=missing, TEMPHOME=missing, ADQINSUL=missing)
    pd.testing.assert_frame_equal(compute_estimates(unanswered, assumptions={"typical_people": 4}), expected)


def test_a_home_with_no_answers_is_a_typical_home(recs2015_mountain):
    values = compute_estimates(
        replace_responses(
            recs2015_mountain, **dict.fromkeys(load_public_surveys()["recs2015"].questions, np.nan)
        )
    )
    assert_usable(values)
    assert (values[["lighting", "refrigerators", "natural_gas_heating"]] > 0).all(axis=None)


def test_the_users_missing_codes_apply_but_not_applicable_keeps_its_meaning(recs2015_mountain):
    coded = compute_estimates(replace_responses(recs2015_mountain, NHSLDMEM=999), missing=("999", "-2"))
    pd.testing.assert_frame_equal(
        coded, compute_estimates(replace_responses(recs2015_mountain, NHSLDMEM=np.nan))
    )


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("TOTSQFT_EN", "large", "not a number"),
        ("TOTSQFT_EN", 0, "not from 20"),
        ("NUMCFAN", -1, "not from 0"),
        ("FUELHEAT", "gas", "not a code"),
        ("TYPEHUQ", 7, "not a code"),
    ],
)
def test_a_bad_answer_is_named_by_row_and_column(recs2015_mountain, monkeypatch, column, value, message):
    monkeypatch.setattr(estimates, "HOME_BATCH_SIZE", 200)
    responses = recs2015_mountain.frame[column].astype(type(value))
    responses.loc[302] = value
    with pytest.raises(UserError, match=f"row 302, column {column}: .*{message}"):
        compute_estimates(replace_responses(recs2015_mountain, **{column: responses}))


def test_batch_size_letter_case_and_codes_as_text_change_nothing(recs2015_mountain, monkeypatch):
    expected = compute_estimates(recs2015_mountain)
    monkeypatch.setattr(estimates, "HOME_BATCH_SIZE", 200)
    frame = recs2015_mountain.frame.assign(TYPEHUQ=recs2015_mountain.frame["TYPEHUQ"].map("{:02.0f}".format))
    pd.testing.assert_frame_equal(
        compute_estimates(replace(recs2015_mountain, frame=frame.rename(columns=str.lower))), expected
    )


def test_estimates_are_recomputed_when_assumptions_change(recs2015_mountain):
    first = recognition.add_estimates(recs2015_mountain, recognition.build_public_schema(recs2015_mountain))
    change = compute_estimates(first, assumptions={"laptop": DEFAULTS["laptop"] + 10}) - compute_estimates(
        recs2015_mountain
    )
    np.testing.assert_allclose(change["computers"], 10 * recs2015_mountain.frame["NUMLAPTOP"], atol=1e-9)


@pytest.mark.parametrize("changes", [{"no_such": 1}, {"laptop": -1}, {"laptop": float("nan")}])
def test_unknown_or_impossible_assumptions_are_rejected(changes):
    with pytest.raises(UserError, match=next(iter(changes))):
        resolve_assumptions(changes)


def test_every_assumption_is_described_and_read(recs2015_mountain, monkeypatch):
    assumptions = list_assumptions()
    read_keys = set()
    assert len({assumption.key for assumption in assumptions}) == len(assumptions)
    assert all(
        assumption.label and assumption.unit and assumption.low <= assumption.default <= assumption.high
        for assumption in assumptions
    )
    for method in ("__getitem__", "get"):

        def record_key(self, key, *rest, method=method):
            read_keys.add(key)
            return getattr(dict, method)(self, key, *rest)

        monkeypatch.setattr(EngineeringParameters, method, record_key)
    compute_estimates(recs2015_mountain)
    only_floor_area = {"floor_area": ResponseMapping("TOTSQFT_EN")}
    recognition.add_estimates(
        recs2015_mountain, DataSchema(fuels=(use_engineering_end_uses(Fuel()),), questions=only_floor_area)
    )
    assert {assumption.key for assumption in assumptions} <= read_keys


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_any_assumptions_within_bounds_give_usable_estimates(simulated_recs2020):
    rng = np.random.default_rng(5)
    for high_share in (0, 1, *[0.5] * 10):
        extremes = {
            assumption.key: assumption.high if rng.random() < high_share else assumption.low
            for assumption in list_assumptions()
        }
        assert_usable(compute_estimates(simulated_recs2020, assumptions=extremes))


def test_temperature_bins_reproduce_the_degree_days_of_every_2015_home(shared):
    days = pd.read_csv(shared / "data" / "recs2015_national_extract.csv.gz", usecols=["HDD65", "CDD65"])
    weather = build_temperature_bins(days["HDD65"].to_numpy(float), days["CDD65"].to_numpy(float), DEFAULTS)
    np.testing.assert_allclose(365 * np.maximum(65 - weather.outdoor, 0).mean(axis=1), days["HDD65"], atol=2)
    np.testing.assert_allclose(365 * np.maximum(weather.outdoor - 65, 0).mean(axis=1), days["CDD65"], atol=2)


def test_temperature_bins_predict_degree_days_at_another_base(recs2009):
    frame = recs2009.frame
    weather = build_temperature_bins(frame["HDD65"].to_numpy(float), frame["CDD65"].to_numpy(float), DEFAULTS)
    errors = 365 * np.maximum(50 - weather.outdoor, 0).mean(axis=1) - frame["HDD50"]
    assert errors.abs().mean() < 0.1 * frame["HDD50"].mean()


def test_humidity_ratio_agrees_with_psychrometric_tables():
    np.testing.assert_allclose(compute_humidity_ratio(np.array([50.0, 70.0])), [0.00766, 0.01583], rtol=0.01)


def test_net_loss_has_the_closed_form_of_a_15_hour_building():
    loss = np.array([0.0, 200, 1000, 5000])
    expected = loss**3 / (loss**2 + 1000 * loss + 1000**2)
    np.testing.assert_allclose(
        compute_net_heat_loss(loss, np.array(1000.0), np.array(15.0)), expected, rtol=1e-5
    )


def test_a_tankless_heater_uses_the_energy_that_heats_the_water(recs2015_mountain):
    home = {
        "FUELH2O": 5,
        "FUELH2O2": -2,
        "WHEATSIZ": 4,
        "H2OHEATAPT": -2,
        "NHSLDMEM": 1,
        "CWASHER": 0,
        "DISHWASH": 0,
        "GWT": 49,
        "HDD65": 3650,
        "CDD65": 0,
    }
    # The air's mean is 55 °F, so the mains are midway between 61 °F and the ground water.
    litres = (13.8 + 7.2) * 365 * 3.785
    kelvin = (105 - 55) / 1.8
    expected = litres * kelvin * 4.186 / 3600 / 0.98
    np.testing.assert_allclose(
        compute_estimates(replace_responses(recs2015_mountain, **home))["water_heating"], expected, rtol=0.005
    )


@pytest.mark.parametrize(
    ("end_use", "less", "more"),
    [
        ("heating", {"HDD65": 2000}, {"HDD65": 7000}),
        ("heating", {"EQUIPM": 4}, {"EQUIPM": 3}),
        ("heating", {"CENACHP": 1}, {"CENACHP": 0}),
        ("heating", {"TEMPNITE": 58}, {"TEMPNITE": 72}),
        ("heating", {"YEARMADERANGE": 8}, {"YEARMADERANGE": 1}),
        ("heating", {"TYPEHUQ": 5}, {"TYPEHUQ": 2}),
        ("heating", {"WINFRAME": 3}, {"WINFRAME": 2}),
        (
            "cooling",
            {"TYPEGLASS": 2, "YEARMADERANGE": 3, "ESWIN": 1},
            {"TYPEGLASS": 2, "YEARMADERANGE": 3, "ESWIN": 0},
        ),
        ("cooling", {"IECC_CLIMATE_PUB": "3C"}, {"IECC_CLIMATE_PUB": "1A-2A"}),
        ("cooling", {"AGECENAC": 1}, {"AGECENAC": 5}),
        ("cooling", {"TEMPHOMEAC": 80}, {"TEMPHOMEAC": 70}),
        ("water_heating", {"GWT": 75}, {"GWT": 45}),
        (
            "water_heating",
            {"CWASHER": 1, "WASHLOAD": 4, "RNSETEMP": 3},
            {"CWASHER": 1, "WASHLOAD": 4, "RNSETEMP": 2},
        ),
    ],
)
def test_estimates_change_in_the_physically_expected_direction(recs2015_mountain, end_use, less, more):
    electric = {"HEATHOME": 1, "FUELHEAT": 5, "EQUIPM": 3, "CENACHP": 0, "COOLTYPE": 1, "FUELH2O": 5}
    homes = replace_responses(recs2015_mountain, **electric, HDD65=3000, CDD65=2500)
    assert (
        compute_estimates(replace_responses(homes, **less))[end_use]
        < compute_estimates(replace_responses(homes, **more))[end_use]
    ).all()
