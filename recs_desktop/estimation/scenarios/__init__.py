"""The effects of scenarios on calibrated end uses, computed without a refit."""
