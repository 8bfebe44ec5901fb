"""Tables of a run's inputs: its data, its assumptions and its settings."""
