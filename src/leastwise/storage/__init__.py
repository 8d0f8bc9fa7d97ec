"""What is written to disk: model files, exports and tables."""
