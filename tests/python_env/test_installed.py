"""Images whose packages real pip and uv installed: `build` patches the copy that their server then runs."""

import json
import sys
from pathlib import Path

import pytest
import uv

from imagepatch.python_env.environment import Environment
from imagepatch.python_env.launch import Launch
from imagepatch.support.folder_files import FolderFiles
from tests.python_env.layouts import PARTS_THEN_CMD
from tests.python_env.trees import package, program
from tests.support.images import folder, symlink
from tests.support.programs import report_of, run
from tests.support.python_images import SITE_PACKAGES, VERSION, debian_python, program_members
from tests.support.wheels import made_once, wheel

pytestmark = pytest.mark.slow

BACKENDS = (
    "setuptools",
    "hatchling",
    "editables",
    "scikit-build-core",
    "meson-python",
    "ninja",
    "pdm-backend",
)
CORE = "import os\n\ndef main():\n    print('old', os.path.realpath(__file__))\n"
RECIPE = "name: fix\nedits:\n  - {file: demo/core.py, replace: '\"old\"', with: '\"new\"'}\n"
PROJECT = (
    '[project]\nname = "demo"\nversion = "0.19.1.dev6+g6d4a8e6d2"\nscripts = {serve = "demo.core:main"}\n'
)
SOURCES = {"demo/__init__.py": "", "demo/core.py": CORE, "demo/__main__.py": "from .core import main\nmain()"}
OFFLINE = "--no-index --find-links /wheels"
PIP = f"/wheels/pip-25.2-py3-none-any.whl/pip install -q {OFFLINE}"
UV_PIP = f"uv pip install -q {OFFLINE}"
UNCHECKED = "-m compileall -qf -o 0 -o 1 --invalidation-mode unchecked-hash"
CHECK_RECORD = """
import base64, hashlib, importlib.metadata
for file in importlib.metadata.files("demo"):
    digest = file.hash and base64.urlsafe_b64encode(hashlib.sha256(file.read_binary()).digest())
    assert not digest or digest.decode() == file.hash.value + "=", file
"""


@pytest.fixture(scope="module")
def with_installers(containers):
    """An image with pip, uv, a checkout of `demo` and its wheel."""
    checkout = {f"/workspace/demo/python/{name}": text for name, text in SOURCES.items()}
    wheels = (wheel("pip==25.2"), wheel("setuptools==80.9.0"))
    members = {
        **program_members(uv.find_uv_bin(), "usr/bin/uv"),
        **{f"/wheels/{path.name}": path.read_bytes() for path in wheels},
        **checkout,
        "/workspace/demo/python/pyproject.toml": PROJECT + '[tool.setuptools]\npackages = ["demo"]\n',
        "/etc/passwd": "root:x:0:0::/root:/bin/sh\napp:x:1000:1000::/home/app:/bin/sh\n",
    }
    return containers.commit(
        [members], f"uv build -q --wheel {OFFLINE} -o /wheels /workspace/demo/python", {}
    )


@pytest.fixture
def patched(containers, tmp_path):
    def build(image):
        (tmp_path / "fix.yaml").write_text(RECIPE)
        tag = f"{image}-patched"
        report = report_of(
            "build", "-r", tmp_path / "fix.yaml", "--image", f"docker-daemon:{image}", "-t", tag
        )
        assert ("interpreter", "passed") in [(check["kind"], check["result"]) for check in report["checks"]]
        return tag, report["recipes"][0]

    return build


def debian():
    """Its python3 comes through /etc/alternatives, beside an older Python that has a copy too."""
    version, tar = debian_python()
    members = {
        "/usr/bin/python3": symlink("/etc/alternatives/python3"),
        "/etc/alternatives/python3": symlink(f"/usr/bin/python{version}"),
        "/usr/bin/python3.8": program("\x7fELF"),
        **package("/usr/local/lib/python3.8/dist-packages", core=CORE),
        **package(f"/{SITE_PACKAGES}", core=CORE),
    }
    return f"/usr/local/lib/python{version}/dist-packages", [tar, members]


def test_an_image_like_vllm_s(containers, with_installers, patched):
    site, layers = debian()
    script = f"{UV_PIP} --system --python /usr/bin/python3 demo; /usr/bin/python3 {UNCHECKED} {site}"
    config = {"Entrypoint": ["serve"], "Cmd": ["--port=8000"], "WorkingDir": "/workspace"}
    base = containers.commit(layers, script, config, with_installers)
    image, recipe = patched(base)
    assert recipe["packages"] == {"demo": "0.19.1.dev6+g6d4a8e6d2"}
    for optimize in ("", "1"):
        output = containers.output(image=image, environment={"PYTHONOPTIMIZE": optimize})
        assert output == f"new {site}/demo/core.py"
    containers.output(image=image, entrypoint=["/usr/bin/python3", "-c", CHECK_RECORD])


def test_an_image_like_sglang_s(containers, with_installers, patched):
    site, layers = debian()
    layers.append(
        {"/opt/nvidia/start.sh": program(PARTS_THEN_CMD), "/opt/nvidia/entrypoint.d/1.sh": "echo >&2"}
    )
    script = f"/usr/bin/python3 {PIP} -e /workspace/demo/python; /usr/bin/python3 {UNCHECKED} /workspace"
    config = {
        "Entrypoint": ["/opt/nvidia/start.sh"],
        "WorkingDir": "/workspace/demo",
        "Env": ["PATH=/usr/bin"],
    }
    image, recipe = patched(containers.commit(layers, script, config, with_installers))
    assert recipe["packages"] == {"demo": "0.19.1.dev6+g6d4a8e6d2"}
    for command in (["python3", "-m", "demo"], ["/usr/local/bin/serve"]):
        assert containers.output(image=image, command=command) == "new /workspace/demo/python/demo/core.py"
    assert "old" in containers.output(image=image, command=["cat", f"/{SITE_PACKAGES}/demo/core.py"])
    assert (
        containers.output(image=image, command=["sh", "-c", f"echo {site}/__editable__*finder.py"]).count("*")
        == 0
    )


def test_a_uv_venv_of_links_into_its_cache(containers, with_installers, patched):
    script = (
        f"uv venv -q --relocatable /opt/venv; {UV_PIP} --python /opt/venv --link-mode symlink demo;"
        f" python3 {UNCHECKED} /opt/venv/lib"
    )
    image, recipe = patched(containers.commit([], script, {"Cmd": ["/opt/venv/bin/serve"]}, with_installers))
    assert containers.output(image=image) == f"new {recipe['edits'][0]['file']}"
    containers.output(image=image, command=["/opt/venv/bin/python", "-c", CHECK_RECORD])


def test_the_proof_follows_a_wrapper_script_too(containers, patched):
    members = {f"/src/{name}": text for name, text in SOURCES.items()} | package(
        f"/{SITE_PACKAGES}", core=CORE
    )
    config = {"Cmd": ["sh", "-c", "export PYTHONPATH=/src; exec python3 -m demo"]}
    image, _ = patched(containers.commit([members], "true", config))
    assert containers.output(image=image) == "new /src/demo/core.py"


def test_a_user_s_own_install_keeps_its_owner_and_mode(containers, with_installers, patched):
    own = f"/home/app/.local/lib/python{VERSION}/site-packages/demo"
    private = "import os, sys; [os.chmod(p, 0o700 if os.path.isdir(p) else 0o400) for p in sys.argv[1:]]"
    script = f"python3 {PIP} --user demo; python3 -c '{private}' {own} {own}/core.py"
    home = {"/home/app": folder(0o750, uid=1000, gid=1000)}
    layers = [home, package(f"/{SITE_PACKAGES}", core=CORE)]
    config = {"Cmd": ["python3", "-m", "demo"], "User": "app"}
    image, _ = patched(containers.commit(layers, script, config, with_installers, user="app"))
    assert containers.output(image=image) == f"new {own}/core.py"
    show = (
        "import os, sys; print([[s.st_uid, s.st_gid, s.st_mode & 0o777] for s in map(os.stat, sys.argv[1:])])"
    )
    owners = containers.output(
        image=image, command=["python3", "-c", show, "/home/app", own, f"{own}/core.py"]
    )
    assert json.loads(owners) == [[1000, 1000, 0o750], [1000, 1000, 0o700], [1000, 1000, 0o400]]


EDITABLES = {
    "finder": (
        "setuptools.build_meta",
        '[tool.setuptools]\npackages = ["finder", "ns.inner"]\npy-modules = ["solo"]',
    ),
    "strict": ("setuptools.build_meta", '[tool.setuptools]\npackages = ["strict"]'),
    "path": ("hatchling.build", ""),
    "exact": ("hatchling.build", "[tool.hatch.build]\ndev-mode-exact = true"),
    "pdm": ("pdm.backend", '[tool.pdm.build]\neditable-backend = "editables"\nincludes = ["pdm"]'),
    "scikit": ("scikit_build_core.build", "[tool.scikit-build]\nwheel.cmake = false"),
    "meson": ("mesonpy", ""),
}
MESON_BUILD = (
    "project('x')\n"
    "import('python').find_installation().install_sources('{0}/__init__.py', '{0}/core.py', subdir: '{0}')"
)


def test_every_kind_of_editable_install_agrees_with_its_interpreter(tmp_path):
    """On this machine's own files, as build backends need more than the test image has."""
    download = (sys.executable, "-m", "pip", "download", "-q", *BACKENDS, "-d")
    wheels = made_once(f"build-backends-{VERSION}", lambda to: run(*download, to))
    python = tmp_path / "venv/bin/python"
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    install = [
        uv.find_uv_bin(),
        "pip",
        "install",
        "-q",
        "--no-index",
        "-f",
        wheels,
        "-p",
        python,
        "--no-cache",
    ]
    run(*install, *BACKENDS)
    modules = ["ns.inner.core", "solo"]
    for kind, (backend, settings) in EDITABLES.items():
        name, project = f"by_{kind}", tmp_path / kind
        for file in (
            f"{name}/__init__.py",
            f"{name}/core.py",
            "ns/inner/__init__.py",
            "ns/inner/core.py",
            "solo.py",
        ):
            if kind == "finder" or file.startswith(name):
                (project / file).parent.mkdir(parents=True, exist_ok=True)
                (project / file).touch()
        (project / "meson.build").write_text(MESON_BUILD.format(name))
        header = f'[build-system]\nrequires = []\nbuild-backend = "{backend}"\n'
        header += f'[project]\nname = "{name}"\nversion = "1"\n'
        (project / "pyproject.toml").write_text(header + settings.replace(f'"{kind}"', f'"{name}"'))
        strict = ["-Ceditable_mode=strict"] * (kind == "strict")
        run(
            *install,
            "--no-build-isolation",
            *strict,
            "-e",
            project,
            env={"PATH": f"{python.parent}:/usr/bin:/bin"},
        )
        modules.append(f"{name}.core")
    # Some finders are asked before the import path, and others after it.
    for name in ("by_exact", "by_scikit", "by_meson"):
        (tmp_path / "decoys" / name).mkdir(parents=True)
        for file in ("__init__.py", "core.py"):
            (tmp_path / "decoys" / name / file).touch()
    show = "import os, pkgutil, sys\nfor name in sys.argv[1:]:"
    show += " print(os.path.realpath(pkgutil.resolve_name(name).__file__))"
    for env in ({}, {"PYTHONPATH": str(tmp_path / "decoys")}):
        imported = run(python, "-Pc", show, *modules, env=env).split()
        environment = Environment(
            FolderFiles(Path("/"), searchable=False), Launch(env, (str(python), "-Pc", ""))
        )
        found = [environment.locate(module.replace(".", "/") + ".py") for module in modules]
        assert [place.path for place in found] == imported
        assert [environment.locate(path).module for path in imported] == modules
