"""Huber's loss, with its scale estimated at the same time."""
