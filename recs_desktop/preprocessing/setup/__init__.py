"""Inference and editing of a `DataSchema`, which assigns a file's columns to their roles."""
