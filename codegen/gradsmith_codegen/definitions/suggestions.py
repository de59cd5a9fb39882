"""Which function, constant or dtype an unknown name stands for.

Names that look alike often differ in their mathematics, as `gelu` and `relu` do, or `erfc` and
`erf`. So only a synonym or a plain typo gets a suggestion.
"""

from __future__ import annotations

from collections.abc import Collection

from .spec import DTYPES

# In lower case and without underscores, on both sides.
_SYNONYMS = {
    "absolute": "abs",
    "amax": "max",
    "amin": "min",
    "average": "mean",
    "boolean": "bool",
    "ceiling": "ceil",
    "clamp": "clip",
    "concatenate": "concat",
    "cosine": "cos",
    "cumprod": "cumulativeprod",
    "cumsum": "cumulativesum",
    "double": "float64",
    "expit": "sigmoid",
    "fabs": "abs",
    "infinity": "inf",
    "ln": "log",
    "logistic": "sigmoid",
    "long": "int64",
    "power": "pow",
    "rint": "round",
    "sgn": "sign",
    "sine": "sin",
    "stopgradient": "detach",
    "swish": "silu",
    "tangent": "tan",
    "\u03c0": "pi",
}
_SYNONYMS |= {f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2")}
_SYNONYMS |= {f"arc{name}": f"a{name}" for name in ("sinh", "cosh", "tanh")}
# In a shorter name, one other letter makes another function: sinc, selu, cot.
_LONG_NAME = 6


def suggest(word: str, known: Collection[str], otherwise: str = "") -> str:
    letters = _letters(word)
    names = {_letters(name): name for name in known}
    typos = (name for plain, name in names.items() if _is_typo(letters, plain))
    meant = names.get(letters) or names.get(_SYNONYMS.get(letters, "")) or next(typos, None)
    return f"Did you mean {meant!r}?" if meant else otherwise


def suggest_dtype(word: str) -> str:
    return suggest(word, DTYPES, f"Choose from {', '.join(DTYPES)}.")


def _letters(name: str) -> str:
    return name.lower().replace("_", "")


def _is_typo(word: str, name: str) -> bool:
    """Two letters swapped, or after the first letter one doubled or, in a long name, wrong."""
    for at in range(len(name)):
        head, letter, tail = name[:at], name[at], name[at + 1 :]
        if word == head + tail[:1] + letter + tail[1:] or (at and word == head + letter * 2 + tail):
            return True
        if at and len(name) >= _LONG_NAME and word.startswith(head):
            rest = word[at:]
            if rest == tail or (rest[:1].isalpha() and rest[1:] in (tail, letter + tail)):
                return True
    return False
