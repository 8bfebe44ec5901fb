"""The project file: a zip archive of JSON, Parquet and NumPy members. See docs/project-format.md."""
