"""Reading input files into raw tables, and interpreting their codes, dates and categories."""
