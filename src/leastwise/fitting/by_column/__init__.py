"""A model read one column at a time: what each does, and what a page needs to try a row."""
