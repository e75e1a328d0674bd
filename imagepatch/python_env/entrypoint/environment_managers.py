"""The environments that conda, uv and pyenv pick for a command."""

import posixpath
from collections.abc import Sequence

from imagepatch.python_env.entrypoint.process import Process
from imagepatch.python_env.lookup import find_named, is_file, is_folder, resolved, text_of
from imagepatch.support import Files, parents

CONDA_PROGRAMS = ("conda", "mamba", "micromamba")
OPTIONS_WITH_VALUES = (
    *("-n", "--name", "-p", "--prefix", "--cwd", "-r", "--root-prefix"),
    *("--directory", "--project", "--python", "--with", "--extra", "--group", "--package", "--env-file"),
)


def option(words: Sequence[str], *names: str) -> str | None:
    """The value of `--name VALUE` or `--name=VALUE`."""
    for word, following in zip(words, [*words[1:], ""], strict=False):
        name, equals, value = word.partition("=")
        if name in names:
            return value if equals else following
    return None


def is_environment(files: Files, prefix: str) -> bool:
    return is_file(files, f"{prefix}/pyvenv.cfg") or is_folder(files, f"{prefix}/conda-meta")


def conda_prefix(files: Files, process: Process, name: str, program: str = "conda") -> str | None:
    """The folder of the conda environment with this name or path."""
    if "/" in name:
        return process.absolute(name)
    conda = process.which(files, program)
    roots = [
        process.env.get("MAMBA_ROOT_PREFIX"),
        conda and posixpath.dirname(posixpath.dirname(resolved(files, conda) or conda)),
    ]
    for root in filter(None, roots):
        prefix = root if name == "base" else f"{root}/envs/{name}"
        if is_folder(files, f"{prefix}/conda-meta"):
            return prefix
    prefixes = [posixpath.dirname(path) for path in find_named(files, "conda-meta")]
    if name == "base":
        matching = [prefix for prefix in prefixes if "/envs/" not in prefix and "/pkgs/" not in prefix]
    else:
        matching = [prefix for prefix in prefixes if prefix.endswith(f"/envs/{name}")]
    return matching[0] if len(matching) == 1 else None


def uv_prefix(files: Files, process: Process, options: Sequence[str]) -> str | None:
    """The environment of `uv run`: the project's, else the active one, else the nearest `.venv`."""
    start = process.absolute(option(options, "--project") or ".")
    folders = [start, *parents(start), "/"]
    active = process.env.get("VIRTUAL_ENV")
    if active and "--active" in options:
        return active
    for folder in () if "--no-project" in options else folders:
        if is_file(files, f"{folder}/pyproject.toml"):
            prefix = posixpath.join(folder, process.env.get("UV_PROJECT_ENVIRONMENT") or ".venv")
            if is_folder(files, prefix):
                return prefix
    venvs = (posixpath.join(folder, ".venv") for folder in folders)
    return active or next((venv for venv in venvs if is_file(files, f"{venv}/pyvenv.cfg")), None)


def behind_pyenv_shim(files: Files, process: Process, shim: str) -> str | None:
    """The program that ROOT/shims/NAME stands for."""
    root, _, name = shim.rpartition("/shims/")
    folders = (process.working_dir, *parents(process.working_dir), "")
    version_files = [*(f"{folder}/.python-version" for folder in folders), f"{root}/version"]
    chosen = process.env.get("PYENV_VERSION", "").replace(":", " ") or next(
        filter(None, (text_of(files, path) for path in version_files)), ""
    )
    programs = (f"{root}/versions/{version}/bin/{name}" for version in chosen.split())
    return next((program for program in programs if is_file(files, program)), None)
