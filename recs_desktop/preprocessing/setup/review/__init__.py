"""The decisions of a setup, each with its evidence and its alternatives, for the user to review."""
