"""Imputation under a multivariate normal model."""
