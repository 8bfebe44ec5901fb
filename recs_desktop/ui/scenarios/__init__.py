"""The Scenarios page and its editor."""
