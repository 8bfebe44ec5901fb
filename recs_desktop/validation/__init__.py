"""Validation of the schema and the data before a fit: suspected errors, warnings and corrections."""
