"""Values are planted in subsets of one or two homes, and each test tries the subtraction that isolates them.

Every recovery is first shown to work on the unsuppressed tables, so that no test can pass vacuously.
"""

import numpy as np
import pandas as pd
import pytest

from recs_desktop.diagnostics.predictive.kernel_density import estimate_home_density
from recs_desktop.export.directory import write_results
from recs_desktop.export.report.contents import build_report
from recs_desktop.export.report.elements import ReportFigure, ReportTable
from recs_desktop.inference.fit import SamplingSettings
from recs_desktop.project.comparison import build_change_table
from recs_desktop.project.file.archive import open_project, save_project
from recs_desktop.project.project import Project, SavedRun
from recs_desktop.project.sharing import remove_household_data
from recs_desktop.reporting.disclosure.release import iter_released_tables, suppress_comparison
from recs_desktop.reporting.registry import iter_exported_tables
from recs_desktop.specification import EmissionFactor, Reporting
from tests.export.selections import ALL_RESULTS, select_all_sections
from tests.studies import build_result_table, fit_study

HOME_COUNT = 80
KEYS = ["x1", "x2", "x3", "x4"]
FUEL = "Electricity"
ROWS = np.arange(HOME_COUNT)


def simulate_homes(seed):
    """Homes 0 to 39 have x1, and every home has the other end uses."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.uniform(800, 3000, (HOME_COUNT, len(KEYS))), columns=KEYS)
    frame["x1"] *= ROWS < 40
    bills = frame.sum(axis=1) * rng.uniform(0.8, 1.2, HOME_COUNT)
    return frame.assign(y=bills, NWEIGHT=rng.uniform(500, 900, HOME_COUNT))


def add_solar(frame, generation):
    return frame.assign(y=frame["y"] - generation, generation=generation)


def fit_run(frame, models=("I",), **reporting):
    reporting = Reporting(emission_factors={FUEL: EmissionFactor(1.0)}, **reporting)
    return fit_study(frame, models, SamplingSettings(chains=2, draws=100), reporting=reporting)


def collect_tables(results):
    return {exported.name: exported.table.data for exported in results}


def get_estimates(tables, name, method="prorated", level=None):
    rows = tables[name][tables[name]["method"] == method]
    rows = rows if level is None else rows[rows["level"] == level]
    return rows.set_index("end_use")["estimate"][KEYS].to_numpy()


def compute_generated_energy(tables):
    return get_estimates(tables, "national") - get_estimates(tables, "emissions")


def compute_prorated(frame):
    return frame[KEYS].mul(frame["y"] / frame[KEYS].sum(axis=1), axis=0)


# Each function returns the data, the settings of the run, the planted value, and how to recover it.


def plant_few_generators(frame, planted):
    def recover(tables):
        return compute_generated_energy(tables).sum()

    return add_solar(frame, 1234.5 * planted), {}, 1234.5 * frame["NWEIGHT"] @ planted, recover


def plant_few_generating_owners(frame, planted):
    """Ten more homes generate, but none of them has x1. The total is known from the solar table."""

    def recover(tables):
        generated = compute_generated_energy(tables)
        return np.fmax(generated[0], tables["solar"]["estimate"][1] - generated[1:].sum())

    secret = frame["NWEIGHT"] @ (planted * compute_prorated(frame)["x1"] * 1000 / frame["y"])
    return add_solar(frame, 1000.0 * (planted | (ROWS >= 70))), {}, secret, recover


def plant_few_exporters(frame, planted):
    def recover(tables):
        return tables["solar"]["estimate"][1] - compute_generated_energy(tables).sum()

    generation = np.where(planted, frame["y"] + 777.7, 1000.0 * (ROWS % 4 == 3))
    return add_solar(frame, generation), {}, 777.7 * frame["NWEIGHT"] @ planted, recover


def plant_level_beside_solar(frame, planted):
    def recover(tables):
        return get_estimates(tables, "breakdown", level="yes").sum() - tables["solar"]["estimate"][3]

    has_solar = ROWS % 4 == 3
    data = add_solar(frame, 1000.0 * has_solar).assign(has_pv=np.where(has_solar | planted, "yes", "no"))
    return data, {"breakdowns": (("has_pv",),)}, frame["NWEIGHT"] @ (planted * frame["y"]), recover


def plant_few_prices(frame, planted):
    def recover(tables):
        return np.fmax.reduce(get_estimates(tables, "costs") / get_estimates(tables, "national"))

    return frame.assign(cost=np.where(planted, 0.31234 * frame["y"], np.nan)), {}, 0.31234, recover


def plant_few_costs_beside_default_price(frame, planted):
    def recover(tables):
        return get_estimates(tables, "costs")[0] - 0.2 * get_estimates(tables, "national")[0]

    secret = frame["NWEIGHT"] @ (planted * 0.11 * compute_prorated(frame)["x1"])
    costs = np.where(planted | (ROWS >= 70), 0.31 * frame["y"], np.nan)
    return frame.assign(cost=costs), {"prices": {FUEL: 0.2}}, secret, recover


def plant_few_fixed_charges(frame, planted):
    def recover(tables):
        return (get_estimates(tables, "costs") - 0.2 * get_estimates(tables, "national")).sum()

    data = frame.assign(y=frame["y"] * ~planted, cost=np.where(planted, 123.45, np.nan))
    return data, {"prices": {FUEL: 0.2}}, 123.45 * frame["NWEIGHT"] @ planted, recover


def plant_few_official_values(frame, planted):
    def recover(tables):
        official = tables["national"].query("method == 'official'")["estimate"].iloc[0]
        return np.fmax(official, tables["differences"]["official"].iloc[0])

    return frame.assign(official_x2=4321.0 * planted), {}, 4321.0 * frame["NWEIGHT"] @ planted, recover


def plant_unbilled_homes(frame, planted):
    """The planted value is the models' difference, which the test computes from the per-home table."""

    def recover(tables):
        return get_estimates(tables, "national", "I").sum() - get_estimates(tables, "national").sum()

    return frame.assign(y=frame["y"].mask(planted)), {}, None, recover


def plant_unbilled_homes_in_level(frame, planted):
    def recover(tables):
        def compute_difference(name, level=None):
            return (get_estimates(tables, name, "I", level) - get_estimates(tables, name, level=level)).sum()

        remainder = compute_difference("national") - compute_difference("breakdown", "B")
        return np.fmax(compute_difference("breakdown", "A"), remainder)

    data = frame.assign(y=frame["y"].mask(planted | (ROWS >= 74)), zone=np.where(ROWS < 30, "A", "B"))
    return data, {"breakdowns": (("zone",),)}, None, recover


PLANTERS = (
    plant_few_generators,
    plant_few_generating_owners,
    plant_few_exporters,
    plant_level_beside_solar,
    plant_few_prices,
    plant_few_costs_beside_default_price,
    plant_few_fixed_charges,
    plant_few_official_values,
    plant_unbilled_homes,
    plant_unbilled_homes_in_level,
)


@pytest.mark.parametrize(("plant", "planted_count"), [(plant, 1 + k % 2) for k, plant in enumerate(PLANTERS)])
def test_no_subtraction_recovers_a_planted_value(plant, planted_count):
    planted = planted_count > ROWS
    frame, settings, secret, recover = plant(simulate_homes(planted_count), planted)
    run = fit_run(frame, **settings)
    if secret is None:
        imputed = build_result_table(run, "homes", model="I").data[KEYS].sum(axis=1) - frame[KEYS].sum(axis=1)
        secret = frame["NWEIGHT"] @ (planted * imputed)
    assert recover(collect_tables(iter_exported_tables(run))) == pytest.approx(secret)
    shared_copy = remove_household_data(Project(None, run.specification, (SavedRun(run, "Run 1"),)))
    for source_run in (run, shared_copy.runs[0].run):
        tables = collect_tables(iter_released_tables(source_run))
        assert np.isnan(recover(tables))
        assert (
            not np.isnan(get_estimates(tables, "national", "I")).any() or plant is plant_few_official_values
        )


@pytest.mark.parametrize(
    ("plant", "key"),
    [
        (plant_few_generators, "emissions"),
        (plant_few_exporters, "emissions"),
        (plant_few_prices, "costs"),
        (plant_few_fixed_charges, "costs"),
    ],
)
def test_the_total_does_not_restore_a_withheld_cost_or_emission(plant, key):
    frame, settings, _, _ = plant(simulate_homes(1), ROWS < 1)
    run = fit_run(frame, **settings)
    assert build_result_table(run, "valuation_totals").data.notna().all(axis=None)
    totals = collect_tables(iter_released_tables(run, (), ["valuation_totals"]))["valuation_totals"]
    assert totals.filter(like=key).isna().all(axis=None)


def test_three_homes_in_each_subset_lose_nothing():
    frame = add_solar(simulate_homes(0), 1000.0 * (ROWS < 3))
    frame = frame.assign(cost=(0.2 * frame["x2"]).where(ROWS < 3), y=frame["y"].mask(ROWS >= 77))
    run = fit_run(frame)
    actual, expected = collect_tables(iter_released_tables(run)), collect_tables(iter_exported_tables(run))
    for name in ("national", "costs", "emissions", "valuation_totals", "solar", "data_kinds"):
        pd.testing.assert_frame_equal(actual[name], expected[name])


def test_one_home_without_a_cost_loses_no_cost():
    frame = simulate_homes(0)
    run = fit_run(frame.assign(cost=(0.5 * frame["x2"]).mask(ROWS == 0)))
    assert collect_tables(iter_released_tables(run, (), ["costs"]))["costs"]["estimate"].notna().all()


def test_files_figures_the_report_and_the_copy_omit_what_the_tables_do(tmp_path):
    frame = add_solar(simulate_homes(0), 1234.5 * (ROWS == 0))
    frame = frame.assign(
        cost=np.where(ROWS == 1, 2345.67, np.nan), official_x2=frame["x2"] * 1.1 * (ROWS < 3)
    )
    run = fit_run(frame)
    assert (
        "Official" in build_result_table(run, "replicated_densities", quantity="x2").data["series"].to_numpy()
    )
    save_project(
        Project(None, run.specification, (SavedRun(run, "Run 1"),)),
        tmp_path / "copy.recs",
        household_data=False,
    )
    for name, source_run in (("run", run), ("copy", open_project(tmp_path / "copy.recs").runs[0].run)):
        figure_names = set()
        write_results(
            source_run,
            tmp_path / name,
            ALL_RESULTS,
            save_figure=lambda _, path, seen=figure_names: seen.add(path.stem),
        )
        for key in ("costs", "emissions", "solar"):
            assert pd.read_csv(tmp_path / name / f"{key}.csv")["estimate"].isna().all()
        assert "replicated_densities-bill-I" in figure_names
        assert "replicated_densities-x2-I" not in figure_names
        assert not (tmp_path / name / "replicated_densities-x2.csv").exists()
        elements = build_report(select_all_sections(source_run), checks=False).elements
        cost_tables = [
            element
            for element in elements
            if isinstance(element, ReportTable) and "cost and emissions" in element.caption
        ]
        assert {cell for table in cost_tables for row in table.rows for cell in row[1:] if cell} == {"W"}
        figure_data = [element.table.data for element in elements if isinstance(element, ReportFigure)]
        assert not any("Official" in data["series"].to_numpy() for data in figure_data if "series" in data)


def test_metered_homes_that_nearly_make_a_level_are_withheld():
    frame = simulate_homes(0).drop(columns="NWEIGHT")
    frame = frame.assign(
        metered_x2=(0.9 * frame["x2"]).where(ROWS < 12), metered_x3=frame["x3"].where(ROWS >= 60)
    )
    run = fit_run(frame.assign(panel=np.where(ROWS < 13, "yes", "no")), ("IV",), breakdowns=(("panel",),))
    level_total = get_estimates(
        {"rows": build_result_table(run, "breakdown").data}, "rows", "engineering", "yes"
    )[1]
    means = build_result_table(run, "meters").data.set_index("end_use")["engineering"]
    assert level_total - 12 * means["x2"] == pytest.approx(frame["x2"][12])
    means = collect_tables(iter_released_tables(run, (), ["meters"]))["meters"].set_index("end_use")[
        "engineering"
    ]
    assert means.isna().to_dict() == {"x2": True, "x3": False}


def test_a_density_depends_only_on_the_means_of_groups_of_homes():
    values, grid = np.sort(np.random.default_rng(0).lognormal(8, 1, 60)), np.linspace(0, 40000, 101)
    changed = values.copy()
    changed[-5:] = values[-5:].mean()
    np.testing.assert_allclose(estimate_home_density(changed, grid), estimate_home_density(values, grid))
    assert np.trapezoid(estimate_home_density(values + 9000, grid), grid) == pytest.approx(1, abs=0.01)


def build_shared_tables(*runs):
    for run in runs:
        list(iter_exported_tables(run))
    project = Project(None, runs[-1].specification, tuple(SavedRun(run, "Run") for run in runs))
    return [collect_tables(iter_released_tables(saved.run)) for saved in remove_household_data(project).runs]


def test_one_runs_solar_homes_cannot_be_subtracted_from_another_runs_level():
    frame, settings, _, recover = plant_level_beside_solar(simulate_homes(0), ROWS == 0)
    first, second = build_shared_tables(fit_run(frame), fit_run(frame, **settings))
    assert np.isnan(recover(second | {"solar": first["solar"]}))


def test_an_earlier_run_loses_its_sums_to_a_later_one_that_differs_by_one_home():
    frame = simulate_homes(0)
    priced = frame.assign(cost=0.5 * frame["x2"])
    unpriced, unbilled = (
        priced.assign(cost=priced["cost"].mask(ROWS == 0)),
        frame.assign(y=frame["y"].mask(ROWS == 0)),
    )
    for runs in (
        (fit_run(priced), fit_run(priced.assign(cost=priced["cost"] + 99 * (ROWS == 0)))),
        (fit_run(unpriced, prices={FUEL: 0.2}), fit_run(unpriced, prices={FUEL: 0.3})),
        (fit_run(unbilled), fit_run(unbilled, ("II",))),
    ):
        first, second = build_shared_tables(*runs)
        assert first["end_uses"]["estimate"].isna().all()
        assert second["end_uses"]["estimate"].notna().all()


def test_a_comparison_of_runs_that_differ_by_one_home_is_withheld():
    frame = simulate_homes(0)
    first, second = SavedRun(fit_run(frame), "First"), SavedRun(fit_run(frame[1:]), "Second")
    changes = build_change_table(first, second, FUEL)
    assert changes.data.select_dtypes(float).notna().any(axis=None)
    comparison = suppress_comparison(changes, (first.run, second.run), FUEL)
    assert comparison.data.select_dtypes(float).isna().all(axis=None)
