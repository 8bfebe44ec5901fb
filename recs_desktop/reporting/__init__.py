"""Result tables, their registry, the summary and disclosure control."""
