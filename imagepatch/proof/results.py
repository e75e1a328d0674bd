"""The checks of a run. Each is entered as not-run before any starts, so no ending can show it as passed."""

import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from msgspec.structs import replace

from imagepatch.formats import Check, Result
from imagepatch.proof.container_log import ContainerLog
from imagepatch.proof.variables import Variables

KEPT_RUNS = 50
KEPT_BYTES = 1 << 30
_UNREACHED = "the run ended before it"

Draft = dict[int, dict[str, Any]]
"""Changes to the fields of checks, by index, that do not count yet."""
_draft: ContextVar[Draft | None] = ContextVar("draft", default=None)


class Results:
    def __init__(self, checks: list[Check], variables: Variables, cache_root: Path) -> None:
        self.checks = checks
        self.variables = variables
        self._first = len(checks)
        self._cached_logs = (cache_root / "logs").absolute()
        logs = Path(os.environ.get("IMAGEPATCH_LOGS") or self._cached_logs).absolute()
        self._log_folder = logs / f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{os.urandom(3).hex()}"

    def enter(
        self,
        kind: Literal["interpreter", "probe", "smoke"],
        recipe: str,
        name: str,
        left_out: str | None = None,
    ) -> "CheckResult":
        """`left_out` says why the check will not run."""
        check = Check(kind, recipe, name, Result.NOT_RUN, left_out or _UNREACHED)
        self.checks.append(check)
        return CheckResult(self, len(self.checks) - 1)

    def check(self, index: int) -> Check:
        return replace(self.checks[index], **(_draft.get() or {}).get(index, {}))

    def change(self, index: int, **fields: Any) -> None:
        if (draft := _draft.get()) is None:
            self.checks[index] = replace(self.checks[index], **fields)
        else:
            draft.setdefault(index, {}).update(fields)

    @contextmanager
    def drafting(self) -> Iterator[Draft]:
        """Only this thread sees its changes, until they are adopted."""
        draft: Draft = {}
        token = _draft.set(draft)
        try:
            yield draft
        finally:
            _draft.reset(token)

    def adopt(self, draft: Draft) -> None:
        for index, fields in draft.items():
            self.change(index, **fields)

    @property
    def has_failure(self) -> bool:
        return any(self.check(n).result is Result.FAILED for n in range(self._first, len(self.checks)))

    def explain_unreached(self) -> None:
        for index, check in enumerate(self.checks):
            if index >= self._first and check.detail == _UNREACHED:
                self.checks[index] = replace(check, detail="an earlier proof failed")

    def keep(self, output: ContainerLog, name: str, entries: "list[CheckResult]") -> None:
        """Save the whole output for those of the checks that ran. A pass is evidence too."""
        ran = [entry for entry in entries if entry.check.result is not Result.NOT_RUN]
        if not ran:
            return
        path = self._log_folder / f"{ran[0].index}-{re.sub(r'[^A-Za-z0-9.]+', '-', name)[:100]}.log"
        log, remark = None, output.warning and f"\nwarning: {output.warning}"
        try:
            self._log_folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with path.open("w", encoding="utf-8", newline="") as file:
                file.writelines(output.masked())
            log = str(path)
        except OSError as error:
            remark += f"\nThe full log could not be kept in {path}: {error.strerror}"
        for entry in ran:
            self.change(entry.index, log=log, detail=(entry.check.detail + remark).removeprefix("\n"))
        self._remove_old_logs()

    def _remove_old_logs(self) -> None:
        """Only from the cache: a folder that the user names is the user's to clear."""
        size = 0
        # Another run may be removing the same ones.
        with suppress(OSError):
            for age, folder in enumerate(sorted(self._cached_logs.glob("*-*-*"), reverse=True)):
                size += sum(log.stat().st_size for log in folder.iterdir())
                if folder != self._log_folder and (age >= KEPT_RUNS or size > KEPT_BYTES):
                    shutil.rmtree(folder)


@dataclass(frozen=True)
class CheckResult:
    """Captured text in a detail has been masked by the caller, who alone can do so before shortening it."""

    results: Results
    index: int

    @property
    def check(self) -> Check:
        return self.results.check(self.index)

    @property
    def is_due(self) -> bool:
        return self.check.detail == _UNREACHED

    def has_passed(self) -> bool:
        return self.check.result is Result.PASSED

    def succeed(self, detail: str = "") -> None:
        self.results.change(self.index, result=Result.PASSED, detail=detail)

    def fail(self, detail: str) -> None:
        self.results.change(self.index, result=Result.FAILED, detail=detail)

    def conclude(self, failure: str | None) -> None:
        if failure is None:
            self.succeed()
        else:
            self.fail(failure)


@dataclass(frozen=True)
class Baseline:
    """The run on the base that gives a check its meaning."""

    entry: CheckResult
    proof: CheckResult
    written: str

    @classmethod
    def enter(cls, proof: CheckResult, written: str | None, left_out: str | None) -> "Baseline | None":
        if written is None:
            return None
        check = proof.check
        assert check.kind == "probe" or check.kind == "smoke"
        reason = left_out if proof.is_due else check.detail
        return cls(
            proof.results.enter(check.kind, check.recipe, f"{check.name} (baseline)", reason), proof, written
        )

    def judge(self, failure: str | None, says_it: bool) -> None:
        """`failure` describes how the base failed, if it did."""
        if failure is not None and says_it:
            self.entry.succeed(f"the base fails with `{self.written.strip()}`")
            return
        if failure is None:
            verdict = "the base passes too"
            self.entry.fail(f"{verdict}\nMake the check reach the bug, or check that this base has it.")
        else:
            verdict = f"the base fails for another reason than `{self.written.strip()}`"
            self.entry.fail(f"{verdict}: {failure}")
        self.proof.fail(f"it passes on the patched image, but that proves nothing: {verdict}")
