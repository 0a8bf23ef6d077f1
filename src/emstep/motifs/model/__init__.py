"""The site models and their kernels: what EM fits for one motif of a given shape."""
