"""The field names and tags in project files and specifications never change."""

from pathlib import Path

import msgspec.inspect

from recs_desktop.project.file import billing, linearization, records, sales

PINNED_NAMES = Path(__file__).with_name("stored_names.txt")
"""One line for each record type: its tag, if any, and then its field names."""


def list_record_names():
    """Return the set of tag and field names of each record type that a project file can hold."""
    roots = [
        value
        for module in (records, billing, linearization, sales)
        for value in vars(module).values()
        if isinstance(value, type) and issubclass(value, msgspec.Struct)
    ]
    pending = list(msgspec.inspect.multi_type_info(roots))
    names_by_type = {}
    while pending:
        node = pending.pop()
        if isinstance(node, msgspec.inspect.StructType):
            if node.cls not in names_by_type:
                tags = {f"tag={node.tag}"} if node.tag else set()
                names_by_type[node.cls] = tags | {field.encode_name for field in node.fields}
                pending += [field.type for field in node.fields]
        elif isinstance(node, msgspec.Struct):
            pending += msgspec.structs.astuple(node)
        elif isinstance(node, tuple):
            pending += node
    return [names for names in names_by_type.values() if names]


def test_every_pinned_name_is_still_stored():
    stored_names = list_record_names()
    lines = PINNED_NAMES.read_text("utf-8").splitlines()
    assert [line for line in lines if not any(set(line.split()) <= names for names in stored_names)] == []


def test_every_stored_name_is_pinned():
    pinned = [set(line.split()) for line in PINNED_NAMES.read_text("utf-8").splitlines()]
    assert [" ".join(sorted(names)) for names in list_record_names() if names not in pinned] == []
