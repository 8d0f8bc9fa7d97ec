"""A fitted equation's answers for rows, and their scores."""
