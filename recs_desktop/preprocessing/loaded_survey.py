"""The loaded survey: a raw table, its schema, and the datasets built from them."""

from dataclasses import dataclass
from pathlib import Path

from recs_desktop.schema.data_schema import DataSchema
from recs_desktop.schema.fuel_dataset import FuelDataset
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.validation.data_summary import summarize_dataset


@dataclass(frozen=True, eq=False)
class LoadedSurvey:
    source: RawTable
    """The table as read, before filters and built-in estimates."""
    layout: DataSchema
    datasets: tuple[FuelDataset, ...]
    """One for each fuel. Empty until the columns' roles are assigned."""
    path: Path | None = None


def warm_caches(data: LoadedSurvey | None) -> None:
    """Compute the cached fingerprints and data checks. Run it on a worker, so that pages do not block."""
    for dataset in data.datasets if data else ():
        _ = dataset.fingerprint, summarize_dataset(dataset)
