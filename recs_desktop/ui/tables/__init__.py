"""Widgets that display a Table."""
