"""Loaded by a .pth into every Python of a proof's container, to note which changed code runs.

A patched file's code gains calls as it is loaded, in memory only. Unlike tracing, that costs other code
nothing, reaches every thread, and leaves tracers alone. Sources and bytecode caches stay as they are.
"""

from __future__ import annotations

import builtins
import os
import runpy
import sys
from importlib.machinery import SourceFileLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

HOOK = "__imagepatch_ran__"
LOG = ""
FILES: dict[str, dict[str, Any]] = {}
"""By real path: its `number`, `size`, `sha256`, and `marks`, which gives the number of each place."""
SIZES: set[int] = set()
known: dict[str, dict[str, Any] | None] = {}
noted: set[Any] = set()
marked: list[Any] = []


def note(text: str) -> bool:
    """At once, since workers get killed, and with no lasting descriptor, since daemons close those."""
    try:
        log = os.open(LOG, os.O_WRONLY | os.O_APPEND)
        try:
            return bool(os.write(log, f"{text}\n".encode()))
        finally:
            os.close(log)
    except Exception:
        return False


def ran(mark: int) -> None:
    if mark not in noted:
        if sys._getframe(1).f_globals.get("__name__", "").startswith("torch._dynamo"):
            note(f"compiled {mark}")
        elif note(f"ran {mark}"):
            noted.add(mark)


# As torch.compiler.assume_constant_result does: Dynamo calls it while tracing, and compiles no call.
ran._dynamo_marked_constant = True  # type: ignore[attr-defined]


def watched(filename: Any) -> dict[str, Any] | None:
    """A server loads thousands of files, so each costs one system call."""
    if filename not in known:
        try:
            is_near = filename[0] != "<" and os.stat(filename).st_size in SIZES
            known[filename] = FILES.get(os.path.realpath(filename)) if is_near else None
        except (OSError, LookupError, TypeError, ValueError):
            return None
    # A relative name may mean another file the next time.
    return known.get(filename) if filename[0] in "/<" else known.pop(filename, None)


def add_marks(tree: Any, marks: dict[str, int]) -> None:
    import ast

    pending = dict(marks)

    def calls(node: Any, side: str = "") -> list[Any]:
        if not isinstance(node, (ast.stmt, ast.expr)):
            return []
        span = f"{node.lineno}:{node.col_offset} {node.end_lineno}:{node.end_col_offset}"
        mark = pending.pop(f"{type(node).__name__} {span}{side}", None)
        if mark is None:
            return []
        guard = "__debug__ and " * (isinstance(node, ast.Assert) and not side)
        call = ast.parse(f"{guard}{HOOK}({mark})").body[0]
        for part in ast.walk(call):
            ast.copy_location(part, node)
        return [call]

    def with_calls(node: Any) -> list[Any]:
        before, after = calls(node), calls(node, " after")
        if before and isinstance(node, ast.expr):
            return [ast.copy_location(ast.BoolOp(ast.Or(), [before[0].value, node]), node)]
        return [*before, node, *after]

    for node in list(ast.walk(tree)):
        for name, value in ast.iter_fields(node):
            if isinstance(value, list):
                value[:] = [each for item in value for each in with_calls(item)]
            elif isinstance(value, ast.expr):
                setattr(node, name, with_calls(value)[0])
    first = int(ast.get_docstring(tree) is not None)
    # Python resets the builtins at exit, before the last __del__ runs.
    tree.body[first:first] = ast.parse(f"{HOOK} = {HOOK}").body
    # Only the docstring may come before a future import.
    tree.body[first:] = sorted(
        tree.body[first:], key=lambda each: getattr(each, "module", "") != "__future__"
    )
    if pending:
        raise LookupError(pending)


def with_marks(code: Any) -> Any:
    """Only in place of the very same code, so as never to hide stale bytecode or another loader's work."""
    file = code and watched(code.co_filename)
    if not file:
        return code
    try:
        import ast
        import hashlib

        with open(code.co_filename, "rb") as stream:
            source = stream.read()
        is_patched = file["sha256"] == f"sha256:{hashlib.sha256(source).hexdigest()}"
        if not is_patched or code != compile(source, code.co_filename, "exec", dont_inherit=True):
            return code
        tree = ast.parse(source, code.co_filename)
        add_marks(tree, file["marks"])
        code = compile(tree, code.co_filename, "exec", dont_inherit=True)
    except Exception:
        return code
    marked.append(code)
    return code


def on_exec(code: Any, *_: Any) -> None:
    filename = getattr(code, "co_filename", None)
    file = watched(filename)
    if not file or any(code is each for each in marked):
        return
    # No Python calls the main script, and no loader gives it: run it here, and end as it would have.
    main = vars(sys.modules["__main__"])
    is_main = sys._getframe(1).f_back is None and main.get("__file__") == filename
    if is_main and (script := with_marks(code)) is not code:
        sys.call_tracing(exec, (script, main))
        raise SystemExit
    note(f"unseen {file['number']}")


def on_compile(source: Any, filename: Any) -> None:
    for file in FILES.values():
        if filename == "<string>" and isinstance(source, (bytes, str)) and len(source) == file["size"]:
            import hashlib

            digest = hashlib.sha256(source if isinstance(source, bytes) else source.encode()).hexdigest()
            if file["sha256"] == f"sha256:{digest}":
                note(f"unseen {file['number']}")


def on_spawn(*arguments: Any) -> None:
    import re

    if re.search(r"python[\d.]*\W+?(-\w+\W+?)*-[A-Za-z]*S", repr(arguments[:2])):
        note("unseen process")


AUDITED: dict[str, Any] = {"exec": on_exec, "compile": on_compile}
AUDITED.update(dict.fromkeys(("subprocess.Popen", "os.exec", "os.posix_spawn", "os.system"), on_spawn))


def audit(event: str, arguments: tuple[Any, ...]) -> None:
    """Code that runs without marks must not be taken for code that did not run."""
    if event in AUDITED:
        AUDITED[event](*arguments)


def start(log: str, files: dict[str, dict[str, Any]]) -> None:
    global LOG
    LOG = log
    if "IMAGEPATCH_NOT_RECORDED" in os.environ:
        return
    FILES.update(files)
    SIZES.update(file["size"] for file in files.values())
    setattr(builtins, HOOK, ran)
    loader: Any = SourceFileLoader
    runner: Any = runpy
    get_code, run_script = loader.get_code, runner._run_module_code
    loader.get_code = lambda self, fullname: with_marks(get_code(self, fullname))
    # multiprocessing loads the main script into its workers this way.
    runner._run_module_code = lambda code, *rest, **named: run_script(with_marks(code), *rest, **named)
    sys.addaudithook(audit)
    for module in list(sys.modules.values()):
        if file := watched(getattr(module, "__file__", None)):
            note(f"unseen {file['number']}")
    note("loaded")
