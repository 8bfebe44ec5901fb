"""Limits on the size of the input."""

from recs_desktop.core.errors import UserError

LIMITS = {
    "homes": 2_500_000,
    "rows": 40_000_000,
    "reads": 500_000_000,
    "columns": 20_000,
    "values": 2_000_000_000,
    "end uses": 250,
    "derived columns": 500,
    "cells": 2_500,
    "sales areas": 500,
    "replicate weights": 1_000,
    "characters in a line": 4_000_000,
    "bytes of text once unzipped": 32_000_000_000,
    "bytes of worksheets once unzipped": 2_000_000_000,
}


def validate_limit(limit_name: str, count: int, file_name: str) -> None:
    """Raise UserError if `count` exceeds `LIMITS[limit_name]`."""
    if count > LIMITS[limit_name]:
        raise UserError(f"{file_name} has more than {LIMITS[limit_name]:,} {limit_name}, which is the limit.")


def validate_table_size(row_count: int, column_count: int, file_name: str, row_limit_name: str) -> None:
    validate_limit(row_limit_name, row_count, file_name)
    validate_limit("columns", column_count, file_name)
    validate_limit("values", row_count * column_count, file_name)
