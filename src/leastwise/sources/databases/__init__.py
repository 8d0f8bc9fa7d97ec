"""Databases, read through ADBC."""
