"""The priors and settings that a run used."""

import pandas as pd

from recs_desktop.estimation.reconciliation import RULE_LABELS
from recs_desktop.inference.engines import ENGINE_LABELS
from recs_desktop.models.priors import UNCERTAINTY
from recs_desktop.reporting.results.methods import get_reconciliation_rule
from recs_desktop.reporting.results.table_spec import Section, TableContext, TableSpec
from recs_desktop.schema.quantities import format_text, get_display_unit
from recs_desktop.tables.disclosure_scope import NO_HOUSEHOLD_DATA
from recs_desktop.tables.table import Column, Table, create_table


def build_priors_table(context: TableContext) -> Table:
    fuel = context.dataset.fuel
    priors = context.priors
    fields = [field for fit in context.fits.values() for field in fit.model.prior_fields]
    fields = [field for field in dict.fromkeys([*fields, UNCERTAINTY]) if field.is_per_end_use]
    data = pd.DataFrame({"end_use": fuel.keys, "label": fuel.labels})
    labels = dict(zip(fuel.keys, fuel.labels, strict=True))
    correlations = {
        "Prior correlation of β": priors.beta_correlations,
        "Error correlation": priors.error_correlations,
    }
    return create_table(
        "Priors by end use",
        data.assign(**{field.key: priors.get_end_use_values(field, fuel) for field in fields}),
        (
            Column("end_use", "Key"),
            Column("label", "End use"),
            *(Column(entry.key, entry.label, 2) for entry in fields),
        ),
        f"Energy that no estimate covers is counted under “{fuel.labels[fuel.unknown_index]}”.",
        *(
            f"{kind}, {labels[pair.first]} with {labels[pair.second]}: {pair.value:g}."
            for kind, pairs in correlations.items()
            for pair in pairs
        ),
    )


def build_models_table(context: TableContext) -> Table:
    rows = [
        (fit.model.title, format_text(sentence, context.unit_system))
        for name, fit in context.fits.items()
        for sentence in (
            *fit.model.describe_assumptions(),
            f"Reconciliation: {RULE_LABELS[get_reconciliation_rule(context, name)].lower()}.",
            *fit.model.notes,
        )
    ]
    data = pd.DataFrame(rows, columns=["model", "statement"])
    return create_table(
        "The models as fitted", data, (Column("model", "Model"), Column("statement", "Statement"))
    )


def build_settings_table(context: TableContext) -> Table:
    provenance = context.run.provenance
    sampling = context.run.specification.sampling
    record = provenance.fuels[context.fuel]
    unit = get_display_unit(context.dataset.fuel.unit, context.unit_system)
    rows = {
        "Primary model": f"Model {record.headline}",
        "Data": provenance.source,
        "Data hash (SHA-256)": record.data_hash,
        "Fuel and unit": f"{context.fuel}, {unit.symbol}",
        "Sampling error": context.dataset.design.description,
        "Chains": sampling.chains,
        "Draws a chain": sampling.draws,
        "Seed": sampling.seed,
    }
    for name, fit in context.fits.items():
        settings = fit.settings
        tuning = (
            f", adapt_delta {settings.adapt_delta:g}, tree depth {settings.max_depth}"
            if fit.sampler_stats
            else ""
        )
        rows[f"{fit.model.title}: engine"] = (
            f"{ENGINE_LABELS[settings.engine]}, warm-up {settings.warmup}{tuning}"
        )
        rows[f"{fit.model.title}: convergence"] = record.models[name].verdict
    rows |= {f"Version of {name}": version for name, version in provenance.versions.items()}
    data = pd.DataFrame({"setting": list(rows), "value": list(map(str, rows.values()))})
    return create_table(
        "Settings and convergence", data, (Column("setting", "Setting"), Column("value", "Value"))
    )


TABLE_SPECS = (
    TableSpec(
        "settings",
        "Sampler and versions",
        Section.RECORD,
        build_settings_table,
        disclosure_scope=NO_HOUSEHOLD_DATA,
    ),
    TableSpec("priors", "Priors", Section.RECORD, build_priors_table, disclosure_scope=NO_HOUSEHOLD_DATA),
    TableSpec("models", "Models", Section.RECORD, build_models_table, disclosure_scope=NO_HOUSEHOLD_DATA),
)
