"""Posterior samplers and convergence diagnostics."""
