"""A fit for each group of a table's rows."""
