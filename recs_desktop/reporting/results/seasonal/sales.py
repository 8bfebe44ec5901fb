"""The monthly sales against the model, by month and by region."""

import numpy as np
import pandas as pd
from msgspec.structs import replace

from recs_desktop.core.arrays import IndexArray
from recs_desktop.core.cache import memoize_on_instance
from recs_desktop.core.calendar import format_dates, get_month_start
from recs_desktop.estimation.seasonal.day_coverage import find_weighted_users
from recs_desktop.inference.fit import Fit
from recs_desktop.models.measurement_error.model import ModelIV
from recs_desktop.models.sales.agreement import WEATHER_NAMES, ShareComparison, compare_left_out
from recs_desktop.models.sales.area_response import LAG
from recs_desktop.models.sales.likelihood import SalesLikelihood
from recs_desktop.models.sales.prediction import SalesPredictor
from recs_desktop.reporting.results.seasonal.common import select_fit
from recs_desktop.reporting.results.table_spec import Section, TableContext, TableOption, TableSpec
from recs_desktop.schema.fuel_dataset import FuelDataset
from recs_desktop.tables.disclosure_scope import CountedRows
from recs_desktop.tables.table import (
    BOUND_FIELDS,
    Column,
    LinePlotSpec,
    Table,
    build_percent_column,
    create_table,
)

ALL_REGIONS = "all"
PREDICTION_DRAW_COUNT = 1000
_SALES_SERIES = "Sales"
_HOMES = Column("homes", "Homes", 0)


def find_sales_fit(context: TableContext) -> Fit | None:
    return select_fit(context, lambda fit: isinstance(fit.model, ModelIV) and bool(fit.model.dataset.sales))


def get_sales_likelihood(fit: Fit) -> SalesLikelihood | None:
    return fit.model.sales_likelihood if isinstance(fit.model, ModelIV) else None


@memoize_on_instance
def _prepare_prediction(fit: Fit) -> tuple[SalesPredictor, dict[int, ShareComparison]]:
    likelihood = get_sales_likelihood(fit)
    assert likelihood
    return SalesPredictor(likelihood), compare_left_out(likelihood, fit.thin_draws(PREDICTION_DRAW_COUNT))


def _count_homes(dataset: FuelDataset) -> IndexArray:
    """Return the number of weighted users of the fuel in each region."""
    assert dataset.sales
    regions = dataset.sales.region_by_home[find_weighted_users(dataset)]
    return np.bincount(regions, minlength=len(dataset.sales.regions))


def _get_region_choices(context: TableContext) -> dict[str, str]:
    sales = context.dataset.sales
    assert sales
    regions = np.flatnonzero(sales.has_sales & (_count_homes(context.dataset) > 0)).tolist()
    return {ALL_REGIONS: "All regions"} | {
        str(region): sales.regions[region] for region in regions if regions[1:]
    }


REGION = TableOption("region", "Region", _get_region_choices)


def build_sales_table(context: TableContext) -> Table:
    fit = find_sales_fit(context)
    assert fit
    predictor, comparisons = _prepare_prediction(fit)
    selection = context.selections[REGION.key]
    if selection == ALL_REGIONS:
        regions = np.array(list(comparisons))
        predictions = predictor.predict_fitted(fit.thin_draws(PREDICTION_DRAW_COUNT), regions)
        title = f"{context.fuel} sales against {fit.model.title}"
        note = "The fit used these sales."
    else:
        regions = np.array([int(selection)])
        predictions = predictor.predict_left_out(int(selection), comparisons[int(selection)])
        title = f"{context.fuel} sales against {fit.model.title}, {_get_region_choices(context)[selection]}"
        note = (
            "The prediction leaves out this region's sales, and uses the homes and the other regions' sales."
        )
    lower, median, upper = np.quantile(predictions, [0.025, 0.5, 0.975], axis=0)
    months = pd.DataFrame({"month": format_dates(get_month_start(predictor.months))})
    data = pd.concat(
        [
            months.assign(series=_SALES_SERIES, value=predictor.compute_observed(regions)),
            months.assign(series=fit.model.title, value=median, lower_95=lower, upper_95=upper),
        ]
    )
    value = build_percent_column("value", "Sales a day, relative to the year's mean", 0)
    bounds = [
        replace(value, key=key, label=label, minor=True, **BOUND_FIELDS[key])
        for key, label in (("lower_95", "Lower 95%"), ("upper_95", "Upper 95%"))
    ]
    return create_table(
        title,
        data.assign(homes=_count_homes(context.dataset)[regions].sum()),
        (Column("series", "Series"), Column("month", "Month starting"), value, *bounds, _HOMES),
        f"{note} The model's months are delayed as the sales are by the billing cycle. Only the shape of the "
        f"sales is used, and never their level. Source: {predictor.likelihood.sales.source}.",
        figure=LinePlotSpec(
            "month", "value", "series", band=("lower_95", "upper_95"), dates=True, points=(_SALES_SERIES,)
        ),
    )


def build_regions_table(context: TableContext) -> Table:
    fit = find_sales_fit(context)
    assert fit
    predictor, comparisons = _prepare_prediction(fit)
    sales = predictor.likelihood.sales
    lags = sales.aggregation @ predictor.likelihood.responses.coefficients[:, LAG]
    home_counts = _count_homes(context.dataset)
    rows = []
    for region, comparison in comparisons.items():
        context.progress.raise_if_cancelled()
        lower, upper = np.quantile(predictor.predict_left_out(region, comparison), [0.025, 0.975], axis=0)
        observed = predictor.compute_observed(np.array([region]))
        row = {"region": sales.regions[region], "homes": home_counts[region], "lag": lags[region]}
        row["months"] = int(np.isfinite(observed).sum())
        row["months_inside"] = int(((lower <= observed) & (observed <= upper)).sum())
        for mode, name in enumerate(WEATHER_NAMES):
            row |= {
                f"{name}_sales": comparison.observed[mode],
                f"{name}_predicted": comparison.predicted[mode],
            }
        rows.append(row)
    data = pd.DataFrame(rows)
    share_columns = [
        build_percent_column(f"{name}_{key}", f"{name.capitalize()} weather, {label}")
        for name in WEATHER_NAMES
        for key, label in (("sales", "sales"), ("predicted", "predicted"))
    ]
    return create_table(
        f"{context.fuel} sales by region, against {fit.model.title}",
        data,
        (
            Column("region", "Region"),
            _HOMES,
            *share_columns,
            build_percent_column("lag", "Booked a month late", 0),
            Column("months_inside", "Months inside the 95% interval", 0),
            Column("months", "Months compared", 0),
        ),
        "The shares of the year's use that follow cold and hot weather. They exceed heating and cooling, "
        "since water heating, lighting and other end uses also follow the seasons.",
        f"Each prediction leaves out that region's sales. {data['months_inside'].sum():,} of "
        f"{data['months'].sum():,} months lie inside their intervals.",
    )


def _has_sales_fit(context: TableContext) -> bool:
    return find_sales_fit(context) is not None


TABLE_SPECS = (
    TableSpec(
        "sales",
        "Sales by month",
        Section.SEASONS,
        build_sales_table,
        (REGION,),
        group="Sales",
        is_applicable=_has_sales_fit,
        disclosure_scope=(CountedRows("homes"),),
    ),
    TableSpec(
        "sales_regions",
        "Sales by region",
        Section.SEASONS,
        build_regions_table,
        group="Sales",
        is_applicable=_has_sales_fit,
        disclosure_scope=(CountedRows("homes"),),
    ),
)
