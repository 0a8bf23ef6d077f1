"""Data that stay on Dask workers."""
