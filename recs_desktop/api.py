"""The public Python API, which takes and returns pandas DataFrames. docs/python.md is its manual."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import pandas as pd
from msgspec import structs
from threadpoolctl import threadpool_limits

from recs_desktop import study
from recs_desktop.core.errors import UserError
from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.core.windows import normalize_user_path
from recs_desktop.export.draws import build_datatree
from recs_desktop.export.text import build_csv_frame
from recs_desktop.preprocessing.setup.file_roles import FileRole
from recs_desktop.preprocessing.setup.review.decision import Decision, SetupState
from recs_desktop.preprocessing.setup.review.registry import list_decisions
from recs_desktop.project.calibrated_assumptions import build_calibrated_specification
from recs_desktop.project.file import archive
from recs_desktop.project.file.merging import add_runs
from recs_desktop.project.project import PROJECT_SUFFIX, Project
from recs_desktop.project.proposing import make_paths_relative, propose_setup
from recs_desktop.project.reuse import apply_calibration, build_priors_from_posterior
from recs_desktop.project.template import (
    format_specification,
    parse_specification,
    read_scenarios,
    read_specification,
)
from recs_desktop.reporting import registry
from recs_desktop.reporting.results.breakdowns import validate_breakdown
from recs_desktop.reporting.results.energy_balance.settings import validate_balance_settings
from recs_desktop.reporting.results.scenarios.evaluation import validate_scenarios
from recs_desktop.reporting.results.table_spec import MODEL, TableContext
from recs_desktop.reporting.summary.rating import compute_rating
from recs_desktop.reporting.terminology import build_run_terminology
from recs_desktop.run import Run
from recs_desktop.schema.data_schema import SalesFile
from recs_desktop.specification import Reporting, Specification
from recs_desktop.tables.quality_rating import QualityRating

if TYPE_CHECKING:
    from xarray import DataTree

__all__ = ["FittedRun", "Proposal", "SavedProject", "UserError", "fit", "open_project", "propose"]

FilePath = str | PathLike[str]
Breakdowns = str | Iterable[str | Sequence[str]]


@dataclass(frozen=True, repr=False)
class FittedRun:
    """A calibration run, with its tables, posterior draws and quality rating.

    Obtain one from `fit` or `open_project`. In every method, an empty `fuel` selects the first of `fuels`.
    Fuel names are not case-sensitive.
    """

    project: Project
    """A project that holds only this run."""

    @property
    def run(self) -> Run:
        """The underlying run: its specification, provenance and calibrations."""
        return self.project.latest_run

    @property
    def name(self) -> str:
        """The run's name in its project, such as "Run 1"."""
        return self.project.runs[-1].name

    @property
    def fuels(self) -> list[str]:
        """The names of the run's fuels. The first is the main fuel."""
        return list(self.run.provenance.fuels)

    @property
    def converged(self) -> bool:
        """Whether every fit converged."""
        return self.run.converged

    def __repr__(self) -> str:
        models = ", ".join(self.run.specification.models)
        return f"<{self.name} of {self.run.provenance.source}: {', '.join(self.fuels)}; Models {models}>"

    def _build_context(self, fuel: str, **selections: str) -> TableContext:
        fuel_names = {name.casefold(): name for name in self.fuels}
        if fuel and fuel.casefold() not in fuel_names:
            raise UserError(f"This run has no fuel called {fuel}. It has {', '.join(self.fuels)}.")
        context = TableContext(self.run, fuel_names[fuel.casefold()] if fuel else self.fuels[0], selections)
        fitted_models = MODEL.get_choices(context)
        if (model := selections.get(MODEL.key)) and model not in fitted_models:
            raise UserError(
                f"This run has no Model {model} for {context.fuel}. It has {', '.join(fitted_models)}."
            )
        return context

    def headline(self, fuel: str = "") -> str:
        """Return the name of the primary model.

        Parameters
        ----------
        fuel
            The fuel's name.

        Returns
        -------
        str
            A model name, such as "II".
        """
        return self._build_context(fuel).primary_model

    def trust(self, fuel: str = "", model: str = "") -> QualityRating:
        """Return the quality rating of a model.

        Parameters
        ----------
        fuel
            The fuel's name.
        model
            The model's name. The default is the primary model.

        Returns
        -------
        QualityRating
            Its `level` is "sound" (checks passed), "caution" (passed with warnings) or "unsound" (checks
            failed). Each of its `reasons` has a `text` and a `remedy`.
        """
        return compute_rating(self._build_context(fuel, model=model))

    def results(self, fuel: str = "") -> dict[str, str]:
        """List the tables that `table` can return.

        Parameters
        ----------
        fuel
            The fuel's name.

        Returns
        -------
        dict
            The title of each table, by its key.
        """
        context = self._build_context(fuel)
        return {
            key: table_spec.title
            for key, table_spec in registry.TABLE_REGISTRY.items()
            if registry.is_table_available(table_spec, context)
        }

    def table(self, key: str, fuel: str = "", **selections: str) -> pd.DataFrame:
        """Return one table. As in the window, the disclosure rule is not applied.

        Parameters
        ----------
        key
            A key from `results`, such as "national".
        fuel
            The fuel's name.
        **selections
            The values of the window's drop-down lists, such as model="II". Without `model`, a table that
            describes one model is stacked for all models, as in its CSV file.

        Returns
        -------
        pandas.DataFrame
            The columns of the table's CSV file, unrounded and in the data's unit.
        """
        registry.validate_table_keys([key])
        context = self._build_context(fuel, **selections)
        table = registry.get_selected_table(registry.TABLE_REGISTRY[key], context)
        return build_csv_frame(build_run_terminology(self.run).translate_table(table))

    def to_datatree(self, model: str = "", fuel: str = "") -> DataTree:
        """Return a model's posterior draws for ArviZ.

        Parameters
        ----------
        model
            The model's name. The default is the primary model.
        fuel
            The fuel's name.

        Returns
        -------
        xarray.DataTree
            The group "posterior" and, if the sampler recorded statistics, "sample_stats". The first two
            dimensions of each variable are "chain" and "draw".
        """
        return build_datatree(self._build_context(fuel, model=model or self.headline(fuel)))

    def with_reporting(self, by: Breakdowns = (), **settings: Any) -> FittedRun:
        """Change the reporting settings, without refitting.

        Parameters
        ----------
        by
            Breakdowns to add: a column name, or a list of names and pairs of names.
        **settings
            Any settings of a specification's `[reporting]` table, such as headlines={"Electricity": "II"}.

        Returns
        -------
        FittedRun
            A run with the same fits. This run is unchanged.
        """
        reporting = _apply_reporting_overrides(self.run.specification.reporting, by, settings)
        schema = self.run.specification.layout
        validate_balance_settings(reporting, schema.fuels, schema.unit_system)
        if reporting.unit != self.run.specification.reporting.unit and not self.run.calibrations:
            raise UserError("This copy has no household data, which a change of unit needs.")
        if new_breakdowns := set(reporting.breakdowns) - set(self.run.specification.reporting.breakdowns):
            if not self.run.calibrations:
                raise UserError("This copy has no household data, which a new breakdown needs.")
            for columns in new_breakdowns:
                validate_breakdown(self._build_context("").dataset, columns)
        if reporting.scenarios != self.run.specification.reporting.scenarios:
            if not self.run.calibrations:
                raise UserError("This copy has no household data, which a scenario needs.")
            validate_scenarios(reporting.scenarios, self._build_context("").dataset, schema)
        return FittedRun(self.project.add_run(self.run.with_reporting(reporting)))

    def with_scenarios(self, scenarios: FilePath | Iterable[dict[str, Any]]) -> FittedRun:
        """Replace the run's scenarios, without refitting. `table("scenarios")` then gives their changes.

        Parameters
        ----------
        scenarios
            The path of a TOML file with `[[scenarios]]`, or their settings as a list of dicts. Values are in
            the run's unit system.

        Returns
        -------
        FittedRun
            A run with the same fits. This run is unchanged.
        """
        source = normalize_user_path(scenarios) if isinstance(scenarios, str | PathLike) else list(scenarios)
        return self.with_reporting(
            scenarios=read_scenarios(source, self.run.specification.layout.unit_system)
        )

    def apply(
        self,
        data: pd.DataFrame | FilePath,
        *,
        spec: FilePath | dict[str, Any] | Specification | None = None,
        bills: pd.DataFrame | FilePath | None = None,
        weather: pd.DataFrame | FilePath | None = None,
        year: int | None = None,
        dates: str | None = None,
        by: Breakdowns = (),
    ) -> FittedRun:
        """Apply this calibration to other homes, with or without bills, and without refitting.

        Parameters
        ----------
        data
            The new homes, as a DataFrame or the path of a data file.
        spec
            A specification that says how to read `data`. Its models and priors are ignored.
        bills, weather, year, dates, by
            As in `fit`.

        Returns
        -------
        FittedRun
            A run on the new homes, with this run's draws and quality rating.
        """
        specification = _apply_billing_overrides(_load_specification(spec), bills, weather, year, dates)
        applied_run = apply_calibration(
            self.run,
            data if isinstance(data, pd.DataFrame) else normalize_user_path(data),
            specification,
            frames=_select_frames(bills=bills, weather=weather),
        )
        return FittedRun(replace(self.project, runs=()).add_run(applied_run)).with_reporting(by)

    def as_priors(self) -> Specification:
        """Convert this run's posterior to priors for the next study.

        Returns
        -------
        Specification
            A value for the `spec` argument of `fit`. The prior mean and sd of each correction factor β are
            those of the primary model's posterior.
        """
        return Specification(priors=build_priors_from_posterior(self.run))

    def as_assumptions(self) -> Specification:
        """Convert the assumptions that Model VI learned to those of another survey.

        Returns
        -------
        Specification
            A value for the `spec` argument of `fit`. Each calibrated engineering assumption has its
            posterior mean as its value, and its posterior sd as its prior sd.
        """
        return build_calibrated_specification(self.run)

    def save(self, path: FilePath, progress: Progress = SILENT) -> None:
        """Add this run, with its household data, to a project file.

        Parameters
        ----------
        path
            A .recs file. It is created if necessary, and otherwise keeps its data, settings and runs.
        progress
            Receives progress updates, and can cancel the save.
        """
        add_runs(self.project, normalize_user_path(path), progress)


@dataclass(frozen=True)
class SavedProject:
    """The contents of a project file, as returned by `open_project`."""

    runs: tuple[FittedRun, ...]
    """In chronological order."""


def open_project(path: FilePath, progress: Progress = SILENT) -> SavedProject:
    """Open a project file, without refitting.

    Parameters
    ----------
    path
        A .recs file.
    progress
        Receives progress updates, and can cancel the read.

    Returns
    -------
    SavedProject
        The project's runs.

    Raises
    ------
    UserError
        If the file is unreadable, damaged, or from a newer version.
    """
    project = archive.open_project(normalize_user_path(path), progress)
    return SavedProject(tuple(FittedRun(replace(project, runs=(saved_run,))) for saved_run in project.runs))


@dataclass(frozen=True, eq=False)
class Proposal:
    """The setup that `propose` works out. Fit it with `fit(proposal.data, spec=proposal.spec)`."""

    data: Path
    """The file of homes."""
    spec: Specification
    error: UserError | None
    """What stops a fit of `spec`, if anything does."""
    _decisions: Sequence[Decision]

    @property
    def decisions(self) -> pd.DataFrame:
        """The columns `decision`, `choice`, `evidence` and `doubtful`, with the doubtful decisions first."""
        rows = [(item.title, item.label, item.evidence, item.is_doubtful) for item in self._decisions]
        return pd.DataFrame(rows, columns=["decision", "choice", "evidence", "doubtful"])

    def __str__(self) -> str:
        return "\n".join(decision.format_line() for decision in self._decisions)

    def to_toml(self) -> str:
        """Return `spec` as the text of a specification file."""
        return format_specification(self.spec)


def propose(
    *files: FilePath,
    bills: FilePath | None = None,
    weather: FilePath | None = None,
    sales: FilePath | None = None,
    progress: Progress = SILENT,
) -> Proposal:
    """Work out the setup of a survey from the contents of its files, as the window does.

    Parameters
    ----------
    *files
        The files of homes, bills, weather and monthly sales in any order, or their directory.
    bills, weather, sales
        A file to use in that role, whatever its contents suggest.
    progress
        Receives progress updates, and can cancel the work.

    Returns
    -------
    Proposal
        The specification, and each decision with its evidence.

    Raises
    ------
    UserError
        If no file can be read, or none has a row for each home.
    """
    paths: dict[FileRole, FilePath | None] = {"bills": bills, "weather": weather, "sales": sales}
    paths_by_role = {role: normalize_user_path(path) for role, path in paths.items() if path}
    result = propose_setup(list(map(normalize_user_path, files)), paths_by_role, progress)
    data = result.data
    assert data.path
    groups = list_decisions(SetupState(data, result.unfiltered_table, result.unused_files)).values()
    decisions = sorted(chain.from_iterable(groups), key=lambda decision: not decision.is_doubtful)
    missing_roles = "The files show no bills, or no estimates. Set up the fuels by hand."
    error = result.failure or (None if data.datasets else UserError(missing_roles))
    specification = Specification(layout=make_paths_relative(data.layout, data.path))
    return Proposal(data.path, specification, error, decisions)


def fit(
    data: pd.DataFrame | FilePath | None = None,
    *,
    spec: FilePath | dict[str, Any] | Specification | None = None,
    models: str | Iterable[str] = (),
    bills: pd.DataFrame | FilePath | None = None,
    weather: pd.DataFrame | FilePath | None = None,
    sales: pd.DataFrame | FilePath | None = None,
    year: int | None = None,
    dates: str | None = None,
    by: Breakdowns = (),
    checks: bool = False,
    reconcile: str | None = None,
    unit: str | None = None,
    unit_system: str | None = None,
    progress: Progress = SILENT,
    **sampling: Any,
) -> FittedRun:
    """Calibrate a survey's engineering estimates to its bills.

    Parameters
    ----------
    data
        The survey, with a row for each home, as a DataFrame or the path of a data file. The default is the
        simulated example.
    spec
        A specification: the path of a TOML file, the same settings as a dict, or the result of
        `FittedRun.as_priors`. The other arguments override it.
    models
        Model names, such as ["II", "IV"] or "II,IV". The default is I, II and IV, and V with dated bills.
    bills, weather
        Dated bills and daily temperatures, each as a DataFrame or a path.
    sales
        Monthly sales, as a DataFrame or a path. The default for a RECS file is EIA's sales by state, which
        "none" leaves out.
    year
        The calendar year to estimate from dated bills, or that of the annual bills if there are sales. The
        default is the year with the most billed days.
    dates
        "day-first" or "month-first", for ambiguous dates such as 03/04/2020.
    by
        Breakdowns to add: a column name, or a list of names and pairs of names.
    checks
        Whether exports and copies for sharing include the model checks.
    reconcile
        The reconciliation rule: "default", "ratio", "residual", "minvar" or "none".
    unit
        The energy unit of the tables that combine fuels, such as "TJ" or "GWh".
    unit_system
        "us" or "metric", for the results. The default is that of `spec`, or else is inferred from the data.
    progress
        Receives progress updates, and can cancel the fit.
    **sampling
        `seed`, `chains`, `draws`, `engine`, or any other setting of a specification's `[sampling]` table.

    Returns
    -------
    FittedRun
        The fitted models of every fuel.

    Raises
    ------
    UserError
        If the data or a setting is invalid.
    """
    specification = _apply_billing_overrides(_load_specification(spec), bills, weather, year, dates)
    specification = _apply_sales_override(specification, sales)
    model_names = [name.strip() for name in models.split(",")] if isinstance(models, str) else models
    specification = structs.replace(
        _apply_overrides(specification, reconciliation=reconcile),
        models=tuple(model_names) or specification.models,
        sampling=_apply_overrides(specification.sampling, **sampling),
        reporting=_apply_reporting_overrides(
            specification.reporting, by, {"checks": checks or None, "unit": unit}
        ),
        layout=_apply_overrides(specification.layout, unit_system=unit_system),
    )
    frame_or_path = data if data is None or isinstance(data, pd.DataFrame) else normalize_user_path(data)
    if isinstance(frame_or_path, Path) and frame_or_path.suffix.lower() == PROJECT_SUFFIX:
        raise UserError(
            f"{frame_or_path} is a project. Use export or open_project for its results, or give its data."
        )
    loaded_survey = study.load(
        frame_or_path,
        specification.layout,
        progress.to_silent(),
        _select_frames(bills=bills, weather=weather, sales=sales),
    )
    # NumPy and SciPy each bring a BLAS whose idle threads spin: together they slow the samplers fivefold.
    import scipy.linalg  # noqa: F401

    with threadpool_limits(1, "blas"):
        run = study.run_study(
            loaded_survey.datasets, structs.replace(specification, layout=loaded_survey.layout), progress
        )
    return FittedRun(Project.from_run(loaded_survey, run))


def _load_specification(spec: FilePath | dict[str, Any] | Specification | None) -> Specification:
    if spec is None or isinstance(spec, dict):
        return parse_specification(spec or {}, "The specification")
    return spec if isinstance(spec, Specification) else read_specification(normalize_user_path(spec))


def _apply_billing_overrides(
    specification: Specification,
    bills: pd.DataFrame | FilePath | None,
    weather: pd.DataFrame | FilePath | None,
    year: int | None,
    dates: str | None,
) -> Specification:
    schema = structs.replace(
        specification.layout,
        bills=_apply_overrides(
            specification.layout.bills, path=_get_absolute_path(bills), year=year, date_order=dates
        ),
        weather=_apply_overrides(
            specification.layout.weather, path=_get_absolute_path(weather), date_order=dates
        ),
    )
    return structs.replace(specification, layout=schema)


def _apply_sales_override(
    specification: Specification, sales: pd.DataFrame | FilePath | None
) -> Specification:
    if isinstance(sales, str) and sales.casefold() == "none":
        settings = SalesFile("none")
    else:
        settings = _apply_overrides(specification.layout.sales, path=_get_absolute_path(sales))
    return structs.replace(specification, layout=structs.replace(specification.layout, sales=settings))


def _select_frames(**files: pd.DataFrame | FilePath | None) -> dict[str, pd.DataFrame]:
    return {role: frame for role, frame in files.items() if isinstance(frame, pd.DataFrame)}


def _get_absolute_path(file: pd.DataFrame | FilePath | None) -> str | None:
    return (
        None if file is None or isinstance(file, pd.DataFrame) else str(normalize_user_path(file).absolute())
    )


def _apply_overrides(record: Any, **settings: Any) -> Any:
    """Return `record` with those `settings` that are not None, validated as in a specification."""
    overrides = {name: value for name, value in settings.items() if value is not None}
    try:
        return msgspec.convert(structs.asdict(record) | overrides, type(record))
    except msgspec.ValidationError as error:
        message, _, name = str(error).replace("`", "").partition(" - at $.")
        raise UserError(f"{name} is out of range. {message}." if name else f"{message}.") from error


def _apply_reporting_overrides(reporting: Reporting, by: Breakdowns, settings: dict[str, Any]) -> Reporting:
    new_breakdowns = [
        (columns,) if isinstance(columns, str) else tuple(columns)
        for columns in ([by] if isinstance(by, str) else by)
    ]
    return _apply_overrides(
        reporting, breakdowns=tuple(dict.fromkeys((*reporting.breakdowns, *new_breakdowns))), **settings
    )
