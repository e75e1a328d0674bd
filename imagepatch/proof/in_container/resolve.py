"""Ask this interpreter's import system which code it would run for each patched file."""

from __future__ import annotations

import ast
import hashlib
import importlib
import importlib.machinery
import os
import sys
import types
import warnings
from pathlib import Path
from typing import Any

# What bootstrap.py saw before it imported anything.
PRELOADED: set[str] = globals().get("PRELOADED", set())
HAD_FIRST_PATH: bool = globals().get("HAD_FIRST_PATH", True)

MUTATORS = ("append", "insert", "extend", "remove", "pop", "reverse", "sort", "clear")


class Problem(Exception):
    pass


class Undecided(Exception):
    """Only running the parent packages, or a foreign loader, can tell."""


def check_contents(files: list[dict[str, Any]]) -> list[str]:
    """What is wrong with the files at their own paths."""
    return [problem for file in files for problem in _problems(_check_content, file["path"], file["sha256"])]


def check_imports(files: list[dict[str, Any]], first_path: str) -> dict[str, Any]:
    sys.dont_write_bytecode = True
    warnings.simplefilter("ignore")
    if HAD_FIRST_PATH:
        sys.path.insert(0, first_path)
    written = {os.path.realpath(file["path"]) for file in files if file["sha256"]}
    return {
        "python": f"{sys.executable} {sys.version.split()[0]}",
        "problems": [problem for file in files for problem in _problems(_check_file, file, written)],
    }


def _problems(check: Any, *arguments: Any) -> list[str]:
    try:
        check(*arguments)
    except Problem as problem:
        return [str(problem)]
    return []


def _check_content(path: str, digest: str | None, role: str = "") -> bytes:
    if digest is None:
        if os.path.lexists(path):
            raise Problem(f"{path} was deleted by the patch, but it is there")
        return b""
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise Problem(f"{role}{path}: user {os.getuid()} cannot read it ({error.strerror})") from None
    if hashlib.sha256(content).hexdigest() != digest.rpartition(":")[2]:
        raise Problem(f"{role}{path}: it does not hold the patched bytes")
    return content


def _check_file(file: dict[str, Any], written: set[str]) -> None:
    path, module, digest = file["path"], file["module"], file["sha256"]
    content = _check_content(path, digest)
    try:
        if digest is None:
            if module:
                _check_gone(module, written)
        elif module:
            _check_module(module, digest)
        else:
            _check_package_data(path, digest)
            if path.endswith(".py"):
                _compile(content, path)
    except Problem:
        raise
    except (Exception, SystemExit) as error:
        raise Problem(f"looking for {module or path} raised {type(error).__name__}: {error}") from None


def _check_gone(module: str, written: set[str]) -> None:
    spec = _find(module, careful=False)
    if spec and spec.has_location and os.path.realpath(spec.origin) not in written:
        raise Problem(f"{module} was deleted by the patch, but it still imports from {spec.origin}")


def _check_package_data(path: str, digest: str) -> None:
    """A package reads its data files beside itself, so they are shadowed along with it."""
    for root in sys.path:
        prefix = os.path.realpath(root).rstrip("/") + "/"
        package, _, rest = path[len(prefix) :].partition("/")
        if path.startswith(prefix) and rest and Path(prefix, package, "__init__.py").exists():
            spec = _find(package, careful=False)
            for folder in list((spec and spec.submodule_search_locations) or ())[:1]:
                _check_content(f"{folder}/{rest}", digest, f"the {package} that is imported reads ")


def _check_module(module: str, digest: str) -> None:
    try:
        spec = _find(module, careful=True)
        if spec is None:
            raise Problem(f"{module} cannot be imported: it is not on the import path {sys.path}")
        if spec.has_location and spec.origin.endswith((".pyc", ".so")):
            raise Problem(f"{module} is imported from the compiled file {spec.origin}")
        if spec.origin in ("built-in", "frozen"):
            raise Problem(f"{module} is {spec.origin} in this interpreter, which never reads its source")
        if type(spec.loader) is not importlib.machinery.SourceFileLoader or _is_hooked(spec.loader):
            raise Undecided
    except Undecided:
        _check_by_importing(module, digest)
        return
    wanted = _compile(_check_content(spec.origin, digest, f"{module} is imported from "), spec.origin)
    if _fingerprint(spec.loader.get_code(module)) != _fingerprint(wanted):
        raise Problem(f"{module} runs the stale bytecode in {spec.cached}, not its patched source")


def _is_hooked(loader: Any) -> bool:
    methods = (loader.exec_module, loader.get_code, loader.source_to_code, loader.get_data)
    files = (getattr(getattr(method, "__code__", None), "co_filename", "") for method in methods)
    return not all(file.startswith("<frozen importlib") for file in files)


def _check_by_importing(module: str, digest: str) -> None:
    executed: list[Any] = []
    sys.addaudithook(lambda event, arguments: executed.append(arguments[0]) if event == "exec" else None)
    # It may have been imported already, for an earlier file.
    importlib.import_module(module.rpartition(".")[0] or module)
    sys.modules.pop(module, None)
    origin = getattr(importlib.import_module(module), "__file__", None)
    if not origin:
        raise Problem(f"{module} comes from an import hook, not from a file")
    wanted = _compile(_check_content(origin, digest, f"{module} is imported from "), origin)
    codes = (code for code in executed if isinstance(code, types.CodeType))
    if _fingerprint(wanted) not in (_fingerprint(code) for code in codes if code.co_names == wanted.co_names):
        raise Problem(f"importing {module} runs other code than {origin}: an import hook, or stale bytecode")


def _find(module: str, careful: bool) -> Any:
    """The module's spec, found as `import` would but without running its parent packages."""
    names = module.split(".")
    stand_ins = []
    locations = None
    try:
        for depth in range(1, len(names) + 1):
            name = ".".join(names[:depth])
            loaded = sys.modules.get(name) if name in PRELOADED else None
            spec: Any = getattr(loaded, "__spec__", None) if loaded else _ask_finders(name, locations)
            if loaded and spec is None and careful and name == module:
                raise Problem(f"{module} is replaced while the interpreter starts")
            if name == module or (spec is None and not loaded):
                return spec
            if careful and not loaded and _steers_imports(spec):
                raise Undecided
            locations = getattr(loaded, "__path__", None) if loaded else spec.submodule_search_locations
            if locations is None:
                if careful:
                    raise Problem(
                        f"{module} is hidden by {getattr(spec, 'origin', name)}, which is no package"
                    )
                return None
            if name not in sys.modules:
                # Namespace packages look their parent up there.
                sys.modules[name] = types.ModuleType(name)
                sys.modules[name].__path__ = locations = list(locations)
                stand_ins.append(name)
    finally:
        for name in stand_ins:
            del sys.modules[name]


def _ask_finders(name: str, locations: Any) -> Any:
    for finder in sys.meta_path:
        if hasattr(finder, "find_spec"):
            spec = finder.find_spec(name, locations)
            if spec:
                return spec
        elif sys.version_info[:2] < (3, 12) and finder.find_module(name, locations):  # type: ignore[attr-defined]
            raise Undecided
    return None


def _steers_imports(package: Any) -> bool:
    """Whether its __init__.py changes where its submodules come from."""
    if not (package.has_location and package.origin.endswith(".py") and Path(package.origin).is_file()):
        return False
    source = Path(package.origin).read_bytes()
    if b"__path__" not in source and b"meta_path" not in source:
        return False
    for node in ast.walk(ast.parse(source)):
        changed: Any = node if isinstance(getattr(node, "ctx", None), ast.Store) else None
        if isinstance(changed, ast.Subscript):
            changed = changed.value
        elif isinstance(node, ast.Attribute) and node.attr in MUTATORS:
            changed = node.value
        if getattr(changed, "id", "") == "__path__" or getattr(changed, "attr", "") == "meta_path":
            return True
    return False


def _compile(content: bytes, path: str) -> Any:
    try:
        return compile(content, path, "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        raise Problem(f"{path} does not compile on Python {sys.version.split()[0]}: {error}") from None


def _fingerprint(value: Any) -> Any:
    """What code does, wherever it was compiled. `==` on code objects fails on a NaN constant."""
    if isinstance(value, types.CodeType):
        names = (value.co_name, value.co_names, value.co_varnames, value.co_freevars, value.co_cellvars)
        shape = (
            value.co_argcount,
            value.co_kwonlyargcount,
            value.co_flags,
            getattr(value, "co_posonlyargcount", 0),
        )
        handlers = getattr(value, "co_exceptiontable", None)
        return value.co_code, handlers, names, shape, _fingerprint(value.co_consts)
    if isinstance(value, tuple):
        return tuple(map(_fingerprint, value))
    if isinstance(value, frozenset):
        return frozenset(map(_fingerprint, value))
    return hex(value) if type(value) is int else repr(value)
