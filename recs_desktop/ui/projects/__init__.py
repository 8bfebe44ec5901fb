"""Saving, opening and recovering projects, and the Runs page."""
