"""The costs and CO₂ emissions of end uses."""
