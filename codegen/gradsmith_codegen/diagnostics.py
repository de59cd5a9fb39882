"""Messages that point into a definition file."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

_WIDEST_EXCERPT = 160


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
        lines = [f"{place.file}:{place.line}:{place.column}: {self.message}"]
        if place.line_text.strip():
            start = max(0, place.column - _WIDEST_EXCERPT + 40)
            excerpt = place.line_text[start : start + _WIDEST_EXCERPT]
            shown = "".join(letter if letter.isprintable() else " " for letter in excerpt)
            lines += [f"    {shown}", f"    {' ' * (place.column - 1 - start)}^"]
        if self.suggestion:
            lines.append(f"    {self.suggestion}")
        return "\n".join(lines)


class DefinitionError(Exception):
    """Definitions are wrong. `problems` lists every fault that was found."""

    def __init__(self, *problems: Problem) -> None:
        self.problems = tuple(sorted(set(problems)))
        super().__init__(*self.problems)

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


def error_at(place: Place, message: str, suggestion: str = "") -> DefinitionError:
    return DefinitionError(Problem(place, message, suggestion))


def did_you_mean(word: str, known: Iterable[str], otherwise: str = "") -> str:
    close = difflib.get_close_matches(word, sorted(known), n=1)
    return f"Did you mean {close[0]!r}?" if close else otherwise


class Report:
    """Gathers problems, so that one run shows them all."""

    def __init__(self) -> None:
        self.errors: list[Problem] = []
        self.warnings: list[Problem] = []

    def error(self, place: Place, message: str, suggestion: str = "") -> None:
        self.errors.append(Problem(place, message, suggestion))

    def warn(self, place: Place, message: str) -> None:
        self.warnings.append(Problem(place, f"warning: {message}"))

    @contextmanager
    def catching(self) -> Iterator[None]:
        try:
            yield
        except DefinitionError as error:
            self.errors += error.problems

    def raise_errors(self) -> None:
        if self.errors:
            raise DefinitionError(*self.errors)
