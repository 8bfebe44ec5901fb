"""The base class of everything that is serialized as TOML or JSON."""

import msgspec


class Record(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """An immutable struct whose field names are part of the file formats.

    TOML has no null, so an absent value is an empty string or tuple, never None.
    """
