"""Compose's variables: where their values come from, how they expand, and how to give them another."""

import io
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import islice, product
from pathlib import Path
from typing import NamedTuple

from dotenv.parser import parse_stream

from imagepatch.errors import UsageError
from imagepatch.fleet.files.documents import VARIABLE, Documents
from imagepatch.fleet.files.edits import Edit, Way
from imagepatch.fleet.files.image_fields import split_image
from imagepatch.support import Dialect, Unresolved, Unset, expand

MAX_WAYS = 16
_COMPOSE = Dialect(
    marks=r"\$(?:(?P<plain>\$)|(?P<bare>[A-Za-z_]\w*)|\{)",
    braces=r"\$\{|\}",
    reference=r"(?P<name>[A-Za-z_]\w*)(?:(?P<operator>:?[-+?])(?P<word>.*))?",
    max_nesting=20,
    max_length=4096,
)
_LONG_TEXT = _COMPOSE._replace(max_length=1 << 20)
_BEFORE_VALUE = re.compile(r"""[^=:]*[=:][^\S\r\n]*(["']?)""")


class Variable(NamedTuple):
    value: str | Unresolved
    ways: Callable[[str], Iterable[Way]] = lambda _: ()
    is_from_shell: bool = False


Variables = Mapping[str, Variable]


def environment(documents: Documents) -> Variables:
    def ways(name: str, wanted: str) -> Iterator[Way]:
        says = f"set {name.removeprefix(VARIABLE)}={wanted} in the environment"
        yield (Edit(name, 0, len(documents.texts[name]), wanted, says, by_hand=True),)

    return {
        name.removeprefix(VARIABLE): Variable(value, partial(ways, name), is_from_shell=True)
        for name, value in documents.texts.items()
        if name.startswith(VARIABLE)
    }


def from_env_files(documents: Documents, paths: Iterable[Path], outer: Variables) -> Variables:
    """A later file's values win over an earlier one's. In their own texts, the outer values win."""
    found: dict[str, Variable] = {}
    for path in paths:
        file, end = documents.name(path), 0
        documents.env_files.add(file)
        for binding in parse_stream(io.StringIO(documents.text(path))):
            raw = binding.original.string
            start, end = end, end + len(raw)
            if binding.error or (binding.value is None and ":" in (binding.key or "")):
                # Compose also takes `NAME: value`.
                binding = next(parse_stream(io.StringIO(raw.replace(":", "=", 1))))
            if binding.error:
                raise UsageError(
                    f"{path} has a line that is not NAME=VALUE", "Mend it, or make it a comment."
                )
            if binding.key and binding.value is not None and (head := _BEFORE_VALUE.match(raw)):
                start += head.end()
                says = f"set {binding.key}={{}} in {file}"
                edit = Edit(file, start, start + len(binding.value), "", says, file in documents.piped)
                template = binding.value.replace("$", "$$") if head[1] == "'" else binding.value
                found[binding.key] = _variable(template, edit, {**found, **outer} if "$" in template else {})
    return found


def _variable(template: str, place: Edit, variables: Variables) -> Variable:
    def write(text: str) -> Way:
        return (place._replace(text=text, says=place.says.replace("{}", text, 1)),)

    try:
        return Variable(interpolate(template, variables), partial(template_ways, template, variables, write))
    except Unresolved as reason:
        # It matters only if something that is read uses it.
        return Variable(reason)


def interpolate(text: str, variables: Variables, dialect: Dialect = _COMPOSE) -> str:
    def value_of(name: str) -> str | None:
        value = variables[name].value if name in variables else None
        if isinstance(value, Unresolved):
            raise Unset(name) if dialect is _LONG_TEXT else Unresolved(str(value))
        return value

    return expand(text, value_of, dialect) if "$" in text else text


def as_far_as_known(text: str, variables: Variables) -> str:
    """A variable that has no value stays as `$NAME`."""
    while True:
        try:
            return interpolate(text, variables, _LONG_TEXT)
        except Unset as unset:
            if variables.get(unset.name) == (placeholder := Variable(f"${unset.name}")):
                return text
            variables = {**variables, unset.name: placeholder}
        except Unresolved:
            return text


def template_ways(
    template: str, variables: Variables, write: Callable[[str], Way], wanted: str
) -> Iterator[Way]:
    """The ways to make a text expand to `wanted`. Those that keep its variables come first."""
    names = re.findall(r"\$\{?(\w+)", template)
    from_shell = [name for name in names if name in variables and variables[name].is_from_shell]
    for text, edits in _rewordings(template, variables, wanted):
        own = write(text) if text != template else ()
        if any(name not in text for name in from_shell):
            # Another host's shell may give it another value.
            own = tuple(edit._replace(by_hand=True) for edit in own)
        yield (*own, *edits)


def _rewordings(template: str, variables: Variables, wanted: str) -> Iterator[tuple[str, Way]]:
    if interpolate(template, variables) == wanted:
        yield template, ()
    tokens = _tokens(template)
    if len(tokens) == 1 and template.startswith("$"):
        if reference := re.fullmatch(_COMPOSE.reference, template[2:-1] if "{" in template else template[1:]):
            variable, operator = variables.get(reference["name"]), reference["operator"] or ""
            is_set = bool(variable and (variable.value or not operator.startswith(":")))
            if operator.endswith("+" if is_set else "-"):
                for word, edits in _rewordings(reference["word"], variables, wanted):
                    yield f"${{{reference['name']}{operator}{word}}}", edits
            elif variable and is_set:
                yield from ((template, edits) for edits in variable.ways(wanted))
    elif "$" in template and (cut := next(_cuts(tokens, variables, wanted), None)):
        at, wanted_left, wanted_right = cut
        lefts = _rewordings("".join(tokens[:at]), variables, wanted_left)
        rights = _rewordings("".join(tokens[at:]), variables, wanted_right)
        for (left, left_edits), (right, right_edits) in islice(product(lefts, rights), MAX_WAYS):
            yield left + right, (*left_edits, *right_edits)
    if interpolate(template, variables) != wanted:
        yield wanted, ()


def _tokens(template: str) -> list[str]:
    """Whole references, the separators of an image's name, and the text between."""
    tokens: list[str] = []
    depth = 0
    for token in re.findall(r"\$[{$]|\$\w+|[}:@/$]|[^}:@/$]+", template):
        if depth:
            tokens[-1] += token
        else:
            tokens.append(token)
        depth += (token == "${") - (token == "}" and depth > 0)
    return tokens


def _cuts(tokens: list[str], variables: Variables, wanted: str) -> Iterator[tuple[int, str, str]]:
    """Where the template can be cut in two, and what each half must then give."""
    values = [interpolate(token, variables) for token in tokens]
    halves = {at: ("".join(values[:at]), "".join(values[at:])) for at in range(1, len(tokens))}
    name, tag, digest = split_image(wanted)
    for at, (_, right) in halves.items():
        if right.startswith("@") and digest:
            yield at, wanted.partition("@")[0], f"@{digest}"
    for at, (left, right) in halves.items():
        if right.startswith(":") and "/" not in right and "@" not in left and (tag or digest):
            # A digest cannot stand in a tag's place, so without a new tag the old one stays before it.
            yield at, name, f":{tag or split_image(right)[1]}" + f"@{digest}" * bool(digest)
    for at, (left, _) in reversed(halves.items()):
        if wanted.startswith(left) and (left.endswith("/") or "$" not in "".join(tokens[:at])):
            yield at, left, wanted.removeprefix(left)
    for at, (_, right) in halves.items():
        if right.startswith("/") and wanted.endswith(right):
            yield at, wanted.removesuffix(right), right
    for at, (_, right) in reversed(halves.items()):
        if right.startswith("/") and "/" in wanted:
            yield at, wanted[: wanted.rindex("/")], wanted[wanted.rindex("/") :]
