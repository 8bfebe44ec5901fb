"""Utilities that every layer uses: errors, progress reporting, arrays, files and caching."""
