"""Whether a pattern fits at one place. Backtracks on a stack of its own, within a budget."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from imagepatch.rewrite.results import RefusalError
from imagepatch.rewrite.syntax.equality import same
from imagepatch.rewrite.syntax.view import Node, Nodes, changed, children, is_expression, kind, label, slots

_KEYWORDS = ("Keyword", "Unpack")


@dataclass(frozen=True)
class Match:
    nodes: Nodes
    """The neighbours that the pattern covers."""
    literals: Nodes
    """Every node that it spells out, as opposed to those in its holes."""
    holes: dict[str, Nodes]
    reordered: bool = False
    """Whether the code has its keyword arguments in another order than the pattern."""


class _Goal(NamedTuple):
    """`patterns[i:]` must fit `nodes[j:]`, or with `is_root` a run from there on."""

    patterns: Nodes
    i: int
    nodes: Nodes
    j: int
    chain: Node | None = None
    is_root: bool = False
    least: int = 0
    """The fewest nodes that a hole at `i` may still take."""
    loose: Nodes = ()
    """Keyword arguments to find anywhere, first."""


class _Taken(NamedTuple):
    """`nodes[start:end]`, taken by a hole or else spelled out."""

    nodes: Nodes
    start: int
    end: int
    hole: Node | None
    chain: Node | None

    def value(self) -> Nodes:
        nodes = self.nodes[self.start : self.end]
        if self.chain and self.hole and kind(self.hole) == "Hole" and len(nodes) > 1:
            return (changed(self.chain, operands=nodes),)
        return nodes


_REORDERED = _Taken((), 0, 0, None, None)
# Linked lists, so that every alternative shares what came before it.
_Goals = tuple[_Goal, "_Goals"] | None
_Trail = tuple[_Taken, "_Trail"] | None
_State = tuple[_Goals, dict[str, _Taken], _Trail]


class Matcher:
    def __init__(self) -> None:
        self._steps_left = 500_000

    def match(self, patterns: Nodes, nodes: Nodes, start: int, parent: Node, slot: str) -> Match | None:
        """The first way in which the patterns fit a run of a slot's nodes from `start` on."""
        self._steps_left += 50
        root = _Goal(patterns, 0, nodes, start, parent if slot == "operands" else None, is_root=True)
        goals = [root]
        if slot == "arguments" and len(patterns) > 1:
            goals += _in_any_order(root)
        stack: list[_State] = [((goal, None), {}, None) for goal in reversed(goals)]
        while stack:
            pending, holes, trail = stack.pop()
            if pending is None:
                found = _collected(nodes, start, holes, trail)
                if found.nodes and found.nodes[0] is nodes[start]:
                    return found
                continue
            self._spend(1)
            stack += reversed(list(self._step(pending[0], pending[1], holes, trail)))
        return None

    def _spend(self, steps: int) -> None:
        self._steps_left -= steps
        if self._steps_left < 0:
            raise RefusalError(
                "the pattern can be tried against this code in too many ways",
                "Use fewer `$$$` holes in one list, or narrow the edit with `in`.",
            )

    def _step(self, goal: _Goal, rest: _Goals, holes: dict[str, _Taken], trail: _Trail) -> Iterator[_State]:
        patterns, i, nodes, j = goal[:4]
        if goal.loose:
            for k, node in enumerate(nodes):
                if k >= j and kind(node) == kind(goal.loose[0]) and _may_be_named(goal.loose[0], node):
                    self._spend(len(nodes) // 50)
                    others = goal._replace(nodes=nodes[:k] + nodes[k + 1 :], loose=goal.loose[1:])
                    yield (_Goal(goal.loose[:1], 0, (node,), 0), (others, rest)), holes, (_REORDERED, trail)
        elif i == len(patterns):
            if goal.is_root or j == len(nodes):
                yield rest, holes, trail
        elif kind(patterns[i]) in ("Hole", "Run"):
            yield from self._hole(goal, rest, holes, trail)
        elif j < len(nodes):
            after = (_Goal(patterns, i + 1, nodes, j + 1, goal.chain, goal.is_root), rest)
            for goals in _goals_within(patterns[i], nodes[j], after):
                yield goals, holes, (_Taken(nodes, j, j + 1, None, None), trail)

    def _hole(self, goal: _Goal, rest: _Goals, holes: dict[str, _Taken], trail: _Trail) -> Iterator[_State]:
        patterns, i, nodes, j = goal[:4]
        hole, is_last = patterns[i], i == len(patterns) - 1
        # `$X` may take several operands of a chain, or it would not find what it wrote there.
        stretches = kind(hole) == "Run" or (goal.chain is not None and not goal.is_root)
        size = max(goal.least, int(kind(hole) == "Hole"), len(nodes) - j if stretches and is_last else 0)
        if j + size > len(nodes) or (kind(hole) == "Hole" and not is_expression(nodes[j])):
            return
        taken, name = _Taken(nodes, j, j + size, hole, goal.chain), str(label(hole))
        after = (_Goal(patterns, i + 1, nodes, j + size, goal.chain, goal.is_root), rest)
        if name == "_":
            yield after, holes, (taken, trail)
        elif name not in holes:
            yield after, holes | {name: taken}, (taken, trail)
        else:
            self._spend(size // 10)
            if same(holes[name].value(), taken.value(), any_keyword_order=True):
                yield after, holes, (taken, trail)
        if stretches and not is_last:
            yield (goal._replace(least=size + 1), rest), holes, trail


def _goals_within(pattern: Node, node: Node, after: _Goals) -> Iterator[_Goals]:
    if kind(pattern) == "Braces" and kind(node) in ("Set", "Dict", "Braces"):
        yield _Goal(slots(pattern)["elements"], 0, tuple(children(node)), 0), after
        return
    if (
        kind(pattern) != kind(node)
        or label(pattern) != label(node)
        or slots(pattern).keys() != slots(node).keys()
    ):
        return
    orders: list[_Goals] = [after]
    for slot, patterns in reversed(slots(pattern).items()):
        goal = _Goal(patterns, 0, slots(node)[slot], 0, node if slot == "operands" else None)
        ways = [goal]
        if slot in ("arguments", "parameters") and len(goal.nodes) > 1:
            ways += _in_any_order(goal)
            ways += _with_tail_in_run(ways[-1])
        if patterns or goal.nodes:
            orders = [(way, order) for way in ways for order in orders]
    yield from orders


def _in_any_order(goal: _Goal) -> list[_Goal]:
    loose = tuple(pattern for pattern in goal.patterns if kind(pattern) in _KEYWORDS)
    placed = tuple(pattern for pattern in goal.patterns if kind(pattern) not in _KEYWORDS)
    return [goal._replace(patterns=placed, loose=loose)] if loose else []


def _with_tail_in_run(goal: _Goal) -> list[_Goal]:
    """In `$$$A, x` the hole also takes what Python wants after `x`: keyword arguments, or `**kwargs`."""
    kinds = [kind(pattern) for pattern in reversed(goal.patterns)]
    after = kinds.index("Run") if "Run" in kinds else 0
    if not after or not is_trailing(goal.nodes[-1]) or is_trailing(goal.patterns[-1]):
        return []
    leading = tuple(node for node in goal.nodes if not is_trailing(node))
    trailing = tuple(filter(is_trailing, goal.nodes))
    return [goal._replace(nodes=leading[:-after] + trailing + leading[-after:])]


def is_trailing(item: Node) -> bool:
    return kind(item) in _KEYWORDS or (kind(item), label(item)) == ("Parameter", "**")


def _may_be_named(pattern: Node, node: Node) -> bool:
    names = slots(pattern).get("name", ())
    return not names or kind(names[0]) == "Hole" or label(names[0]) == label(slots(node)["name"][0])


def _collected(nodes: Nodes, start: int, holes: dict[str, _Taken], trail: _Trail) -> Match:
    literals: list[Node] = []
    taken: set[Node] = set()
    reordered = False
    while trail:
        step, trail = trail
        reordered |= step is _REORDERED
        taken.update(step.nodes[step.start : step.end])
        if step.hole is None and step is not _REORDERED:
            literals.append(step.nodes[step.start])
    # Only keyword arguments can lie apart from the rest of a run.
    reach = len(nodes) if kind(nodes[-1]) in _KEYWORDS else start + len(taken)
    covered = tuple(node for node in nodes[start:reach] if node in taken)
    return Match(
        covered, tuple(reversed(literals)), {name: step.value() for name, step in holes.items()}, reordered
    )


def is_instance(specific: Nodes, general: Nodes, parent: Node, slot: str) -> bool:
    """Whether all that fits one pattern fits the other."""
    found = Matcher().match(general, specific, 0, parent, slot)
    return found is not None and len(found.nodes) == len(specific)
