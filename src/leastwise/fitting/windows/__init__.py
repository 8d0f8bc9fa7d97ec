"""A fit for every row of a table, to the window of rows that ends there."""
