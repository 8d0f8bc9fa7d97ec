"""X and y as arrays or frames of numbers: in memory, on a cluster or on a device."""
