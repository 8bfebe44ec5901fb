"""Loading a survey, fitting the models of a specification, and assembling the `Run`."""

import platform
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from functools import cache
from importlib.metadata import version
from itertools import chain, groupby, islice
from pathlib import Path

import numpy as np
import pandas as pd
from msgspec.structs import replace

from recs_desktop.billing.attachments import attach_files, attach_frames
from recs_desktop.core.errors import UserError
from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.core.version import __version__
from recs_desktop.datasets.simulated.annual import simulate_example
from recs_desktop.datasets.simulated.daily import simulate_billed_example
from recs_desktop.inference.convergence import check_convergence
from recs_desktop.inference.engines import SamplerCost, get_cheapest_sampler, select_sampler
from recs_desktop.inference.fit import Fit
from recs_desktop.inference.joint_mode import linearize_datasets
from recs_desktop.inference.workers import iter_fits
from recs_desktop.io.reading import read_raw_table
from recs_desktop.models.assumption_calibration.simulator import build_parameter_space, build_simulator
from recs_desktop.models.measurement_error.model import ModelIV
from recs_desktop.models.model import Model
from recs_desktop.models.priors import Priors
from recs_desktop.models.registry import DEFAULT_MODEL_NAMES, MODELS, PRIOR_FIELDS
from recs_desktop.models.sales.agreement import validate_sales
from recs_desktop.models.seasonal.shape_inference.resolution import raise_if_ambiguous, record_shapes
from recs_desktop.models.seasonal.shape_inference.schema_revision import revise_positional_schema
from recs_desktop.preprocessing.building import build_datasets
from recs_desktop.preprocessing.loaded_survey import LoadedSurvey
from recs_desktop.preprocessing.setup.proposal import resolve_schema
from recs_desktop.preprocessing.setup.residual_end_use import add_residual_end_uses
from recs_desktop.reporting.results.breakdowns import validate_breakdown
from recs_desktop.reporting.results.energy_balance.settings import validate_balance_settings
from recs_desktop.reporting.results.scenarios.evaluation import validate_scenarios
from recs_desktop.run import (
    Calibration,
    FitRecord,
    FuelRecord,
    Provenance,
    Run,
    create_run_id,
    get_current_timestamp,
)
from recs_desktop.schema.data_schema import DataSchema
from recs_desktop.schema.fuel_dataset import FuelDataset
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.specification import Reporting, Specification
from recs_desktop.tables.quotation import build_quotations

SALES_PRIOR_DRAW_COUNT = 1000


def load(
    data: Path | pd.DataFrame | None,
    schema: DataSchema | None = None,
    progress: Progress = SILENT,
    frames: Mapping[str, pd.DataFrame] | None = None,
) -> LoadedSurvey:
    """Load a data file, a DataFrame or, if `data` is None, the simulated example.

    If `schema` has no fuels, the columns' roles are inferred from their names. `frames` may hold the bills
    and the weather, in place of the files that `schema` names.
    """
    schema = schema or DataSchema()
    path = data if isinstance(data, Path) else None
    raw_table = read_survey_files(data, schema, progress, frames)
    return build_loaded_survey(raw_table, resolve_schema(raw_table, schema), progress, path)


def build_loaded_survey(
    raw_table: RawTable, schema: DataSchema, progress: Progress = SILENT, path: Path | None = None
) -> LoadedSurvey:
    """Build the datasets, and rebuild them if the bills contradict a role that only a position implied."""
    datasets = build_datasets(raw_table, schema, progress)
    if (revised := revise_positional_schema(schema, datasets)) != schema:
        schema = add_residual_end_uses(raw_table, revised)
        datasets = build_datasets(raw_table, schema, progress)
    return LoadedSurvey(raw_table, schema, datasets, path)


def read_survey_files(
    data: Path | pd.DataFrame | None,
    schema: DataSchema,
    progress: Progress,
    frames: Mapping[str, pd.DataFrame] | None = None,
) -> RawTable:
    """Read the table of homes, with the joined files, bills and weather that `schema` names."""
    raw_table = simulate_example() if data is None else read_raw_table(data, schema, progress)
    return attach_files(
        attach_frames(raw_table, frames or {}, schema, progress),
        schema,
        data if isinstance(data, Path) else None,
        progress,
    )


def load_billed_example(progress: Progress = SILENT) -> LoadedSurvey:
    """Load the second example: simulated homes with two years of bills, weather and a few meters."""
    example = simulate_billed_example()
    schema = resolve_schema(example.raw_table, example.schema)
    return LoadedSurvey(example.raw_table, schema, build_datasets(example.raw_table, schema, progress))


def list_default_models(datasets: Sequence[FuelDataset] = ()) -> tuple[str, ...]:
    """Return the default models that have an available sampler and can fit at least one of `datasets`."""
    return tuple(
        name
        for name in DEFAULT_MODEL_NAMES
        if not get_cheapest_sampler(MODELS[name]).get_unavailable_reason()
        and not (datasets and all(map(MODELS[name].get_unmet_requirement, datasets)))
    )


def resolve_defaults(specification: Specification, datasets: Sequence[FuelDataset]) -> Specification:
    """Validate `specification` against `datasets`, and resolve its default models and priors."""
    name_by_uppercase = {name.upper(): name for name in MODELS}
    for name in specification.models:
        if name.upper() not in name_by_uppercase:
            raise UserError(f"There is no model called “{name}”. The models are {', '.join(MODELS)}.")
    requested = {name_by_uppercase[name.upper()] for name in specification.models}
    requested = requested or set(list_default_models(datasets))
    for name in requested:
        if all(reasons := [MODELS[name].get_unmet_requirement(dataset) for dataset in datasets]):
            raise UserError(reasons[0])
    fuels = {dataset.fuel.name: dataset.fuel for dataset in datasets}
    if unknown_fuels := sorted(specification.priors.keys() - fuels.keys()):
        raise UserError(f"There are priors for {unknown_fuels[0]}, but the fuels are {', '.join(fuels)}.")
    reporting = specification.reporting
    if unknown_fuels := sorted({*reporting.prices, *reporting.emission_factors} - fuels.keys()):
        raise UserError(
            f"There is a price or an emission factor for {unknown_fuels[0]}, "
            f"but the fuels are {', '.join(fuels)}."
        )
    for fuel, name in reporting.headlines.items():
        if fuel not in fuels or name not in MODELS:
            raise UserError(
                f"The primary model of {fuel} is set to Model {name}, but there is no such fuel or model."
            )
    validate_balance_settings(reporting, list(fuels.values()), specification.layout.unit_system)
    for columns in reporting.breakdowns:
        validate_breakdown(datasets[0], columns)
    if specification.assumption_priors:
        build_parameter_space(specification.layout, specification.assumption_priors, datasets[0].raw_table)
    models = tuple(name for name in MODELS if name in requested)
    schema = replace(specification.layout, fuels=tuple(fuels.values()))
    validate_scenarios(reporting.scenarios, datasets[0], schema)
    return resolve_default_priors(replace(specification, models=models, layout=schema))


def resolve_default_priors(specification: Specification) -> Specification:
    priors = {
        fuel.name: specification.priors.get(fuel.name, Priors()).resolve_defaults(PRIOR_FIELDS, fuel)
        for fuel in specification.layout.fuels
    }
    return replace(specification, priors=priors)


def _record_shapes(specification: Specification, datasets: Sequence[FuelDataset]) -> Specification:
    """Store each end use's resolved load shape, so that a saved or applied run never infers it again."""
    uses_load_shapes = any(
        MODELS[name].uses_load_shapes or MODELS[name].learns_assumptions for name in specification.models
    )
    priors = {}
    for dataset in datasets:
        name = dataset.fuel.name
        if uses_load_shapes:
            raise_if_ambiguous(dataset, specification.priors[name])
        priors[name] = record_shapes(dataset, specification.priors[name])
    return replace(specification, priors=priors)


def _validate_user_sales(specification: Specification, datasets: Sequence[FuelDataset]) -> None:
    """Reject sales of another fuel or place before any model is fitted."""
    if not any(issubclass(MODELS[name], ModelIV) for name in specification.models):
        return
    for dataset in datasets:
        model = ModelIV(dataset, specification.priors[dataset.fuel.name])
        if dataset.sales and not dataset.sales.is_shipped and model.sales_likelihood:
            prior_draws = model.sample_prior(np.random.default_rng(0), SALES_PRIOR_DRAW_COUNT)
            validate_sales(model.sales_likelihood, dataset.fuel.name, prior_draws)


def _build_models(
    name: str, datasets: Sequence[FuelDataset], specification: Specification, progress: Progress
) -> list[Model]:
    """Return the model `name` of each of `datasets` that it can be fitted to."""
    model_class = MODELS[name]
    datasets = [dataset for dataset in datasets if not model_class.get_unmet_requirement(dataset)]
    if model_class.learns_assumptions:
        simulator = build_simulator(datasets, specification.layout, specification.assumption_priors)
        datasets = linearize_datasets(simulator, datasets, specification.priors, progress)
    return [model_class(dataset, specification.priors[dataset.fuel.name]) for dataset in datasets]


def _is_fast(model_name: str) -> bool:
    return get_cheapest_sampler(MODELS[model_name]).cost == SamplerCost.INSTANT


def _iter_stage_fits(
    stages: list[list[str]], datasets: Sequence[FuelDataset], specification: Specification, progress: Progress
) -> Iterator[list[Fit]]:
    """Yield the fits of each stage, which is a list of model names.

    Consecutive stages are fitted concurrently. A model that learns assumptions is slow to build, so it is
    built only after the earlier stages have been delivered. Its fuels share those assumptions, and are
    delivered together. Of any other slow model, the main fuel's fit is delivered before the others.
    """
    for is_joint, batch in groupby(stages, key=lambda stage: MODELS[stage[0]].learns_assumptions):
        models_by_stage = [
            [model for name in stage for model in _build_models(name, datasets, specification, progress)]
            for stage in batch
        ]
        models = list(chain.from_iterable(models_by_stage))
        with closing(iter_fits(models, specification.sampling, progress)) as fits:
            for first, *others in models_by_stage:
                stage_fits = [next(fits)]
                if others and not (is_joint or _is_fast(first.name)) and first.dataset is datasets[0]:
                    yield stage_fits
                    stage_fits = []
                yield [*stage_fits, *islice(fits, len(others))]


def iter_study_stages(
    datasets: Sequence[FuelDataset],
    specification: Specification,
    progress: Progress = SILENT,
    earlier_run: Run | None = None,
) -> Iterator[Run]:
    """Yield a run with all the fast models, and again after each slower model's main fuel and other fuels.

    No run is yielded until every fuel has a fit. The fits of `earlier_run`, which must have the same data
    and priors, are kept and not repeated.
    """
    specification = _record_shapes(resolve_defaults(specification, datasets), datasets)
    for dataset in datasets:
        if all(MODELS[name].get_unmet_requirement(dataset) for name in specification.models):
            raise UserError(
                f"None of the selected models can be fitted to {dataset.fuel.name}. Add Model IV."
            )
    _validate_user_sales(specification, datasets)
    sampling = specification.sampling
    earlier_models = earlier_run.specification.models if earlier_run else ()
    names = [name for name in specification.models if name not in earlier_models]
    for name in names:
        if reason := select_sampler(MODELS[name], sampling.engine).get_unavailable_reason():
            raise UserError(reason)
    fast_models = list(filter(_is_fast, names))
    run_id = create_run_id()
    created = get_current_timestamp()
    fits: dict[str, dict[str, Fit]] = {dataset.fuel.name: {} for dataset in datasets}
    if earlier_run:
        fits |= {fuel: dict(calibration.fits) for fuel, calibration in earlier_run.calibrations.items()}
    stages = [fast_models] if fast_models else []
    stages += ([name] for name in names if name not in fast_models)
    for new_fits in _iter_stage_fits(stages, datasets, specification, progress):
        for fit in new_fits:
            fits[fit.model.dataset.fuel.name][fit.model.name] = fit
        if not all(fits.values()):
            continue
        calibrations = {}
        records = {}
        for dataset in datasets:
            fuel = dataset.fuel.name
            calibrations[fuel] = Calibration(
                dataset, {name: fits[fuel][name] for name in MODELS if name in fits[fuel]}
            )
            records[fuel] = _build_fuel_record(calibrations[fuel], specification.reporting, progress)
        raw_table = datasets[0].raw_table
        provenance = Provenance(
            run_id, created, raw_table.name, raw_table.simulated, _get_versions(), records
        )
        fitted_models = tuple(
            name for name in MODELS if any(name in fuel_fits for fuel_fits in fits.values())
        )
        yield Run(replace(specification, models=fitted_models), provenance, calibrations)


def run_study(
    datasets: Sequence[FuelDataset], specification: Specification, progress: Progress = SILENT
) -> Run:
    """Fit every model of `specification` to each of `datasets`, and check its convergence."""
    *_, run = iter_study_stages(datasets, specification, progress)
    return run


def _build_fuel_record(calibration: Calibration, reporting: Reporting, progress: Progress) -> FuelRecord:
    dataset = calibration.survey
    fits = calibration.fits
    records = {}
    for name, fit in fits.items():
        status = check_convergence(fit, progress=progress)
        records[name] = FitRecord(
            fit.settings.engine,
            fit.seconds,
            status.converged,
            status.message,
            build_quotations(status.quoted_sentences),
        )
    return FuelRecord(
        dataset.fingerprint, calibration.select_primary_model(reporting), records, dataset.notes
    )


@cache
def _get_versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("numpy", "scipy", "pandas", "arviz-stats")}
    return {"recs-desktop": __version__, "python": platform.python_version(), **libraries}
