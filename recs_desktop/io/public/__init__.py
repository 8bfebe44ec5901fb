"""Definitions and identification of EIA's public survey files."""
