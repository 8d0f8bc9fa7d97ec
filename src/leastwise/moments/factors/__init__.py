"""Three ways to factor a matrix of cross-products. `moments/factor.py` chooses."""
