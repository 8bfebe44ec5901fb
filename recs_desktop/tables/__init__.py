"""The `Table` type that the window, the exports and the project file share, and its metadata."""
