"""Figures and the HTML page, drawn from numbers that the core computed."""
