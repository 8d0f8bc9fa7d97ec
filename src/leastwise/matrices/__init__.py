"""Numbers in memory: viewing, checking, predicting from and rescaling them."""
