"""A build context that gives the same files as `build`, for pipelines that must run `docker build`."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from string import Template

from imagepatch import __version__
from imagepatch.errors import UsageError
from imagepatch.formats import BaseReport, Report
from imagepatch.image import InEngine, Source, Stores, stream_tar
from imagepatch.proof import Prover
from imagepatch.python_env import is_file
from imagepatch.recipe import Recipe
from imagepatch.support import (
    Change,
    Files,
    bundled,
    digest_at,
    disk_errors,
    outermost_deletions,
    parents,
    staging_folder,
)
from imagepatch.workflows.build import Patched, patch_image
from imagepatch.workflows.steps.prove import prove_plan, recipes_to_prove

_CONTEXT_FILES = ("patch.tar", "changes.diff", "Dockerfile")
_HEADER = b"# Written by imagepatch"
_DELETE = (
    "import os, shutil, sys; [(os.remove if os.path.islink(path) or os.path.isfile(path) else shutil.rmtree)"
    "(path) for path in sys.argv[1:] if os.path.lexists(path)]"
)
_MAX_WORDS_BYTES = 50_000
"""A Dockerfile's line may have 65,535 bytes."""
_CHECK_BASE = (
    "import hashlib, sys; pairs = zip(sys.argv[1::2], sys.argv[2::2]); "
    "other = [path for path, digest in pairs "
    "if hashlib.sha256(open(path, 'rb').read()).hexdigest() != digest]; "
    "sys.exit('BASE is not the image that this was exported from: %s differ' % other if other else 0)"
)


def check_output(output: Path, platform: str) -> None:
    if platform == "all":
        raise UsageError("a Dockerfile context holds one platform's files", "Export each platform by itself.")
    if output.exists() and not output.is_dir():
        raise UsageError(f"{output} is no folder", "Give --output a new or empty folder.")
    dockerfile = output / "Dockerfile"
    is_ours = dockerfile.is_file() and dockerfile.read_bytes().startswith(_HEADER)
    if not is_ours and any((output / name).exists() for name in _CONTEXT_FILES):
        raise UsageError(
            f"{output} has a Dockerfile, patch.tar or changes.diff that imagepatch did not write",
            "Give --output a new or empty folder.",
        )


def export_context(
    stores: Stores, source: Source, recipes: Sequence[Recipe], output: Path, report: Report
) -> None:
    report.base = BaseReport(source.reference, source.digest)
    patched = patch_image(stores, source, source.images[0], recipes, report)
    # At this level nothing runs: it lists each container proof as not run.
    prove_plan(
        Prover(stores, recipes, "static"),
        patched.plan,
        lambda: stores.in_engine(source, patched.image),
        None,
        recipes_to_prove(patched.plan, report.checks),
        watch="on",
        platform=patched.base.platform,
        checks=report.checks,
    )
    contents = (
        _archive(patched),
        ["".join(recipe.diff for recipe in patched.plan.reports).encode(errors="surrogateescape")],
        [_dockerfile(source, patched).encode()],
    )
    with disk_errors(output), staging_folder(output) as stage:
        for name, content in zip(_CONTEXT_FILES, contents, strict=True):
            with (stage / name).open("wb") as file:
                file.writelines(content)
        for name in _CONTEXT_FILES:
            (stage / name).replace(output / name)


def _archive(patched: Patched) -> Iterator[bytes]:
    """ADD keeps a tar's owners and modes. COPY takes modes from the context, where git loses them."""
    written = {path: change for path, change in patched.changes.items() if change.content is not None}
    members = []
    for path in sorted({*written, *(parent for file in written for parent in parents(file))}):
        entry = patched.files.stat(path)
        assert entry
        change = written.get(path, Change(b""))
        members.append((path, entry._replace(size=change.size), change.chunks()))
    return stream_tar(members)


def _dockerfile(source: Source, patched: Patched) -> str:
    labels = patched.image.config.get("config", {}).get("Labels", {}) if patched.changes else {}
    text = Template(bundled("Dockerfile.template").read_text()).substitute(
        version=__version__,
        recipes=", ".join(f"{recipe.name} ({recipe.outcome})" for recipe in patched.plan.reports),
        base=_from(source, patched),
        cleanup="\n".join(_as_root(patched, _commands(source, patched))),
        add="ADD patch.tar /" if patched.changes else "# The base needs no change.",
        env="\n".join(_env_line(name, value) for name, value in patched.plan.env.items()),
        labels="\n".join(
            f"LABEL {key}={_quoted(value)}"
            for key, value in sorted(labels.items())
            if re.fullmatch(r"imagepatch\.[a-z]+", key)
        ),
    )
    return re.sub(r"\n+", "\n", text)


def _from(source: Source, patched: Patched) -> str:
    if source.origin:
        platform = f"--platform={_word(patched.base.platform)} " if source.index else ""
        return f"FROM {platform}{source.origin}"
    name = source.location.name if isinstance(source.location, InEngine) else patched.base.config_digest
    return (
        "# The base came from no registry. Load it into the engine, and pass its name there as BASE.\n"
        f"ARG BASE={name}\nFROM ${{BASE}}"
    )


def _commands(source: Source, patched: Patched) -> list[list[str]]:
    """What must run before the files are added. Without a pin, that includes a look at what they replace."""
    plan = patched.plan
    base = plan.workspace.files.base
    pythons = (plan.workspace.environment(planned.recipe.python).interpreter for planned in plan.recipes)
    python = next(filter(None, pythons), None)
    commands: list[list[str]] = []
    if python and not source.origin:
        # Of a package, its metadata tells the version.
        whole = {path for each in plan.recipes for package in each.packages for path in package.changes}
        others = {*plan.stale_bytecode, *(path for path in whole if not path.endswith("/METADATA"))}
        replaced = (path for path in plan.changes if path not in others)
        pairs = ([path, digest[7:]] for path in replaced if (digest := digest_at(base, path)))
        commands += ([python, "-B", "-S", "-c", _CHECK_BASE, *words] for words in _in_lines(pairs))
    for words in _in_lines([path] for path in outermost_deletions(patched.changes)):
        commands.append([python, "-B", "-S", "-c", _DELETE, *words] if python else [_rm(base), "-rf", *words])
    return commands


def _in_lines(groups: Iterator[list[str]]) -> Iterator[list[str]]:
    words: list[str] = []
    size = 0
    for group in groups:
        words += group
        size += len(json.dumps(group))
        if size > _MAX_WORDS_BYTES:
            yield words
            words, size = [], 0
    if words:
        yield words


def _rm(files: Files) -> str:
    for path in ("/bin/rm", "/usr/bin/rm"):
        if is_file(files, path):
            return path
    raise UsageError(
        "the image has neither Python nor rm, so a Dockerfile cannot delete its outdated files",
        "Use `imagepatch build`, which needs neither.",
    )


def _as_root(patched: Patched, commands: list[list[str]]) -> list[str]:
    # In the JSON form no shell reads the words, and no builder expands them.
    lines = [f"RUN {json.dumps(command)}" for command in commands]
    user = patched.plan.workspace.launch.user
    return ["USER 0", *lines, f"USER {_word(user)}"] if lines and user else lines


def _word(text: str) -> str:
    if not re.fullmatch(r"[\w.:@/-]+", text):
        raise UsageError(
            f"the image's setting {text!r} cannot be written in a Dockerfile", "Use `imagepatch build`."
        )
    return text


def _env_line(name: str, value: str) -> str:
    if not value.replace("\t", "").isprintable():
        raise UsageError(
            f"{name} has a line break or another character that a Dockerfile does not keep",
            "Use `imagepatch build`, which can set any value.",
        )
    return f"ENV {name}={_quoted(value)}"


def _quoted(text: str) -> str:
    printable = "".join(
        character if character.isprintable() or character == "\t" else "?" for character in text
    )
    return '"' + re.sub(r'([\\"$])', r"\\\1", printable) + '"'
