"""Groups, columns and text formatting that the tables of the model checks share."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from recs_desktop.core.arrays import BoolArray, IndexArray
from recs_desktop.core.text_formatting import join_with_and
from recs_desktop.diagnostics.common import sample_checked_homes
from recs_desktop.inference.fit import Fit
from recs_desktop.reporting.results.table_spec import MODEL, Section, TableContext, TableOption, TableSpec
from recs_desktop.schema.fuel_dataset import FuelDataset
from recs_desktop.tables.disclosure_scope import DisclosureScope
from recs_desktop.tables.table import Column, Table


@dataclass(frozen=True)
class CheckGroup:
    """A group of checks, whose tables share a tab in the window."""

    heading: str

    def create_spec(
        self,
        key: str,
        title: str,
        build: Callable[[TableContext], Table],
        options: tuple[TableOption, ...] = (MODEL,),
        *,
        disclosure_scope: DisclosureScope,
    ) -> TableSpec:
        """Return a table specification in this group. `title` also names the exported workbook sheet."""
        return TableSpec(
            key, title, Section.CHECKS, build, options, self.heading, disclosure_scope=disclosure_scope
        )


PRIORS = CheckGroup("Priors")
CONVERGENCE = CheckGroup("Convergence")
FIT = CheckGroup("Fit to the bills")
RESIDUALS = CheckGroup("Residuals")
COMPARISON = CheckGroup("Comparing models")

PARAMETER_COLUMNS = (Column("parameter", "Parameter"), Column("label", "Label"))


def build_end_use_frame(dataset: FuelDataset, **columns: object) -> pd.DataFrame:
    return pd.DataFrame({"end_use": dataset.fuel.keys, "label": dataset.fuel.labels, **columns})


def build_parameter_frame(fit: Fit, **columns: object) -> pd.DataFrame:
    names = [name for group in fit.model.parameter_groups for name in group.parameter_names]
    labels = [label for group in fit.model.parameter_groups for label in group.labels]
    units = [group.unit for group in fit.model.parameter_groups for _ in group.labels]
    return pd.DataFrame({"parameter": names, "label": labels, "unit": units, **columns})


def format_end_use_labels(dataset: FuelDataset, selection: BoolArray | IndexArray | list[int]) -> str:
    return join_with_and(np.array(dataset.fuel.labels, dtype=object)[selection])


def format_cell_labels(dataset: FuelDataset, cell_indices: IndexArray) -> str:
    return join_with_and((f"“{dataset.cells.labels[cell]}”" for cell in cell_indices), 3)


def format_home_count(home_count: int) -> str:
    return f"{home_count:,} home{'s' if home_count != 1 else ''}"


def format_sample_note(dataset: FuelDataset) -> str:
    checked_count = len(sample_checked_homes(dataset))
    fitted_count = len(dataset.fitted_homes)
    return (
        f"From a random sample of {checked_count:,} of the {fitted_count:,} homes."
        if checked_count < fitted_count
        else ""
    )
