"""A reader for each format that names its own columns."""
