"""What the files should come to, from an edited copy or a diff."""

import codecs
import glob
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum

from imagepatch.errors import CheckError, UsageError
from imagepatch.plan import describe, edit_report, why_compiled, why_not_found
from imagepatch.python_env import COMMON_NAME, Distribution, Environment, Found, Missing, is_folder
from imagepatch.rewrite import FileDiff, apply_hunks, parse_diff

MOST_STRIP = 12
_LEAVE_OUT = "If the fix works without that file, choose the others with --only GLOB."


class _Fit(IntEnum):
    """What the image has of a diff's path."""

    NOTHING = 0
    LOOSE_FILE = 1
    PACKAGE = 2
    FILE = 3


@dataclass(frozen=True)
class WantedFile:
    """A content of None is no file."""

    file: str
    path: str
    before: bytes | None
    after: bytes | None
    distribution: Distribution | None = None
    needs_diff: bool = False
    """It is deleted, moved or made executable, which only the user's own diff can say."""
    is_exact: bool = False
    """It is in use as it is: even its comments count, and what the safety net finds in it is allowed."""
    mode: int | None = None


@dataclass
class WantedFiles:
    files: list[WantedFile] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    diff: bytes = b""
    strip: int = 1

    @property
    def only_by_diff(self) -> list[str]:
        """The `only` globs for the files that need the user's diff."""
        return [glob.escape(target.file) for target in self.files if target.needs_diff]


def from_edited(environment: Environment, file: str, content: bytes) -> WantedFiles:
    """The file must exist: a misspelt name would otherwise give a recipe that fixes nothing."""
    target = wanted_file(environment, file, content)
    assert target.before is not None
    return WantedFiles([replace(target, after=as_the_image_saves_it(target.before, content))])


def as_the_image_saves_it(before: bytes, edited: bytes) -> bytes:
    """Without the BOM and the CRLF that an editor added, unless they are the whole change."""
    plain = edited if before.startswith(codecs.BOM_UTF8) else edited.removeprefix(codecs.BOM_UTF8)
    if b"\n" in before and b"\r" not in before and plain.count(b"\n") == plain.count(b"\r\n"):
        plain = plain.replace(b"\r\n", b"\n")
    return edited if b"\0" in before or plain == before else plain


def from_diff(
    environment: Environment,
    content: bytes,
    source: str,
    strip: int | None,
    only: Sequence[str],
    file: str | None,
) -> WantedFiles:
    """`file` names the one file that the diff is for, whatever the diff calls it."""
    if file:
        diff, *others = parse_diff(content, 0)
        if others or not diff.hunks or not diff.new_path:
            raise UsageError("with --file, the diff must change the lines of one file", "Leave out --file.")
        return WantedFiles([_patched(environment, diff, file, file, source)])
    if strip is None:
        strips = (1, 0, *range(2, MOST_STRIP))
        strip = max(strips, key=lambda each: _fits_at(environment, content, each))
    wanted = WantedFiles(diff=content, strip=strip)
    diffs = parse_diff(content, strip)
    for pattern in only:
        if not any(diff.is_selected_by(pattern) for diff in diffs):
            hint = f"Globs see paths such as {', '.join(diff.path for diff in diffs[:5])}."
            raise UsageError(f"--only {pattern} selects no file of {source}", hint)
    left_out = []
    least = _Fit.PACKAGE if _fits(environment, diffs)[0] >= _Fit.PACKAGE else _Fit.LOOSE_FILE
    for diff in diffs:
        if only and not any(diff.is_selected_by(pattern) for pattern in only):
            continue
        if only or diff.is_compiled or _fit(environment, diff) >= least:
            wanted.files += _files_of(environment, diff, source)
        else:
            left_out.append(diff.path)
    if not wanted.files:
        hint = "Check the image. Set --strip, or for a diff of one file name that with --file."
        raise CheckError(f"the image has none of the files of {source}: {', '.join(left_out[:5])}", hint)
    wanted.notes += (f"Left out, as it is in no package of the image: {path}" for path in left_out)
    return wanted


def _fits_at(environment: Environment, content: bytes, strip: int) -> list[_Fit]:
    try:
        return _fits(environment, parse_diff(content, strip))
    except UsageError:  # with too much stripped, two files have one name
        return []


def _fits(environment: Environment, diffs: list[FileDiff]) -> list[_Fit]:
    """Best first, so that one file of a package outweighs any number of a checkout's tests."""
    return sorted((_fit(environment, diff) for diff in diffs), reverse=True)


def _fit(environment: Environment, diff: FileDiff) -> _Fit:
    name = diff.old_path or diff.path
    if "/" not in name and diff.obstacle:
        return _Fit.NOTHING
    place = environment.locate(name)
    if not isinstance(place, Missing):
        return _Fit.LOOSE_FILE if environment.is_loose(name) else _Fit.FILE
    top, _, rest = name.partition("/")
    if not (top and rest and place.new_path):
        return _Fit.NOTHING
    if not is_folder(environment.files, place.new_path.removesuffix(rest)):
        return _Fit.NOTHING
    # Python's own `test`, or the `tests` of some wheel, is not the folder that the diff means.
    return _Fit.LOOSE_FILE if COMMON_NAME.match(top) else _Fit.PACKAGE


def _files_of(environment: Environment, diff: FileDiff, source: str) -> list[WantedFile]:
    if reason := diff.refusal or why_compiled(diff, environment):
        raise UsageError(f"{source}: {reason}", _LEAVE_OUT)
    old, new = diff.old_path or diff.path, diff.path
    target = _patched(environment, diff, old, new, source)
    if old == new or diff.is_copy:
        return [target]
    return [wanted_file(environment, old, None, needs_diff=True), target]


def _patched(environment: Environment, diff: FileDiff, old: str, new: str, source: str) -> WantedFile:
    start = wanted_file(environment, old, None, may_be_new=diff.old_path is None)
    result = apply_hunks(diff, start.before or b"", start.path)
    if not result.outcome.ok:
        report = edit_report(start.path, result.outcome, result.finding)
        report.source = f"{source}:{diff.line}"
        raise CheckError(describe(report), f"Make the change in a copy from `imagepatch cat`. {_LEAVE_OUT}")
    changes_mode = diff.new_mode is not None and diff.new_mode != (diff.old_mode or 0o644)
    needs_diff = old != new or diff.new_path is None or changes_mode
    return wanted_file(
        environment, new, result.source if diff.new_path else None, may_be_new=True, needs_diff=needs_diff
    )


def wanted_file(
    environment: Environment,
    file: str,
    after: bytes | None,
    *,
    may_be_new: bool = False,
    needs_diff: bool = False,
) -> WantedFile:
    place = environment.locate(file)
    if isinstance(place, Found):
        before = environment.files.read(place.path)
        return WantedFile(file, place.path, before, after, place.distribution, needs_diff)
    if may_be_new and isinstance(place, Missing) and place.new_path:
        package = environment.locate(f"{file.partition('/')[0]}/__init__.py")
        distribution = package.distribution if isinstance(package, Found) else None
        return WantedFile(file, place.new_path, None, after, distribution, needs_diff)
    hint = "Check the path and the image. Where the image has several interpreters, name one with --python."
    finding = why_not_found(file, place, hint)
    raise CheckError(finding.message, finding.hint)
