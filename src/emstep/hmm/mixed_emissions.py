"""Moved to `emstep.families.gaussian_mixtures`."""

from emstep.families.gaussian_mixtures import MOST_PARTS, GaussianMixtures, MixedPrior

__all__ = ["MOST_PARTS", "GaussianMixtures", "MixedPrior"]
