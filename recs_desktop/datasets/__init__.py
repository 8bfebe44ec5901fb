"""Support for EIA's public microdata files, and the simulated example surveys."""
