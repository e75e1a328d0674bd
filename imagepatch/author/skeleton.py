"""From a traceback to the start of a recipe: the library frames, and an edit to fill in."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass

from imagepatch.author.draft import Draft, Heading, keys_of
from imagepatch.author.infer import snippets
from imagepatch.author.infer.candidates import places_to_look
from imagepatch.author.logs import Frame, Traceback
from imagepatch.errors import CheckError
from imagepatch.python_env import SITE_FOLDER_NAMES, Environment, Found, find_named
from imagepatch.rewrite import (
    LINE_SLOTS,
    Assertion,
    EditError,
    Node,
    RefusalError,
    Replace,
    check_assertion,
    deep_code,
    defines,
    header,
    kind,
    lines_of,
    read,
    slots,
)

MOST_TRACEBACKS = 8
# An error that surfaces in these is nearly always their caller's.
_FOUNDATIONS = ("torch/", "numpy/", "triton/", "PIL/")


@dataclass(frozen=True)
class LibraryFrame:
    file: str
    place: Found
    frame: Frame
    ancestors: list[Node]
    """From the module down to the frame's statement or header. Empty where this file lacks that code."""

    def __str__(self) -> str:
        names = ".".join(filter(None, map(defines, self.ancestors))) or self.frame.function
        lines = [f"  {self.file}:{self.frame.line}" + (f" in {names}" if names else "")]
        if not self.ancestors:
            lines[0] += "  (the image has other code there)"
        return "\n".join(lines + [f"      {self.frame.code}"] * bool(self.frame.code))


def skeleton(
    tracebacks: list[Traceback], heading: Heading, environment: Environment, file: str | None = None
) -> Draft:
    """`file` picks the frame: the innermost one there."""
    listed = []
    for traceback in tracebacks:
        distinct = {(frame.path, frame.line): frame for frame in traceback.frames}.values()
        if frames := [found for frame in distinct if (found := _library_frame(frame, environment))]:
            listed.append((traceback, frames))
        if len(listed) == MOST_TRACEBACKS:
            break
    usable = [[frame for frame in frames if frame.ancestors] for _, frames in listed]
    if not any(usable):
        last = tracebacks[0].frames[-1]
        problem = "matches the code in" if listed else "is in a library of"
        hint = "Check that the log comes from this image. Where it has several interpreters, pass --python."
        raise CheckError(
            f"no frame {problem} this image; the traceback ends at {last.path}:{last.line}", hint
        )
    if file:
        place = environment.locate(file)
        path = place.path if isinstance(place, Found) else None
        names = dict.fromkeys(each.file for frames in usable for each in frames)
        usable = [[each for each in frames if each.place.path == path] for frames in usable]
        if not any(usable):
            hint = f"Give --file one of these: {', '.join(names)}."
            raise CheckError(f"no frame of the log is in this image's {file}", hint)
    frames = next(filter(None, usable))
    suspect = next((each for each in reversed(frames) if not each.file.startswith(_FOUNDATIONS)), frames[-1])

    draft = Draft(heading, suspect.file)
    draft.require(suspect.place.distribution)
    draft.edits.append(keys_of(suspect.file, _edit_to_fill_in(suspect, environment)))
    for traceback, frames in listed:
        draft.notes += [traceback.exception[:300] or "A traceback", "Library frames, innermost last:"]
        draft.notes += [*map(str, frames), ""]
    draft.notes.append(
        "To do: put the fix in `with`; until then the recipe is refused.\n"
        "The fault may lie further up, as with a deliberate `raise`: --file FILE picks another frame.\n"
        "Or change the file that `imagepatch cat` prints, and give it to `imagepatch new --edited`."
    )
    return draft


def _library_frame(frame: Frame, environment: Environment) -> LibraryFrame | None:
    found: dict[str, LibraryFrame] = {}
    for file in _possible_names(frame.path, environment):
        place = environment.locate(file)
        if isinstance(place, Found) and not _is_standard_library(place):
            ancestors = _ancestors(environment.files.read(place.path), frame)
            found.setdefault(place.path, LibraryFrame(file, place, frame, ancestors))
    fitting = [each for each in found.values() if each.ancestors] or list(found.values())
    return fitting[0] if len(fitting) == 1 else None


def _is_standard_library(place: Found) -> bool:
    return "/lib/python" in place.path and not any(f"/{site}/" in place.path for site in SITE_FOLDER_NAMES)


def _possible_names(path: str, environment: Environment) -> Iterator[str]:
    """The files that a logged path may mean. It may be cut short, or come from another installation."""
    parts = path.split("/")
    cut = max((index + 1 for index, part in enumerate(parts) if _ends_prefix(part)), default=0)
    tails = ["/".join(parts[index:]) for index in range(cut, len(parts)) if parts[index]]
    if isinstance(place := environment.locate(path), Found):
        yield _import_name(place) or path
        return
    # Without its folders, a full path's last part would match any module of that name.
    for tail in tails if cut else tails[:-1]:
        if isinstance(environment.locate(tail), Found):
            yield tail
            return
    if tails and (cut or not path.startswith("/")):
        for match in find_named(environment.files, posixpath.basename(path)):
            place = environment.locate(match)
            if match.endswith(f"/{tails[0]}") and isinstance(place, Found) and (name := _import_name(place)):
                yield name


def _import_name(place: Found) -> str | None:
    ending = "/__init__.py" if place.path.endswith("/__init__.py") else ".py"
    return place.module and place.module.replace(".", "/") + ending


def _ends_prefix(part: str) -> bool:
    return part in SITE_FOLDER_NAMES or "..." in part or "…" in part or part.startswith(("<", "~", "$"))


def _ancestors(content: bytes, frame: Frame) -> list[Node]:
    try:
        tree = read(content).tree
    except (SyntaxError, RefusalError):
        return []
    lines = [line.strip() for line in content.decode(errors="replace").split("\n")]
    # The log may come from a release where the code lay some lines away.
    numbers = [number for number, line in enumerate(lines, 1) if line == frame.code] if frame.code else []
    is_decorated = frame.code[:1].isdigit() or frame.code.startswith(("❱", "-"))
    there = lines[frame.line - 1] if 0 < frame.line <= len(lines) else ""
    # The log may have cut the code short, or joined the next line to it.
    fits = frame.code.rstrip(".…") in there or frame.code.startswith(f"{there} ")
    if not numbers and there and (is_decorated or fits):
        numbers = [frame.line]
    for number in sorted(numbers, key=lambda number: abs(number - frame.line)):
        ancestors = _down_to(tree, number)
        function = (frame.function or "<").rpartition(".")[2]
        if ancestors and (function.startswith("<") or function in (defines(node) for node in ancestors)):
            return ancestors
    return []


def _down_to(tree: Node, number: int) -> list[Node]:
    ancestors = [tree]
    while True:
        children = (
            child for slot, nodes in slots(ancestors[-1]).items() if slot in LINE_SLOTS for child in nodes
        )
        child = next((c for c in children if lines_of((c,))[0] <= number <= lines_of((c,))[1]), None)
        if child is None:
            return ancestors if len(ancestors) > 1 and kind(ancestors[-1]) != "Compound" else []
        ancestors.append(child)


def _edit_to_fill_in(suspect: LibraryFrame, environment: Environment) -> Replace:
    *around, node = suspect.ancestors
    content = environment.files.read(suspect.place.path)
    with deep_code():
        code = snippets.pattern((header(node) if kind(node) == "Clause" else node,), "body")
        wheres = [where for _, where in places_to_look(around)]
    for where in wheres:
        try:
            if check_assertion(Assertion(code, where=where, count=1), content, suspect.place.path) is None:
                return Replace(code, code, where)
        except EditError:
            continue
    return Replace(code, code, wheres[0])
