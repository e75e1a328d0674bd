"""Whether a script is as it was installed, apart from its shebang, which moving an environment rewrites."""

import posixpath
import re
from collections.abc import Iterator

from imagepatch.python_env.lookup import text_of
from imagepatch.support import Files, parents

# Installers go through /bin/sh where the path is long or must be relative.
_SHEBANG = re.compile(rb"#!/bin/sh\n'''exec' [^\n]*python[^\n]*\n' '''\n|#![^\n]*(python|pypy)[^\n]*\n")
_BOILERPLATE = re.compile(
    r"""\#[ ]-\*-[ ]coding:[ ]utf-8[ ]-\*- | import[ ](re|sys) | if[ ]__name__[ ]==[ ]'__main__': |
    (el)?if[ ]sys\.argv\[0\]\.endswith\('[\w.-]+'\): |
    sys\.argv\[0\][ ]=[ ]re\.sub\(r'[^']*',[ ]'',[ ]sys\.argv\[0\]\) |
    sys\.argv\[0\][ ]=[ ]sys\.argv\[0\](\[:-\d+\]|\.removesuffix\('\.exe'\)) |
    """,
    re.VERBOSE,
)
_CALL = re.compile(r"from ([\w.]+) import \w+\nsys\.exit\(([\w.]+)\(\)\)")


def without_shebang(content: bytes) -> bytes | None:
    """None for anything but a Python script."""
    shebang = _SHEBANG.match(content)
    return content[shebang.end() :] if shebang else None


def with_other_shebangs(files: Files, site: str, content: bytes) -> Iterator[bytes]:
    """The script as a wheel has it, and as an installer would have written it here or where it was made."""
    if (body := without_shebang(content)) is None:
        return
    prefix = [*parents(site), "", "", ""][2]
    made_in = re.findall(r"(?<!\S)/\S*", text_of(files, f"{prefix}/pyvenv.cfg"))[:10]
    folders = ["", "/usr/bin/env ", *(f"{each}/bin/" for each in (prefix, "/usr", "/usr/local", *made_in))]
    for folder in folders:
        for name in ("python", "python3", posixpath.basename(posixpath.dirname(site))):
            yield f"#!{folder}{name}\n".encode(errors="surrogateescape") + body


def is_launcher(files: Files, metadata: str, path: str, content: bytes) -> bool:
    """Whether it does nothing but call the entry point of its name, as installers write such scripts."""
    lines = (without_shebang(content) or b"").decode(errors="replace").replace('"', "'").split("\n")
    call = _CALL.fullmatch(
        "\n".join(line.strip() for line in lines if not _BOILERPLATE.fullmatch(line.strip()))
    )
    declared = text_of(files, f"{metadata}/entry_points.txt") if call else ""
    # pip installs itself under names such as `pip3.12` too.
    names = (posixpath.basename(path), posixpath.basename(path).rstrip("0123456789."))
    return any(
        call and name in names and (module, function) == call.groups()
        for name, module, function in re.findall(r"(?m)^(\S+?) *= *([\w.]+) *: *([\w.]+)", declared)
    )
