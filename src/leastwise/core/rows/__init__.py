"""Tables of numbers: viewing, checking, predicting from and rescaling them."""
