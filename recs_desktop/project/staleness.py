"""The open project relative to a run: stale results, previews, and the settings that apply to new data."""

from msgspec.structs import replace

from recs_desktop import study
from recs_desktop.core.errors import UserError
from recs_desktop.inference.engines import SamplerCost, get_cheapest_sampler
from recs_desktop.models.assumption_calibration.model import ModelVI
from recs_desktop.models.priors import Priors
from recs_desktop.models.registry import MODELS, PRIOR_FIELDS
from recs_desktop.models.seasonal.model import ModelV
from recs_desktop.models.seasonal.shape_inference.resolution import get_shapes
from recs_desktop.models.weather_response.shapes import LoadShape
from recs_desktop.preprocessing.loaded_survey import LoadedSurvey
from recs_desktop.project.project import Project
from recs_desktop.project.reuse import build_priors_from_posterior
from recs_desktop.reporting.results.energy_balance.settings import adapt_balance_settings
from recs_desktop.reporting.results.scenarios.evaluation import select_valid_scenarios
from recs_desktop.run import Run
from recs_desktop.schema.fuel_dataset import FuelDataset
from recs_desktop.specification import Specification


def _get_dataset_identity(dataset: FuelDataset) -> tuple[object, ...]:
    """Return a comparison key. The fingerprint covers the values, but not the roles or the design."""
    design = dataset.design
    return dataset.fingerprint, dataset.fuel, design.variance_factor, design.description


def _get_effective_priors(dataset: FuelDataset, priors: Priors) -> tuple[Priors, tuple[LoadShape, ...]]:
    """Return the priors and load shapes that a fit would use, whether specified or inferred."""
    shapes = () if ModelV.get_unmet_requirement(dataset) else get_shapes(dataset, priors)
    return replace(priors.resolve_defaults(PRIOR_FIELDS, dataset.fuel), shapes={}), shapes


def list_changes_since(project: Project, run: Run) -> list[str]:
    """Return which of "data", "priors" and "reconciliation" differ between `project` and `run`."""
    if not (project.data and run.calibrations) or run.provenance.applied_from:
        return []
    current = project.specification
    fitted = run.specification
    datasets = {dataset.fuel.name: dataset for dataset in project.data.datasets}
    if datasets.keys() != run.calibrations.keys() or any(
        _get_dataset_identity(dataset) != _get_dataset_identity(run.calibrations[name].survey)
        for name, dataset in datasets.items()
    ):
        return ["data"]
    has_same_priors = all(
        _get_effective_priors(dataset, current.priors.get(name, Priors()))
        == _get_effective_priors(dataset, fitted.priors[name])
        for name, dataset in datasets.items()
    )
    if run.get_fits(ModelVI.name) and current.assumption_priors != fitted.assumption_priors:
        has_same_priors = False
    has_same_rule = current.reconciliation == fitted.reconciliation
    return [
        name
        for name, is_same in (("priors", has_same_priors), ("reconciliation", has_same_rule))
        if not is_same
    ]


def build_preview_specification(project: Project, run: Run) -> Specification | None:
    """Return the current specification with only the run's fast models, or None if no preview applies."""
    changes = list_changes_since(project, run)
    fast_models = tuple(
        name
        for name in run.specification.models
        if get_cheapest_sampler(MODELS[name]).cost <= SamplerCost.SECONDS
    )
    if not (changes and fast_models) or "data" in changes:
        return None
    current = project.specification
    return replace(current, models=fast_models, sampling=replace(current.sampling, engine="builtin"))


def derive_priors_from_run(project: Project, run: Run) -> dict[str, Priors]:
    """Return the project's priors by fuel, updated from the posterior of `run`, a fit to other data."""
    assert project.data
    fitted_hashes = {record.data_hash for record in run.provenance.fuels.values()}
    if any(dataset.fingerprint in fitted_hashes for dataset in project.data.datasets):
        raise UserError(
            "The open data is what this run was fitted to, so its bills would count twice. Import the next "
            "study's data first."
        )
    posterior_priors = adapt_specification(
        replace(run.specification, priors=build_priors_from_posterior(run)), project.data
    ).priors
    if not any(priors.end_uses for priors in posterior_priors.values()):
        raise UserError("The open data has none of this run's end uses.")
    return project.specification.priors | posterior_priors


def list_unfitted_models(project: Project, run: Run, fuel: str = "") -> list[str]:
    """Return the selected models that the latest run lacks for `fuel`, or for any fuel if that is empty.

    A run lacks some during a fit, and after a cancelled one.
    """
    if not (project.data and run is project.latest_run) or run.provenance.applied_from:
        return []
    selected_models = project.specification.models or study.list_default_models(project.data.datasets)
    calibrations = [calibration for name, calibration in run.calibrations.items() if fuel in ("", name)]
    return [
        name
        for name in selected_models
        if (not fuel and name not in run.specification.models)
        or any(
            name not in calibration.fits and not MODELS[name].get_unmet_requirement(calibration.survey)
            for calibration in calibrations
        )
    ]


def adapt_specification(specification: Specification, loaded_survey: LoadedSurvey) -> Specification:
    """Adapt `specification` to new data: match priors by column, and drop breakdowns by absent columns."""
    previous_fuels = {fuel.name: fuel for fuel in specification.layout.fuels}
    priors = {
        fuel.name: specification.priors[fuel.name].remap_to_fuel(previous_fuels[fuel.name], fuel)
        for fuel in loaded_survey.layout.fuels
        if fuel.name in previous_fuels and fuel.name in specification.priors
    }
    schema = loaded_survey.layout
    reporting = adapt_balance_settings(specification.reporting, schema.fuels, schema.unit_system)
    units = {fuel.name: fuel.unit for fuel in loaded_survey.layout.fuels}
    fuels_with_same_unit = {name for name, fuel in previous_fuels.items() if units.get(name) == fuel.unit}
    # A dataset's raw table also has the derived columns.
    raw_table = loaded_survey.datasets[0].raw_table if loaded_survey.datasets else loaded_survey.source
    reporting = replace(
        reporting,
        breakdowns=tuple(by for by in reporting.breakdowns if all(map(raw_table.find_column, by))),
        scenarios=select_valid_scenarios(reporting.scenarios, loaded_survey.datasets, loaded_survey.layout),
        headlines={fuel: name for fuel, name in reporting.headlines.items() if fuel in units},
        prices={fuel: price for fuel, price in reporting.prices.items() if fuel in fuels_with_same_unit},
        emission_factors={
            fuel: factor
            for fuel, factor in reporting.emission_factors.items()
            if fuel in fuels_with_same_unit
        },
    )
    return replace(specification, layout=loaded_survey.layout, priors=priors, reporting=reporting)
