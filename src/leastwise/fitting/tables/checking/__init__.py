"""What is asked of a fit once it is made: checks, advice, tests and influence."""
