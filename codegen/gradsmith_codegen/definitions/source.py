"""YAML as nodes whose text can be traced back to a line and a column.

Scalars stay text and are converted by our own schema: YAML's would read `on` as a boolean and
`1e-5` as a string, and would drop a repeated key.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field

import yaml
from yaml.reader import Reader, ReaderError

from ..diagnostics import DefinitionError, Place, error_at

_LINE_BREAK = re.compile("\r\n|[\r\n\x85\u2028\u2029]")
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_MERGE_TAG = "tag:yaml.org,2002:merge"
DEEPEST_NESTING = 32


@dataclass(frozen=True)
class Text:
    """A scalar of a definition file."""

    value: str
    source: Source = field(repr=False, compare=False)
    node: yaml.Node = field(repr=False, compare=False)

    @property
    def place(self) -> Place:
        return self.place_of(0)

    def place_of(self, offset: int) -> Place:
        """Where `value[offset]` stands, whatever quoting or folding came between."""
        start, end = self.node.start_mark, self.node.end_mark
        line, column = start.line, start.column
        if getattr(self.node, "style", None) in ("|", ">"):
            line, column = line + 1, 0
        found = (start.line, start.column)
        letters = self.value[: offset + 1] + self.value[offset + 1 :].lstrip()[:1] * (
            self.value[offset : offset + 1].isspace()
        )
        for letter in "".join(letters.split()):
            for candidate in range(line, min(end.line + 1, len(self.source.lines))):
                position = self.source.lines[candidate].find(letter, column * (candidate == line))
                if position >= 0:
                    found = (candidate, position)
                    line, column = candidate, position + 1
                    break
        return self.source.place(*found)

    def error(self, offset: int, message: str, suggestion: str = "") -> DefinitionError:
        return error_at(self.place_of(offset), message, suggestion)


class Source:
    def __init__(self, name: str, content: bytes | str) -> None:
        self.name = name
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

    def place_of(self, node: yaml.Node) -> Place:
        return self.place(node.start_mark.line, node.start_mark.column)

    def documents(self) -> list[yaml.Node]:
        try:
            self._check_nesting()
            return list(yaml.compose_all(self._text, _LOADER))
        except yaml.MarkedYAMLError as error:
            mark = error.problem_mark or error.context_mark
            place = self.place(mark.line, mark.column) if mark else self.place(0, 0)
            raise error_at(place, f"not valid YAML: {error.problem}", _yaml_hint(place)) from None

    def _check_nesting(self) -> None:
        """Composing recurses in C, where running out of stack is a crash."""
        depth = 0
        for event in yaml.parse(self._text, _LOADER):
            if isinstance(event, yaml.CollectionEndEvent):
                depth -= 1
            elif isinstance(event, yaml.CollectionStartEvent):
                depth += 1
                if depth > DEEPEST_NESTING and (mark := event.start_mark):
                    message = f"nested more than {DEEPEST_NESTING} levels deep"
                    raise error_at(self.place(mark.line, mark.column), message)

    def text(self, node: yaml.Node, what: str) -> Text:
        if not isinstance(node, yaml.ScalarNode):
            raise error_at(
                self.place_of(node),
                f"{what} must be text, not a list or a mapping",
                "Quote it if it starts with a bracket or holds ': '.",
            )
        return Text(node.value, self, node)

    def mapping(
        self, node: yaml.Node, what: str, depth: int = 0
    ) -> dict[str, tuple[Text, yaml.Node]]:
        """Each key with its own text and its value, merge keys resolved."""
        if not isinstance(node, yaml.MappingNode) or depth > DEEPEST_NESTING:
            raise error_at(self.place_of(node), f"{what} must be a mapping of `key: value` lines")
        own: dict[str, tuple[Text, yaml.Node]] = {}
        merged: dict[str, tuple[Text, yaml.Node]] = {}
        for key_node, value in node.value:
            if key_node.tag == _MERGE_TAG:
                for parent in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    merged = self.mapping(parent, "a merged value", depth + 1) | merged
                continue
            key = self.text(key_node, "a key")
            if key.value in own:
                first = own[key.value][0].place.line
                raise key.error(0, f"the key {key.value!r} is repeated; it is also on line {first}")
            own[key.value] = key, value
        return merged | own


def _yaml_hint(place: Place) -> str:
    if "\t" in place.line_text:
        return "This line has a tab. YAML indents with spaces only."
    if place.line_text.count(":") > 1:
        return "Text that holds ': ' needs quotes, or a block that starts with |."
    return ""
