"""Unit conversions and physical constants, in U.S. customary units."""

ANNUAL_DAYS = 365
ANNUAL_HOURS = 24 * ANNUAL_DAYS
ANNUAL_WEEKS = ANNUAL_DAYS / 7
BTU_PER_KWH = 3412
DEGREE_DAY_BASE = 65
"""The base temperature of the model's degree days, in °F."""
AIR_SENSIBLE_HEAT_FACTOR = 1.08
"""Btu/h per cfm of air flow and °F of temperature difference."""
AIR_LATENT_HEAT_FACTOR = 4840
"""Btu/h per cfm of air flow and unit difference in humidity ratio."""
WATER_HEAT_CAPACITY = 8.33
"""Btu per gallon and °F."""
