"""What a recipe's `in` and `inside` select."""

from collections.abc import Iterator

from imagepatch.rewrite.edits import EditError, Where
from imagepatch.rewrite.match.pattern import read_pattern
from imagepatch.rewrite.match.search import find
from imagepatch.rewrite.syntax.positions import may_hold
from imagepatch.rewrite.syntax.view import Node, Nodes, clauses, defines, kind, label, slots


def check_where(where: Where) -> None:
    if where.scope is not None and not all(part.isidentifier() for part in where.scope.split(".")):
        raise EditError(
            "in",
            f"`in` is not a dotted name: {where.scope!r}",
            "Write it as `Class.method`. For a pattern, use `inside`.",
        )
    if where.inside is not None:
        read_pattern("inside", where.inside)


def definitions(owner: Node, word: str = "") -> Iterator[tuple[str, Node]]:
    """The functions, classes and assigned names of a module or definition, under any `if` or `try`.

    Statements that lack the `word` may be left out.
    """
    stack = list(reversed(_statements(owner)))
    while stack:
        statement = stack.pop()
        if name := defines(statement):
            yield name, statement
        elif not may_hold(statement, [word]):
            continue
        elif kind(statement) == "Compound":
            stack += reversed(_statements(statement))
        elif kind(statement) in ("Assign", "AnnAssign", "AugAssign", "TypeAlias"):
            targets = [
                node for slot in ("targets", "target", "name") for node in slots(statement).get(slot, ())
            ]
            for target in targets:
                targets += slots(target).get("elements", ())
                if kind(target) == "Name":
                    yield str(label(target)), statement


def _statements(owner: Node) -> list[Node]:
    blocks = [owner] if kind(owner) == "Module" else clauses(owner)
    return [statement for block in blocks for statement in slots(block)["body"]]


def all_definitions(owner: Node, prefix: str = "") -> Iterator[tuple[str, Node]]:
    for name, node in definitions(owner):
        yield prefix + name, node
        yield from all_definitions(node, f"{prefix}{name}.")


def named(tree: Node, scope: str | None) -> list[Node]:
    found = [tree]
    for part in scope.split(".") if scope else ():
        found = list(
            dict.fromkeys(node for owner in found for name, node in definitions(owner, part) if name == part)
        )
    return found


def selected(tree: Node, where: Where) -> list[Nodes]:
    """Each definition that `in` names, or each run of nodes in those that fits `inside`."""
    scopes: list[Nodes] = [(node,) for node in named(tree, where.scope)]
    if where.inside is None:
        return scopes
    places = find(read_pattern("inside", where.inside), tree, scopes)
    return [
        (place.parent,)
        if defines(place.parent) and kind(place.match.nodes[-1]) == "Clause"
        else place.match.nodes
        for place in places
    ]
