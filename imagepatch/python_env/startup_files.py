"""The small files that finding the serving copy reads. Any other costs a second pass over its layer."""

import re

from imagepatch.python_env.entrypoint.commands import MAX_BIN_SCRIPT_BYTES, MAX_SCRIPT_BYTES
from imagepatch.support import Entry, Kind

MAX_RECORD_BYTES = 8 << 20
MAX_HOOK_BYTES = 1 << 20
MAX_SCRIPT_DEPTH = 4

_IN_SITE = re.compile(
    r"[^/]*\.(pth|start|egg-info|egg|zip)|(__editable__\w*|_\w*editable\w*|(site|user)customize)\.py"
    r"|[^/]*\.egg-info/PKG-INFO"
)
_SETTINGS = re.compile(
    r"/(pyvenv\.cfg|\.python-version|\.?pyenv/version|etc/passwd|[^/]*\.egg-info/PKG-INFO|intro-install_plan\.json"
    r"|python3[^/]*/site\.py|(site|user)customize\.py|profile|\.\w*profile|\.bash_login|(bash)?\.bashrc|shinit_v2)$"
)
_NOT_SCRIPTS = ("/usr/share/", "/usr/include/", "/usr/lib/", "/usr/src/linux", "/var/", "/usr/local/cuda")


def is_startup_file(path: str, entry: Entry) -> bool:
    """Called for every file of an image, so the common case, a package's own file, is settled first."""
    if entry.kind is not Kind.FILE:
        return False
    if path.endswith(".dist-info/RECORD"):
        return entry.size <= MAX_RECORD_BYTES and "/.cache/" not in path
    _, in_site, inside = path.rpartition("-packages/")
    if in_site:
        return entry.size <= MAX_HOOK_BYTES and inside.count("/") <= 1 and bool(_IN_SITE.fullmatch(inside))
    if entry.size > MAX_SCRIPT_BYTES or "/.cache/" in path:
        return False
    folder, _, name = path.rpartition("/")
    if _SETTINGS.search(path):
        return True
    if folder.endswith("bin") and not name.endswith((".sh", ".py")):
        return entry.size <= MAX_BIN_SCRIPT_BYTES
    if path.startswith(_NOT_SCRIPTS):
        return False
    depth = path.count("/")
    if name.endswith(".py"):
        return depth < MAX_SCRIPT_DEPTH or folder.endswith("bin")
    is_script = name.endswith(".sh") or (bool(entry.mode & 0o111) and "." not in name)
    return is_script and (depth <= MAX_SCRIPT_DEPTH or folder.endswith(("bin", ".d")))
