"""``python -m leastwise``."""

from .cli import main

main()
