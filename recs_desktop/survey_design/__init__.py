"""Reading and validating a survey design: weights, replicate weights, strata and clusters."""
