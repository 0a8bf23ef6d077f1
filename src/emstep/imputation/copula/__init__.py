"""The default imputer: an average of mixtures of Gaussian copulas. docs/theory.md has the method."""
