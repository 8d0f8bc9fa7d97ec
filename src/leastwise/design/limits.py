"""What is too much. docs/reference/files.md states the same figures."""

COLUMNS = 20_000
LEVELS = 10_000  # of one category
LINE_BYTES = 16 << 20  # and so of one cell
LEVEL_CHARACTERS = 1_000
LINES = 2**62  # past the end of any file
WHOLE_BYTES = 1 << 30  # unpacked, of a file in a format that is read whole
UNPACKED_RATIO = 200  # to the packed size, of a file that unpacks to more than that
WORKBOOK_CELLS = 30_000_000
TERMS = 100_000
POWER = 10
FACTORS = 5  # in one interaction
LARGEST = 1e140  # the square of a larger number, summed over the rows, would overflow
EFFECTS = 30  # absorbed at once
EFFECT_VALUES = 500_000_000  # their levels × the terms
