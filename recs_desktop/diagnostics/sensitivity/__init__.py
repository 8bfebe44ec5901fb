"""Global sensitivity analysis of the predicted bill and the totals."""
