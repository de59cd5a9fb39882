"""Characters that word processors and web pages put in the place of plain ones."""

from __future__ import annotations

import unicodedata

_PLAIN = {
    **dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212\u2022", "-"),
    **dict.fromkeys("\u00d7\u00b7\u2217\u22c5", "*"),
    **dict.fromkeys("\u00f7\u2044\u2215", "/"),
    **dict.fromkeys("\u2018\u2019\u201a\u00b4\u2032", "'"),
    **dict.fromkeys("\u201c\u201d\u201e\u00ab\u00bb", '"'),
    "\u2264": "<=",
    "\u2265": ">=",
    "\u2260": "!=",
    "\u2192": "->",
    "\u221a": "sqrt(...)",
    "\u221e": "inf",
}


def lookalike(letter: str) -> tuple[str, str] | None:
    """What is wrong with a character, and what to do; None for an ordinary one."""
    if letter.isascii():
        return None
    name = unicodedata.name(letter, "character").lower()
    if letter == "\ufeff":
        return "there is a byte-order mark here, as where two files were joined", "Delete it."
    if letter.isspace():
        return f"there is a {name} (U+{ord(letter):04X}) here", "Type a plain space instead."
    if not letter.isprintable():
        return f"there is an invisible {name} (U+{ord(letter):04X}) here", "Delete it."
    plain = _PLAIN.get(letter) or unicodedata.normalize("NFKC", letter)
    if letter.isalpha() or not plain.isascii():
        return None
    power = "**" if name.startswith("superscript") else ""
    return f"{letter!r} is a typographic {name}", f"Type {power}{plain} instead."


def first_lookalike(text: str) -> tuple[int, str, str] | None:
    """The same for the first such character of `text`, after its position."""
    return next(((at, *found) for at, c in enumerate(text) if (found := lookalike(c))), None)
