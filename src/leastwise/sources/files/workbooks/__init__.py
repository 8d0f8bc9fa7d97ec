"""Workbooks of Excel and its relatives."""
