"""Thin classes shaped like scikit-learn's and hmmlearn's. The command line never imports them."""
