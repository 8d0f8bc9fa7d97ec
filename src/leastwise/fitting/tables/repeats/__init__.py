"""Recognising rows that a model has already learned."""
