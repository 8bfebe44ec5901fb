"""Tables that list the inputs of a run, and compare the inputs and estimates of two runs."""

import dataclasses

import numpy as np
import pandas as pd
from msgspec.structs import replace

from recs_desktop.core.errors import UserError
from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.estimation.domains import Measure
from recs_desktop.project.applied_settings import format_applied_settings
from recs_desktop.project.comparability import find_incomparable_end_uses
from recs_desktop.project.locking import format_timestamp
from recs_desktop.project.project import SavedRun
from recs_desktop.project.settings import Settings, format_fields, format_fit_settings, list_differences
from recs_desktop.reporting.registry import TABLE_REGISTRY, get_rated_table
from recs_desktop.reporting.results.breakdowns import compute_breakdown
from recs_desktop.reporting.results.methods import build_total_aggregate, list_single_end_uses
from recs_desktop.reporting.results.table_spec import TableContext
from recs_desktop.run import Run
from recs_desktop.schema.data_schema import UnitSystem
from recs_desktop.schema.quantities import get_display_unit
from recs_desktop.tables.conversion import convert_table
from recs_desktop.tables.table import Column, Table, build_energy_column, build_percent_column, create_table

NOT_COMPARABLE = "Not comparable"


def get_national_table(run: Run, fuel: str, progress: Progress = SILENT) -> Table:
    """Return the totals under every method. This table is saved with each run, even in a copy for sharing."""
    return get_rated_table(TABLE_REGISTRY["national"], TableContext(run, fuel, {}, progress))


def _format_all_settings(run: Run, system: UnitSystem) -> Settings:
    specification = run.specification
    return format_fit_settings(specification, system) | format_fields(specification.reporting, "scenarios")


def _list_run_inputs(run: Run, settings: Settings) -> Settings:
    provenance = run.provenance
    return {
        "Data": provenance.source,
        **{f"Data hash ({fuel})": record.data_hash for fuel, record in provenance.fuels.items()},
        **settings,
        "Scenarios": ", ".join(scenario.name for scenario in run.specification.reporting.scenarios),
        **{f"Version of {name}": version for name, version in provenance.versions.items()},
    }


def build_run_details_table(saved_run: SavedRun) -> Table:
    provenance = saved_run.run.provenance
    convergence_messages = {
        f"Model {name} ({fuel})": fit.verdict
        for fuel, record in provenance.fuels.items()
        for name, fit in record.models.items()
    }
    settings = {
        "Fitted": format_timestamp(provenance.created),
        **convergence_messages,
        **_list_run_inputs(saved_run.run, format_applied_settings(saved_run.run)),
    }
    data = pd.DataFrame([row for row in settings.items() if row[1]], columns=["setting", "value"])
    return create_table(
        f"Data and settings of {saved_run.name}",
        data,
        (Column("setting", "Setting"), Column("value", "Value")),
    )


def build_input_differences_table(first: SavedRun, second: SavedRun) -> Table:
    system = second.run.specification.layout.unit_system
    rows = list_differences(
        *(_list_run_inputs(run, _format_all_settings(run, system)) for run in (first.run, second.run))
    )
    return create_table(
        f"What differs between {first.name} and {second.name}",
        pd.DataFrame(rows, columns=["setting", "first", "second"]),
        (Column("setting", "Setting"), Column("first", first.name), Column("second", second.name)),
        "All else is the same." if rows else "Nothing: the data, priors, settings and versions are the same.",
    )


def _get_fuel_unit(run: Run, fuel: str) -> str:
    return next(candidate.unit for candidate in run.specification.layout.fuels if candidate.name == fuel)


def build_change_table(
    first: SavedRun, second: SavedRun, fuel: str, model: str = "", progress: Progress = SILENT
) -> Table:
    """Tabulate the change in each end use from `first` to `second`, matching end uses by label.

    Both runs use `model` or, if it is empty, their primary models. Runs on the same sample are compared by
    totals, and other runs by averages and shares.
    """
    saved_runs = (first, second)
    for saved_run in saved_runs:
        if fuel not in saved_run.run.provenance.fuels:
            raise UserError(f"{saved_run.name} has no results for {fuel}.")
    if len(units := {_get_fuel_unit(saved_run.run, fuel) for saved_run in saved_runs}) > 1:
        raise UserError(f"These runs have different units ({' and '.join(sorted(units))}).")
    tables = [get_national_table(saved_run.run, fuel, progress) for saved_run in saved_runs]
    models = [model or saved_run.run.provenance.fuels[fuel].headline for saved_run in saved_runs]
    warnings = tuple(dict.fromkeys(warning for table in tables for warning in table.warnings))
    systems = [saved_run.run.specification.layout.unit_system for saved_run in saved_runs]
    if _is_same_sample(first.run, second.run, fuel):
        if len({get_display_unit(_get_fuel_unit(first.run, fuel), system) for system in systems}) > 1:
            raise UserError("These runs have different unit systems. Select the same one for both.")
        table = _build_within_sample_table(saved_runs, fuel, models, tables)
    else:
        table = convert_table(_build_between_sample_table(saved_runs, fuel, models, progress), systems[1])
    return dataclasses.replace(table, warnings=warnings)


def _build_within_sample_table(
    saved_runs: tuple[SavedRun, SavedRun], fuel: str, models: list[str], national_tables: list[Table]
) -> Table:
    first, second = saved_runs
    before, after = (
        table.data[table.data["method"] == name].set_index("label")
        for table, name in zip(national_tables, models, strict=True)
    )
    data = pd.DataFrame(
        {
            "first": before["estimate"],
            "first_se": before["se"],
            "second": after["estimate"],
            "second_se": after["se"],
        }
    ).reindex(before.index.union(after.index, sort=False))
    data["change"] = data["second"] - data["first"]
    data["relative"] = data["change"] / data["first"].replace(0, np.nan)
    total_column = national_tables[0].get_column("estimate")
    return create_table(
        f"{fuel}: change from {first.name} to {second.name}",
        data.sort_values("change", key=abs, ascending=False, kind="stable").reset_index(),
        (
            Column("label", "End use"),
            replace(total_column, key="first", label=first.name),
            replace(total_column, key="first_se", label="SE", minor=True),
            replace(total_column, key="second", label=second.name),
            replace(total_column, key="second_se", label="SE", minor=True),
            replace(total_column, key="change", label="Change"),
            build_percent_column("relative", "Change"),
        ),
        f"Model {models[0]} of {first.name} and Model {models[1]} of {second.name}. Largest change first.",
        "Runs on the same homes share their sampling error, so the SEs indicate the scale of a change "
        "but do not test it.",
    )


def _is_same_sample(first: Run, second: Run, fuel: str) -> bool:
    """Return whether most nonzero bills are equal, since weights, estimates and some bills may be revised.

    A copy for sharing has no bills, so its home counts are compared instead.
    """
    if not (first.calibrations and second.calibrations):
        left, right = (
            get_rated_table(TABLE_REGISTRY["data_summary"], TableContext(run, fuel)).data
            for run in (first, second)
        )
        return left["homes"].equals(right["homes"])
    left, right = (run.calibrations[fuel].survey.annual_bills for run in (first, second))
    return len(left) == len(right) and np.isclose(left, right, equal_nan=True)[left != 0].mean() > 0.5


def _build_between_sample_table(
    saved_runs: tuple[SavedRun, SavedRun], fuel: str, models: list[str], progress: Progress
) -> Table:
    """Compare averages per home and shares, since the totals of different populations are not comparable.

    The standard error of each change treats the two samples as independent.
    """
    if incomplete_names := [saved_run.name for saved_run in saved_runs if not saved_run.run.calibrations]:
        raise UserError(
            f"These runs are on different homes. Comparing them needs the household data of "
            f"“{incomplete_names[0]}”."
        )
    first, second = saved_runs
    contexts = [TableContext(saved_run.run, fuel, {}, progress) for saved_run in saved_runs]
    statistics: dict[str, pd.Series] = {}
    measure: Measure
    for measure in ("average", "share"):
        before, after = (
            compute_breakdown(
                context,
                (),
                model,
                measure,
                [*list_single_end_uses(context.dataset), build_total_aggregate(context.dataset)],
            ).set_index("label")
            for context, model in zip(contexts, models, strict=True)
        )
        statistics |= {
            f"first_{measure}": before["estimate"],
            f"second_{measure}": after["estimate"],
            f"{measure}_change": after["estimate"] - before["estimate"],
            f"{measure}_change_se": (before["se"] ** 2 + after["se"] ** 2) ** 0.5,
        }
    data = pd.DataFrame(statistics)
    is_incomparable = data.index.isin(find_incomparable_end_uses(first.run, second.run, fuel))
    data.loc[is_incomparable, data.filter(like="_change").columns] = np.nan
    data["comparability"] = np.where(is_incomparable, NOT_COMPARABLE, "")
    data = data.sort_values("average_change", key=abs, ascending=False, kind="stable")
    average_column = build_energy_column(
        "", "", _get_fuel_unit(first.run, fuel), float(data["first_average"].max())
    )
    columns = [Column("label", "End use"), Column("comparability", "Note", shown=bool(is_incomparable.any()))]
    for key, template in {"average": average_column, "share": build_percent_column("", "")}.items():
        measure_label = "per home" if key == "average" else "share"
        columns += [
            replace(template, key=f"first_{key}", label=f"{first.name}, {measure_label}"),
            replace(template, key=f"second_{key}", label=f"{second.name}, {measure_label}"),
            replace(template, key=f"{key}_change", label="Change"),
            replace(template, key=f"{key}_change_se", label="SE", minor=True),
        ]
    comparability_note = (
        f"{NOT_COMPARABLE}: one survey does not ask about that end use, or about most of it, so its residual "
        "end use includes that energy."
    )
    return create_table(
        f"{fuel}: use per home and shares, from {first.name} to {second.name}",
        data.rename_axis("label").reset_index(),
        columns,
        f"Model {models[0]} of {first.name} and Model {models[1]} of {second.name}. Largest change first.",
        "The runs are on different homes, so their totals are not compared, and their errors are taken as "
        "independent. A change in a share is in percentage points.",
        comparability_note if is_incomparable.any() else "",
    )
