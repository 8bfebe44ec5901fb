"""The seasonal tables: months and days, energy signatures, weather-normalised totals and savings."""
