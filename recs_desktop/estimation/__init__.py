"""Estimation from posterior draws: reconciled home values, weighted totals and their intervals."""
