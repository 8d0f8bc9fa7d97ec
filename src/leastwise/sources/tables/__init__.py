"""Tables with named columns, read a batch at a time."""
