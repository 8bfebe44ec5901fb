"""Columns computed from other columns: formulas, recodes and bands."""
