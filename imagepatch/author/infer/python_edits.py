"""Structural edits that turn one Python file's tree into another's.

The first difference is closed, then the next, until none is left. The engine itself judges each candidate.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, is_dataclass, replace
from typing import Any

from imagepatch.author.infer.alignment import Aligner, Gap, closed
from imagepatch.author.infer.candidates import Candidate, candidates
from imagepatch.formats import Outcome
from imagepatch.rewrite import (
    AddImport,
    Delete,
    Document,
    EditError,
    Nodes,
    RefusalError,
    StructuralEdit,
    apply_edit,
    check_edit,
    deep_code,
    defines,
    differences,
    find,
    find_work,
    kind,
    lines_of,
    named,
    read,
    read_pattern,
    remembered,
    same,
    sought,
)

MOST_EDITS = 200
_UNRECOGNISABLE_COST = 600
"""How much longer an edit may be for the sake of being `present` on a second run."""


class NotStructuralError(Exception):
    """Why structural edits cannot make the change."""


@dataclass
class Derivation:
    edits: list[StructuralEdit] = field(default_factory=list)
    lines_used: set[int] = field(default_factory=set)
    """The old file's lines that the edits' patterns spell out, counted from 1."""
    lines_gained: int = 0


@remembered
def derive_edits(before: bytes, after: bytes, path: str) -> Derivation:
    try:
        return _Deriver(read(before), read(after), path).run()
    except SyntaxError as error:
        raise NotStructuralError(f"it does not parse ({error.msg})") from error
    except RefusalError as refusal:
        raise NotStructuralError(refusal.finding.message) from refusal


class _Deriver:
    def __init__(self, before: Document, after: Document, path: str) -> None:
        self.current, self.target, self.path = before, after, path
        self.aligner = Aligner()
        self.old_numbers = list(range(1, len(before.content.splitlines()) + 2))
        """For each current line, its number in the old file; 0 for a new one."""

    def run(self) -> Derivation:
        derivation = Derivation()
        while True:
            with deep_code():
                gaps = self.aligner.first_difference(self.current.tree, self.target.tree)
                if not gaps:
                    return derivation
                options = candidates([*gaps[:-1], _one_definition(gaps[-1])], self.aligner)
            if len(derivation.edits) == MOST_EDITS:
                raise NotStructuralError(f"it would take more than {MOST_EDITS} edits")
            edit, result = self._best(options, gaps)
            derivation.edits.append(edit)
            with deep_code():
                derivation.lines_used |= {self.old_numbers[line - 1] for line in self._lines_used(edit)}
            derivation.lines_gained += len(result.source.lines) - len(self.current.source.lines)
            self._advance(result)

    def _best(self, options: Iterator[Candidate], gaps: list[Gap]) -> tuple[StructuralEdit, Document]:
        second_best: tuple[int, StructuralEdit, Document] | None = None
        tried = set()
        while True:
            with deep_code():
                option = next(options, None)
            if option is None:
                break
            cost, edit, path = option.cost, as_written(option.edit), option.path
            if second_best and cost > second_best[0] + _UNRECOGNISABLE_COST:
                break
            if edit in tried:
                continue
            tried.add(edit)
            done = self._places_done(edit)
            is_sound = done == 1 or (done == 0 and isinstance(edit, Delete))
            if done is not None and (is_sound or not second_best) and (result := self._result(edit, path)):
                if is_sound:
                    return edit, result
                second_best = cost, edit, result
        if second_best:
            return second_best[1:]
        line = lines_of(gaps[-1].new or (gaps[-1].new_parent,))[0]
        raise NotStructuralError(f"no pattern singles out the change at line {line} of the edited file")

    def _places_done(self, edit: StructuralEdit) -> int | None:
        """What a second run finds done. None unless the edit has one place now, and none in the end."""
        try:
            check_edit(edit)
            with deep_code():
                if len(find_work(edit, self.current.tree).todo) != 1:
                    return None
                at_last = find_work(edit, self.target.tree)
        except (EditError, RefusalError):
            return None
        return None if at_last.todo else len(at_last.done)

    def _result(self, edit: StructuralEdit, path: list[Gap]) -> Document | None:
        result = apply_edit(edit, self.current.content, self.path)
        if result.outcome is not Outcome.APPLIED:
            return None
        document = read(result.source)
        with deep_code():
            return document if same([document.tree], [closed(path)]) else None

    def _lines_used(self, edit: StructuralEdit) -> set[int]:
        if isinstance(edit, AddImport):
            return set()
        tree = self.current.tree
        scopes = named(tree, edit.where.scope)
        nodes = [scope for scope in scopes if scope is not tree]
        regions: list[Nodes] = [(scope,) for scope in scopes]
        for pattern in (edit.where.inside and read_pattern("inside", edit.where.inside), sought(edit)):
            if pattern:
                places = find(pattern, tree, regions)
                nodes += [node for place in places for node in (*place.match.nodes, *place.match.literals)]
                regions = [place.match.nodes for place in places]
        return {lines_of((node,))[0] for node in nodes}

    def _advance(self, result: Document) -> None:
        for change in reversed(differences(self.current.content.splitlines(), result.content.splitlines())):
            # A changed line goes on standing for the one that it was.
            count = change.new_end - change.new_start
            numbers = self.old_numbers[change.old_start : change.old_end] + [0] * count
            self.old_numbers[change.old_start : change.old_end] = numbers[:count]
        self.current = result


def as_written(edit: Any) -> Any:
    """To code a last line break means nothing, and with one a block of YAML is a plain `|`."""
    if is_dataclass(edit):
        return replace(edit, **{name: as_written(value) for name, value in vars(edit).items()})  # type: ignore[type-var]
    return f"{edit}\n" if isinstance(edit, str) and "\n" in edit else edit


def _one_definition(gap: Gap) -> Gap:
    """Definitions go one by one, each by its header, rather than spelled out in one long pattern."""
    if len(gap.old) + len(gap.new) == 1 or kind(gap.old_parent) not in ("Module", "Clause"):
        return gap
    names = [defines(node) for node in gap.old]
    if not any(names) or (names[0] and names[0] in (defines(node) for node in gap.new)):
        return gap
    # An emptied block would gain a `pass`, so what is new comes first.
    if gap.new:
        return replace(gap, old_end=gap.start)
    count = 1 if names[0] else next(index for index, name in enumerate(names) if name)
    return replace(gap, old_end=gap.start + count)
