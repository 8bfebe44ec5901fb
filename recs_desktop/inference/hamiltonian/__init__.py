"""Hamiltonian Monte Carlo in NumPy, for any `models.target.HamiltonianModel`."""

from recs_desktop.inference.hamiltonian.sampler import sample_hamiltonian

__all__ = ["sample_hamiltonian"]
