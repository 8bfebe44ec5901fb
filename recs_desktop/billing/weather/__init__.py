"""Outdoor temperatures for the homes that have dated bills."""
