"""Formatting and writing of tables as workbooks, CSV files and the report."""
