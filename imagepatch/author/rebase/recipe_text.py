"""Changing a recipe's YAML where it must change, and leaving every other byte."""

import json
import re
import textwrap
from collections.abc import Iterator

import yaml

from imagepatch.author.draft import Keys
from imagepatch.author.yaml_text import Value, yaml_text
from imagepatch.errors import UsageError

_PROPERTIES = re.compile(r"([&!]\S+\s+)*")


class RecipeText:
    def __init__(self, text: str, path: str) -> None:
        self.text, self._path = text, path
        self._ending = "\r\n" if "\r\n" in text else "\n"

    @property
    def root(self) -> yaml.MappingNode:
        documents = yaml.compose_all(self.text, yaml.BaseLoader)
        return next(each for each in documents if isinstance(each, yaml.MappingNode))

    def replace_all(self, replacements: dict[yaml.Node, str]) -> None:
        """Each scalar with this YAML. Its anchor stays."""
        for node, written in sorted(replacements.items(), key=lambda pair: -pair[0].start_mark.index):
            start, end = node.start_mark.index, node.end_mark.index
            properties = _PROPERTIES.match(self.text, start, end)
            start = properties.end() if properties else start
            end = start + len(self.text[start:end].rstrip())
            self.text = self.text[:start] + written.replace("\n", self._ending) + self.text[end:]

    def set(self, key: str, value: Value) -> None:
        if not (entry := self._entry(key)):
            self._add(key, value)
        elif entry[1].value != value:
            self.replace_all({entry[1]: json.dumps(value, ensure_ascii=False)})

    def remove(self, key: str) -> None:
        """One that `set` has added."""
        if entry := self._entry(key):
            start, end = entry[0].start_mark.index, entry[1].end_mark.index
            head, tail = self.text[:start].rstrip(" "), self.text[end:]
            self.text = head + (tail.removeprefix(", ") if self.root.flow_style else tail.partition("\n")[2])

    def add_form(self, form: Keys) -> None:
        entry = self._entry("forms")
        if not entry or not entry[1].value:
            self.remove("forms")
            self._add("forms", [form])
        elif getattr(entry[1], "flow_style", False):
            self._insert([entry[1].value[-1].end_mark.index], ", " + json.dumps(form, ensure_ascii=False))
        else:
            item = textwrap.dedent(yaml_text({"forms": [form]}).partition("\n")[2])
            self._insert(self._ends_of(entry[1]), self._indented(item, entry[1].start_mark.column))

    def _add(self, key: str, value: Value) -> None:
        root = self.root
        first = root.value[0][0].start_mark
        if root.flow_style:
            self._insert([first.index], json.dumps({key: value}, ensure_ascii=False)[1:-1] + ", ")
        else:
            places = [*self._ends_of(root), first.index - first.column]
            self._insert(places, self._indented(yaml_text({key: value}), first.column))

    def _ends_of(self, block: yaml.Node) -> Iterator[int]:
        """Above the comments that head what follows the block, or else below them."""
        end = block.end_mark.index
        if end < len(self.text):
            end -= block.end_mark.column
            yield len(re.sub(r"(?<=\n)(#.*\n|\r?\n)*\Z", "", self.text[:end]))
        yield end

    def _indented(self, text: str, column: int) -> str:
        return re.sub(r"(?m)^(?=.)", " " * column, text).replace("\n", self._ending)

    def _insert(self, places: "Iterator[int] | list[int]", addition: str) -> None:
        """At the first place where every value that was there stays what it was."""
        before = _scalars(self.text)
        for at in places:
            gap = self._ending * (addition.endswith("\n") and self.text[:at][-1:] not in ("", "\n"))
            text = self.text[:at] + gap + addition + self.text[at:]
            after = iter(_scalars(text))
            if all(each in after for each in before):
                self.text = text
                return
        hint = "End the file with a line break, and write `forms` as a plain list."
        raise UsageError(f"{self._path}: nothing can be added to this YAML without changing it", hint)

    def _entry(self, key: str) -> tuple[yaml.Node, yaml.Node] | None:
        return next((entry for entry in self.root.value if entry[0].value == key), None)


def _scalars(text: str) -> list[str]:
    try:
        return [
            each.value for each in yaml.parse(text, yaml.BaseLoader) if isinstance(each, yaml.ScalarEvent)
        ]
    except yaml.YAMLError:
        return []
