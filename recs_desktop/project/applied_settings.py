"""The settings that had an effect on a run, as labelled text values."""

from collections.abc import Iterable

from msgspec import structs

from recs_desktop.models.priors import UNCERTAINTY, PriorField, Priors
from recs_desktop.models.registry import MODELS
from recs_desktop.project.settings import Settings, format_fields, format_fit_settings, list_default_fields
from recs_desktop.run import Run
from recs_desktop.schema.data_schema import Fuel

_STAN_FIELDS = ("adapt_delta", "max_depth")


def _select_applied_priors(priors: Priors, fuel: Fuel, model_names: Iterable[str]) -> Priors:
    """Keep the fields of the fitted models and, of the values by end use, those that the user changed."""
    models = [MODELS[name] for name in model_names]
    fields: list[PriorField] = [UNCERTAINTY, *(field for model in models for field in model.prior_fields)]
    defaults = Priors().resolve_defaults(fields, fuel)
    end_uses = {
        key: {name: value for name, value in row.items() if defaults.end_uses[key].get(name, value) != value}
        for key, row in priors.end_uses.items()
    }
    uses_load_shapes = any(model.uses_load_shapes for model in models)
    return structs.replace(
        priors,
        end_uses=end_uses,
        shared={key: value for key, value in priors.shared.items() if key in defaults.shared},
        resolved_shapes=priors.resolved_shapes if uses_load_shapes else {},
    )


def format_applied_settings(run: Run) -> Settings:
    """Omit the settings of models, engines and files that `run` did not use, and unchanged options."""
    specification = run.specification
    schema = specification.layout
    records = run.provenance.fuels
    priors = {
        fuel.name: _select_applied_priors(specification.priors[fuel.name], fuel, records[fuel.name].models)
        for fuel in schema.fuels
        if fuel.name in records
    }
    uses_stan = any(fit.engine == "stan" for record in records.values() for fit in record.models.values())
    excluded = [
        *(name for name in list_default_fields(schema) if (name, schema.scheme) != ("fay", "fay")),
        *(() if uses_stan else _STAN_FIELDS),
    ]
    reporting = specification.reporting
    return {
        **format_fit_settings(structs.replace(specification, priors=priors), schema.unit_system, excluded),
        **format_fields(reporting, "scenarios", *list_default_fields(reporting)),
    }
