"""scikit-learn's contract: validate, call the core, set attributes, warn."""
