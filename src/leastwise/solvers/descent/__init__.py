"""Batch and stochastic gradient descent."""
