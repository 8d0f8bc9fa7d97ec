"""Compilation, vector registers, threads and 32-digit arithmetic."""
