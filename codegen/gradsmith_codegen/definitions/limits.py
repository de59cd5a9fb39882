"""How large a definition may be. docs/language.md states each of these."""

from typing import Final

LARGEST_FILE: Final = 4_000_000  # bytes; and characters, once aliases are written out
DEEPEST_YAML: Final = 32
LONGEST_NAME: Final = 100
MOST_VALUES: Final = 256  # in `args`, and in `output`
LONGEST_PROGRAM: Final = 100_000  # characters of a formula, a gradient, an `invoke` or a condition
MOST_OPERATIONS: Final = 2_000  # in one of those
MOST_INLINED: Final = 2_000  # more, from the ops that a formula calls
LONGEST_CHAIN: Final = 500  # operators in a row; Python's parser recurses over them
DEEPEST_EXPRESSION: Final = 100
MOST_TENSORS: Final = 64  # of a formula; the kernels keep one bit for each
MOST_REDUCTIONS: Final = 64
MOST_SLOTS: Final = 200  # the driver divides a fixed workspace among the arrays of a pass
MOST_SUBSCRIPTS: Final = 8  # of one name in an indexed formula
MOST_INDICES: Final = 16  # in scope at one place of its text
DEEPEST_REDUCTION: Final = 8  # reductions inside each other, those of the names it reads included
LARGEST_EXPANSION: Final = 10_000  # operations, with each name written out where it is read
