"""Errors that allow for uneven and related noise: row scores, their meat, and the sandwich."""
