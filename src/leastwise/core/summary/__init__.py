"""The mergeable summaries of rows, and the kernels that make them."""
