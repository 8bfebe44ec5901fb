"""Model V for individual homes: their load profiles, and the allocation of each bill to end uses."""
