"""The tables of scenarios. Each covers all fuels, and belongs to the main fuel."""
