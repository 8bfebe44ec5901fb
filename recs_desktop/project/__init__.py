"""Projects: saved runs, their comparison and reuse, specification templates and the file format."""
