"""A rewrite of clean bills gives the clean total or stops with the cause. It is never silently wrong."""

import pytest

from recs_desktop.billing.errors import BillsError
from recs_desktop.schema.data_schema import Fuel
from tests.billing.helpers import END_USES, assert_energy_balances, load_dataset
from tests.billing.rewrites import rewrite_bills

SEED_COUNT = 30
SCHEMA_FIELDS = {
    "id": "DOEID",
    "fuels": (Fuel(end_uses=END_USES),),
}


def check_rewrite(seed):
    """Return whether the rewrite loads without an error. After one, its resolution must give the total."""
    rewrite = rewrite_bills(seed)
    resolution = {}
    try:
        dataset = load_dataset(rewrite.bills, homes=rewrite.homes, schema_fields=SCHEMA_FIELDS)
    except BillsError as error:
        if "two meters" in str(error):
            assert "meters other days" in rewrite.description
            return False
        # The resolution that says that the rows are of one fuel, and are to be added.
        resolution = error.resolutions.get("Add them up") or error.resolutions["Tariffs"]
        dataset = load_dataset(rewrite.bills, homes=rewrite.homes, schema_fields=SCHEMA_FIELDS, **resolution)
    assert dataset.annual_bills.sum() == pytest.approx(rewrite.expected_total, rel=0.005), rewrite.description
    assert_energy_balances(dataset)
    return not resolution


def test_rewrites_conserve_the_total():
    assert sum(map(check_rewrite, range(SEED_COUNT))) >= 0.7 * SEED_COUNT
