"""`text` edits that turn one file's bytes into another's."""

from imagepatch.formats import Outcome
from imagepatch.rewrite import EditError, ReplaceText, differences, replace_text, split_lines

MOST_EDITS = 50
_CONTEXT = [(0, 0), (1, 0), (0, 1), (1, 1), (2, 0), (0, 2), (2, 2), (4, 0), (0, 4), (4, 4), (10, 10)]


def derive_text_edits(before: bytes, after: bytes) -> list[ReplaceText] | None:
    """Each changed run of lines, with the fewest neighbours that single it out. None where that fails."""
    lines, new_lines = split_lines(before), split_lines(after)
    changes = differences(lines, new_lines)
    if len(changes) > MOST_EDITS:
        return None
    edits = []
    for change in changes:
        # The lines above are the new file's by now.
        start, end = change.new_start, change.new_start + change.old_end - change.old_start
        changed = lines[:start] + new_lines[start : change.new_end] + lines[end:]
        for above, below in _CONTEXT:
            top = max(start - above, 0)
            edit = _edit(b"".join(lines[top : end + below]), b"".join(changed[top : change.new_end + below]))
            if edit and _is_exact(edit, b"".join(lines), b"".join(changed), after):
                edits.append(edit)
                lines = changed
                break
        else:
            return None
    return edits


def _edit(old: bytes, new: bytes) -> ReplaceText | None:
    try:
        old_text, new_text = (content.decode().replace("\r\n", "\n") for content in (old, new))
    except UnicodeDecodeError:
        return None
    if old_text.endswith("\n") and new_text.endswith("\n"):
        old_text, new_text = old_text[:-1], new_text[:-1]
    if "\n" not in old_text + new_text:
        while old_text[:1].isspace() and old_text[:1] == new_text[:1]:
            old_text, new_text = old_text[1:], new_text[1:]
    return ReplaceText(old_text, new_text) if old_text.strip() and "\0" not in old_text + new_text else None


def _is_exact(edit: ReplaceText, source: bytes, wanted: bytes, finished: bytes) -> bool:
    try:
        if replace_text(edit, source, "").source != wanted:
            return False
    except EditError:
        return False
    return replace_text(edit, finished, "").outcome is Outcome.PRESENT
