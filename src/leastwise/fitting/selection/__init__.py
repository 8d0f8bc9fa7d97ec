"""Folds, and the choice of a penalty."""
