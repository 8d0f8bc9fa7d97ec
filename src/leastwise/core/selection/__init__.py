"""The lasso, penalty paths and cross-validation."""
