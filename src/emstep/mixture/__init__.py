"""Finite mixtures of any family: the model, its starts, and the choice of k and covariance form."""
