"""From the user's choices and a table's first rows to a schema."""
