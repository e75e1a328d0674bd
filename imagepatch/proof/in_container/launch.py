"""Start another Python the way that the server is started: its flags, variables and first import path."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

PYTHON_NAME = re.compile(r"(python|pypy)[0-9.]*t?")
IMPORT_FLAGS = "EIOPSs"
FLAGS_WITH_VALUE = "WXcm"

# Under -O or PYTHONOPTIMIZE, `runpy` would drop the probe's assertions, and it could not fail.
RUN_FILE = """
import sys
first_path, file = sys.argv[1:]
if sys.path[:1] == [""]:
    sys.path[0] = first_path
sys.argv = [file]
main = sys.modules["__main__"] = type(sys)("__main__")
if file != "-":
    main.__file__ = file
with open(0 if file == "-" else file, "rb", closefd=file != "-") as source:
    code = compile(source.read(), "<probe>" if file == "-" else file, "exec", optimize=0)
exec(code, vars(main))
"""


class Start:
    """A Python command, as far as it decides what is imported."""

    def __init__(self, words: list[str], env: dict[str, str], folder: str) -> None:
        self.env = env
        self.folder = self.first_path = folder
        self.flags: list[str] = []
        self.python: str | None = None
        program = self._which(words[0]) if words else None
        if program and PYTHON_NAME.fullmatch(Path(program).name):
            self.python = program
            self._read_arguments(words[1:])
        elif program:
            shebang = _shebang(program)
            if shebang and PYTHON_NAME.fullmatch(Path(shebang[0]).name):
                self.python = self._which(shebang[0])
                self._read_arguments([*shebang[1:], program])

    def _which(self, word: str) -> str | None:
        path = self.env.get("PATH", os.defpath)
        return shutil.which(str(Path(self.folder, word)) if "/" in word else word, path=path)

    def _read_arguments(self, arguments: list[str]) -> None:
        pending = iter(arguments)
        for word in pending:
            if word == "--check-hash-based-pycs":
                self.flags += [word, next(pending, "default")]
            elif not word.startswith("-"):
                script = Path(self.folder, word).resolve()
                self.first_path = str(script.parent if script.is_file() else script)
                return
            elif not word.startswith("--"):
                letters, option, value = [*re.split(f"([{FLAGS_WITH_VALUE}])", word, maxsplit=1), "", ""][:3]
                self.flags += [f"-{letter}" for letter in letters if letter in IMPORT_FLAGS]
                if option in ("c", "m"):
                    return
                value = value or (next(pending, "") if option else "")
                self.flags += ["-X", value] if option == "X" else []

    def run(self, python: str, code: str, arguments: list[str], **options: Any) -> Any:
        command = [python, "-B", *self.flags, "-c", code, *arguments]
        return subprocess.run(command, env=self.env, cwd=self.folder, check=False, **options)


def _shebang(program: str) -> list[str]:
    with contextlib.suppress(OSError), Path(program).open("rb") as file:
        line = file.readline(512)
        words = os.fsdecode(line[2:]).split() if line.startswith(b"#!") else []
        if words and Path(words[0]).name == "env":
            return words[2:] if words[1:2] == ["-S"] else words[1:]
        return words
    return []


def _as_configured(words: list[str]) -> Start:
    return Start(words, dict(os.environ), str(Path.cwd()))


def run_probe(python: str, words: list[str], source: str) -> tuple[int, bool]:
    """Its exit code, and whether the kernel killed it, or a process of its own, for memory."""
    before = _memory_kills()
    return _run_file(python, words, source), _memory_kills() != before


def _memory_kills() -> list[str]:
    for name in ("memory.events", "memory/memory.oom_control"):
        with contextlib.suppress(OSError):
            return re.findall(r"oom_kill \d+", Path("/sys/fs/cgroup", name).read_text())
    return []


def _run_file(python: str, words: list[str], source: str) -> int:
    start = _as_configured(words)
    start.env["PYTHONUNBUFFERED"] = "1"
    content = source.encode("utf-8", "surrogateescape")
    # multiprocessing, which inference engines use, starts its workers from the main module's file.
    for parent in ("/dev/shm", None):
        try:
            file = Path(tempfile.mkdtemp(prefix="imagepatch-", dir=parent), "probe.py")
            file.write_bytes(content)
        except OSError:
            continue
        try:
            return int(start.run(python, RUN_FILE, [start.first_path, str(file)], input=b"").returncode)
        finally:
            shutil.rmtree(file.parent, ignore_errors=True)
    return int(start.run(python, RUN_FILE, [start.first_path, "-"], input=content).returncode)


def relay(python: str, words: list[str], port: int | None, bootstrap: str, call: Any) -> dict[str, Any]:
    """Make a call in a Python started like the process that serves `port`, or else like `words`."""
    found = _serving_process(port) if port else []
    problems: list[str] = []
    for start in found or [_as_configured(words)]:
        call["arguments"]["first_path"] = start.first_path
        # What this check runs is not the server's doing.
        start.env["IMAGEPATCH_NOT_RECORDED"] = "1"
        program = (start.python if port else None) or python
        done = start.run(
            program, bootstrap, [], input=json.dumps(call).encode() + b"\n", stdout=subprocess.PIPE
        )
        answer = json.loads(done.stdout.rpartition(b"\n")[2])["answer"]
        problems += [problem for problem in answer["problems"] if problem not in problems]
    return {"found": bool(found), "python": answer["python"], "problems": problems}


def _read_proc(path: str) -> str:
    try:
        return os.fsdecode(Path("/proc", path).read_bytes())
    except OSError:
        return ""


def _status(pid: int, field: str) -> int:
    match = re.search(rf"^{field}:\s+(\d+)", _read_proc(f"{pid}/status"), re.MULTILINE)
    return int(match.group(1)) if match else -1


def _processes() -> list[int]:
    return sorted(int(path.name) for path in Path("/proc").iterdir() if path.name.isdigit())


def _listeners(port: int) -> dict[str, int]:
    """The owner of each socket that listens on the port, by the socket's name in /proc/PID/fd."""
    rows = [line.split() for table in ("tcp", "tcp6") for line in _read_proc(f"net/{table}").splitlines()[1:]]
    return {
        f"socket:[{row[9]}]": int(row[7]) for row in rows if row[3] == "0A" and row[1][-4:] == f"{port:04X}"
    }


def _become(user: int) -> None:
    """A server may drop its privileges, and a container's root cannot look into other users' processes."""
    for pid in _processes():
        if os.getuid() == 0 != user == _status(pid, "Uid"):
            groups = _read_proc(f"{pid}/status").partition("Groups:")[2].partition("\n")[0]
            os.setgroups([int(group) for group in groups.split()])
            os.setgid(_status(pid, "Gid"))
            os.setuid(user)


def _holders(sockets: dict[str, int]) -> tuple[list[int], bool]:
    """The processes that hold one of the sockets, and whether every process could be looked into."""
    holders, saw_all = [], True
    for pid in _processes():
        try:
            names = {Path(os.path.realpath(link)).name for link in Path(f"/proc/{pid}/fd").iterdir()}
            Path(f"/proc/{pid}/cwd").stat()
        except OSError as error:
            saw_all &= not isinstance(error, PermissionError)
            continue
        holders += [pid] if names & set(sockets) else []
    return holders, saw_all


def port_is_foreign(port: int) -> bool:
    """Whether something outside this container listens on the port."""
    sockets = _listeners(port)
    holders, saw_all = _holders(sockets)
    return bool(sockets) and saw_all and not holders


def _serving_process(port: int) -> list[Start]:
    sockets = _listeners(port)
    for user in sockets.values():
        _become(user)
    candidates = []
    for pid in _holders(sockets)[0]:
        while pid > 0:
            candidates.append(pid)
            pid = _status(pid, "PPid")
    # Behind a proxy, the oldest Python. A process without a parent, other than the first, is one of ours.
    candidates += [pid for pid in _processes() if pid == 1 or _status(pid, "PPid") > 0]
    return next(filter(None, map(_starts_of, candidates)), [])


def _starts_of(pid: int) -> list[Start]:
    """One for each folder that it may have been started in, as it may have changed folder since."""
    words = _read_proc(f"{pid}/cmdline").rstrip("\0").split("\0")
    variables = (entry.partition("=") for entry in _read_proc(f"{pid}/environ").split("\0"))
    env = {name: value for name, equals, value in variables if name and equals}
    # -SBc marks imagepatch's own init.
    if not env or "-SBc" in words or any(word.startswith("from multiprocessing.") for word in words):
        return []
    try:
        folders = [os.path.realpath(f"/proc/{pid}/cwd"), env.get("PWD") or str(Path.cwd())]
        starts = [Start(words, env, folder) for folder in dict.fromkeys(folders) if Path(folder).is_dir()]
    except OSError:
        return []
    return [start for start in starts if start.python and Path(start.first_path).exists()]
