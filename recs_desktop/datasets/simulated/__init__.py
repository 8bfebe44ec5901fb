"""Simulated surveys whose true end uses are known."""
