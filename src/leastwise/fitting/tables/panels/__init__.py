"""Absorbed effects, instruments, and the passes that measure errors."""
