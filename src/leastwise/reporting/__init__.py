"""Text, JSON, figures and pages, drawn from numbers that the layers below computed."""
