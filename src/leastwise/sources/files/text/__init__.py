"""Delimited text: CSV, TSV and columns between spaces."""
