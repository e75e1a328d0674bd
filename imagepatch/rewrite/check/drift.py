"""Says why a pattern was not found, so that the recipe can be mended at once."""

import difflib
import re
from collections.abc import Iterator, Sequence

from imagepatch.errors import did_you_mean
from imagepatch.formats import Excerpt
from imagepatch.rewrite.edits import EditError, Where
from imagepatch.rewrite.lexer import Span, logical_lines
from imagepatch.rewrite.nodes import Node
from imagepatch.rewrite.patterns import QUOTING, Pattern, read_pattern
from imagepatch.rewrite.results import Finding
from imagepatch.rewrite.scopes import all_definitions, named, selected, spans
from imagepatch.rewrite.search import find
from imagepatch.rewrite.source import Source

UPDATE = "Update the pattern, or add `fixed_when` if upstream has fixed this."
_TOKEN = re.compile(r"\$+\w+|\w+|[^\w\s'\"]")
_MOST_EXCERPTS = 20


def located(where: Where, path: str) -> str:
    inside = f"inside {read_pattern('inside', where.inside)} " if where.inside else ""
    return f"{inside}in {where.scope or path.rpartition('/')[2]}"


def places(count: int) -> str:
    return f"{count} place{'s' * (count != 1)}"


def excerpts(source: Source, label: str, found: Sequence[Span]) -> tuple[Excerpt, ...]:
    return tuple(source.excerpt(label, *span, most_lines=3) for span in found[:_MOST_EXCERPTS])


def missing_scope(tree: Node, where: Where, path: str, pattern: Pattern | None) -> Finding | None:
    """Why `in` or `inside` selects nothing, if so."""
    if where.scope and not named(tree, where.scope):
        known = dict(all_definitions(tree))
        holders = _holders(tree, pattern) if pattern else {}
        last = where.scope.rpartition(".")[2]
        namesakes = [name for name in known if name.rpartition(".")[2] == last]
        close = difflib.get_close_matches(where.scope, list(holders), n=1)
        guess = close or namesakes or difflib.get_close_matches(where.scope, list(known), n=1)
        hint = did_you_mean(guess[0], guess) if guess else ""
        shown = [
            tree.source.excerpt("nearest", *_first_line(known[name])) for name in guess[:1] if name in known
        ]
        if holders:
            hint += f"The pattern occurs in {_listed(holders)}. "
            shown += excerpts(tree.source, "found", list(holders.values())[:3])
        message = f"no definition of `{where.scope}` in {path.rpartition('/')[2]}"
        return Finding(message, hint + "Update `in`.", tuple(shown))
    if where.inside and not selected(tree, where):
        finding = not_found(tree, Where(where.scope), path, read_pattern("inside", where.inside))
        return Finding(finding.message + ", which `inside` names", finding.hint, finding.excerpts)
    return None


def not_found(tree: Node, where: Where, path: str, pattern: Pattern) -> Finding:
    source, regions = tree.source, spans(selected(tree, where))
    message = f"no {pattern} {located(where, path)}"
    if unusable := [place.span for place in find(pattern, tree, regions)]:
        hint = "It occurs, but not as something that this edit can act on. Add the code around it."
        return Finding(message, hint, excerpts(source, "nearest", unusable[:3]))
    guesses = [(text, QUOTING) for text in _requoted(pattern.text)]
    guesses += [(text, "A header must be spelled out in full.") for text in _fuller_headers(pattern)]
    for text, advice in guesses:
        try:
            found = find(read_pattern("replace", text), tree, regions)
        except EditError:
            continue
        if found:
            hint = f"The code has `{text}`. {advice}"
            return Finding(message, hint, excerpts(source, "nearest", [place.span for place in found[:3]]))
    shown = excerpts(source, "nearest", _nearest(source, regions, pattern))
    if holders := _holders(tree, pattern):
        hint = (
            f"It occurs in {_listed(holders)}. Update `{'inside' if where.inside else 'in'}` if it has moved."
        )
        return Finding(message, hint, excerpts(source, "found", list(holders.values())[:3]) + shown[:1])
    if any(pattern.text in source.text[start:end] for start, end in regions):
        hint = "That text occurs only in a comment, in a string or as a part of other code. "
        return Finding(message, hint + UPDATE, shown)
    return Finding(message, UPDATE, shown)


def _requoted(text: str) -> Iterator[str]:
    """What the text may have been before YAML took its quotes."""
    if "\n" not in text and '"' not in text:
        yield f'"{text}"'
        if entry := re.fullmatch(r"(\w+)(:.+)", text):
            yield f'"{entry[1]}"{entry[2]}'
        if text.startswith(("[", "{")):
            yield re.sub(r"(?<![$\w])[A-Za-z_]\w*", r'"\g<0>"', text)


def _fuller_headers(pattern: Pattern) -> Iterator[str]:
    """A header with what is easily left out of it."""
    text = pattern.text
    if not pattern.is_header or not text.endswith(":"):
        return
    if text.startswith("if"):
        yield f"el{text}"
    endings = [":", " -> $_:"] if re.match(r"(async\s+)?def\b", text) else [":", " as $_:"]
    yield from (
        f"{start}{text[:-1]}{end}" for start in ("", "async ") for end in endings if start or end != ":"
    )


def _first_line(statement: Node) -> Span:
    start = statement.slots["parts"][-1].start if statement.kind == "Compound" else statement.start
    return start, start + 1


def _holders(tree: Node, pattern: Pattern) -> dict[str, Span]:
    """The definitions in which a pattern occurs, each with its first place."""
    found = find(pattern, tree, [(tree.start, tree.end)])[:_MOST_EXCERPTS]
    known = [each for each in all_definitions(tree) if "." not in each[0] or each[1].defines] if found else []
    holders: dict[str, Span] = {}
    for place in found:
        around = [name for name, node in known if node.start <= place.span[0] < node.end]
        holders.setdefault(around[-1] if around else "", place.span)
    return holders


def _listed(holders: dict[str, Span]) -> str:
    names = [f"`{name}`" if name else "the module's own code" for name in holders]
    return ", ".join(names[:5]) + (" and more" if len(names) > 5 else "")


def _nearest(source: Source, regions: Sequence[Span], pattern: Pattern) -> list[Span]:
    """The lines that have the most of the pattern's tokens, in its order."""
    wanted = [token for token in _TOKEN.findall(pattern.text) if token[0] != "$"][:200]
    words = {token for token in wanted if token[0].isalnum() or token[0] == "_"}
    scored = []
    for first, last in regions:
        for start, end in logical_lines(source.skeleton[first:last]):
            for span in _pieces(source, first + start, first + end):
                tokens = _TOKEN.findall(source.text[slice(*span)])[:400]
                is_prose = not source.skeleton[slice(*span)].strip('"')
                if not is_prose:
                    scored.append((sum(map(len, words.intersection(tokens))), tokens, span))
    scored.sort(key=lambda each: -each[0])
    text = " ".join(wanted)

    def likeness(tokens: list[str]) -> float:
        matcher = difflib.SequenceMatcher(None, text[:300], " ".join(tokens)[:300], autojunk=False)
        shared = sum(block.size for block in matcher.get_matching_blocks() if block.size > 1)
        return shared / max(len(text[:300]), 1) + matcher.ratio() / 4

    size = sum(map(len, words)) or 1
    ranked = sorted(
        ((likeness(tokens) + shared / size, span) for shared, tokens, span in scored[:200]),
        key=lambda each: -each[0],
    )
    return [span for score, span in ranked[:3] if score >= 0.9 * ranked[0][0] and score > 0]


def _pieces(source: Source, start: int, end: int) -> list[Span]:
    """A short statement whole, and a long one line by line."""
    starts = source.line_starts_within(start, end)
    return [(start, end)] if len(starts) < 3 else [(line, source.line_end(line)) for line in (start, *starts)]
