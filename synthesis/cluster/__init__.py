"""Dask clients, and the pool that runs tasks on them."""
