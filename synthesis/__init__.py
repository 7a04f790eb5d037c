"""The Interval-Q learners, certification and the Dask batch."""
