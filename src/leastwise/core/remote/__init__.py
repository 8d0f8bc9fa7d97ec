"""Rows on a cluster or a GPU."""
