"""A reader for each file format. Each returns a `Sheet`, which `convert_sheet` turns into a `RawTable`."""
