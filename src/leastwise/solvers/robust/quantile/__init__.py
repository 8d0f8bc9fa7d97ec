"""The exact minimum of the pinball loss. `solve.py` is the way in."""
