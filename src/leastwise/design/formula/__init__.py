"""The language of formulas: from text to variables and blocks of terms."""
