"""The pages that display the tables of the registry."""
