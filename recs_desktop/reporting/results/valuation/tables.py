"""Each end use's cost and CO₂, with the columns of the national totals."""

import numpy as np
import pandas as pd

from recs_desktop.core.arrays import FloatArray, IndexArray, LazyArray
from recs_desktop.estimation.intervals import summarize_draws
from recs_desktop.io.public.identification import get_recognized_survey
from recs_desktop.reporting.results.methods import (
    AGGREGATE_COLUMNS,
    BASELINES,
    END_USE_COLUMNS,
    METHOD_COLUMN,
    EndUseAggregate,
    build_aggregate_frame,
    build_error_columns,
    build_estimate_columns,
    build_total_aggregate,
    compute_aggregate_allocation,
    get_method_label,
    list_single_end_uses,
)
from recs_desktop.reporting.results.table_spec import Section, TableContext, TableSpec
from recs_desktop.reporting.results.valuation.rates import (
    compute_home_prices,
    compute_purchased_shares,
    get_emission_factor,
    has_prices,
)
from recs_desktop.reporting.results.valuation.subsets import COSTS_SCOPE, EMISSIONS_SCOPE, TOTALS_SCOPE
from recs_desktop.schema.quantities import get_display_unit
from recs_desktop.tables.table import Table, build_energy_column, create_table

GROUP = "Costs and emissions"
EMISSIONS_UNIT = "kg CO₂"


def _compute_valued_totals(
    context: TableContext,
    method: str,
    aggregates: list[EndUseAggregate],
    per_unit: FloatArray,
    fixed_charges: FloatArray,
) -> pd.DataFrame:
    """Return the weighted totals of each home's `aggregates` times its rate `per_unit`, which is (homes,).

    `fixed_charges` are added to the residual end use. The estimate is exact. Its calibration error is that of
    the energy, valued at the aggregate's average rate.
    """
    design = context.dataset.design
    energy = compute_aggregate_allocation(context, method, aggregates)[1]
    has_residual = [context.dataset.fuel.unknown_index in aggregate.end_uses for aggregate in aggregates]

    def compute_rows(home_indices: IndexArray) -> FloatArray:
        values = energy.home_values[home_indices] * per_unit[home_indices, None]
        return values + np.outer(fixed_charges[home_indices], has_residual)

    home_values = LazyArray(len(per_unit), compute_rows)
    draws = energy.draws[:, 0]
    totals = design.compute_total(home_values)
    means = draws.mean(axis=0)
    rates = np.divide(totals, means, out=np.zeros(len(means)), where=means != 0)
    estimates = summarize_draws(
        totals + (draws - means) * rates,
        design.compute_total_variance(home_values),
        can_be_negative=None if totals.min() < 0 else energy.can_be_negative,
        degrees_of_freedom=design.degrees_of_freedom,
    )
    return build_aggregate_frame(method, aggregates).assign(**estimates)


def _build_valuation_table(
    context: TableContext, title: str, unit: str, per_unit: FloatArray, fixed_charges: FloatArray, *notes: str
) -> Table:
    methods = sorted([*context.fits, *BASELINES], key=lambda method: method != context.primary_model)
    end_uses = list_single_end_uses(context.dataset)
    data = pd.concat(
        [_compute_valued_totals(context, method, end_uses, per_unit, fixed_charges) for method in methods]
    )
    fuel_total = float(data.loc[data["method"] == context.primary_model, "estimate"].sum())
    estimate = build_energy_column("estimate", "Estimate", unit, fuel_total / 4)
    return create_table(
        f"{context.fuel}: {title} by end use",
        data,
        (*AGGREGATE_COLUMNS, *build_estimate_columns(estimate)),
        f"The primary model, {get_method_label(context.primary_model)}, comes first.",
        *notes,
    )


def build_costs_table(context: TableContext) -> Table:
    dataset = context.dataset
    reporting = context.run.specification.reporting
    home_prices = compute_home_prices(dataset, reporting)
    default_price = reporting.prices.get(context.fuel)
    unit = get_display_unit(dataset.fuel.unit, context.unit_system)
    price = (
        f"{default_price / unit.factor:g} {reporting.currency} per {unit.symbol}"
        if default_price
        else "the others' average price"
    )
    return _build_valuation_table(
        context,
        "cost",
        reporting.currency,
        home_prices.per_unit,
        home_prices.fixed_charges,
        "Each home's cost is shared among its end uses by their energy, fixed charges included.",
        f"{home_prices.imputed_count:,} of the homes have no cost of their own, and take {price}."
        if home_prices.imputed_count
        else "",
    )


def build_emissions_table(context: TableContext) -> Table:
    fuel = context.dataset.fuel
    purchased_shares = compute_purchased_shares(context.dataset)
    factor = get_emission_factor(fuel, context.run.specification)
    assert factor
    unit = get_display_unit(fuel.unit, context.unit_system)
    source = factor.source or "as given in the settings"
    return _build_valuation_table(
        context,
        "CO₂",
        EMISSIONS_UNIT,
        factor.kg_per_unit * purchased_shares,
        np.zeros(len(purchased_shares)),
        f"At {factor.kg_per_unit / unit.factor:.4g} kg per {unit.symbol}: {source}. "
        "The intervals take that factor as exact.",
        "What a home generates for itself emits nothing." if (purchased_shares < 1).any() else "",
        _describe_included_generation(context),
    )


def _describe_included_generation(context: TableContext) -> str:
    """Return a note if the public survey's consumption includes on-site generation, or else ""."""
    public_survey = get_recognized_survey(context.run.specification.layout)
    bill_column = context.dataset.fuel.bill
    fuels = public_survey.fuels.values() if public_survey else ()
    if not any(fuel.includes_generation and fuel.bill == bill_column.upper() for fuel in fuels):
        return ""
    return (
        f"In this survey {bill_column} includes the solar energy that homes generate for themselves. The "
        "file does not separate it, so the factor is applied to it too and these emissions are overstated."
    )


def build_totals_table(context: TableContext) -> Table:
    """Return the fuel's total cost and emissions. The other tables omit them, so that their rows add up."""
    dataset = context.dataset
    reporting = context.run.specification.reporting
    rates = []
    if has_prices(dataset, reporting):
        prices = compute_home_prices(dataset, reporting)
        rates.append(("costs", "Cost", reporting.currency, prices.per_unit, prices.fixed_charges))
    if factor := get_emission_factor(dataset.fuel, context.run.specification):
        per_unit = factor.kg_per_unit * compute_purchased_shares(dataset)
        rates.append(("emissions", "Emissions", EMISSIONS_UNIT, per_unit, np.zeros(len(per_unit))))
    aggregates = [build_total_aggregate(dataset)]
    data = build_aggregate_frame(context.primary_model, aggregates)
    columns = [METHOD_COLUMN, *END_USE_COLUMNS]
    for key, label, unit, per_unit, fixed_charges in rates:
        totals = _compute_valued_totals(context, context.primary_model, aggregates, per_unit, fixed_charges)
        data = data.join(totals.add_prefix(f"{key}_"))
        estimate = build_energy_column(f"{key}_estimate", label, unit, totals["estimate"].item() / 4)
        columns += [estimate, *build_error_columns(estimate, f"{key}_")]
    title = f"{context.fuel}: total {' and '.join(label.lower() for _, label, *_ in rates)}"
    return create_table(title, data, columns, "The intervals take the prices and emission factors as exact.")


def _has_costs(context: TableContext) -> bool:
    return has_prices(context.dataset, context.run.specification.reporting)


def _has_emissions(context: TableContext) -> bool:
    return get_emission_factor(context.dataset.fuel, context.run.specification) is not None


TABLE_SPECS = (
    TableSpec(
        "costs",
        "Costs",
        Section.NATIONAL,
        build_costs_table,
        group=GROUP,
        is_applicable=_has_costs,
        depends_on=("prices", "currency"),
        disclosure_scope=COSTS_SCOPE,
    ),
    TableSpec(
        "emissions",
        "CO₂ emissions",
        Section.NATIONAL,
        build_emissions_table,
        group=GROUP,
        is_applicable=_has_emissions,
        depends_on=("emission_factors",),
        disclosure_scope=EMISSIONS_SCOPE,
    ),
    TableSpec(
        "valuation_totals",
        "Total cost and CO₂",
        Section.NATIONAL,
        build_totals_table,
        group=GROUP,
        is_applicable=lambda context: _has_costs(context) or _has_emissions(context),
        depends_on=("prices", "currency", "emission_factors"),
        disclosure_scope=TOTALS_SCOPE,
    ),
)
