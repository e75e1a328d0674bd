"""sys.path and the editable finders, as Python's start-up would leave them."""

import ast
import posixpath
import re
from dataclasses import dataclass, field

from imagepatch.python_env.entrypoint.accounts import Account
from imagepatch.python_env.entrypoint.commands import MAX_SCRIPT_BYTES
from imagepatch.python_env.entrypoint.python_starts import Start
from imagepatch.python_env.entrypoint.shell_words import UNKNOWN
from imagepatch.python_env.imports.installation import Installation
from imagepatch.python_env.imports.pth_hooks import (
    HOOK_MODULE,
    Redirects,
    nodes_of,
    parts_of_call,
    redirects_of,
)
from imagepatch.python_env.lookup import entry_at, is_file, is_folder, names_in, text_of
from imagepatch.support import Files

MOVES_PATH_HEAD = re.compile(r"sys\.path(\.insert\(|\[0?:0?\]\s*=|\s*=[^=])")
_ENTRY_POINT = re.compile(r"^[ \t]*([\w.]+):", re.MULTILINE)


@dataclass
class ImportPath:
    start: Start
    installation: Installation | None
    head: str | None = None
    entries: list[str] = field(default_factory=list)
    redirects: list[Redirects] = field(default_factory=list)
    install_folder: str | None = None
    """Where pip would put a new package."""
    doubts: list[str] = field(default_factory=list)


def import_path_of(
    files: Files, start: Start, account: Account, where: Installation | str | None
) -> ImportPath:
    """`where` is the interpreter's installation or, without one, the single site folder to assume."""
    builder = _Builder(files, ImportPath(start, where if isinstance(where, Installation) else None), account)
    path = builder.path
    if python_path := start.variable("PYTHONPATH"):
        for entry in python_path.split(":"):
            builder.add(start.process.absolute(entry))
    if isinstance(where, Installation):
        for entry in where.standard_library:
            builder.add(entry)
        sites = [] if "S" in start.flags else _site_folders(start, where)
        own = where.venv_sites or where.local_sites + where.system_sites
        path.install_folder = next((site for site in own if is_folder(files, site)), own[0])
    else:
        sites = [where] if where else []
        path.install_folder = where
    for site in sites:
        builder.add_site(site)
    if sites:
        builder.customize()
    knows_safe_path = not path.installation or path.installation.at_least(3, 11)
    if start.head and not (
        {"I", "P"} & set(start.flags) or (knows_safe_path and start.variable("PYTHONSAFEPATH"))
    ):
        path.head = start.head
        builder.add(start.head, first=True)
    if start.script and MOVES_PATH_HEAD.search(text_of(files, start.script, MAX_SCRIPT_BYTES)):
        path.doubts.append(f"{start.script} changes sys.path")
    if MOVES_PATH_HEAD.search(start.code):
        path.doubts.append("the code after `python -c` changes sys.path")
    return path


def _site_folders(start: Start, installation: Installation) -> list[str]:
    turned_off = {"s", "I"} & set(start.flags) or start.variable("PYTHONNOUSERSITE") not in ("", "0")
    if turned_off or not installation.system_sites:
        return installation.venv_sites + installation.system_sites
    env = start.process.env
    user_base = start.process.absolute(env.get("PYTHONUSERBASE") or f"{env.get('HOME', '')}/.local")
    user_site = f"{user_base}/lib/python{installation.version}/site-packages"
    return [*installation.venv_sites, user_site, *installation.local_sites, *installation.system_sites]


class _Builder:
    def __init__(self, files: Files, path: ImportPath, account: Account) -> None:
        self._files = files
        self._account = account
        self._sites: set[str] = set()
        self.path = path

    def add(self, entry: str, first: bool = False) -> None:
        if UNKNOWN in entry:
            self.path.doubts.append("a start-up script sets the import path at run time")
        elif not self._account.can_enter(self._files, entry):
            return
        elif first:
            self.path.entries = [entry, *(other for other in self.path.entries if other != entry)]
        elif entry not in self.path.entries:
            self.path.entries.append(entry)

    def add_site(self, folder: str) -> None:
        if folder in self._sites or not (
            is_folder(self._files, folder) and self._account.can_enter(self._files, folder)
        ):
            return
        self._sites.add(folder)
        self.add(folder)
        names = [name for name in names_in(self._files, folder) if not name.startswith(".")]
        # PEP 829: from 3.15 on, entry points in NAME.start replace the import lines of NAME.pth.
        reads_start = not self.path.installation or self.path.installation.at_least(3, 15)
        starts = [name for name in names if name.endswith(".start") and reads_start]
        for name in names:
            if name.endswith(".pth"):
                self._add_pth(folder, name, runs_code=f"{name.removesuffix('.pth')}.start" not in starts)
        for name in starts:
            for module in _ENTRY_POINT.findall(text_of(self._files, f"{folder}/{name}")):
                self._run(folder, f"import {module}", f"{folder}/{name}")

    def _add_pth(self, folder: str, name: str, runs_code: bool) -> None:
        text = text_of(self._files, f"{folder}/{name}")
        # Old easy_install files end with code that moves their entries to the front.
        to_front = "sys.__egginsert" in text
        for line in text.splitlines()[:: -1 if to_front else 1]:
            if line.startswith(("import ", "import\t")):
                if runs_code:
                    self._run(folder, line, f"{folder}/{name}")
            elif line.strip() and not line.startswith("#"):
                entry = posixpath.normpath(posixpath.join(folder, line.rstrip()))
                if entry_at(self._files, entry):
                    self.add(entry, first=to_front)

    def customize(self) -> None:
        for name in ("sitecustomize.py", "usercustomize.py"):
            paths = (f"{entry}/{name}" for entry in self.path.entries)
            script = next((path for path in paths if is_file(self._files, path)), None)
            if script and MOVES_PATH_HEAD.search(text_of(self._files, script)):
                self.path.doubts.append(f"{script} changes sys.path")

    def _run(self, folder: str, code: str, source: str) -> None:
        """An `import` line in one of `folder`'s .pth files."""
        absolute = self.path.start.process.absolute
        unexplained, is_understood = len(MOVES_PATH_HEAD.findall(code)), True
        for node in nodes_of(code):
            if isinstance(node, ast.Import):
                for module in (alias.name for alias in node.names if HOOK_MODULE.fullmatch(alias.name)):
                    redirects = redirects_of(
                        self._files, folder, text_of(self._files, f"{folder}/{module}.py")
                    )
                    self.path.redirects.append(redirects)
                    is_understood &= bool(redirects.targets or redirects.namespaces)
            elif isinstance(node, ast.Call):
                match parts_of_call(node):
                    case "sys.path.insert", [0, str(entry)]:
                        self.add(absolute(entry), first=True)
                        unexplained -= 1
                    case "sys.path.append", [str(entry)]:
                        self.add(absolute(entry))
                    case "site.addsitedir", [str(entry)]:
                        self.add_site(absolute(entry))
        # NVIDIA's wheels add a folder of their own package, which holds no one else's code.
        if not is_understood or (unexplained > 0 and ".__path__[0]" not in code):
            self.path.doubts.append(f"{source} changes imports in a way that only running it would show")
