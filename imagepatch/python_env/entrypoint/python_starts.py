"""The ways in which an image's server may start Python."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from imagepatch.errors import UsageError
from imagepatch.python_env.entrypoint.accounts import Account
from imagepatch.python_env.entrypoint.commands import MAX_BIN_SCRIPT_BYTES, SHELLS, CommandFollower
from imagepatch.python_env.entrypoint.environment_managers import is_environment
from imagepatch.python_env.entrypoint.process import PYTHON_NAME, Doubts, Process
from imagepatch.python_env.launch import DEFAULT_PATH, Launch
from imagepatch.python_env.lookup import find_named, is_file, is_folder, resolved, text_of
from imagepatch.support import Files

SERVER_PROGRAMS = ("vllm", "sglang")
_FIRST_IMPORT = re.compile(r"^\s*from (?!__future__)(\w+)[\w.]* import", re.MULTILINE)
IMPORT_FLAGS = "IEsSP"


@dataclass(frozen=True)
class Start:
    """One command line of Python. `interpreter` is None where the image shows none."""

    interpreter: str | None
    process: Process
    flags: str = ""
    head: str | None = None
    """The working directory or the script's folder, which Python puts first unless told otherwise."""
    script: str | None = None
    pycache_prefix: str = ""
    code: str = ""
    """What follows `-c`."""
    package: str = ""
    """The top-level package that `-m` or a console script runs."""
    arguments: tuple[str, ...] = ()
    launcher: str = ""
    """Set where `head` is only a folder that this program may put first."""
    behind_head: str | None = None
    """The launcher's own head, where it does not start a second Python."""

    def variable(self, name: str) -> str:
        """A PYTHON* variable, unless the flags say to ignore those."""
        return "" if {"I", "E"} & set(self.flags) else self.process.env.get(name, "")


def server_starts(
    files: Files, launch: Launch, account: Account, python: str | None, doubts: Doubts
) -> list[Start]:
    """At least one, and the likeliest first."""
    env = {"PATH": DEFAULT_PATH, **launch.env, "PWD": launch.working_dir or "/"}
    env["HOME"] = env.get("HOME") or account.home
    follower = CommandFollower(files, doubts)
    processes = follower.pythons_of(Process((*launch.entrypoint, *launch.command), env))
    starts = [start for process in reversed(processes) for start in _parsed(files, process)]
    launchers = list(follower.launchers)
    if not starts:
        launchers += [each for each in follower.passed_over if any(w.endswith(".py") for w in each.words)]
    starts += [inner for start in starts for inner in _started_by(files, follower, start)]
    if python:
        starts = _named(files, follower, python, starts, processes)
        doubts.interpreter.clear()
    elif not starts:
        starts = [start for process in processes for start in _guessed(files, follower, process)]
        if not launch.is_known:
            starts += _of_each_environment(files, processes[0])
    starts += [other for start in starts for other in _launched(files, start, launchers)]
    distinct: dict[str, Start] = {}
    for start in starts:
        plain = replace(start, process=start.process.running(), package="", arguments=(), launcher="")
        distinct.setdefault(repr(plain), start)
    return list(distinct.values())


def _launched(files: Files, start: Start, launchers: list[Process]) -> Iterator[Start]:
    """Any program but a known server may run a second Python, or change the first one's import path.

    So each script and folder among its arguments is in reach, and for a console script the working directory.
    """
    is_server = start.package in SERVER_PROGRAMS
    name = posixpath.basename(start.script or "") or start.package or "the program"
    own = [] if is_server else [start.process.running(name, *start.arguments)]
    for process in (*launchers, *own):
        words = (word for argument in process.words[1:] for word in re.split(r"[\s=,:]+", argument))
        paths = [process.absolute(word) for word in words if word and not word.startswith("-")]
        heads = [posixpath.dirname(resolved(files, path) or path) for path in paths if path.endswith(".py")]
        folders = [path for path in paths if is_folder(files, path)]
        is_console_script = process in own and start.package and start.head != process.working_dir
        if is_console_script and not _command_in(start.arguments):
            folders.append(process.working_dir)
        if process in own and start.package:
            # A program's own checkout comes too late: by then its package is imported.
            folders = [each for each in folders if not is_file(files, f"{each}/{start.package}/__init__.py")]
        for head in (*heads, *folders):
            # A plain script that is given another one more likely loads it than runs it.
            is_second_python = head in heads and (start.package or process not in own)
            behind = None if is_second_python else start.head
            yield replace(start, head=head, behind_head=behind, launcher=process.words[0])


def _command_in(words: tuple[str, ...]) -> tuple[str, ...]:
    for at, name in enumerate(map(posixpath.basename, words)):
        is_server = name in SERVER_PROGRAMS and words[at + 1 : at + 2] == ("serve",)
        if is_server or PYTHON_NAME.fullmatch(name) or name in SHELLS or name.endswith(".sh"):
            return words[at:]
    return ()


def _started_by(files: Files, follower: CommandFollower, start: Start) -> list[Start]:
    """The command that a launcher is given, as in `ddtrace-run python -m serve`."""
    command = () if start.package in SERVER_PROGRAMS else _command_in(start.arguments)
    is_there = command and start.process.which(files, command[0])
    return _starts_of(files, follower, start.process, *command) if is_there else []


def _named(
    files: Files, follower: CommandFollower, python: str, starts: list[Start], processes: list[Process]
) -> list[Start]:
    named = [start for process in processes for start in _starts_of(files, follower, process, python)]
    if not named:
        raise UsageError(
            f"the recipe names `{python}` as its Python, but the image has no such interpreter",
            "Set `python` to the absolute path of the interpreter that serves, or leave it out.",
        )
    identities = {_identity(files, start) for start in named}
    return [start for start in starts if _identity(files, start) in identities] or named


def _starts_of(files: Files, follower: CommandFollower, process: Process, *words: str) -> list[Start]:
    return [start for each in follower.pythons_of(process.running(*words)) for start in _parsed(files, each)]


def _identity(files: Files, start: Start) -> tuple[str | None, str | None]:
    """A venv's python links to the base's, so the folder tells them apart."""
    path = start.interpreter or ""
    return resolved(files, posixpath.dirname(path)), resolved(files, path)


def _guessed(files: Files, follower: CommandFollower, process: Process) -> list[Start]:
    """The command comes from the deployment: the Python on PATH, or a server's own script."""
    programs = [
        process.which(files, "python3", "python"),
        *(process.which(files, name) for name in SERVER_PROGRAMS),
    ]
    starts = [start for each in programs if each for start in _starts_of(files, follower, process, each)]
    # An environment that comes first on PATH is meant to serve, even if its Python is only mounted later.
    for folder in process.env.get("PATH", "").split(":"):
        if process.with_env({"PATH": folder}).which(files, "python3", "python"):
            break
        if is_environment(files, posixpath.dirname(folder)):
            starts += _parsed(files, process.running(f"{folder}/python"))
            break
    return starts or [Start(None, process), Start(None, process, head=process.working_dir)]


def _of_each_environment(files: Files, process: Process) -> list[Start]:
    markers = (path for name in ("pyvenv.cfg", "conda-meta") for path in find_named(files, name))
    pythons = (f"{posixpath.dirname(path)}/bin/python" for path in markers if "/.cache/" not in path)
    return [Start(python, process.running(python)) for python in pythons]


def _parsed(files: Files, process: Process) -> list[Start]:
    """Read Python's own options. Where the rest leaves the head of the path open, both forms are given."""
    if not process.words:
        return []
    interpreter, *words = process.words
    start = Start(interpreter, process)
    while words and words[0].startswith("-") and words[0] != "-":
        word = words.pop(0)
        if word.startswith("--"):
            words = words[1:] if word == "--check-hash-based-pycs" else words
            continue
        for at, letter in enumerate(word[1:], 2):
            if letter in "cm":
                code = word[at:] or "".join(words[:1])
                start = replace(start, head=process.working_dir, arguments=tuple(words[not word[at:] :]))
                package = code.partition(".")[0]
                return [replace(start, code=code) if letter == "c" else replace(start, package=package)]
            if letter in "WX":
                value = word[at:] or (words.pop(0) if words else "")
                if value.startswith("pycache_prefix="):
                    start = replace(start, pycache_prefix=value.partition("=")[2])
                break
            if letter in IMPORT_FLAGS:
                start = replace(start, flags=start.flags + letter)
    in_working_dir = replace(start, head=process.working_dir)
    if not words or words[0] == "-":
        return [in_working_dir, start]
    start = replace(start, arguments=tuple(words[1:]))
    script = process.absolute(words[0])
    script = resolved(files, script) or script
    if is_folder(files, script) or script.endswith((".pyz", ".zip")):
        return [replace(start, head=script)]
    start = replace(start, head=posixpath.dirname(script), script=script if is_file(files, script) else None)
    name = posixpath.basename(words[0])
    if name in SERVER_PROGRAMS:
        return [replace(start, package=name)]
    if posixpath.dirname(process.absolute(words[0])).endswith("bin") and not name.endswith(".py"):
        imported = _FIRST_IMPORT.search(text_of(files, script, MAX_BIN_SCRIPT_BYTES))
        return [replace(start, package=imported[1] if imported else name)]
    return [start]
