"""Every value that a shell word may have, given every value that its variables may have."""

import re
from collections.abc import Callable, Iterable, Mapping

from imagepatch.python_env.entrypoint.shell_syntax import end_of_group

UNKNOWN = "\0"
"""Stands for text that only running the script would give."""
BREAK = "\x1f"
"""Parts the fields of "$@", of an array, or of an unquoted expansion."""
MAX_VALUES = 8
MAX_LENGTH = 1 << 14

Values = tuple[str, ...]

_PLAIN = re.compile(r"[^\\\"'`$]+")
_NAME = re.compile(r"[A-Za-z_]\w*|[\d@*#?$!-]")
_PARAMETER = re.compile(r"([A-Za-z_]\w*|\d+|[@*])(?:\[([@*0])\])?(?:(:?[-=+?]|%/\*$|:\d+$)(.*))?", re.DOTALL)


def either(values: Iterable[str]) -> Values:
    """The distinct values, or UNKNOWN when there are too many to follow."""
    distinct = tuple(dict.fromkeys(value if len(value) < MAX_LENGTH else UNKNOWN for value in values))
    return distinct if len(distinct) <= MAX_VALUES else (*distinct[: MAX_VALUES - 1], UNKNOWN)


def fields(value: str) -> list[str]:
    return [field for field in value.split(BREAK) if field]


class Expander:
    """A variable that the image does not set is empty. `output_of` gives what a `$(command)` prints."""

    def __init__(self, variables: Mapping[str, Values], output_of: Callable[[str], Values]) -> None:
        self._variables = variables
        self._output_of = output_of

    def expand(self, word: str, quoted: bool = False) -> Values:
        if not quoted and word.startswith("<("):
            return (UNKNOWN,)
        values: Values = ("",)
        at = 0
        if not quoted and (word == "~" or word.startswith("~/")):
            values, at = self._variable("HOME"), 1
        while at < len(word):
            part, at = self._part(word, at, quoted)
            values = either(value + addition for addition in part for value in values)
        return values

    def _part(self, word: str, at: int, quoted: bool) -> tuple[Values, int]:
        if plain := _PLAIN.match(word, at):
            return (plain[0],), plain.end()
        character = word[at]
        if character == "\\":
            return (word[at + 1 : at + 2].strip("\n"),), at + 2
        if character == '"' or (character == "'" and not quoted):
            end = end_of_group(word, at)
            inner = word[at + 1 : end - 1]
            return (self.expand(inner, quoted=True) if character == '"' else (inner,)), end
        if character == "`":
            end = end_of_group(word, at)
            values = self._output_of(word[at + 1 : end - 1])
        elif word.startswith("$((", at):
            values, end = (UNKNOWN,), end_of_group(word, at + 1)
        elif word.startswith(("$(", "${"), at):
            end = end_of_group(word, at + 1)
            inner = word[at + 2 : end - 1]
            values = self._output_of(inner) if word[at + 1] == "(" else self._parameter(inner)
        elif character == "$" and (name := _NAME.match(word, at + 1)):
            values, end = self._variable(name[0]), name.end()
        else:
            return (character,), at + 1
        return (values if quoted else tuple(re.sub(r"\s+", BREAK, value) for value in values)), end

    def _variable(self, name: str) -> Values:
        arguments = self._variables.get("@", ("",))
        if name.isdecimal() and name != "0":
            index = int(name[:9])
            return either("".join(fields(value)[index - 1 : index]) for value in arguments)
        if name == "*":
            return either(value.replace(BREAK, " ") for value in arguments)
        return (UNKNOWN,) if name in tuple("#?$!-") else self._variables.get(name, ("",))

    def _parameter(self, text: str) -> Values:
        parameter = _PARAMETER.fullmatch(text)
        if not parameter:
            return (UNKNOWN,)
        name, index, operator, operand = parameter.groups()
        values = self._variable(name)
        if index == "0":
            values = either(value.partition(BREAK)[0] for value in values)
        if not operator or operator.endswith("?"):
            return values
        if operator == "%/*":
            return either(value.rpartition("/")[0] or value for value in values)
        if operator[-1].isdecimal():
            skipped = max(int(operator[1:9]) - 1, 0)
            return either(BREAK.join(fields(value)[skipped:]) if name == "@" else UNKNOWN for value in values)
        other = self.expand(operand, quoted=True)
        if operator.endswith("+"):
            return either(choice for value in values for choice in (other if value else ("",)))
        return either(choice for value in values for choice in ((value,) if value else other))
