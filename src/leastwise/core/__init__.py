"""The summary, its kernels, solvers, inference and metrics. No files, no printing."""
