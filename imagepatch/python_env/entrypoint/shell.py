"""Follows every way through a shell script, to the programs that it leaves running. Nothing is run."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import product

from imagepatch.python_env.entrypoint import shell_syntax as syntax
from imagepatch.python_env.entrypoint.environment_managers import CONDA_PROGRAMS, conda_prefix
from imagepatch.python_env.entrypoint.process import Doubts, Process
from imagepatch.python_env.entrypoint.shell_state import State, merged
from imagepatch.python_env.entrypoint.shell_words import BREAK, UNKNOWN, Expander, Values, either, fields
from imagepatch.python_env.lookup import entry_at, glob, is_file, is_folder, resolved, text_of
from imagepatch.support import Files

DECLARATIONS = ("export", "declare", "typeset", "local", "readonly")
# They define the `conda` function, whose effect is known without them.
CONDA_HOOKS = ("conda.sh", "mamba.sh", "micromamba.sh")
FILE_TESTS = {"-f": is_file, "-d": is_folder, **dict.fromkeys(("-e", "-x", "-r", "-s"), entry_at)}
ASSIGNS_DEFAULT = re.compile(r"\$\{([A-Za-z_]\w*):?=")

Ends = tuple[State | None, State | None]
"""The state after a command when it succeeds, and when it fails. None: that cannot happen."""


class Shell:
    """`follow(process, replaces_shell)` gives the Python processes that a command leads to."""

    def __init__(
        self,
        files: Files,
        doubts: Doubts,
        follow: Callable[[Process, bool], list[Process]],
        count_step: Callable[[], None],
    ) -> None:
        self._files = files
        self._doubts = doubts
        self._follow = follow
        self._count_step = count_step
        self._functions: dict[str, syntax.Command] = {}
        self._returned: list[State] = []
        self._locals: set[str] = set()
        self._lasting: list[Process] = []

    def run(self, script: str, process: Process, profiles: Sequence[str]) -> list[Process]:
        """`process.words` are $0 and the arguments. `profiles` are sourced first."""
        state: State | None = State.of(process)
        for profile in profiles:
            state = state and merged(*self._source(state, profile))
        if state := state and merged(*self._run(syntax.parse(script), state)):
            self._lasting += state.started or [open_end.running() for open_end in state.processes()]
        return self._lasting

    def _run(self, command: syntax.Command | None, state: State | None) -> Ends:
        self._count_step()
        if state is None:
            return None, None
        match command:
            case syntax.Simple(words):
                return self._simple(words, state)
            case syntax.Block(commands):
                ends: Ends = (state, None)
                for step in commands:
                    ends = self._run(step, merged(*ends))
                return ends
            case syntax.Not(body):
                return self._run(body, state)[::-1]
            case syntax.If(condition, then, otherwise):
                passed, failed = self._run(condition, state)
                return _any_of(
                    [self._run(then, passed), self._run(otherwise, failed) if otherwise else (None, failed)]
                )
            case syntax.Subshell():
                return self._subshell(command, state)
            case syntax.For():
                return self._for(command, state)
            case syntax.Case():
                return self._case(command, state)
            case syntax.Function(name, body):
                self._functions[name] = body
        return state, None

    def _subshell(self, subshell: syntax.Subshell, state: State) -> Ends:
        inner = merged(*self._run(subshell.body, replace(state, started=())))
        started = inner.started if inner else ()
        if subshell.in_background:
            self._lasting += started
            return state, None
        state = replace(state, started=state.started + started)
        return state, state

    def _for(self, loop: syntax.For, state: State) -> Ends:
        items = []
        for item in (
            item for word in loop.words for value in self._expand(word, state) for item in fields(value)
        ):
            pattern = state.process().absolute(re.sub(r"@\(.*?\)", "*", item))
            items += glob(self._files, pattern) if "*" in pattern and UNKNOWN not in pattern else [item]
        after: State | None = state
        for item in items:
            after = merged(*self._run(loop.body, after and after.assign(loop.name, (item,))))
        return after, None

    def _case(self, case: syntax.Case, state: State) -> Ends:
        subject, *others = self._expand(case.word, state)
        # A path is no switch that a deployment sets, so its branch is certain.
        if not others and subject.startswith("/") and UNKNOWN not in subject:
            for patterns, body in case.branches:
                if any(fnmatchcase(subject, self._expand(pattern, state)[0]) for pattern in patterns):
                    return self._run(body, state)
            return state, None
        unmatched = None if any("*" in patterns for patterns, _ in case.branches) else state
        return _any_of([*(self._run(body, state) for _, body in case.branches), (unmatched, None)])

    def _expand(self, word: str, state: State) -> Values:
        return Expander(state.variables, lambda script: self._output(script, state)).expand(word)

    def _output(self, script: str, state: State) -> Values:
        """What `$(script)` gives. Its programs have ended by then, so none of them is the server."""
        lasting = list(self._lasting)
        try:
            end = self._run(syntax.parse(script), replace(state, output=(UNKNOWN,)))[0]
        except syntax.UnreadableScriptError:
            end = None
        self._lasting = lasting
        return end.output if end else (UNKNOWN,)

    def _assign(self, word: str, state: State, export: bool) -> State:
        assignment = syntax.ASSIGNMENT.fullmatch(word)
        if not assignment:
            return merged(*(self._declare(one, state, export) for one in self._expand(word, state))) or state
        name, appends, text = assignment.groups()
        if text.startswith("("):
            items = [self._expand(item, state) for item in syntax.tokens(text[1:-1]) if item != "\n"]
            values = either(BREAK * bool(appends) + BREAK.join(words) for words in _choices(items))
        else:
            values = either(value.replace(BREAK, " ") for value in self._expand(text, state))
        if appends:
            values = either(old + new for new in values for old in state.values(name))
        state = state.assign(name, values)
        return state.export(name) if export else state

    def _declare(self, expanded: str, state: State, export: bool) -> State:
        """For words that show their names only once expanded, as in `export "$line"`."""
        for word in fields(expanded):
            name, equals, value = word.partition("=")
            if UNKNOWN in name and export:
                self._doubts.import_path.append(
                    "a start-up script exports variables that are read at run time"
                )
            elif name.isidentifier():
                state = state.assign(name, (value,)) if equals else state
                state = state.export(name) if export else state
        return state

    def _with_defaults(self, words: list[str], state: State) -> State:
        """`${NAME:=value}` assigns wherever it stands."""
        for word in words:
            for found in ASSIGNS_DEFAULT.finditer(word):
                parameter = word[found.start() : syntax.end_of_group(word, found.start() + 1)]
                state = state.assign(found[1], self._expand(f'"{parameter}"', state))
        return state

    def _simple(self, words: list[str], state: State) -> Ends:
        if words[0].startswith("(("):  # Arithmetic runs no program.
            return state, state
        state = self._with_defaults(words, state)
        if words[0] == "local":
            self._locals.update(word.partition("=")[0] for word in words[1:])
        if words[0] in DECLARATIONS:
            for word in words[1:]:
                state = self._assign(word, state, export=words[0] == "export" or "-x" in words)
            return state, None
        count = next((at for at, word in enumerate(words) if not syntax.ASSIGNMENT.match(word)), len(words))
        inner = state
        for word in words[:count]:
            inner = self._assign(word, inner, export=count < len(words))
        if count == len(words):
            return inner, None
        commands = _choices([self._expand(word, state) for word in words[count:]])
        passed, failed = _any_of(self._command(fields(BREAK.join(command)), inner) for command in commands)
        if count:  # Those assignments were for this command alone.
            passed, failed = (end and replace(state, started=end.started) for end in (passed, failed))
        return passed, failed

    def _command(self, words: list[str], state: State) -> Ends:
        if not words:
            return state, None
        name, *arguments = words
        if name in (*CONDA_PROGRAMS, "source", ".") and arguments[:1] == ["activate"]:
            return self._activate_conda(state, arguments[1:]), None
        if name in (*CONDA_PROGRAMS, "source", ".") and arguments[:1] == ["deactivate"]:
            return self._command(arguments, state)
        if name in ("builtin", "command") and arguments[:1] in (["cd"], ["source"], ["."], ["exec"]):
            return self._command(arguments, state)
        if name in self._functions:
            return self._call(self._functions[name], state, {"@": (BREAK.join(arguments),)})
        if changed := state.after_builtin(name, arguments):
            return changed, None
        if (output := self._printed(name, arguments, state)) is not None:
            state = replace(state, output=output)
            return state, state if UNKNOWN in output else None
        return self._control(name, arguments, state)

    def _control(self, name: str, arguments: list[str], state: State) -> Ends:
        match name, arguments:
            case "source" | ".", [script, *rest]:
                return _any_of(
                    self._source(state, process.absolute(script), rest) for process in state.processes()
                )
            case "eval", _ if UNKNOWN not in "".join(arguments):
                return self._run(syntax.parse(" ".join(arguments)), state)
            case "eval", _:
                self._doubts.interpreter.append("a start-up script evaluates text that is made at run time")
                return state, state
            case "[" | "test", [test, path, *rest] if (
                test in FILE_TESTS and rest in ([], ["]"]) and UNKNOWN not in state.process().absolute(path)
            ):
                holds = FILE_TESTS[test](self._files, state.process().absolute(path))
                return (state, None) if holds else (None, state)
            case "read" | "mapfile" | "readarray", _:
                for variable in filter(str.isidentifier, arguments or ["REPLY"]):
                    state = state.assign(variable, (UNKNOWN,))
                return state, state
            case "exec", [_, *_]:
                self._lasting += self._started(arguments, state, replaces_shell=True)
            case "return", _:
                self._returned.append(state)
            case "exit", _:
                self._lasting += () if arguments and arguments[0][0] in "123456789" else state.started
            case _:
                started = self._started([name, *arguments], state, replaces_shell=False)
                pythons = tuple(process for process in started if process.words)
                state = replace(state, started=state.started + pythons, output=(UNKNOWN,))
                return state, state
        return None, None

    def _started(self, words: list[str], state: State, replaces_shell: bool) -> list[Process]:
        return [
            started
            for process in state.processes()
            for started in self._follow(process.running(*words), replaces_shell)
        ]

    def _printed(self, name: str, arguments: list[str], state: State) -> Values | None:
        """The output of the few commands that scripts build paths with."""
        last = arguments[-1] if arguments else ""
        if name == "pwd":
            return state.values("PWD")
        if posixpath.basename(name) in CONDA_PROGRAMS and "hook" in arguments:
            return ("",)
        if name == "echo":
            return (" ".join(arguments),)
        if name == "dirname":
            return (UNKNOWN if UNKNOWN in last else posixpath.dirname(last) or ".",)
        if name in ("readlink", "realpath"):
            return (resolved(self._files, state.process().absolute(last)) or UNKNOWN,)
        if name in ("which", "type") or [name, *arguments[:1]] == ["command", "-v"]:
            return either(process.which(self._files, last) or UNKNOWN for process in state.processes())
        return None

    def _call(self, body: syntax.Command, state: State, local: Mapping[str, Values]) -> Ends:
        outer, self._returned = self._returned, []
        outer_locals, self._locals = self._locals, set(local)
        ends = self._run(body, replace(state, variables={**state.variables, **local}))
        after, self._returned = merged(*ends, *self._returned), outer
        for name in self._locals:
            after = after and after.assign(name, state.values(name))
        self._locals = outer_locals
        return after, after

    def _source(self, state: State, script: str, arguments: Sequence[str] = ()) -> Ends:
        folder, name = posixpath.split(script)
        only_name_varies = UNKNOWN in name and UNKNOWN not in folder + name[0]
        # NVIDIA's scripts keep a file for each host name, and the image has none.
        if only_name_varies and not glob(self._files, script.replace(UNKNOWN, "*")):
            return None, state
        if UNKNOWN in script:
            self._doubts.interpreter.append("a start-up script sources a file that is chosen at run time")
        elif name == "activate" and is_file(self._files, f"{folder}/../pyvenv.cfg"):
            return state.activate(posixpath.dirname(folder)), None
        elif name == "activate" and entry_at(self._files, f"{folder}/../conda-meta"):
            root = posixpath.dirname(folder)
            return self._activate_conda(state.assign("MAMBA_ROOT_PREFIX", (root,)), arguments), None
        elif name not in CONDA_HOOKS:
            if not is_file(self._files, script):
                return None, state
            body = syntax.parse(text_of(self._files, script))
            return self._call(body, state, {"BASH_SOURCE": (script,)})[0], None
        return state, None

    def _activate_conda(self, state: State, arguments: Sequence[str]) -> State:
        name = next((word for word in arguments if not word.startswith("-")), "base")
        process = state.process().with_env({"MAMBA_ROOT_PREFIX": state.values("MAMBA_ROOT_PREFIX")[0]})
        if prefix := conda_prefix(self._files, process, name):
            return state.activate(prefix)
        self._doubts.interpreter.append("a start-up script activates a conda environment that was not found")
        return state


def _any_of(alternatives: Iterable[Ends]) -> Ends:
    ends = list(alternatives)
    return merged(*(passed for passed, _ in ends)), merged(*(failed for _, failed in ends))


def _choices(words: Sequence[Values]) -> Iterator[tuple[str, ...]]:
    """The forms of a command. Only its first words pick the program, so only those are varied."""
    varied = [at for at, values in enumerate(words) if len(values) > 1][:2]
    return product(
        *(values if at in varied or len(values) == 1 else (UNKNOWN,) for at, values in enumerate(words))
    )
