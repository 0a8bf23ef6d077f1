"""What mixtures and hidden Markov models share: starts, latent priors and the search among models."""
