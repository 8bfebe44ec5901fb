"""Export of posterior draws as ArviZ NetCDF or CSV, without the parameters that are suppressed."""

import io
from collections.abc import Collection
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from recs_desktop.core.errors import UserError
from recs_desktop.core.files import write_atomically
from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.export.metadata import format_primary_model, list_export_warnings
from recs_desktop.export.text import write_csv
from recs_desktop.inference.fit import Fit
from recs_desktop.reporting.disclosure.release import get_released_rating, list_withheld_parameters
from recs_desktop.reporting.results.table_spec import MODEL, TableContext
from recs_desktop.run import Run
from recs_desktop.schema.quantities import get_display_unit
from recs_desktop.tables.table import Column, Table

if TYPE_CHECKING:
    from xarray import DataTree

_STAT_TYPES = {"diverging": bool, "tree_depth": int}


def write_draws(run: Run, fuel: str, model: str, path: Path, progress: Progress = SILENT) -> None:
    """Write the draws of `model` in the format that the suffix of `path` selects: .nc or .csv."""
    context = TableContext(run, fuel, {MODEL.key: model}, progress)
    if path.suffix.lower() == ".nc":
        _write_netcdf(context, path)
    elif path.suffix.lower() == ".csv":
        write_csv(_build_draws_table(context), path, progress, "utf-8")
    else:
        raise UserError(f"{path.name}: a file of draws must end in .nc or .csv.")


def _require_fit(context: TableContext) -> Fit:
    if not context.run.calibrations:
        raise UserError("This copy has its tables but not its draws. Export them from the full project.")
    if context.run.provenance.applied_from:
        raise UserError("This run applies the calibration of another run. Export the draws from that run.")
    return context.fit


def _find_suppressed_parameters(context: TableContext) -> set[str]:
    groups = _require_fit(context).model.parameter_groups
    return list_withheld_parameters((name for group in groups for name in group.parameter_names), context)


def _build_draws_table(context: TableContext) -> Table:
    fit = _require_fit(context)
    suppressed_names = _find_suppressed_parameters(context)
    _, chain_count, draw_count = fit.draws_by_parameter.shape
    values = {
        name: get_display_unit(group.unit, context.unit_system).convert(
            fit.pooled_draws[group.name][:, index]
        )
        for group in fit.model.parameter_groups
        for index, name in enumerate(group.parameter_names)
    }
    data = pd.DataFrame(
        {
            "chain": np.repeat(np.arange(chain_count), draw_count),
            "draw": np.tile(np.arange(draw_count), chain_count),
            **{name: draws for name, draws in values.items() if name not in suppressed_names},
            **{f"{name}__": values.ravel() for name, values in fit.sampler_stats.items()},
            "model": fit.model.name,
            "headline_model": context.primary_model,
        }
    )
    return Table(
        "Draws",
        data,
        tuple(Column(key, key) for key in data),
        warnings=list_export_warnings(context),
        rating=get_released_rating(context),
    )


def build_datatree(context: TableContext, suppressed_names: Collection[str] = ()) -> DataTree:
    """Return the selected model's draws, except `suppressed_names`, in ArviZ's groups and dimensions."""
    import xarray as xr

    fit = _require_fit(context)
    provenance = context.run.provenance
    _, chain_count, draw_count = fit.draws_by_parameter.shape
    coordinates = {"chain": np.arange(chain_count), "draw": np.arange(draw_count)}
    metadata = {
        "inference_library": "recs-desktop",
        "inference_library_version": provenance.versions.get("recs-desktop", ""),
        "created_at": provenance.created,
        "model": fit.model.title,
        "headline_model": format_primary_model(context.run, context.fuel),
        "fuel": context.fuel,
        "data_hash": provenance.fuels[context.fuel].data_hash,
        "verdict": provenance.fuels[context.fuel].models[fit.model.name].verdict,
        "warnings": " ".join(list_export_warnings(context)),
        "trust": get_released_rating(context).level,
    }
    posterior = xr.Dataset(coords=coordinates, attrs=metadata)
    for group in fit.model.parameter_groups:
        indices = [index for index, name in enumerate(group.parameter_names) if name not in suppressed_names]
        if not indices:
            continue
        unit = get_display_unit(group.unit, context.unit_system)
        values = unit.convert(fit.draws[group.name][..., indices])
        attributes = {"long_name": group.title, "unit": unit.symbol}
        if group.parameter_names == (group.name,):
            posterior[group.name] = (("chain", "draw"), values[..., 0], attributes)
            continue
        # With these coordinates ArviZ names each parameter as parameters.csv does.
        dimension = f"{group.name}_index"
        posterior[group.name] = (("chain", "draw", dimension), values, attributes)
        posterior.coords[dimension] = [
            group.parameter_names[index].removeprefix(group.name)[1:-1] for index in indices
        ]
        # A second coordinate would break ArviZ's summary.
        posterior[group.name].attrs["labels"] = [group.labels[index] for index in indices]
    datasets = {"/": xr.Dataset(attrs=metadata), "posterior": posterior}
    if stats := fit.sampler_stats:
        variables: dict[str, Any] = {
            name: (("chain", "draw"), statistic.astype(_STAT_TYPES.get(name, float)))
            for name, statistic in stats.items()
        }
        datasets["sample_stats"] = xr.Dataset(variables, coords=coordinates)
    return xr.DataTree.from_dict(datasets)


def get_netcdf_requirement() -> str:
    """Return a message naming the library that the NetCDF export lacks, or "" if it is installed."""
    if find_spec("h5py"):
        return ""
    return (
        "The NetCDF export needs the library h5py, which is not installed. Run “pip install h5py”, or use "
        "Python 3.14 if h5py has no build for your Python. The CSV export holds the same draws."
    )


def _write_netcdf(context: TableContext, path: Path) -> None:
    if requirement := get_netcdf_requirement():
        raise UserError(requirement)
    content = io.BytesIO()
    build_datatree(context, _find_suppressed_parameters(context)).to_netcdf(content, engine="h5netcdf")
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content.getbuffer())
