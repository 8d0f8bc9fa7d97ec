"""Prediction intervals for models of tables, calibrated on the errors of unseen rows."""
