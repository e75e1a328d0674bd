"""Says why a pattern was not found, so that the recipe can be mended at once."""

import difflib
import re
from collections.abc import Iterator

from imagepatch.errors import did_you_mean
from imagepatch.rewrite.edits import Delete, EditError, Insert, Replace, Where
from imagepatch.rewrite.match.change import Work
from imagepatch.rewrite.match.pattern import QUOTING, Pattern, read_pattern
from imagepatch.rewrite.match.scopes import all_definitions, named, selected
from imagepatch.rewrite.match.search import find
from imagepatch.rewrite.match.validation import sought
from imagepatch.rewrite.results import Finding
from imagepatch.rewrite.syntax.positions import Lines, excerpt, excerpts, lines_of, source_of, text_of
from imagepatch.rewrite.syntax.view import Node, Nodes, clauses, defines, kind, lineage, slots

UPDATE = "Update the pattern, or add `fixed_when` if upstream has fixed this."
_TOKEN = re.compile(r"\$+\w+|\w+|[^\w\s'\"]")


def why_drifted(edit: Replace | Delete | Insert, tree: Node, path: str, work: Work) -> Finding:
    pattern, done = sought(edit), work.done
    if finding := missing_scope(tree, edit.where, path, pattern):
        return finding
    if pattern is None or (done and isinstance(edit, Insert)):
        message = f"the code to insert already stands in {places(len(done))} {located(edit.where, path)}"
        return Finding(f"{message}, and `count` is {edit.count}", UPDATE, excerpts("done", done))
    finding = not_found(tree, edit.where, path, pattern)
    if not done:
        return finding
    hint = f"The new form is in {places(len(done))}, but `count` is {edit.count}, so that proves no fix. "
    near = finding.excerpts if "It occurs, but" not in finding.hint else ()
    shown = excerpts("done", done, 5)
    near = tuple(each for each in near if each.line not in {other.line for other in shown})
    return Finding(finding.message, hint + UPDATE, near + shown)


def why_mismatched(edit: Replace | Delete | Insert, path: str, work: Work) -> Finding:
    count, pattern = len(work.todo), sought(edit)
    subject = f"{pattern} is in" if pattern else "the code would go in"
    message = f"{subject} {places(count)} {located(edit.where, path)}, but `count` is {edit.count}"
    advice = "narrow the edit with `in` or `inside`" if count > int(edit.count) else "update the pattern"
    shown = excerpts("found", work.places, 100) + excerpts("done", work.done, 5)
    return Finding(message, f"Set `count: {count}` if that is right, or {advice}.", shown)


def located(where: Where, path: str) -> str:
    inside = f"inside {read_pattern('inside', where.inside)} " if where.inside else ""
    return f"{inside}in {where.scope or path.rpartition('/')[2]}"


def places(count: int) -> str:
    return f"{count} place{'s' * (count != 1)}"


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
        shown = [excerpt(source_of(tree), "nearest", _first_line(known[x])) for x in guess[:1] if x in known]
        if holders:
            hint += f"The pattern occurs in {_listed(holders)}. "
            shown += excerpts("found", list(holders.values())[:3])
        message = f"no definition of `{where.scope}` in {path.rpartition('/')[2]}"
        return Finding(message, hint + "Update `in`.", tuple(shown))
    if where.inside and not selected(tree, where):
        finding = not_found(tree, Where(where.scope), path, read_pattern("inside", where.inside))
        return Finding(finding.message + ", which `inside` names", finding.hint, finding.excerpts)
    return None


def not_found(tree: Node, where: Where, path: str, pattern: Pattern) -> Finding:
    scopes = selected(tree, where)
    message = f"no {pattern} {located(where, path)}"
    if unusable := [place.match.nodes for place in find(pattern, tree, scopes)]:
        hint = "It occurs, but not as something that this edit can act on. Add the code around it."
        return Finding(message, hint, excerpts("nearest", unusable[:3]))
    guesses = [(text, QUOTING) for text in _requoted(pattern.text)]
    guesses += [(text, "A header must be spelled out in full.") for text in _fuller_headers(pattern)]
    for text, advice in guesses:
        try:
            found = find(read_pattern("replace", text), tree, scopes)
        except EditError:
            continue
        if found:
            hint = f"The code has `{text}`. {advice}"
            return Finding(message, hint, excerpts("nearest", [place.match.nodes for place in found[:3]]))
    shown = tuple(excerpt(source_of(tree), "nearest", lines) for lines in _nearest(scopes, pattern))
    if holders := _holders(tree, pattern):
        hint = (
            f"It occurs in {_listed(holders)}. Update `{'inside' if where.inside else 'in'}` if it has moved."
        )
        return Finding(message, hint, excerpts("found", list(holders.values())[:3]) + shown[:1])
    if any(pattern.text in text_of(node) for nodes in scopes for node in nodes):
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


def _first_line(statement: Node) -> Lines:
    first, _ = lines_of(tuple(clauses(statement)) or (statement,))
    return first, first


def _holders(tree: Node, pattern: Pattern) -> dict[str, Nodes]:
    """The definitions in which a pattern occurs, each with its first place."""
    found = find(pattern, tree, [(tree,)])[:20]
    known = {x: name for name, x in all_definitions(tree) if "." not in name or defines(x)} if found else {}
    holders: dict[str, Nodes] = {}
    for nodes in (place.match.nodes for place in found):
        holders.setdefault(next((known[node] for node in lineage(nodes[0]) if node in known), ""), nodes)
    return holders


def _listed(holders: dict[str, Nodes]) -> str:
    names = [f"`{name}`" if name else "the module's own code" for name in holders]
    return ", ".join(names[:5]) + (" and more" if len(names) > 5 else "")


def _nearest(scopes: list[Nodes], pattern: Pattern) -> list[Lines]:
    """The lines that have the most of the pattern's tokens, in its order."""
    wanted = [token for token in _TOKEN.findall(pattern.text) if token[0] != "$"][:200]
    words = {token for token in wanted if token[0].isalnum() or token[0] == "_"}
    scored = []
    for nodes in scopes:
        lines = source_of(nodes[0]).lines
        for first, last in _passages(nodes):
            text = "".join(lines[first - 1 : last]).strip()
            if text and text[0] != "#":
                tokens = _TOKEN.findall(text)[:400]
                scored.append((sum(map(len, words.intersection(tokens))), tokens, (first, last)))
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


def _passages(nodes: Nodes) -> Iterator[Lines]:
    """A short statement or header whole, and a long one line by line. Docstrings are left out."""
    for node in nodes:
        inner = slots(node).get("parts") or slots(node).get("body", ())
        first, last = lines_of((node,))
        if kind(node) == "Clause":
            last = max(first, lines_of(inner)[0] - 1)
        is_prose = kind(node) == "Expr" and kind(slots(node)["value"][0]) == "Constant"
        if kind(node) not in ("Module", "Compound") and not is_prose:
            yield from (
                [(first, last)] if last - first < 3 else ((line, line) for line in range(first, last + 1))
            )
        yield from _passages(inner)
