"""Follows a command through wrappers, shells and shebangs to the Python processes that it starts."""

import posixpath
import re
import shlex

from imagepatch.python_env.entrypoint import environment_managers as managers
from imagepatch.python_env.entrypoint.accounts import account_of
from imagepatch.python_env.entrypoint.process import PYTHON_NAME, Doubts, Process
from imagepatch.python_env.entrypoint.shell import Shell
from imagepatch.python_env.entrypoint.shell_syntax import UnreadableScriptError
from imagepatch.python_env.entrypoint.shell_words import UNKNOWN
from imagepatch.python_env.lookup import is_file, is_folder, resolved, text_of
from imagepatch.support import Files

MAX_SCRIPT_BYTES = 128 << 10
MAX_BIN_SCRIPT_BYTES = 12 << 10
"""Just under the smallest compiled program that a distribution ships."""
MAX_STEPS = 5_000

SHELLS = ("sh", "bash", "dash", "ash", "zsh", "ksh")
WRAPPERS = re.compile(
    r"tini(-static)?|docker-init|dumb-init|catatonit|busybox|command|nohup|nice|ionice|setsid|stdbuf|time"
    r"|timeout|taskset|numactl|chrt|setpriv|flock|mpirun|mpiexec|nsys"
)
UNKNOWN_PROGRAM = "a start-up script runs a program that is chosen at run time"
USER_SWITCHERS = ("gosu", "su-exec")
OPAQUE_RUNNERS = ("poetry", "pipenv", "pdm", "pixi", "hatch", "uvx", "supervisord", "su", "runuser", "sudo")
# pip and uv write this where a shebang would be too long or hold a space.
TRAMPOLINE = re.compile(r"#!/bin/sh\n'''exec' (.*)\n' '''")

# The system's own scripts, such as ldconfig and zgrep, are long and start no server.
SYSTEM_FOLDERS = ("/bin", "/sbin", "/usr/bin", "/usr/sbin")
MAY_START_PYTHON = re.compile(r"python|vllm|sglang|activate")
SERVER_COMMAND = re.compile(r"python[\d.]* (-\w+ )*(-m|\S+\.py)|(vllm|sglang) serve")


class CommandFollower:
    """In its results a process has the interpreter's path as its first word, or no words at all when
    something other than Python takes over: the command is then taken to be given at run time."""

    def __init__(self, files: Files, doubts: Doubts) -> None:
        self._files = files
        self._doubts = doubts
        self._steps = 0
        self._unfollowed = ""
        self.launchers: list[Process] = []
        """The programs that were only seen through, each with its own arguments."""
        self.passed_over: list[Process] = []
        """The programs that could not be read, and were taken to start no server."""

    def pythons_of(self, process: Process) -> list[Process]:
        self._steps, self._unfollowed = 0, ""
        try:
            started = self._follow(process, lasting=True)
        except (UnreadableScriptError, RecursionError):
            self._doubts.interpreter.append("a start-up script could not be followed")
            return [process.running()]
        if self._unfollowed and not any(one.words for one in started):
            self._doubts.interpreter.append(self._unfollowed)
        return started or [process.running()]

    def _count_step(self) -> None:
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise UnreadableScriptError

    def _cannot_follow(self, reason: str, may_serve: bool) -> None:
        """Any other command counts only if no Python is found at all."""
        self._unfollowed = reason
        if may_serve:
            self._doubts.interpreter.append(reason)

    def _follow(self, process: Process, lasting: bool) -> list[Process]:
        self._count_step()
        if not process.words:
            return [process]
        program, *arguments = process.words
        name = posixpath.basename(program)
        if UNKNOWN in program:
            self._cannot_follow(UNKNOWN_PROGRAM, lasting or bool(PYTHON_NAME.fullmatch(name)))
            return [process.running()]
        if name in SHELLS:
            return self._shell(process)
        if name == "env":
            return self._follow(_after_env(process), lasting)
        if name in USER_SWITCHERS and arguments:
            home = account_of(self._files, arguments[0]).home
            return self._follow(process.with_env({"HOME": home}).running(*arguments[1:]), lasting)
        if WRAPPERS.fullmatch(name) or name == "--":
            return self._wrapped(process, lasting)
        if name in (*managers.CONDA_PROGRAMS, "uv") and "run" in arguments:
            return self._managed(process, lasting)
        if name in OPAQUE_RUNNERS:
            may_serve = lasting or "run" in arguments or bool(MAY_START_PYTHON.search(" ".join(arguments)))
            self._cannot_follow(f"`{name}` picks the environment at run time", may_serve)
            return self._wrapped(process, lasting)
        return self._program(process, lasting)

    def _program(self, process: Process, lasting: bool) -> list[Process]:
        program, *arguments = process.words
        path = process.which(self._files, program)
        may_serve = lasting or bool(SERVER_COMMAND.search(" ".join(process.words)))
        if path is None:
            return self._unreadable(process, process.absolute(program), may_serve)
        if "/shims/" in path and is_folder(self._files, path.rpartition("/shims/")[0] + "/versions"):
            if behind := managers.behind_pyenv_shim(self._files, process, path):
                return self._follow(process.running(behind, *arguments), lasting)
            self._doubts.interpreter.append(f"{path} picks its Python at run time")
            return [process.running()]
        is_python = any(
            PYTHON_NAME.fullmatch(posixpath.basename(spelling))
            for spelling in (path, resolved(self._files, path) or path)
        )
        text = self._script_text(path, only_small=is_python or not lasting)
        if is_python and "$" not in text and "exec" not in text:
            text = ""  # A wrapper would hand its arguments on.
        is_system_tool = posixpath.dirname(path) in SYSTEM_FOLDERS and not (is_python or path.endswith(".sh"))
        if is_system_tool and not may_serve and not MAY_START_PYTHON.search(text):
            return []
        if trampoline := TRAMPOLINE.match(text):
            started = self._shell(process.running("sh", "-c", f"exec {trampoline[1]}", path, *arguments))
        elif text.startswith("#!") and (shebang := text[2:].partition("\n")[0].strip().split(None, 1)):
            started = self._follow(process.running(*shebang, path, *arguments), lasting)
        elif is_python:
            started = [process.running(path, *arguments)]
        elif path.endswith(".sh"):
            started = self._shell(process.running("sh", path, *arguments))
        else:
            return self._unreadable(process, path, may_serve)
        if "/" not in program and process.path_is_unknown_before(path) and any(one.words for one in started):
            self._doubts.interpreter.append("a start-up script adds a folder to PATH at run time")
        return started

    def _unreadable(self, process: Process, path: str, may_serve: bool) -> list[Process]:
        """A compiled program, or one that is mounted later: a wrapper, or a server of its environment."""
        if not may_serve:
            self.passed_over.append(process)
            return []
        folder, name = posixpath.split(path)
        if managers.is_environment(self._files, posixpath.dirname(folder)):
            process = process.with_env({"PATH": f"{folder}:{process.env.get('PATH', '')}"})
        if python := PYTHON_NAME.fullmatch(name):
            if (python[1] or "/" in process.words[0]) and process.which(self._files, "python3", "python"):
                self._doubts.interpreter.append(f"the image has no {process.words[0]}, which it starts")
            return [process.running()]
        return self._wrapped(process, lasting=True)

    def _script_text(self, path: str, only_small: bool) -> str:
        """Reading a compiled program to learn that it is one would cost a pass over its layer."""
        in_bin = posixpath.dirname(path).endswith("bin") and not path.endswith((".sh", ".py"))
        return text_of(self._files, path, MAX_BIN_SCRIPT_BYTES if in_bin and only_small else MAX_SCRIPT_BYTES)

    def _wrapped(self, process: Process, lasting: bool) -> list[Process]:
        """Wrappers differ in their options, but each is followed by the first word that is a program."""
        for at, word in enumerate(process.words[1:], 1):
            if word in SHELLS or (not word.startswith("-") and process.which(self._files, word)):
                self.launchers.append(process.running(*process.words[:at]))
                if word.endswith(".py"):
                    self.launchers.append(process)
                return self._follow(process.running(*process.words[at:]), lasting)
        self.launchers.append(process)
        return [process.running()]

    def _managed(self, process: Process, lasting: bool) -> list[Process]:
        """`conda run` and `uv run`."""
        words = process.words
        is_uv = posixpath.basename(words[0]) == "uv"
        at = words.index("run") + 1
        while at < len(words) and words[at].startswith("-") and words[at] != "-m":
            at += 2 if words[at] in managers.OPTIONS_WITH_VALUES else 1
        options, command = words[1:at], words[at:]
        if folder := managers.option(options, "--directory", "--cwd"):
            process = process.with_env({"PWD": process.absolute(folder)})
        if is_uv:
            prefix = managers.uv_prefix(self._files, process, options)
            if command and (command[0] == "-m" or command[0].endswith(".py")):
                command = ("python", *command)
        else:
            name = managers.option(options, "-n", "--name", "-p", "--prefix") or "base"
            prefix = managers.conda_prefix(self._files, process, name, program=words[0])
        if not prefix or (is_uv and managers.option(options, "--with", "--python", "-p")):
            self._doubts.interpreter.append(f"`{words[0]} run` picks the environment at run time")
        if prefix:
            process = process.with_env({"PATH": f"{prefix}/bin:{process.env.get('PATH', '')}"})
        return self._follow(process.running(*command), lasting)

    def _shell(self, process: Process) -> list[Process]:
        shell, *words = process.words
        options = ""
        while words and words[0].startswith(("-", "+")):
            word = words.pop(0)
            options += "l" if word == "--login" else "" if word.startswith("--") else word
            if re.fullmatch(r"[-+][a-z]*[oO]", word):
                words = words[1:]
        if not words:
            return [process.running()]
        if "c" in options:
            script, words = words[0], words[1:] or [shell]
        else:
            local = process.absolute(words[0])
            path = local if is_file(self._files, local) else process.which(self._files, words[0])
            script = text_of(self._files, path) if path else ""
        interpreter = Shell(self._files, self._doubts, self._follow, self._count_step)
        return interpreter.run(script, process.running(*words), self._profiles(process, options))

    def _profiles(self, process: Process, options: str) -> list[str]:
        is_bash = process.words[0].endswith("bash")
        home = process.env.get("HOME", "")
        profiles = []
        if "l" in options:
            names = (".bash_profile", ".bash_login", ".profile") if is_bash else (".profile",)
            own = [f"{home}/{name}" for name in names if is_file(self._files, f"{home}/{name}")]
            profiles += ["/etc/profile", *own[:1]]
        elif is_bash and "i" in options:
            profiles.append(f"{home}/.bashrc")
        if is_bash and "i" not in options and process.env.get("BASH_ENV"):
            profiles.append(process.absolute(process.env["BASH_ENV"]))
        return profiles


def _after_env(process: Process) -> Process:
    """The command that `env` runs."""
    words = list(process.words[1:])
    while words and (words[0].startswith("-") or "=" in words[0]):
        word = words.pop(0)
        if word in ("-", "-i", "--ignore-environment"):
            process = Process((), {"PWD": process.working_dir, "HOME": process.env.get("HOME", "")})
        elif word.startswith("-S"):
            try:
                words[:0] = shlex.split(word[2:] or (words.pop(0) if words else ""))
            except ValueError:
                raise UnreadableScriptError from None
        elif word in ("-u", "--unset", "-C", "--chdir") and words:
            words[0] = {"-u": "--unset", "-C": "--chdir"}.get(word, word) + "=" + words[0]
        elif word.startswith("--unset="):
            process = process.with_env({word.partition("=")[2]: ""})
        elif word.startswith("--chdir="):
            process = process.with_env({"PWD": process.absolute(word.partition("=")[2])})
        elif not word.startswith("-"):
            name, _, value = word.partition("=")
            process = process.with_env({name: value})
    return process.running(*words)
