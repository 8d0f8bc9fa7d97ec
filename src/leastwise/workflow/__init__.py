"""Fit, score, predict and update over files: hold-out, tuning and the model file."""
