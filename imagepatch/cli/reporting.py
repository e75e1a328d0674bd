"""The one place that turns signals and exceptions into output and an exit code."""

import json
import os
import signal
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import pairwise, takewhile
from pathlib import Path
from types import FrameType
from typing import NoReturn, TypeVar

import msgspec
import typer

from imagepatch.cli.render.progress import shown_progress
from imagepatch.cli.render.summary import error_lines, summary
from imagepatch.cli.render.terminal import Line, write
from imagepatch.errors import ImagepatchError, Interrupted, SurroundingsError, UsageError
from imagepatch.formats import ErrorReport, ImagesReport, Report, write_junit
from imagepatch.support import Progress, check_file_writable

AnyReport = TypeVar("AnyReport", bound=Report | ImagesReport)
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def _interrupt(number: int, _frame: FrameType | None) -> None:
    # A second signal must not cut the clean-up short: CI runners send several.
    for each in _SIGNALS:
        signal.signal(each, signal.SIG_IGN)
    raise Interrupted(number)


@contextmanager
def reporting(
    report: AnyReport,
    as_json: bool,
    render: Callable[[AnyReport], Iterable[Line]],
    junit: Path | None = None,
    publishes: bool = False,
) -> Iterator[Progress]:
    """Run a command's work, then print its report, however the work ended, and exit with the right code."""
    for number in _SIGNALS:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _interrupt)
    ending = _Ending(report, publishes)
    try:
        with shown_progress() as progress:
            if junit:
                path, junit = junit, None
                check_file_writable(path)
                junit = path
            yield progress
    except (Exception, Interrupted) as error:
        ending.fail(error)
    for number in _SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    report.ok = ending.exit_code == 0
    if junit:
        try:
            write_junit(report, junit)
        except Exception as error:
            ending.fail(error)
    ending.finish(as_json, render(report))


@contextmanager
def summarised(
    as_json: bool, junit: Path | None = None, publishes: bool = False
) -> Iterator[tuple[Report, Progress]]:
    """For a command about one image or tree. One that `publishes` sets `image` when every name has moved."""
    report = Report()
    with reporting(report, as_json, summary, junit, publishes) as progress:
        yield report, progress


@contextmanager
def running(as_json: bool = False) -> Iterator[Progress]:
    """For a command that prints its own result, so that only a failure is reported."""
    report = Report()
    try:
        with reporting(report, False, summary) as progress:
            yield progress
    finally:
        if as_json and report.error:
            print_json(report)


def _explain(cause: BaseException) -> tuple[int, ErrorReport]:
    error = cause
    if isinstance(error, BrokenPipeError):
        error = SurroundingsError("the output was closed before it was complete")
    elif isinstance(error, OSError):
        place = f"{error.filename}: " if error.filename else ""
        error = SurroundingsError(
            f"{place}{error.strerror or error}", "Check the path, permissions and free space."
        )
    elif isinstance(error, MemoryError):
        error = SurroundingsError("out of memory", "Give imagepatch more, and run it again.")
    elif not isinstance(error, ImagepatchError | Interrupted):
        if os.environ.get("IMAGEPATCH_DEBUG"):
            traceback.print_exception(error)
        frame = traceback.extract_tb(error.__traceback__)[-1]
        error = SurroundingsError(
            f"imagepatch has a bug: {error!r} ({Path(frame.filename).name}:{frame.lineno})",
            "Please report it, with the traceback that IMAGEPATCH_DEBUG=1 prints.",
        )
    message = "\n".join([error.message, *getattr(cause, "__notes__", ())])
    return error.exit_code, ErrorReport(message, error.hint)


def print_json(value: object) -> None:
    # ASCII only, so that no terminal obeys it and no locale mangles it.
    print(json.dumps(msgspec.to_builtins(value), indent=2), flush=True)


class _Ending:
    """The first failure decides the exit code, unless the image is published: then nothing fails the run."""

    def __init__(self, report: Report | ImagesReport, publishes: bool = False) -> None:
        self.exit_code = 0
        self._report = report
        self._publishes = publishes
        self._later: list[Line] = []

    def fail(self, error: BaseException) -> None:
        report = self._report
        exit_code, explained = _explain(error)
        if self._publishes and isinstance(report, Report) and report.image:
            names = ", ".join(dict.fromkeys(report.image.pinned or report.image.references))
            self._later += [*error_lines(explained, "warning"), [f"The image is published: {names}"]]
        elif self.exit_code:
            self._later += error_lines(explained)
        else:
            self.exit_code, report.ok, report.error = exit_code, False, explained

    def finish(self, as_json: bool, lines: Iterable[Line]) -> None:
        try:
            if as_json:
                print_json(self._report)
            write(lines, sys.stderr if as_json else sys.stdout)
        except OSError as error:
            self.fail(error)
        with suppress(OSError):
            write(
                [*(error_lines(self._report.error) if self._report.error else ()), *self._later], sys.stderr
            )
        for stream in (sys.stdout, sys.stderr):
            try:
                stream.flush()
            except OSError:
                # Python would try the buffered output again as it exits, and then exit 120.
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if self.exit_code:
            sys.exit(self.exit_code)


def refuse_call(error: typer.TyperException, arguments: Sequence[str]) -> NoReturn:
    """A call that could not be parsed still gets its report under `--json` or `--format json`."""
    if not arguments:
        print(error.format_message(), file=sys.stderr)
    else:
        context = getattr(error, "ctx", None)
        hint = f"See `{context.command_path if context else 'imagepatch'} --help`."
        ending = _Ending(ImagesReport() if arguments[0] in ("plan", "audit", "rollout") else Report())
        ending.fail(UsageError(error.format_message().replace(": Value error, ", ": "), hint))
        ending.finish(_asks_for_json(arguments), ())
    sys.exit(UsageError.exit_code)


def _asks_for_json(arguments: Sequence[str]) -> bool:
    flags = list(takewhile(lambda word: word != "--", arguments))
    return "--json" in flags or "--format=json" in flags or ("--format", "json") in pairwise(flags)
