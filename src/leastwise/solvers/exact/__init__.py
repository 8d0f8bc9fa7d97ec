"""Least squares and ridge regression, solved to full accuracy."""
