"""Load shapes inferred from simulated bills, and their use by runs, saved projects and `apply`."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import scipy
from msgspec.structs import replace

from recs_desktop import study
from recs_desktop.core.errors import UserError
from recs_desktop.datasets.simulated.daily import simulate_daily
from recs_desktop.models.priors import Priors
from recs_desktop.models.seasonal.model import ModelV
from recs_desktop.models.seasonal.shape_inference import regression
from recs_desktop.models.seasonal.shape_inference.resolution import get_seasonal_data, resolve_shapes
from recs_desktop.models.weather_response.shapes import LoadShape, ResolvedShape, ShapeSource
from recs_desktop.preprocessing.building import build_datasets
from recs_desktop.preprocessing.setup.proposal import resolve_schema
from recs_desktop.project.locking import describe_lock_compliance, lock_specification
from recs_desktop.project.project import Project
from recs_desktop.project.reuse import apply_calibration
from recs_desktop.project.staleness import list_changes_since
from recs_desktop.reporting.results.seasonal.shapes import build_shapes_table
from recs_desktop.reporting.results.table_spec import TableContext
from recs_desktop.schema.data_schema import BillsFile, DataSchema, EndUse, Fuel
from recs_desktop.specification import Specification
from tests.models.seasonal.surveys import build_frames, fit_model_v, load_frames
from tests.studies import run_unchecked_study

YEAR = 2021
# By label: the load shape, the mean estimate of an owner, and the share of homes that own it.
ELECTRIC = {
    "Heating": ("heating", 5000, 0.5),
    "Cooling": ("cooling", 2500, 0.7),
    "Water heating": ("water_heating", 2500, 0.5),
    "Cooking": ("steady", 1500, 1.0),
    "Other": ("steady", 2000, 1.0),
}
GAS = {"Heating": ("heating", 600, 1.0), "Water heating": ("water_heating", 180, 1.0)}
HEAT_PUMPS = {**ELECTRIC, "Heat pump": ("heating_and_cooling", 5000, 0.4)}


def simulate_bills(end_uses, seed, mean_temperatures=(48, 56, 64), size_sd=0.3, noise_sd=0.3, home_count=150):
    """Return the estimates by label, each home's station, and the frames of bills and weather."""
    rng = np.random.default_rng(seed)
    days = pd.date_range(f"{YEAR}-01-01", f"{YEAR}-12-31")
    winter = np.cos(2 * np.pi * (np.arange(len(days)) - 15) / 365)
    temperatures = np.array(mean_temperatures)[:, None] - 19 * winter
    temperatures += rng.normal(0, 4, temperatures.shape)
    stations = rng.integers(len(temperatures), size=home_count)
    heating = (rng.normal(60, 3, (home_count, 1)) - temperatures[stations]).clip(0.01)
    cooling = (temperatures[stations] - rng.normal(66, 3, (home_count, 1))).clip(0.01)
    profiles = {
        "heating": heating,
        "cooling": cooling,
        "heating_and_cooling": heating + cooling,
        "water_heating": 145 - temperatures[stations],
        "steady": np.ones_like(heating),
    }
    sizes = rng.lognormal(0, size_sd, home_count)
    estimates = {}
    daily = 0.0
    for label, (shape, mean, ownership) in end_uses.items():
        is_owner = rng.random(home_count) < ownership
        estimates[label] = mean * sizes * rng.lognormal(0, noise_sd, home_count) * is_owner
        annual = estimates[label] * rng.lognormal(-0.03, 0.25, home_count)
        daily += annual[:, None] * profiles[shape] / profiles[shape].sum(axis=1, keepdims=True)
    edges = pd.date_range(days[0], periods=13, freq="MS")
    amounts = np.add.reduceat(daily, (edges[:-1] - days[0]).days, axis=1)
    bills = {
        "DOEID": np.arange(home_count).repeat(12),
        "start": np.tile(edges[:-1], home_count),
        "end": np.tile(edges[1:], home_count),
        "amount": (amounts * rng.lognormal(0, 0.08, amounts.shape)).ravel(),
    }
    weather = {
        "station": np.arange(len(temperatures)).repeat(len(days)),
        "date": np.tile(days, len(temperatures)),
        "tavg_f": temperatures.ravel(),
    }
    return estimates, stations, {"bills": pd.DataFrame(bills), "weather": pd.DataFrame(weather)}


def build_homes(simulation, order):
    """Return the homes in the generic schema, with the estimates of the labels `order` as x1, x2, …"""
    estimates, stations, _ = simulation
    columns = {f"x{number}": estimates[label] for number, label in enumerate(order, 1)}
    return pd.DataFrame({"DOEID": np.arange(len(stations)), "station": stations, **columns})


def load_data(simulation, order, labels=(), unknown=""):
    end_uses = tuple(EndUse(f"x{number}", label) for number, label in enumerate(labels, 1))
    fuels = (Fuel(end_uses=end_uses, unknown=unknown),) if labels else ()
    schema = DataSchema(id="DOEID", fuels=fuels, bills=BillsFile(year=YEAR))
    return study.load(build_homes(simulation, order), schema, frames=simulation[2])


def get_inferred_shapes(data, **shapes):
    return resolve_shapes(data.datasets[0], Priors(shapes=shapes)).shapes


def compute_totals(run):
    (calibration,) = run.calibrations.values()
    fit = calibration.fits["V"]
    return (
        fit.model.compute_reconciled(fit.thin_draws(40), calibration.survey.fitted_homes)
        .mean(axis=0)
        .sum(axis=0)
    )


@cache
def fit_unlabeled():
    """Return simulated data whose last column is heating, and its run."""
    data = load_data(simulate_bills(ELECTRIC, 1), ["Other", "Cooling", "Cooking", "Water heating", "Heating"])
    return data, fit_model_v(data, layout=data.layout)


@pytest.mark.parametrize(
    ("end_uses", "options"),
    [
        pytest.param(ELECTRIC, {}, id="three climates"),
        pytest.param(ELECTRIC, {"mean_temperatures": (57,)}, id="one climate"),
        pytest.param(ELECTRIC, {"size_sd": 0.6, "noise_sd": 0.1}, id="correlated estimates"),
        pytest.param(HEAT_PUMPS, {}, id="heat pumps"),
        pytest.param(GAS, {}, id="gas"),
    ],
)
@pytest.mark.parametrize("seed", [1, 2])
def test_heating_and_cooling_are_found_in_any_order(end_uses, options, seed):
    order = np.random.default_rng(seed).permutation(list(end_uses))
    shapes = get_inferred_shapes(load_data(simulate_bills(end_uses, seed, **options), order))
    for label, resolved in zip(order, shapes, strict=False):
        expected = end_uses[label][0]
        if expected in ("heating", "cooling", "heating_and_cooling") or end_uses is GAS:
            assert resolved == ResolvedShape(LoadShape(expected), ShapeSource.BILLS)
        else:
            assert resolved.shape not in ("heating", "cooling", "heating_and_cooling")


def test_unlabeled_totals_are_within_5_percent_of_labeled_totals():
    labeled = compute_totals(fit_model_v(load_data(simulate_bills(ELECTRIC, 1), ELECTRIC, ELECTRIC)))
    assert compute_totals(fit_unlabeled()[1])[[4, 1]] == pytest.approx(labeled[:2], rel=0.05)


def test_a_residual_end_use_is_added_only_if_the_last_column_is_weather_driven_and_not_specified():
    assert fit_unlabeled()[0].datasets[0].fuel.labels == ["x1", "x2", "x3", "x4", "x5", "Unknown"]
    simulation = simulate_bills(ELECTRIC, 1)
    keys = ["x1", "x2", "x3", "x4", "x5"]
    assert load_data(simulation, ELECTRIC).datasets[0].fuel.labels == keys
    assert load_data(simulation, reversed(ELECTRIC), keys, unknown="x5").datasets[0].fuel.labels == keys


def test_the_bills_override_a_contradicted_name_but_not_a_specified_shape():
    labels = ["Cooling", "Lighting", "Water heating", "Cooking", "Other"]
    data = load_data(simulate_bills(ELECTRIC, 3), ELECTRIC, labels)
    assert get_inferred_shapes(data)[:2] == (
        ResolvedShape(LoadShape.HEATING, ShapeSource.BILLS, LoadShape.COOLING),
        ResolvedShape(LoadShape.COOLING, ShapeSource.BILLS, LoadShape.LIGHTING),
    )
    assert get_inferred_shapes(data, x1=LoadShape.STEADY)[0] == ResolvedShape(
        LoadShape.STEADY, ShapeSource.SPECIFICATION, LoadShape.HEATING
    )
    assert "from the bills, although its name implies cooling" in ModelV(data.datasets[0], Priors()).notes[0]
    assert (
        get_seasonal_data(data.datasets[0], Priors(shapes={"x1": LoadShape.STEADY})).design.shapes[0]
        == LoadShape.STEADY
    )


def test_the_papers_labels_are_dropped_only_if_the_bills_show_another_order():
    homes, bills, weather = build_frames(200)
    in_order = load_frames(homes, bills, weather)
    assert {resolved.source for resolved in get_inferred_shapes(in_order)[:-1]} == {ShapeSource.NAME}
    swapped = load_frames(homes.rename(columns={"x1": "x11", "x11": "x1"}), bills, weather)
    assert swapped.datasets[0].fuel.labels[:2] == ["x1", "x2"]
    assert (
        get_inferred_shapes(swapped)[10].shape == LoadShape.HEATING
        and get_inferred_shapes(swapped)[0].shape != LoadShape.HEATING
    )


def test_proportional_estimates_stop_the_run_until_a_shape_is_specified():
    end_uses = {"Heating": ("heating", 3000, 1), "Cooking": ("steady", 3000, 1), "Other": ("steady", 500, 1)}
    data = load_data(simulate_bills(end_uses, 4, noise_sd=0.0), end_uses)
    with pytest.raises(UserError, match="settle the load shape of x1 and x2"):
        fit_model_v(data)
    assert not resolve_shapes(data.datasets[0], Priors(shapes={"x1": LoadShape.HEATING})).ambiguous_indices
    assert run_unchecked_study(data.datasets, Specification(models=("I",))).calibrations


def test_an_applied_run_keeps_the_fitted_shapes():
    run = fit_unlabeled()[1]
    simulation = simulate_bills(ELECTRIC, 5, home_count=30)
    homes = build_homes(simulation, ["Other", "Heating", "Cooking", "Water heating", "Cooling"])
    specification = Specification(layout=DataSchema(bills=BillsFile(year=YEAR)))
    applied = apply_calibration(run, homes, specification, frames=simulation[2])
    table = build_shapes_table(TableContext(applied, "Electricity")).data
    assert table.loc[[1, 4], ["shape", "source"]].to_numpy().tolist() == [
        ["Cooling", "Bills"],
        ["Heating", "Bills"],
    ]
    assert TableContext(applied, "Electricity").fit.model.seasonal_data.design.shapes[4] == LoadShape.HEATING


def test_specifying_the_resolved_shape_is_no_change_of_priors_or_departure_from_a_lock():
    data, run = fit_unlabeled()
    for shape, is_changed in ((LoadShape.HEATING, False), (LoadShape.STEADY, True)):
        priors = {"Electricity": Priors(shapes={"x5": shape})}
        specification = study.resolve_defaults(replace(run.specification, priors=priors), data.datasets)
        project = Project(data=data, specification=specification)
        assert bool(list_changes_since(project, run)) == is_changed
        assert (
            "Load shape" in describe_lock_compliance(lock_specification(project, specification).lock, run)
        ) == is_changed


def test_the_log_evidence_matches_a_multivariate_normal_density(monkeypatch):
    for name in ("RELATIVE_CONFOUNDING_SDS", "ABSOLUTE_CONFOUNDING_SDS", "INTERCEPT_SDS"):
        monkeypatch.setattr(regression, name, np.zeros(3))
    dataset = load_data(simulate_bills(ELECTRIC, 6, home_count=30), ELECTRIC, ELECTRIC).datasets[0]
    components = regression.compute_home_components(get_seasonal_data(dataset, Priors()))
    covariance = regression.build_covariance(components, components.observed)

    def compute_log_density(assignment):
        design = np.einsum("hck,hkp->hckp", components.loadings[..., assignment], components.predictors)
        scaled = (design * regression.COEFFICIENT_SDS).reshape(components.observed.size, -1)
        mean = (design @ regression.COEFFICIENT_MEANS).sum(axis=-1).ravel()
        marginal = scipy.linalg.block_diag(*covariance) + scaled @ scaled.T
        return scipy.stats.multivariate_normal(mean, marginal).logpdf(components.observed.ravel())

    model = regression.ShapeRegression(components, covariance)
    assignments = np.array([[1, 2, 4, 0, 0]] * 2)
    assignments[1, 1] = 6
    expected = pytest.approx(np.diff(list(map(compute_log_density, assignments)))[0], abs=1e-3)
    assert np.diff(model.compute_log_evidence(assignments))[0] == expected
    assert model.compute_conditional_log_evidence(assignments[0])[1, 6] == expected


def test_an_overstated_estimate_of_cooling_keeps_its_shape():
    """Its true use is 0.69 of the estimate, and the regression alone prefers the summer shape."""
    simulation = simulate_daily(2000, "reporting", 1007, year_count=2, mean_saving=0.1, treated_share=0.25)
    dataset = build_datasets(simulation.raw_table, resolve_schema(simulation.raw_table, simulation.schema))[0]
    assert resolve_shapes(dataset, Priors()).shapes[1].shape == LoadShape.COOLING
