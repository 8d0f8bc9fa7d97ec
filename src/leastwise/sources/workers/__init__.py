"""Tables that the workers of Dask read, so that only accumulators travel."""
