"""Estimates from a table of runs of any simulator, through a Gaussian-process emulator."""
