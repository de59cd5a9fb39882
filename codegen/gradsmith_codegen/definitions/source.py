"""YAML as nodes whose text can be traced back to a line and a column.

Scalars stay text and are converted by our own schema: YAML's would read `on` as a boolean and
`1e-5` as a string, and would drop a repeated key.
"""

from __future__ import annotations

import re
import unicodedata
from dataclasses import dataclass, field
from functools import cached_property

import yaml
from yaml.reader import Reader, ReaderError

from ..diagnostics import DefinitionError, Place, error_at
from .limits import DEEPEST_YAML, LARGEST_FILE
from .typography import first_lookalike, lookalike
from .yaml_faults import TOO_DEEP, diagnose

_LINE_BREAK = re.compile("\r\n|[\r\n\x85\u2028\u2029]")
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_STANDARD_TAGS = "tag:yaml.org,2002:"
_MERGE_TAG = f"{_STANDARD_TAGS}merge"
_ANCHOR_OR_TAG = re.compile(r"(?:[&!]\S*\s*)*")


@dataclass(frozen=True)
class Text:
    """A scalar of a definition file."""

    value: str
    source: Source = field(repr=False, compare=False)
    node: yaml.Node = field(repr=False, compare=False)

    @property
    def name(self) -> str:
        """The value as Python reads a name, for which the micro sign and mu are one letter."""
        return unicodedata.normalize("NFKC", self.value).strip()

    @property
    def place(self) -> Place:
        return self.place_of(0)

    def place_of(self, offset: int) -> Place:
        """Where `value[offset]` stands, whatever quoting or folding came between."""
        positions = self._positions
        if not positions:
            return self.source.place_of(self.node)
        return self.source.place(*positions[min(offset, len(positions) - 1)])

    @cached_property
    def _positions(self) -> list[tuple[int, int]]:
        """A line and a column for each character. A blank has those of what follows it."""
        lines, start, end = self.source.lines, self.node.start_mark, self.node.end_mark
        if not self.value.strip():
            return []
        line, column = start.line, start.column
        if getattr(self.node, "style", None) in ("|", ">"):
            line, column = line + 1, 0
        elif properties := _ANCHOR_OR_TAG.match(lines[line], column):
            column = properties.end()
        last = min(end.line, len(lines) - 1)
        found = (start.line, start.column)
        positions: list[tuple[int, int]] = []
        absent = set()  # letters that were written as escapes
        for offset, letter in enumerate(self.value):
            if letter in " \t\r\n":
                continue
            for candidate in () if letter in absent else range(line, last + 1):
                stop = end.column if candidate == end.line else None
                position = lines[candidate].find(letter, column if candidate == line else 0, stop)
                if position >= 0:
                    found = (candidate, position)
                    line, column = candidate, position + 1
                    break
            else:
                absent.add(letter)
            positions += [found] * (offset + 1 - len(positions))
        return positions

    def error(self, offset: int, message: str, suggestion: str = "") -> DefinitionError:
        return error_at(self.place_of(offset), message, suggestion)

    def unreadable(
        self, start: int, end: int, message: str, suggestion: str = ""
    ) -> DefinitionError:
        """An error at `start`, unless a character before `end` only looks like the right one."""
        spaced = re.sub(r"\s", " ", self.value[start:end])
        if found := first_lookalike(spaced):
            return self.error(start + found[0], *found[1:])
        return self.error(start, message, suggestion)

    @property
    def ends_at_comment(self) -> bool:
        end = self.node.end_mark
        is_plain = not getattr(self.node, "style", None)
        return is_plain and self.source.lines[end.line][end.column :].lstrip().startswith("#")

    def check_comments(self, comments: re.Pattern[str]) -> None:
        """Refuses a comment, group 1 of `comments`, to which YAML has joined the next line."""
        if getattr(self.node, "style", None) == "|":
            return
        for found in comments.finditer(self.value):
            first, last = found.start(), found.start() + len(found[0].rstrip()) - 1
            if found[1] and self.place_of(first).line != self.place_of(last).line:
                message = "YAML joins these lines, so this comment would hide the next one"
                raise self.error(first, message, "Write them in a block that starts with |.")


@dataclass(frozen=True)
class Excerpt(Text):
    """A part of a scalar."""

    whole: Text = field(repr=False, compare=False)
    start: int = field(repr=False, compare=False)

    @staticmethod
    def of(whole: Text, start: int, end: int) -> Excerpt:
        return Excerpt(whole.value[start:end], whole.source, whole.node, whole, start)

    def place_of(self, offset: int) -> Place:
        return self.whole.place_of(self.start + offset)


class Source:
    def __init__(self, name: str, content: bytes | str) -> None:
        self.name = name
        if len(content) > LARGEST_FILE:
            message = f"a definition file may have at most {LARGEST_FILE:,} bytes"
            raise error_at(Place(name, 1, 1, ""), message, "Split it into several files.")
        try:
            text = Reader(content).buffer[:-1].removeprefix("\ufeff")
        except ReaderError as error:
            before = content[: error.position]
            line = before.count(b"\n") if isinstance(before, bytes) else before.count("\n")
            raise error_at(
                Place(name, line + 1, 1, ""),
                f"cannot read this file as text: {error.reason}",
                "Save it as UTF-8, without control characters.",
            ) from None
        self._text = text
        self.lines = _LINE_BREAK.split(text)

    def place(self, line: int, column: int) -> Place:
        text = self.lines[line] if line < len(self.lines) else ""
        return Place(self.name, line + 1, column + 1, text)

    def place_of(self, node: yaml.Node | yaml.Event) -> Place:
        assert node.start_mark
        return self.place(node.start_mark.line, node.start_mark.column)

    def documents(self) -> list[yaml.Node]:
        try:
            self._check_events()
            return list(yaml.compose_all(self._text, _LOADER))
        except yaml.MarkedYAMLError as error:
            line, column, message, suggestion = diagnose(error, self.lines)
            raise error_at(self.place(line, column), message, suggestion) from None

    def _check_events(self) -> None:
        """Measures the file as if its aliases were written out.

        This comes before composing, which recurses in C, where running out of stack is a crash.
        """
        size = 0
        opened: list[tuple[str | None, int]] = []  # each anchor, and the size before it
        heights = [0]  # of the tallest item so far, in the file and in each open collection
        anchors: dict[str | None, tuple[int, int]] = {}  # size and height
        for event in yaml.parse(self._text, _LOADER):
            height = 0
            if isinstance(event, yaml.ScalarEvent):
                if event.tag and not event.tag.startswith(_STANDARD_TAGS):
                    message = "YAML takes a word that starts with ! for a tag, and drops it"
                    hint = "Write `not` in a formula, or put the text in quotes."
                    raise error_at(self.place_of(event), message, hint)
                anchors[event.anchor] = (len(event.value) or 1, 0)
                size += len(event.value) or 1
            elif isinstance(event, yaml.CollectionStartEvent):
                opened.append((event.anchor, size))
                heights.append(0)
                size += 1
            elif isinstance(event, yaml.CollectionEndEvent):
                (anchor, before), height = opened.pop(), heights.pop() + 1
                anchors[anchor] = (size - before, height)
            elif isinstance(event, yaml.AliasEvent):
                if any(anchor == event.anchor for anchor, _ in opened):
                    raise error_at(self.place_of(event), "this alias is inside what it stands for")
                expansion, height = anchors.get(event.anchor, (0, 0))
                size += expansion
            heights[-1] = max(heights[-1], height)
            if len(opened) + height > DEEPEST_YAML:
                raise error_at(self.place_of(event), TOO_DEEP)
            if size > LARGEST_FILE:
                message = f"aliases expand this file to more than {LARGEST_FILE:,} characters"
                raise error_at(self.place_of(event), message)

    def text(self, node: yaml.Node, what: str) -> Text:
        if not isinstance(node, yaml.ScalarNode):
            raise error_at(
                self.place_of(node),
                f"{what} must be text, not a list or a mapping",
                "Quote it if it starts with a bracket or holds ': '.",
            )
        return Text(node.value, self, node)

    def mapping(self, node: yaml.Node, what: str) -> dict[str, tuple[Text, yaml.Node]]:
        """Each key with its place and its value, merge keys resolved."""
        if not isinstance(node, yaml.MappingNode):
            raise self.misshapen(node, f"{what} must be a mapping of `key: value` lines")
        written: dict[str, tuple[Text, yaml.Node]] = {}
        merged: dict[str, tuple[Text, yaml.Node]] = {}
        for index, (key_node, value) in enumerate(node.value):
            if key_node.tag == _MERGE_TAG:
                for parent in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    merged = self.mapping(parent, "a merged value") | merged
                continue
            key = self.text(key_node, "a key")
            if node.flow_style and index:
                self._check_comma(node.value[index - 1][1])
            if key.value in written:
                first = written[key.value][0].place.line
                message = f"the key {key.value!r} is repeated; it is also on line {first}"
                is_head = key.value in ("op", "backward_op")
                raise key.error(0, message, "Each entry starts with a dash." if is_head else "")
            written[key.value] = key, value
        return merged | written

    def _check_comma(self, before: yaml.Node) -> None:
        is_plain = isinstance(before, yaml.ScalarNode) and not before.style
        if is_plain and before.value.count("(") > before.value.count(")"):
            raise error_at(
                self.place(before.end_mark.line, before.end_mark.column),
                "inside braces, YAML splits a text at each comma",
                "Put the text in quotes, or drop the braces and give each key a line.",
            )

    def misshapen(self, node: yaml.Node, message: str, suggestion: str = "") -> DefinitionError:
        """An error for a text where a list or a mapping belongs."""
        if isinstance(node, yaml.ScalarNode):
            head = re.match(r"\W?\s?\w*\W?\W?", node.value)
            for offset, letter in enumerate(head[0] if head else ""):
                if found := lookalike(letter):
                    return Text(node.value, self, node).error(offset, *found)
        return error_at(self.place_of(node), message, suggestion)
