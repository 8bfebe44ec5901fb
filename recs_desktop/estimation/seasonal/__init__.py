"""Estimates from dated bills: monthly totals, weather-normalized totals, savings and a baseline method."""
