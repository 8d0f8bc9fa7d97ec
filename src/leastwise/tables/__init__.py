"""Files to numeric batches: reading, column roles and terms."""
