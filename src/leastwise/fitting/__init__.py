"""Passes over the rows, splits, tuning and scores."""
