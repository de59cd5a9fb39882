"""Messages that point into a definition file."""

from __future__ import annotations

import bisect
import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

_WIDEST_EXCERPT = 160
_NEIGHBOURS = 250
_MOST_SHOWN = 10
# Past this the file is not what it should be, and reading on only takes time.
_MOST_GATHERED = 100


@dataclass(frozen=True, order=True)
class Place:
    file: str
    line: int  # from 1
    column: int  # from 1
    line_text: str


@dataclass(frozen=True, order=True)
class Problem:
    place: Place
    message: str
    suggestion: str = ""

    def __str__(self) -> str:
        place = self.place
        lines = [f"{place.file}:{place.line}:{place.column}: {_shortened(self.message)}"]
        if place.line_text.strip():
            start = max(0, place.column - _WIDEST_EXCERPT + 40)
            excerpt = place.line_text[start : start + _WIDEST_EXCERPT]
            shown = "".join(letter if letter.isprintable() else " " for letter in excerpt)
            lines += [f"    {shown}", f"    {' ' * (place.column - 1 - start)}^"]
        if self.suggestion:
            lines.append(f"    {self.suggestion}")
        return "\n".join(lines)


def _shortened(message: str) -> str:
    """A message may quote the definition, which may be huge."""
    keep = 2 * _WIDEST_EXCERPT
    return message if len(message) <= 2 * keep else f"{message[:keep]} ... {message[-keep:]}"


class DefinitionError(Exception):
    """Definitions are wrong. `problems` lists the faults that were found."""

    def __init__(self, *problems: Problem) -> None:
        self.problems = tuple(sorted(set(problems)))
        super().__init__(*self.problems)

    def __str__(self) -> str:
        lines = list(map(str, self.problems[:_MOST_SHOWN]))
        if (hidden := len(self.problems) - _MOST_SHOWN) > 0:
            at_least = "at least " if len(self.problems) >= _MOST_GATHERED else ""
            lines.append(f"... and {at_least}{hidden} more.")
        return "\n".join(lines)


def error_at(place: Place, message: str, suggestion: str = "") -> DefinitionError:
    return DefinitionError(Problem(place, message, suggestion))


def did_you_mean(word: str, known: Iterable[str], otherwise: str = "") -> str:
    names = sorted(known)
    # Among very many names, only those that sort nearby are worth the comparison.
    at = bisect.bisect(names, word)
    if len(names) > 2 * _NEIGHBOURS:
        names = names[max(at - _NEIGHBOURS, 0) : at + _NEIGHBOURS]
    close = [name for name in names if name != word and name.lower() == word.lower()]
    close = close or difflib.get_close_matches(word, names, n=1)
    return f"Did you mean {close[0]!r}?" if close else otherwise


class Report:
    """Gathers problems, so that one run shows them all."""

    def __init__(self) -> None:
        self.errors: list[Problem] = []
        self.warnings: list[Problem] = []

    def error(self, place: Place, message: str, suggestion: str = "") -> None:
        self.errors.append(Problem(place, message, suggestion))
        self._stop_if_full()

    def warn(self, place: Place, message: str) -> None:
        self.warnings.append(Problem(place, f"warning: {message}"))

    @contextmanager
    def catching(self) -> Iterator[None]:
        try:
            yield
        except DefinitionError as error:
            self.errors += error.problems
            self._stop_if_full()

    def _stop_if_full(self) -> None:
        if len(self.errors) >= _MOST_GATHERED:
            self.raise_errors()

    def raise_errors(self) -> None:
        if self.errors:
            raise DefinitionError(*self.errors)
