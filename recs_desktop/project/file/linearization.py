"""Serialisation of Model VI's emulator as members of a project file."""

import numpy as np

from recs_desktop.core.record import Record
from recs_desktop.project.file.members import MemberReader, MemberWriter, require_valid
from recs_desktop.project.file.records import Member
from recs_desktop.schema.linearization import Linearization
from recs_desktop.schema.parameter_space import ParameterPrior, ParameterSpace


class StoredLinearization(Record, frozen=True):
    priors: tuple[ParameterPrior, ...]
    coordinate_count: int
    arrays: dict[str, Member]
    """By the names in `_get_array_shapes`."""


def _get_array_shapes(
    space: ParameterSpace, coordinate_count: int, home_count: int, end_use_count: int
) -> dict[str, tuple[int, ...]]:
    """Return the shape of each array of a `Linearization`. The names are part of the file format."""
    factor_count = len(space.factor_members)
    return {
        "basis": (factor_count, coordinate_count),
        **dict.fromkeys(("center", "mode", "prior_mean"), (coordinate_count,)),
        **dict.fromkeys(("covariance", "prior_covariance"), (coordinate_count, coordinate_count)),
        **dict.fromkeys(("center_levels", "levels", "uncalibrated_sds"), (end_use_count,)),
        "level_slopes": (end_use_count, coordinate_count),
        "factor_slopes": (end_use_count, factor_count),
        "slopes": (coordinate_count, home_count),
        "errors": (2, end_use_count + 1),
    }


def pack_linearization(linearization: Linearization, writer: MemberWriter) -> Member:
    arrays = {
        name: writer.write_array(np.ascontiguousarray(values))
        for name, values in vars(linearization).items()
        if isinstance(values, np.ndarray)
    }
    stored = StoredLinearization(linearization.space.priors, len(linearization.center), arrays)
    return writer.write_record(stored, "emulators")


def unpack_linearization(
    member: Member, reader: MemberReader, home_count: int, end_use_count: int
) -> Linearization:
    stored = reader.read_record(member, StoredLinearization)
    require_valid(
        all(
            prior.sd == 0 or (prior.sd > 0 and prior.low < prior.default < prior.high)
            for prior in stored.priors
        ),
        "an assumption's prior is out of range",
    )
    space = ParameterSpace(stored.priors)
    shapes = _get_array_shapes(space, stored.coordinate_count, home_count, end_use_count)
    require_valid(stored.arrays.keys() == shapes.keys(), "its emulator lacks an array")
    return Linearization(
        space, **{name: reader.read_array(stored.arrays[name], shape) for name, shape in shapes.items()}
    )
