"""A module for each command, with `add_arguments` and `run`. Its docstring is its help."""

FINE, FAILED, BAD_INPUT = 0, 1, 2
