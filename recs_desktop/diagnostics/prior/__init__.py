"""Diagnostics of the priors: predictive checks, identifiability, contraction and prior-data conflict."""
