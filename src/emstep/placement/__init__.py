"""Data that lie elsewhere: on Dask workers or on a GPU. Only the E-step goes to them."""
