"""A file's text once the placed changes are made, with or without conflict markers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from imagepatch.formats import Carried
from imagepatch.rewrite.merge.moves import Version
from imagepatch.rewrite.merge.placing import Placed


class Labels(NamedTuple):
    upstream: str
    fix: str


def marked(upstream: str, fix: str, labels: Labels) -> str:
    return f"<<<<<<< {labels.upstream}\n{upstream}=======\n{fix}>>>>>>> {labels.fix}\n"


def without_overlaps(changes: Sequence[Placed]) -> list[Placed]:
    """In the file's order. Changes that meet in one stretch become one conflict."""
    edits: list[Placed] = []
    members: list[Placed] = []
    wanted = [each for each in changes if each.verdict is not Carried.UPSTREAM]
    conflicts = [each for each in wanted if each.verdict is Carried.CONFLICT]
    for each in sorted(wanted, key=lambda each: (each.start, each.start < each.end, -each.end)):
        # An insertion at the edge of a conflict belongs to it when the fix's side has it.
        if each not in conflicts and any(_is_part_of(each, other) for other in conflicts):
            each.verdict, each.detail = Carried.CONFLICT, "it is part of the conflict beside it"
            each.is_absorbed = True
        if each.is_absorbed:
            continue
        last = edits[-1] if edits else None
        is_repeat = last and (last.start, last.end, last.text) == (each.start, each.end, each.text)
        if not last or not (each.start < last.end or (is_repeat and each in conflicts)):
            edits.append(each)
            members = [each]
        elif last.is_cosmetic:
            edits[-1], members = each, [each]
        elif not each.is_cosmetic:
            members.append(each)
            for member in (one for one in members if one.verdict is not Carried.CONFLICT):
                member.verdict, member.detail = Carried.CONFLICT, "it is part of the conflict around it"
            text = last.text + each.text * (each.text.strip() not in last.text)
            edits[-1] = replace(last, verdict=Carried.CONFLICT, end=max(last.end, each.end), text=text)
    return edits


def _is_part_of(change: Placed, conflict: Placed) -> bool:
    is_within = conflict.start <= change.start <= change.end <= conflict.end
    return is_within and change.start == change.end and change.text in conflict.text


def assembled(target: Version, edits: Sequence[Placed], labels: Labels | None = None) -> str:
    """Without `labels`, a conflict keeps upstream's side."""
    pieces, copied = [], 0
    for each in edits:
        text = each.text
        if each.verdict is Carried.CONFLICT:
            upstream = target.text[each.start : each.end]
            text = marked(upstream, text, labels) if labels else upstream
        pieces += [target.text[copied : each.start], text]
        copied = each.end
    return "".join(pieces) + target.text[copied:]
