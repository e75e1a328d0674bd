"""What a shell may hold at one point of a script, over all the ways of getting there."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product

from imagepatch.python_env.entrypoint.process import Process
from imagepatch.python_env.entrypoint.shell_syntax import UnreadableScriptError
from imagepatch.python_env.entrypoint.shell_words import BREAK, UNKNOWN, Values, either, fields

DECIDES_IMPORTS = re.compile(r"PATH|PWD|HOME|PYTHON(PATH|HOME|NOUSERSITE|SAFEPATH|USERBASE|PYCACHEPREFIX)")
MAX_ENVIRONMENTS = 64


@dataclass(frozen=True)
class State:
    variables: Mapping[str, Values]
    exported: frozenset[str]
    exports_all: bool = False
    started: tuple[Process, ...] = ()
    """The Pythons run so far in the foreground. They may be the server, unless an `exec` follows."""
    output: Values = (UNKNOWN,)

    @classmethod
    def of(cls, process: Process) -> "State":
        script, *arguments = process.words
        special = {"0": script, "BASH_SOURCE": script, "@": BREAK.join(arguments)}
        variables = {name: (value,) for name, value in {**process.env, **special}.items()}
        return cls(variables, frozenset(process.env))

    def values(self, name: str) -> Values:
        return self.variables.get(name, ("",))

    def assign(self, name: str, values: Values) -> "State":
        state = replace(self, variables={**self.variables, name: values})
        return state.export(name) if self.exports_all else state

    def export(self, name: str) -> "State":
        return replace(self, exported=self.exported | {name})

    def activate(self, prefix: str) -> "State":
        path = either(f"{prefix}/bin:{path}" for path in self.values("PATH"))
        return self.assign("PATH", path).assign("PYTHONHOME", ("",))

    def after_builtin(self, name: str, arguments: list[str]) -> "State | None":
        """The state after a command that only changes the shell itself; None for any other command."""
        operands = [word for word in arguments if not word.startswith("-")]
        match name:
            case "cd" | "pushd":
                target = operands[0] if operands else UNKNOWN if arguments else self.values("HOME")[0]
                folders = (posixpath.normpath(posixpath.join(old, target)) for old in self.values("PWD"))
                return self.assign("PWD", either(UNKNOWN if UNKNOWN in target else new for new in folders))
            case "deactivate":
                return self.activate(UNKNOWN)
            case "popd":
                return self.assign("PWD", (UNKNOWN,))
            case "unset":
                return replace(self, variables={**self.variables, **dict.fromkeys(operands, ("",))})
            case "shift":
                count = int(operands[0][:9]) if operands and operands[0].isdecimal() else 1
                return self.assign("@", either(BREAK.join(fields(old)[count:]) for old in self.values("@")))
            case "set":
                return self._after_set(arguments)
        return self if name in (":", "true") else None

    def _after_set(self, arguments: list[str]) -> "State":
        if "--" in arguments:
            return self.assign("@", (BREAK.join(arguments[arguments.index("--") + 1 :]),))
        for word in arguments:
            if re.fullmatch(r"[-+][a-z]*a[a-z]*|allexport", word):
                return replace(self, exports_all=not any(word.startswith("+") for word in arguments))
        return self

    def process(self) -> Process:
        """A child's environment, with UNKNOWN for each variable that has several values."""
        values = {name: self.values(name) for name in sorted(self.exported)}
        return Process((), {name: UNKNOWN if others else only for name, (only, *others) in values.items()})

    def processes(self) -> list[Process]:
        """A child's environment for each combination of the variables that decide imports."""
        names = sorted(filter(DECIDES_IMPORTS.fullmatch, self.exported))
        common = self.process()
        processes = []
        for values in product(*map(self.values, names)):
            processes.append(common.with_env(dict(zip(names, values, strict=True))))
            if len(processes) > MAX_ENVIRONMENTS:
                raise UnreadableScriptError
        return processes


def merged(*alternatives: State | None) -> State | None:
    states = list({id(state): state for state in alternatives if state}.values())
    if len(states) < 2:
        return states[0] if states else None
    names = {name for state in states for name in state.variables}
    return State(
        {name: either(value for state in states for value in state.values(name)) for name in names},
        frozenset().union(*(state.exported for state in states)),
        any(state.exports_all for state in states),
        tuple({id(process): process for state in states for process in state.started}.values()),
        either(value for state in states for value in state.output),
    )
