"""Edits of a simulator's settings that keep them consistent with each other and with the fuels' end uses."""

from collections.abc import Sequence

from msgspec.structs import replace

from recs_desktop.emulation.homes import ESTIMATE_PREFIX, find_fuel_outputs, list_emulated_columns
from recs_desktop.preprocessing.setup.editing import replace_end_uses
from recs_desktop.preprocessing.setup.estimate_sources import get_estimate_source
from recs_desktop.schema.data_schema import DataSchema, EndUse, Fuel, SimulatorFile


def select_simulator_inputs(settings: SimulatorFile, inputs: Sequence[str]) -> SimulatorFile:
    """Return `settings` with `inputs`, and without the settings of any other input."""
    return replace(
        settings,
        inputs=tuple(inputs),
        categorical=tuple(name for name in settings.categorical if name in inputs),
        calibrated=tuple(name for name in settings.calibrated if name in inputs),
        columns={name: column for name, column in settings.columns.items() if name in inputs},
    )


def _list_other_end_uses(fuel: Fuel, settings: SimulatorFile) -> list[EndUse]:
    """Return the end uses of `fuel` that are not emulated."""
    emulated_columns = set(map(str.casefold, list_emulated_columns(settings)))
    return [end_use for end_use in fuel.end_uses if end_use.column.casefold() not in emulated_columns]


def assign_simulator_outputs(
    schema: DataSchema, fuel: Fuel, outputs: Sequence[str]
) -> tuple[Fuel, SimulatorFile]:
    """Return `fuel` with `outputs` as its end uses, and the settings with the outputs of all fuels.

    End uses from columns of the survey are kept, and those from a built-in method are replaced.
    """
    settings = schema.simulator
    existing = {end_use.column.casefold(): end_use for end_use in fuel.end_uses}
    end_uses = [
        existing.get((ESTIMATE_PREFIX + output).casefold())
        or EndUse(ESTIMATE_PREFIX + output, output.replace("_", " ").capitalize())
        for output in outputs
    ]
    if get_estimate_source(fuel) == "columns":
        end_uses += _list_other_end_uses(fuel, settings)
    other_fuels = (other for other in schema.fuels if other.name != fuel.name)
    other_outputs = [output for other in other_fuels for output in find_fuel_outputs(other, settings)]
    all_outputs = tuple(dict.fromkeys([*other_outputs, *outputs]))
    return replace_end_uses(fuel, end_uses), replace(settings, outputs=all_outputs)


def remove_simulator(schema: DataSchema) -> DataSchema:
    """Return `schema` without its simulator and its emulated end uses."""
    fuels = (replace_end_uses(fuel, _list_other_end_uses(fuel, schema.simulator)) for fuel in schema.fuels)
    return replace(schema, simulator=SimulatorFile(), fuels=tuple(fuels))
