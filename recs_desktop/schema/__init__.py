"""The data types that all later layers share: raw tables, the data schema, datasets, bills and weather."""
