"""The tables, plots and checklist of the model checks. The numerical methods are in `diagnostics`."""
