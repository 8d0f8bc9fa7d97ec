"""Files of every format, opened as tables."""
