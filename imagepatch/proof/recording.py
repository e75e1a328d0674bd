"""Whether each edit's code runs during the proofs. A runner puts `files` into a container, and reads LOG."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from imagepatch.formats import EditReport
from imagepatch.proof.calls import call_of, source_of
from imagepatch.support import sha256

LOG = "/.imagepatch-ran"
_COMPILED = "it is compiled code, which does not run in the interpreter"
_UNSEEN = "the file was also loaded in a way that cannot be recorded"
_NOT_LOADED = "a proof's Python ran without the recorder"


@dataclass
class WatchedEdit:
    """An edit to Python code. Its verdict goes into `report`."""

    report: EditReport
    finished: bytes
    versions: list[tuple[bytes, bytes]]
    """The file before and after each change that the edit made."""
    marks: list[dict[str, Any]] = field(default_factory=list)
    changes_code: bool = True


class Recording:
    def __init__(self, edits: Sequence[WatchedEdit]) -> None:
        self.files: dict[str, bytes] = {LOG: b""}
        """To be in place, open to every user, before the container starts."""
        self._edits = edits
        self._watched: dict[str, dict[str, Any]] = {}
        self._numbers: dict[tuple[str, str], int] = {}
        self._logs: list[set[str]] = []

    def survey_call(self, mounts: list[str]) -> dict[str, Any]:
        """To be made in the patched image. `prepare` takes its answer."""
        edits = [
            (edit.report.file, [[each.decode("latin-1") for each in pair] for pair in edit.versions])
            for edit in self._edits
        ]
        return call_of("changed_code.survey", edits=edits, mounts=mounts)

    def prepare(self, survey: dict[str, Any]) -> None:
        for edit, marks in zip(self._edits, survey["marks"], strict=True):
            if isinstance(marks, str) or not marks:
                edit.report.ran_detail = marks or "it changes only comments, docstrings or layout"
                edit.changes_code = bool(marks)
                continue
            edit.marks, path, source = marks, edit.report.file, edit.finished
            facts = {"number": len(self._watched), "size": len(source), "sha256": sha256(source), "marks": {}}
            places = self._watched.setdefault(path, facts)["marks"]
            for mark in marks:
                mark["number"] = self._numbers.setdefault((path, mark["place"]), len(self._numbers))
                # Numba compiles bytecode, and would refuse the call. Other compilers read the source.
                if not (mark["is_compiled"] and b"numba" in source):
                    places[mark["place"]] = mark["number"]
        recorder = f"{source_of('recorder')}\nstart({LOG!r}, {self._watched!a})\n"
        for site in survey["sites"]:
            self.files[f"{site}/_imagepatch_recorder.py"] = recorder.encode()
            # The name sorts first, and another .pth may import patched code.
            self.files[f"{site}/!imagepatch.pth"] = b"import _imagepatch_recorder\n"

    def add(self, log: bytes) -> None:
        """LOG as one container left it; empty if it could not be placed or read."""
        self._logs.append(set(log.decode("latin-1").split("\n")))

    def conclude(self) -> None:
        notes = set[str]().union(*self._logs)
        is_partial = "unseen process" in notes or not all("loaded" in log for log in self._logs)
        for edit in (edit for edit in self._edits if edit.marks and self._logs):
            report = edit.report
            missed = [mark for mark in edit.marks if f"ran {mark['number']}" not in notes]
            plain = [m for m in missed if not m["is_compiled"] and f"compiled {m['number']}" not in notes]
            if not missed:
                report.ran, report.ran_detail = True, ""
            elif is_partial:
                report.ran_detail = _NOT_LOADED
            elif f"unseen {self._watched[report.file]['number']}" in notes:
                report.ran_detail = _UNSEEN
            elif not plain:
                report.ran_detail = _COMPILED
            else:
                report.ran, report.lines_not_run = False, sorted({mark["line"] for mark in plain})
                lines = ", ".join(map(str, report.lines_not_run))
                report.ran_detail = f"line{'s' * (len(report.lines_not_run) > 1)} {lines} never ran"
