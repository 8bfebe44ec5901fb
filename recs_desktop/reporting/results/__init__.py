"""The builders of the result tables. Each module lists its tables in `TABLE_SPECS`."""
