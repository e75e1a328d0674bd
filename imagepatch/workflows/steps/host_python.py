"""An interpreter on this machine. The user named it, so it may be asked what it imports."""

import ast
import json
import os
import posixpath
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from imagepatch.errors import SurroundingsError, UsageError
from imagepatch.proof import CALL_SECONDS, PatchedFile, call_of, source_of
from imagepatch.python_env import Launch

# It imports nothing, so no file in the working directory can take part.
_DESCRIBE = (
    "import sys; print(); print(ascii((sys.executable, sys.prefix,"
    " getattr(sys, 'pycache_prefix', None) or '', [entry for entry in sys.path if entry])))"
)


@dataclass(frozen=True)
class HostPython:
    program: str
    """As found on PATH. It may be a shim or a wrapper that sets variables."""
    executable: str
    prefix: str
    pycache_prefix: str
    import_path: list[str]

    @classmethod
    def named(cls, name: str) -> "HostPython":
        program = shutil.which(name)
        if program is None:
            raise UsageError(
                f"`{name}` is no program here",
                "Name the interpreter that serves with --python, or an unpacked image with --root.",
            )
        try:
            executable, prefix, pycache_prefix, import_path = ast.literal_eval(_last_line(program, _DESCRIBE))
        except (ValueError, TypeError, SyntaxError):
            raise UsageError(f"{program} did not answer as Python 3 does", "Check --python.") from None
        return cls(program, executable, prefix, pycache_prefix, import_path)

    @property
    def launch(self) -> Launch:
        known = {"PYTHONPATH": ":".join(self.import_path), "PYTHONPYCACHEPREFIX": self.pycache_prefix}
        return Launch({**os.environ, **known}, (self.executable,), working_dir=posixpath.abspath("."))

    def import_problems(self, files: Sequence[PatchedFile]) -> list[str]:
        """Why it would not run these files' bytes. This is the check that `build` runs in a container."""
        call = call_of(
            "resolve.check_imports",
            files=[asdict(file) for file in files],
            first_path=posixpath.dirname(self.executable),
        )
        answer = json.loads(_last_line(self.program, source_of("bootstrap"), json.dumps(call) + "\n"))
        return list(answer["answer"]["problems"])


def _last_line(program: str, code: str, stdin: str = "") -> str:
    hint = "Check that it is a working Python, 3.8 or newer. Nothing was changed."
    try:
        done = subprocess.run(
            [program, "-B", "-c", code],
            input=stdin,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=CALL_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        cause = error.strerror if isinstance(error, OSError) else f"no answer in {CALL_SECONDS} s"
        raise SurroundingsError(f"cannot run {program}: {cause}", hint) from None
    if done.returncode:
        said = done.stderr.strip().rpartition("\n")[2]
        raise SurroundingsError(f"{program} exited with code {done.returncode}: {said}".rstrip(": "), hint)
    return done.stdout.strip().rpartition("\n")[2]
