"""Models I to III and their variants, which treat the engineering estimates as error-free."""
