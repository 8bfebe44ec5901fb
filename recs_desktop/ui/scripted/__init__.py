"""Automation of the main window, for the self-test and the benchmarks."""
