"""The numerical methods of the model checks. `reporting.checks` builds their tables."""
