"""Estimators in a model file. Nothing here needs scikit-learn."""
