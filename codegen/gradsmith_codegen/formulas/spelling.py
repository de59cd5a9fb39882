"""Which function or constant an unknown name stands for.

Names that look alike often differ in their mathematics, as `gelu` and `relu` do, or `erfc` and
`erf`. So only a synonym or a plain typo gets a suggestion.
"""

from __future__ import annotations

from collections.abc import Collection

_SYNONYMS = {
    "absolute": "abs",
    "amax": "max",
    "amin": "min",
    "average": "mean",
    "ceiling": "ceil",
    "clamp": "clip",
    "cosine": "cos",
    "expit": "sigmoid",
    "fabs": "abs",
    "infinity": "inf",
    "ln": "log",
    "logistic": "sigmoid",
    "power": "pow",
    "rint": "round",
    "sgn": "sign",
    "sine": "sin",
    "stopgradient": "detach",
    "tangent": "tan",
    "\u03c0": "pi",
}
_SYNONYMS |= {f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2")}
_SYNONYMS |= {f"arc{name}": f"a{name}" for name in ("sinh", "cosh", "tanh")}
# In a shorter name, one other letter makes another function: sinc, selu, cot.
_LONG_NAME = 6


def intended(word: str, known: Collection[str]) -> str | None:
    letters = word.lower().replace("_", "")
    letters = _SYNONYMS.get(letters, letters)
    names = {name.replace("_", ""): name for name in known}
    typos = (name for plain, name in names.items() if _is_typo(letters, plain))
    return names.get(letters) or next(typos, None)


def _is_typo(word: str, name: str) -> bool:
    """Two letters swapped, one doubled, or in a long name one letter wrong after the first."""
    for at in range(len(name)):
        head, letter, tail = name[:at], name[at], name[at + 1 :]
        if word in (head + tail[:1] + letter + tail[1:], head + letter * 2 + tail):
            return len(name) > 1
        if at and len(name) >= _LONG_NAME and word.startswith(head):
            rest = word[at:]
            if rest == tail or (rest[:1].isalpha() and rest[1:] in (tail, letter + tail)):
                return True
    return False
