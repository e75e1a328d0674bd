"""sys.path and the editable finders, as Python's start-up would leave them."""

import ast
import posixpath
import re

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


def _site_folders(start: Start, installation: Installation) -> list[str]:
    turned_off = {"s", "I"} & set(start.flags) or start.variable("PYTHONNOUSERSITE") not in ("", "0")
    if turned_off or not installation.system_sites:
        return installation.venv_sites + installation.system_sites
    env = start.process.env
    user_base = start.process.absolute(env.get("PYTHONUSERBASE") or f"{env.get('HOME', '')}/.local")
    user_site = f"{user_base}/lib/python{installation.version}/site-packages"
    return [*installation.venv_sites, user_site, *installation.local_sites, *installation.system_sites]


class ImportPath:
    """`where` is the interpreter's installation or, without one, the single site folder to assume."""

    def __init__(
        self, files: Files, start: Start, account: Account, where: Installation | str | None
    ) -> None:
        self._files, self._account, self._absolute = files, account, start.process.absolute
        self._sites: set[str] = set()
        self.installation = where if isinstance(where, Installation) else None
        self.interpreter = start.interpreter
        self.entries: list[str] = []
        self.redirects: list[Redirects] = []
        self.doubts: list[str] = []
        if python_path := start.variable("PYTHONPATH"):
            for entry in python_path.split(":"):
                self._add(self._absolute(entry))
        self.install_folder: str | None
        """Where pip would put a new package."""
        if isinstance(where, Installation):
            for entry in where.standard_library:
                self._add(entry)
            sites = [] if "S" in start.flags else _site_folders(start, where)
            own = where.venv_sites or where.local_sites + where.system_sites
            self.install_folder = next((site for site in own if is_folder(files, site)), own[0])
        else:
            sites, self.install_folder = [where] if where else [], where
        for site in sites:
            self._add_site(site)
        if sites:
            self._customize()
        knows_safe_path = not self.installation or self.installation.at_least(3, 11)
        is_safe = {"I", "P"} & set(start.flags) or (knows_safe_path and start.variable("PYTHONSAFEPATH"))
        self.head = None if is_safe and not start.behind_head else start.head
        for head in filter(None, (None if is_safe else start.behind_head, self.head)):
            self._add(head, first=True)
        if start.script and MOVES_PATH_HEAD.search(text_of(files, start.script, MAX_SCRIPT_BYTES)):
            self.doubts.append(f"{start.script} changes sys.path")
        if MOVES_PATH_HEAD.search(start.code):
            self.doubts.append("the code after `python -c` changes sys.path")

    def _add(self, entry: str, first: bool = False) -> None:
        if UNKNOWN in entry:
            self.doubts.append("a start-up script sets the import path at run time")
        elif not self._account.can_enter(self._files, entry):
            return
        elif first:
            self.entries = [entry, *(other for other in self.entries if other != entry)]
        elif entry not in self.entries:
            self.entries.append(entry)

    def _add_site(self, folder: str) -> None:
        if folder in self._sites or not (
            is_folder(self._files, folder) and self._account.can_enter(self._files, folder)
        ):
            return
        self._sites.add(folder)
        self._add(folder)
        names = [name for name in names_in(self._files, folder) if not name.startswith(".")]
        # PEP 829: from 3.15 on, entry points in NAME.start replace the import lines of NAME.pth.
        reads_start = not self.installation or self.installation.at_least(3, 15)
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
                    self._add(entry, first=to_front)

    def _customize(self) -> None:
        for name in ("sitecustomize.py", "usercustomize.py"):
            paths = (f"{entry}/{name}" for entry in self.entries)
            script = next((path for path in paths if is_file(self._files, path)), None)
            if script and MOVES_PATH_HEAD.search(text_of(self._files, script)):
                self.doubts.append(f"{script} changes sys.path")

    def _run(self, folder: str, code: str, source: str) -> None:
        """An `import` line in one of `folder`'s .pth files."""
        unexplained, is_understood = len(MOVES_PATH_HEAD.findall(code)), True
        for node in nodes_of(code):
            if isinstance(node, ast.Import):
                for module in (alias.name for alias in node.names if HOOK_MODULE.fullmatch(alias.name)):
                    redirects = redirects_of(
                        self._files, folder, text_of(self._files, f"{folder}/{module}.py")
                    )
                    self.redirects.append(redirects)
                    is_understood &= bool(redirects.targets or redirects.namespaces)
            elif isinstance(node, ast.Call):
                match parts_of_call(node):
                    case "sys.path.insert", [0, str(entry)]:
                        self._add(self._absolute(entry), first=True)
                        unexplained -= 1
                    case "sys.path.append", [str(entry)]:
                        self._add(self._absolute(entry))
                    case "site.addsitedir", [str(entry)]:
                        self._add_site(self._absolute(entry))
        # NVIDIA's wheels add a folder of their own package, which holds no one else's code.
        if not is_understood or (unexplained > 0 and ".__path__[0]" not in code):
            self.doubts.append(f"{source} changes imports in a way that only running it would show")
