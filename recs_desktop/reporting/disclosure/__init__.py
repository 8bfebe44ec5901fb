"""Suppression of exported values based on fewer than three households. See docs/disclosure.md."""
