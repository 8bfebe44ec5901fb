"""Reading and writing a specification as a TOML template."""

import copy
import re
import tomllib
from pathlib import Path
from typing import Any

import msgspec
import tomli_w
from msgspec.structs import replace

from recs_desktop.core.errors import UserError
from recs_desktop.core.files import write_atomically
from recs_desktop.preprocessing.setup.proposal import get_explicit_fields
from recs_desktop.preprocessing.setup.residual_end_use import find_residual_key
from recs_desktop.project.unit_conversion import (
    convert_to_metric,
    is_metric,
    rename_heat_contents,
    revert_from_metric,
)
from recs_desktop.schema.data_schema import DataSchema, UnitSystem
from recs_desktop.schema.scenario import Scenario
from recs_desktop.specification import Specification

MAX_FILE_BYTES = 10_000_000

_HEADER = """\
# A RECS Desktop specification. What is left out takes its default, or comes from the file's names.
# Use it with File > Apply a template, or with: recs-desktop run DATA --spec THIS_FILE --out DIR

"""
_FIRST_RELEASE_HEADER = "# A RECS Desktop specification: columns, priors and settings."
"""The start of a template written by the first release. Its omitted settings keep their original meaning."""
_TYPE_DESCRIPTIONS = {
    "int": "a whole number",
    "float": "a number",
    "str": "text in quotes",
    "bool": "true or false",
    "array": "a list in brackets",
    "object": "a table of settings",
}


def format_specification(specification: Specification) -> str:
    return _HEADER + tomli_w.dumps(_serialize_specification(specification))


def write_specification(specification: Specification, path: Path) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(format_specification(specification), "utf-8")


def _read_text(path: Path) -> tuple[str, dict[str, Any]]:
    """Return the text of the TOML file at `path`, and its settings."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise UserError(f"{path.name} is over {MAX_FILE_BYTES // 10**6} MB, too large for a template.")
        text = path.read_text("utf-8-sig")
        return text, tomllib.loads(text)
    except OSError as error:
        raise UserError(f"{path} could not be read: {error.strerror}.") from error
    except (UnicodeDecodeError, RecursionError) as error:
        raise UserError(
            f"{path.name} is not a template.", "A template is TOML text saved as UTF-8."
        ) from error
    except tomllib.TOMLDecodeError as error:
        raise UserError(
            f"{path.name} is not a valid template: {error}.", "A template is TOML text."
        ) from error


def read_specification(path: Path) -> Specification:
    text, settings = _read_text(path)
    return parse_specification(settings, path.name, text.startswith(_FIRST_RELEASE_HEADER))


def read_scenarios(source: Path | list[dict[str, Any]], system: UnitSystem) -> tuple[Scenario, ...]:
    """Return the scenarios of a file or a list. They are in `system`, unless the file declares another."""
    settings: dict[str, Any] = _read_text(source)[1] if isinstance(source, Path) else {"scenarios": source}
    name = source.name if isinstance(source, Path) else "The scenarios"
    settings.setdefault("layout", {"unit_system": system})
    scenarios = parse_specification(settings, name).reporting.scenarios
    if isinstance(source, Path) and not scenarios:
        raise UserError(f"{name} has no scenarios.", "Each scenario starts with the line [[scenarios]].")
    return scenarios


def parse_specification(settings: dict[str, Any], name: str, is_first_release: bool = False) -> Specification:
    """Convert parsed TOML `settings` to a specification. `name` identifies their origin in error messages."""
    settings = copy.deepcopy(settings)
    if "scenarios" in settings and isinstance(reporting := settings.setdefault("reporting", {}), dict):
        reporting["scenarios"] = settings.pop("scenarios")
    try:
        rename_heat_contents(settings)
        specification = msgspec.convert(settings, Specification)
        if is_metric(settings):
            revert_from_metric(settings)
            specification = msgspec.convert(settings, Specification)
    except UserError as error:
        raise UserError(f"{name}: {error}") from error
    except msgspec.ValidationError as error:
        raise UserError(f"{name}, {_format_validation_error(error, settings)}.") from error
    schema = _mark_explicit_fields(specification.layout, settings.get("layout", {}), is_first_release)
    return replace(specification, layout=schema)


def _mark_explicit_fields(schema: DataSchema, settings: dict[str, Any], is_first_release: bool) -> DataSchema:
    """Record the fields that `settings` explicitly sets to their defaults, which `schema` cannot show."""
    if not schema.fuels:
        explicit_fields = {name for name in settings if getattr(schema, name) == getattr(DataSchema(), name)}
        if is_first_release and not schema.replicates:
            # The first release wrote these two fields into every template.
            explicit_fields -= {"scheme", "fay"}
            schema = replace(schema, scheme="") if schema.scheme == "fay" else schema
        return replace(schema, stated=tuple(sorted(explicit_fields)))
    fuels = (
        fuel
        if is_first_release or "unknown" in fuel_settings
        else replace(fuel, unknown=find_residual_key(fuel))
        for fuel, fuel_settings in zip(schema.fuels, settings["fuels"], strict=True)
    )
    return replace(schema, fuels=tuple(fuels), stated=())


def _serialize_specification(specification: Specification) -> dict[str, Any]:
    """Invert `parse_specification`. The result has only the schema fields that must not be inferred."""
    schema = specification.layout
    settings = _drop_empty_defaults(specification)
    if schema.fuels:
        for fuel, fuel_settings in zip(schema.fuels, settings["layout"]["fuels"], strict=True):
            fuel_settings["unknown"] = fuel.unknown
    else:
        settings["layout"] = {
            name: _drop_empty_defaults(value) for name, value in get_explicit_fields(schema).items()
        }
    settings["layout"].pop("stated", None)
    if is_metric(settings):
        convert_to_metric(settings)
    if scenarios := settings["reporting"].pop("scenarios", None):
        settings["scenarios"] = scenarios
    return dict(settings)


def _drop_empty_defaults(value: Any) -> Any:
    """Convert `value` to built-in types, without the fields that are empty by default and still empty.

    Other defaults are written, so that a later change of default cannot change the meaning of the file.
    """
    if isinstance(value, msgspec.Struct):
        field_values = ((field, getattr(value, field.name)) for field in msgspec.structs.fields(value))
        return {
            field.name: _drop_empty_defaults(item)
            for field, item in field_values
            if item or field.required or (field.default is not msgspec.NODEFAULT and item != field.default)
        }
    if isinstance(value, dict):
        return {key: _drop_empty_defaults(item) for key, item in value.items()}
    return [_drop_empty_defaults(item) for item in value] if isinstance(value, tuple) else value


def _format_validation_error(error: msgspec.ValidationError, settings: dict[str, Any]) -> str:
    """Reword a msgspec error for the user, naming the setting by its TOML keys."""
    message, _, error_path = str(error).partition(" - at `$")
    error_path = _resolve_error_path(error_path.rstrip("`"), settings)
    error_path = re.sub(r"^reporting\.(?=scenarios)", "", error_path)
    if unknown_field := re.fullmatch(r"Object contains unknown field `(.*)`", message, re.DOTALL):
        return f"setting {error_path}{'.' if error_path else ''}{unknown_field[1]}: there is no such setting"
    message = message.replace("Object missing required field", "it needs a value for")
    message = re.sub(r"Invalid enum value (.*)", r"\1 is not one of the choices", message)
    message = re.sub(
        r"`(\w+)`",
        lambda match: _TYPE_DESCRIPTIONS.get(match[1], match[1]),
        message.replace("Expected", "expected"),
    )
    return f"setting {error_path}: {message}"


def _resolve_error_path(error_path: str, settings: dict[str, Any]) -> str:
    """Convert a msgspec error path to TOML keys, with indices counted from 1.

    msgspec writes [...] for a dictionary key, so the key is found by validating each entry alone. This
    modifies `settings`.
    """
    steps = [
        name or (int(index) if index != "..." else None)
        for name, index in re.findall(r"\.(\w+)|\[(.*?)]", error_path)
    ]
    node: Any = settings
    names = []
    for step in steps:
        if step is None:
            for step in (entries := dict(node)):
                node.clear()
                node[step] = entries[step]
                if _is_invalid_at(error_path, settings):
                    break
        node = node[step]
        names.append(f"[{step + 1}]" if isinstance(step, int) else f".{step}")
    return "".join(names).lstrip(".")


def _is_invalid_at(error_path: str, settings: dict[str, Any]) -> bool:
    try:
        msgspec.convert(settings, Specification)
    except msgspec.ValidationError as error:
        return f"`${error_path}`" in str(error)
    return False
