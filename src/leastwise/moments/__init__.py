"""The mergeable summaries of rows, the kernels that make them, and their factorisation."""
