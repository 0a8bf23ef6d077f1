"""Data that are not an array in memory: on disk, on Dask workers or on a GPU. Only the E-step goes to them."""
