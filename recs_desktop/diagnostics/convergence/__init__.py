"""Single-chain convergence diagnostics for MCMC draws."""
