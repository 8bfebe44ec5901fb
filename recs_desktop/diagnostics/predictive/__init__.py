"""Posterior predictive checks and measures of predictive accuracy."""
