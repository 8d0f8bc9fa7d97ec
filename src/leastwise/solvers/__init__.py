"""From a summary or from rows to coefficients."""
