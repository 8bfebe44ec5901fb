"""Recovery of a fit's individual Markov chains, for diagnostics that depend on the order of the draws."""

from recs_desktop.core.arrays import FloatArray
from recs_desktop.inference.engines import SAMPLERS, select_sampler
from recs_desktop.inference.fit import Fit
from recs_desktop.inference.hamiltonian.sampler import get_subchain_shape


def split_markov_chains(fit: Fit, draws: FloatArray) -> FloatArray:
    """Reshape `draws` from (…, stored chains, draws) to (…, stored chains, Markov chains, draws).

    The Hamiltonian sampler stores several chains end to end as one. A truncated last one is dropped.
    """
    if select_sampler(fit.model, fit.settings.engine) is not SAMPLERS["hamiltonian"]:
        return draws[..., None, :]
    length = get_subchain_shape(fit.settings)[1]
    return draws[..., : draws.shape[-1] // length * length].reshape(*draws.shape[:-1], -1, length)
