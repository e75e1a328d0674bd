"""The ways in which an image's server may start Python."""

import posixpath
from dataclasses import dataclass, replace

from imagepatch.errors import UsageError
from imagepatch.python_env.entrypoint.accounts import Account
from imagepatch.python_env.entrypoint.commands import CommandFollower
from imagepatch.python_env.entrypoint.environment_managers import is_environment, option
from imagepatch.python_env.entrypoint.process import Doubts, Process
from imagepatch.python_env.launch import DEFAULT_PATH, Launch
from imagepatch.python_env.lookup import find_named, is_file, is_folder, resolved
from imagepatch.support import Files

SERVER_PROGRAMS = ("vllm", "sglang")
# They put the working directory first, or run a second Python that may.
LAUNCHERS = ("uvicorn", "gunicorn", "hypercorn", "granian", "fastapi", "serve", "torchrun", "accelerate")
# With these, uvicorn and gunicorn put another folder first.
FOLDER_OPTIONS = ("--app-dir", "--chdir", "--pythonpath")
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
    if python:
        starts = _named(files, follower, python, starts, processes)
        doubts.interpreter.clear()
    elif not starts:
        starts = [start for process in processes for start in _guessed(files, follower, process)]
        if not launch.is_known:
            starts += _of_each_environment(files, processes[0])
    distinct = {repr(replace(start, process=start.process.running())): start for start in starts}
    return list(distinct.values())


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


def _starts_of(files: Files, follower: CommandFollower, process: Process, program: str) -> list[Start]:
    return [start for each in follower.pythons_of(process.running(program)) for start in _parsed(files, each)]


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
    starts = _by_own_options(files, process) if process.words else []
    folders = filter(None, (option(process.words, name) for name in FOLDER_OPTIONS))
    heads = [process.absolute(folder) for listed in folders for folder in listed.split(",")]
    return starts + [replace(starts[0], head=head) for head in heads]


def _by_own_options(files: Files, process: Process) -> list[Start]:
    """Read Python's own options. Where the rest leaves the head of the path open, both forms are given."""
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
                return [replace(start, head=process.working_dir, code=code if letter == "c" else "")]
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
    script = process.absolute(words[0])
    script = resolved(files, script) or script
    if is_folder(files, script) or script.endswith((".pyz", ".zip")):
        return [replace(start, head=script)]
    start = replace(start, head=posixpath.dirname(script), script=script if is_file(files, script) else None)
    return [start, in_working_dir] if posixpath.basename(script) in LAUNCHERS else [start]
