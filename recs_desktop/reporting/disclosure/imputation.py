"""Suppression of the difference between two methods' totals, which is a sum over the homes with no bill.

Every reconciled method gives a billed home its bill. So a level's total under one method, less its total
under another, is the difference of their imputed values for the level's unbilled homes.
"""

import numpy as np

from recs_desktop.core.arrays import BoolArray
from recs_desktop.reporting.disclosure.suppression import (
    HomeClasses,
    compute_suppression_costs,
    suppress_sums,
)

_REFERENCE_COST = 1e9
"""The suppression cost of the reference method's total, which is released whatever this plan holds."""


def protect_imputed_values(
    classes: HomeClasses,
    contributors: BoolArray,
    unbilled: BoolArray,
    aggregates: BoolArray,
    suppressed: BoolArray,
) -> BoolArray:
    """Return the (levels, aggregates) mask `suppressed`, extended for a method other than the reference.

    `contributors` is (homes, end uses) and `aggregates` is (aggregates, end uses). The difference between the
    methods is modelled as one more end use, which only the reference method's total includes.
    """
    total_index = int(aggregates.all(axis=1).argmax())
    extended_aggregates = np.pad(aggregates, ((0, 1), (0, 1)))
    extended_aggregates[-1] = True
    costs = np.column_stack(
        [
            compute_suppression_costs(classes, contributors, aggregates),
            np.full(len(suppressed), _REFERENCE_COST),
        ]
    )
    before = np.column_stack([suppressed, suppressed[:, total_index]])
    after = suppress_sums(
        classes, np.column_stack([contributors, unbilled]), extended_aggregates, costs, before
    )
    # Where only the reference total could protect the difference, this method's whole level is suppressed.
    return after[:, :-1] | (after & ~before)[:, -1:]
