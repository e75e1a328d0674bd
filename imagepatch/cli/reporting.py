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
from imagepatch.support import Progress

AnyReport = TypeVar("AnyReport", bound=Report | ImagesReport)
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if hasattr(signal, "SIGHUP") else (signal.SIGINT,)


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
) -> Iterator[Progress]:
    """Run a command's work, then print its report, however the work ended, and exit with the right code."""
    for number in _SIGNALS:
        if number != getattr(signal, "SIGHUP", None) or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _interrupt)
    exit_code = 0
    try:
        with shown_progress() as progress:
            yield progress
    except (Exception, Interrupted) as error:
        exit_code, report.error = _explain(error)
    for number in _SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    report.ok = exit_code == 0
    if junit and isinstance(report, Report):
        exit_code = _write_junit(report, junit) or exit_code
    _finish(report, as_json, render(report), exit_code)


@contextmanager
def summarised(as_json: bool, junit: Path | None = None) -> Iterator[tuple[Report, Progress]]:
    """For a command about one image or tree."""
    report = Report()
    with reporting(report, as_json, summary, junit) as progress:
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


def _explain(error: BaseException) -> tuple[int, ErrorReport]:
    if isinstance(error, Interrupted):
        return error.exit_code, ErrorReport(error.message, error.hint)
    if isinstance(error, BrokenPipeError):
        error = SurroundingsError("the output was closed before it was complete")
    elif isinstance(error, OSError):
        place = f"{error.filename}: " if error.filename else ""
        error = SurroundingsError(
            f"{place}{error.strerror or error}", "Check the path, permissions and free space."
        )
    elif isinstance(error, MemoryError):
        error = SurroundingsError("out of memory", "Give imagepatch more, and run it again.")
    elif not isinstance(error, ImagepatchError):
        if os.environ.get("IMAGEPATCH_DEBUG"):
            traceback.print_exception(error)
        frame = traceback.extract_tb(error.__traceback__)[-1]
        error = SurroundingsError(
            f"imagepatch has a bug: {error!r} ({Path(frame.filename).name}:{frame.lineno})",
            "Please report it, with the traceback that IMAGEPATCH_DEBUG=1 prints.",
        )
    return error.exit_code, ErrorReport(error.message, error.hint)


def _write_junit(report: Report, path: Path) -> int:
    try:
        write_junit(report, path)
    except (ImagepatchError, OSError) as error:
        if report.ok:
            report.ok = False
            exit_code, report.error = _explain(error)
            return exit_code
        write(error_lines(_explain(error)[1]), sys.stderr)
    return 0


def print_json(value: object) -> None:
    # ASCII only, so that no terminal obeys it and no locale mangles it.
    print(json.dumps(msgspec.to_builtins(value), indent=2), flush=True)


def _finish(report: Report | ImagesReport, as_json: bool, lines: Iterable[Line], exit_code: int) -> None:
    try:
        if as_json:
            print_json(report)
        write(lines, sys.stderr if as_json else sys.stdout)
    except OSError as error:
        # Python would try the buffered output again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not exit_code:
            exit_code, report.error = _explain(error)
    if report.error:
        with suppress(OSError):
            write(error_lines(report.error), sys.stderr)
    if exit_code:
        sys.exit(exit_code)


def refuse_call(error: typer.TyperException, arguments: Sequence[str]) -> NoReturn:
    """A call that could not be parsed still gets its report under `--json` or `--format json`."""
    if not arguments:
        print(error.format_message(), file=sys.stderr)
    else:
        context = getattr(error, "ctx", None)
        hint = f"See `{context.command_path if context else 'imagepatch'} --help`."
        report = ImagesReport() if arguments[0] in ("plan", "audit") else Report()
        report.error = ErrorReport(error.format_message().replace(": Value error, ", ": "), hint)
        _finish(report, _asks_for_json(arguments), (), UsageError.exit_code)
    sys.exit(UsageError.exit_code)


def _asks_for_json(arguments: Sequence[str]) -> bool:
    flags = list(takewhile(lambda word: word != "--", arguments))
    return "--json" in flags or "--format=json" in flags or ("--format", "json") in pairwise(flags)
