"""Losses that far rows cannot steer. No summary settles them, so they go back to the rows."""
