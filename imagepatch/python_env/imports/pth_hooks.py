"""What a .pth file's code does to imports, such as an editable install's. It is parsed, never run."""

import ast
import json
import posixpath
import re
import warnings
from dataclasses import dataclass, field
from typing import Any

from imagepatch.python_env.lookup import text_of
from imagepatch.support import Files

HOOK_MODULE = re.compile(r"__editable__\w*|_\w*editable\w*")
MOVES_PATH_HEAD = re.compile(r"sys\.path(\.insert\(|\[0?:0?\]\s*=|\s*=[^=])")


@dataclass
class Redirects:
    """An editable install's finder."""

    comes_first: bool = False
    """Whether it is asked before sys.path is searched."""
    targets: dict[str, str] = field(default_factory=dict)
    """By module name: a file, a package's folder, or a module's path without its suffix."""
    namespaces: dict[str, list[str]] = field(default_factory=dict)


@dataclass
class Effects:
    redirects: list[Redirects] = field(default_factory=list)
    prepended: list[str] = field(default_factory=list)
    appended: list[str] = field(default_factory=list)
    site_folders: list[str] = field(default_factory=list)
    is_understood: bool = True


def effects_of(files: Files, folder: str, code: str) -> Effects:
    """Of an `import` line in one of `folder`'s .pth files."""
    effects = Effects()
    for node in ast.walk(_tree(code)):
        if isinstance(node, ast.Import):
            for module in (alias.name for alias in node.names if HOOK_MODULE.fullmatch(alias.name)):
                redirects = _redirects(files, folder, text_of(files, f"{folder}/{module}.py"))
                effects.redirects.append(redirects)
                effects.is_understood &= bool(redirects.targets or redirects.namespaces)
        elif isinstance(node, ast.Call):
            match _call(node):
                case "sys.path.insert", [0, str(path)]:
                    effects.prepended.append(path)
                case "sys.path.append", [str(path)]:
                    effects.appended.append(path)
                case "site.addsitedir", [str(path)]:
                    effects.site_folders.append(path)
    # NVIDIA's wheels add a folder of their own package, which holds no one else's code.
    if len(MOVES_PATH_HEAD.findall(code)) > len(effects.prepended) and ".__path__[0]" not in code:
        effects.is_understood = False
    return effects


def _redirects(files: Files, folder: str, code: str) -> Redirects:
    redirects = Redirects()
    for node in ast.walk(_tree(code)):
        match node:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                if name == "MAPPING":  # setuptools
                    redirects.targets |= _paths(_literal(value))
                elif name == "NAMESPACES" and isinstance(namespaces := _literal(value), dict):
                    redirects.namespaces |= {key: _texts(paths) for key, paths in namespaces.items()}
            case ast.Call():
                called, given = _call(node)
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


def _tree(code: str) -> ast.AST:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return ast.Module([], [])


def _call(call: ast.Call) -> tuple[str, list[Any]]:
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
