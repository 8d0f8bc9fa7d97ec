"""Checks of a fit, and the numbers that a report shows."""
