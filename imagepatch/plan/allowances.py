"""The safety net's findings, held against a recipe's `allow`."""

import json
from collections.abc import Sequence

from imagepatch.recipe import Allow
from imagepatch.rewrite import Finding

MAX_ENTRIES_SHOWN = 10


def not_allowed(findings: Sequence[Finding], entries: Sequence[Allow], file: str = "") -> Finding | None:
    """The others as one, with the entries that would cover them."""
    left = [each for each in findings if not each.key or each.key not in {one.finding for one in entries}]
    if not left:
        return None
    lines = [left[0].hint]
    if keys := [each.key for each in left if each.key][:MAX_ENTRIES_SHOWN]:
        lines += ["If the code does work like this, add to the recipe:", "allow:"]
        for key in keys:
            place = [f"    file: {_quoted(file)}"] if file else []
            lines += [f"  - finding: {_quoted(key)}", *place, '    reason: ""']
        lines.append("Say in `reason` why it is safe.")
    message = "; ".join(dict.fromkeys(each.message for each in left))
    return Finding(message, "\n".join(lines), tuple(one for each in left for one in each.excerpts))


def stale(findings: Sequence[Finding], entries: Sequence[Allow]) -> Finding | None:
    for entry in entries:
        if entry.finding not in {each.key for each in findings}:
            message = f"`allow` names `{entry.finding}`, which the safety net does not find in {entry.file}"
            return Finding(message, f"The entry at {entry.origin.at()} is stale: remove it.")
    return None


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
