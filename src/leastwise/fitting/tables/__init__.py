"""Fitting, scoring, predicting and updating over tables."""
