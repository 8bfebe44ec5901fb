"""The models: their priors, likelihoods, predictions and reconciliation of a household to its bill."""
