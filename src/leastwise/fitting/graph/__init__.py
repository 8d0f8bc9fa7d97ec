"""A model's prediction for one row, as a graph that SQL and ONNX are translated from."""
