"""The Stan engine, which runs the precompiled programs with one process for each chain."""

from recs_desktop.inference.stan.programs import export_program_and_data, get_unavailable_reason
from recs_desktop.inference.stan.runner import sample_stan

__all__ = ["export_program_and_data", "get_unavailable_reason", "sample_stan"]
