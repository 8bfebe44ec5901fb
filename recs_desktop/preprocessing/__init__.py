"""Preparation of model input: from a raw table and its schema to a validated `FuelDataset` for each fuel."""
