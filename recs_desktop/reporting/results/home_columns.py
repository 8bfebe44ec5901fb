"""The column that identifies the homes in a table with a row for each."""

import pandas as pd

from recs_desktop.schema.fuel_dataset import FuelDataset
from recs_desktop.tables.table import Column


def get_home_ids(dataset: FuelDataset) -> pd.Series | pd.Index:
    """Return each home's ID, or its row number in the file if the data has no ID column."""
    frame = dataset.raw_table.frame
    return frame[dataset.id_column] if dataset.id_column else frame.index


def build_id_column(dataset: FuelDataset) -> Column:
    return Column("id", dataset.id_column or "Row")
