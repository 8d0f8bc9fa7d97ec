"""The checks that look for patterns in the errors of a sample of rows."""
