"""The seasonal results, in the order of their tabs."""

from recs_desktop.reporting.results.seasonal import (
    days,
    per_bill,
    periods,
    sales,
    savings,
    shapes,
    signatures,
)

TABLE_SPECS = (
    periods.MONTHLY_CHART,
    periods.MONTHLY,
    *days.TABLE_SPECS,
    *signatures.TABLE_SPECS,
    periods.NORMAL_YEAR,
    *sales.TABLE_SPECS,
    *savings.TABLE_SPECS,
    *shapes.TABLE_SPECS,
    *per_bill.TABLE_SPECS,
)
