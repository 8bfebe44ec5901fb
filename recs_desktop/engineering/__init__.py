"""The built-in engineering model, which estimates each end use from a home's characteristics and weather.

Quantities are in U.S. customary units. Unless a docstring gives another shape, an array has one element for
each home.
"""
