"""Tables that are in the caller's memory: data frames, Arrow tables, dicts and NumPy records."""
