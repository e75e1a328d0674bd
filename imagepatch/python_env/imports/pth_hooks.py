"""The finders that editable installs add through a .pth file. Their code is parsed, never run."""

import ast
import json
import posixpath
import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from imagepatch.python_env.lookup import text_of
from imagepatch.support import Files

HOOK_MODULE = re.compile(r"__editable__\w*|_\w*editable\w*")


@dataclass
class Redirects:
    """An editable install's finder."""

    comes_first: bool = False
    """Whether it is asked before sys.path is searched."""
    targets: dict[str, str] = field(default_factory=dict)
    """By module name: a file, a package's folder, or a module's path without its suffix."""
    namespaces: dict[str, list[str]] = field(default_factory=dict)


def redirects_of(files: Files, folder: str, code: str) -> Redirects:
    redirects = Redirects()
    for node in nodes_of(code):
        match node:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                if name == "MAPPING":  # setuptools
                    redirects.targets |= _paths(_literal(value))
                elif name == "NAMESPACES" and isinstance(namespaces := _literal(value), dict):
                    redirects.namespaces |= {key: _texts(paths) for key, paths in namespaces.items()}
            case ast.Call():
                called, given = parts_of_call(node)
                match called.rpartition(".")[2], given:
                    case "map_module", [str(module), str(path)]:  # hatchling and pdm, through `editables`
                        redirects.targets[module] = path
                    case "install", [dict(sources), dict(built), *_]:  # scikit-build-core
                        installed = {
                            name: posixpath.join(folder, path) for name, path in _paths(built).items()
                        }
                        return Redirects(True, _paths(sources) | installed)
                    case "MesonpyMetaFinder", [*arguments]:
                        if builds := [path for path in _texts(arguments) if path.startswith("/")]:
                            return Redirects(True, _meson_targets(files, builds[0]))
    return redirects


def _meson_targets(files: Files, build: str) -> dict[str, str]:
    targets = {}
    try:
        for group in json.loads(text_of(files, f"{build}/meson-info/intro-install_plan.json")).values():
            for source, details in group.items():
                if module := re.fullmatch(
                    r"\{py_\w+lib\}/([^.]+?)(/__init__)?(\.py)?", details["destination"]
                ):
                    targets[module[1].replace("/", ".")] = source
    except (ValueError, AttributeError, KeyError, TypeError, RecursionError):
        return {}
    return targets


def nodes_of(code: str) -> Iterable[ast.AST]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.walk(ast.parse(code))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return ()


def parts_of_call(call: ast.Call) -> tuple[str, list[Any]]:
    """What is called, and the arguments, with None for each that is no literal."""
    try:
        return ast.unparse(call.func), list(map(_literal, call.args))
    except RecursionError:
        return "", []


def _literal(node: ast.expr) -> Any:
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError, RecursionError):
        return None


def _paths(value: object) -> dict[str, str]:
    pairs = value.items() if isinstance(value, dict) else ()
    return {name: path for name, path in pairs if isinstance(name, str) and isinstance(path, str)}


def _texts(value: object) -> list[str]:
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []
