"""Absorbed effects: what is left of columns once the levels of some ids are fitted."""
