"""Ways to lay out an image. Each has several copies of `demo`, and starts a server that imports one."""

import io
import zipfile
from dataclasses import dataclass, field

from tests.python_env.trees import package, program
from tests.support.images import folder, symlink
from tests.support.python_images import SITE_NAME, SITE_PACKAGES, STANDARD_LIBRARY, VERSION

CORE = "import os; print(os.path.realpath(__file__))\n"
SERVE = "import demo.core\n"
SITE = f"/{SITE_PACKAGES}"
LIB = f"lib/python{VERSION}/site-packages"
PYTHON = "/usr/local/bin/python3"
MODULE = ["python3", "-m", "serve"]
VENV_PATH = "PATH=/opt/venv/bin:/usr/local/bin:/usr/bin"


@dataclass
class Layout:
    members: dict
    serves: str
    """The folder whose `demo` is imported."""
    command: list = field(default_factory=lambda: MODULE)
    env: list = field(default_factory=list)
    working_dir: str = "/"
    user: str = ""


def demo(root):
    return package(root, core=CORE)


def venv(system_site=False, with_demo=True):
    return {
        "/opt/venv/pyvenv.cfg": f"home = /usr/local/bin\ninclude-system-site-packages = {system_site}\n",
        "/opt/venv/bin/python": symlink(PYTHON),
        "/opt/venv/bin/python3": symlink("python"),
        "/opt/venv/bin/activate": 'PATH="/opt/venv/bin:$PATH"; export PATH\n',
        "/opt/venv/bin/serve": program(f"#!/opt/venv/bin/python\n{SERVE}"),
        "/opt/venv/lib64": symlink("lib"),
        **(demo(f"/opt/venv/{LIB}") if with_demo else {f"/opt/venv/{LIB}": folder()}),
    }


def script(text, serves, members=(), arguments=(), **settings):
    """An ENTRYPOINT script in an image that also has a venv and a checkout."""
    members = {**venv(), **demo("/app/src"), "/app/start.sh": program(text), **dict(members)}
    return Layout(members, serves, ["/app/start.sh", *arguments], **settings)


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


IN_EVERY_IMAGE = {
    **demo(SITE),
    f"/{STANDARD_LIBRARY}/serve.py": SERVE,
    "/etc/passwd": "root:x:0:0::/root:/bin/sh\napp:x:1000:1000::/home/app:/bin/sh\n",
}
VENV_SITE = f"/opt/venv/{LIB}"
ROOT_SITE = f"/root/.local/{LIB}"
APP_SITE = f"/home/app/.local/{LIB}"
USER_SITES = demo(ROOT_SITE) | demo(APP_SITE)
SRC = demo("/app/src")
EXTEND_PATH = "__path__ = __import__('pkgutil').extend_path(__path__, __name__)\n"
# It has the shape of the entrypoint of NVIDIA's base images: source a folder of parts, then run CMD.
PARTS_THEN_CMD = """#!/bin/bash
shopt -s nullglob extglob
here="$(dirname "$(realpath "${BASH_SOURCE[0]}")")"
declare -a parts=( "${here}/entrypoint.d"/*@(.txt|.sh) )
rule() { local -r n="$1"; local i; for ((i=0; i<n; i++)); do echo -n = >&2; done; }
rule $((2 + 3))
for part in "${parts[@]}"; do
  case "${part}" in
    *.txt) cat "${part}" >&2;;
    *.sh) source "${part}";;
  esac
done
if [[ $# -eq 0 ]]; then exec /bin/bash; else exec "$@"; fi
"""
PARTS = {"/app/entrypoint.d/1.txt": "Don't (\n", "/app/entrypoint.d/2.sh": "export PYTHONPATH=/app/src\n"}

LAYOUTS = {
    "plain": Layout(SRC | venv(), SITE),
    "venv on PATH": Layout(venv(), VENV_SITE, env=[VENV_PATH]),
    "venv by ENTRYPOINT": Layout(venv(), VENV_SITE, ["/opt/venv/bin/python", "-m", "serve"]),
    "venv with system site": Layout(venv(True, with_demo=False), SITE, env=[VENV_PATH]),
    "venv before user site": Layout(venv(True) | USER_SITES, VENV_SITE, env=[VENV_PATH]),
    "user site before a venv's system site": Layout(
        venv(True, False) | USER_SITES, ROOT_SITE, env=[VENV_PATH]
    ),
    "lib64 on PYTHONPATH": Layout(
        venv(), VENV_SITE, env=[f"PYTHONPATH=/opt/venv/lib64/python{VERSION}/site-packages"]
    ),
    "a link to a venv's python is not in the venv": Layout(
        venv() | {"/usr/bin/py": symlink("/opt/venv/bin/python")}, SITE, ["py", "-m", "serve"]
    ),
    "VIRTUAL_ENV alone does nothing": Layout(venv(), SITE, env=["VIRTUAL_ENV=/opt/venv"]),
    "console script": Layout(venv(), VENV_SITE, ["/opt/venv/bin/serve"]),
    "console script through env": Layout(
        venv() | {"/usr/bin/serve": program(f"#!/usr/bin/env python3\n{SERVE}")},
        VENV_SITE,
        ["serve"],
        [VENV_PATH],
    ),
    "env -S with flags": Layout(
        USER_SITES | {"/usr/bin/serve": program(f"#!/usr/bin/env -S python3 -s\n{SERVE}")}, SITE, ["serve"]
    ),
    "pip's trampoline": Layout(
        venv()
        | {
            "/usr/bin/serve": program(
                f"#!/bin/sh\n'''exec' \"/opt/venv/bin/python\" \"$0\" \"$@\"\n' '''\n{SERVE}"
            )
        },
        VENV_SITE,
        ["serve"],
    ),
    "uv's relocatable trampoline": Layout(
        venv()
        | {
            "/usr/bin/serve": symlink("/opt/venv/bin/serve"),
            "/opt/venv/bin/serve": program(
                "#!/bin/sh\n'''exec' \"$(dirname -- \"$(realpath -- \"$0\")\")\"/'python'"
                " \"$0\" \"$@\"\n' '''\n" + SERVE
            ),
        },
        VENV_SITE,
        ["serve"],
    ),
    "env wrapper": Layout(SRC, "/app/src", ["env", "-u", "X", "PYTHONPATH=/app/src", *MODULE]),
    "shell form": Layout(
        SRC, "/app/src", ["/bin/sh", "-c", "cd /app/src && exec python3 -m serve --x 'a b'"]
    ),
    "shell form with an assignment": Layout(
        SRC, "/app/src", ["sh", "-c", "PYTHONPATH=/app/src python3 -m serve"]
    ),
    "login shell": Layout(
        venv() | {"/etc/profile": "", "/root/.profile": ". /opt/venv/bin/activate\n"},
        VENV_SITE,
        ["bash", "-lc", "python3 -m serve"],
    ),
    "script: activate": script(
        '#!/bin/sh\nset -eu\n. /opt/venv/bin/activate\nexec "$@"\n', VENV_SITE, (), MODULE
    ),
    "script: activate if it is there": script(
        "#!/bin/sh\nif [ -f /opt/venv/bin/activate ]; then . /opt/venv/bin/activate; fi\n"
        "[ -d /gone ] && export PYTHONPATH=/app/src\npython3 -m serve\n",
        VENV_SITE,
    ),
    "script: a variable that is not exported": script(
        "#!/bin/sh\nPYTHONPATH=/app/src\npython3 -m serve", SITE
    ),
    "script: its own folder": script(
        '#!/bin/sh\nHERE=$(cd "$(dirname "$0")" && pwd)\n'
        'export PYTHONPATH="$HERE/src${PYTHONPATH:+:$PYTHONPATH}"\n'
        "exec python3 -m serve",
        "/app/src",
    ),
    "script: a helper before exec": script(
        "#!/bin/sh\npython3 - <<'END'\n# it's (fine\nEND\n"
        'exec "${PYTHON:-/opt/venv/bin/python}" \\\n -m serve',
        VENV_SITE,
    ),
    "script: functions and arrays": script(
        "#!/bin/bash\ncmd=(/opt/venv/bin/python)\ncmd+=(-m serve)\n"
        'main() {\n "${cmd[@]}" "$@" 2>&1 | cat &\n wait\n}\nmain',
        VENV_SITE,
    ),
    "script: a subshell keeps its changes": script("#!/bin/sh\n(cd /app/src)\nexec python3 -m serve", SITE),
    "script: sourced parts": script(PARTS_THEN_CMD, "/app/src", PARTS, MODULE),
    "PYTHONPATH": Layout(SRC, "/app/src", env=["PYTHONPATH=/gone:/app/src"]),
    "relative PYTHONPATH": Layout(SRC, "/app/src", env=["PYTHONPATH=src"], working_dir="/app"),
    "an empty PYTHONPATH entry": Layout(
        SRC | {"/usr/bin/serve": program(f"#!{PYTHON}\n{SERVE}")},
        "/app/src",
        ["serve"],
        ["PYTHONPATH=/gone:"],
        "/app/src",
    ),
    "-E": Layout(SRC, SITE, ["python3", "-uEm", "serve"], ["PYTHONPATH=/app/src"]),
    "-I": Layout(
        SRC | USER_SITES, SITE, ["python3", "-I", "-m", "serve"], ["PYTHONPATH=/app/src"], "/app/src"
    ),
    "-m puts the working directory first": Layout(
        SRC | venv(), "/app/src", MODULE, [f"PYTHONPATH={VENV_SITE}"], "/app/src"
    ),
    "-P": Layout(SRC, SITE, ["python3", "-X", "utf8", "-P", "-m", "serve"], working_dir="/app/src"),
    "PYTHONSAFEPATH": Layout(SRC, SITE, env=["PYTHONSAFEPATH=1"], working_dir="/app/src"),
    "a script's folder, not the working directory": Layout(
        SRC | demo("/work") | {"/app/src/main.py": SERVE, "/work/main.py": symlink("/app/src/main.py")},
        "/app/src",
        ["python3", "main.py"],
        working_dir="/work",
    ),
    "a bare folder in the working directory": Layout({"/app/demo/core.py": CORE}, SITE, working_dir="/app"),
    "root's user site": Layout(USER_SITES, ROOT_SITE),
    "user site by name": Layout(USER_SITES, APP_SITE, user="app"),
    "user site by number": Layout(USER_SITES, APP_SITE, user="1000:1000"),
    "an unlisted user": Layout(USER_SITES | demo(f"/.local/{LIB}"), f"/.local/{LIB}", user="4321"),
    "HOME": Layout(USER_SITES, APP_SITE, env=["HOME=/home/app"]),
    "a home that the user cannot enter": Layout(
        USER_SITES | {"/root": folder(0o700)}, SITE, env=["HOME=/root"], user="app"
    ),
    "PYTHONUSERBASE": Layout(USER_SITES, APP_SITE, env=["PYTHONUSERBASE=/home/app/.local"]),
    "PYTHONNOUSERSITE": Layout(USER_SITES, SITE, env=["PYTHONNOUSERSITE=1"]),
    "PYTHONNOUSERSITE=0": Layout(USER_SITES, ROOT_SITE, env=["PYTHONNOUSERSITE=0"]),
    "-s": Layout(USER_SITES, SITE, ["python3", "-s", "-m", "serve"]),
    "a .pth comes after its own folder": Layout(SRC | {f"{SITE}/a.pth": "/app/src\n"}, SITE),
    "a .pth comes before the next site": Layout(
        SRC | {f"{ROOT_SITE}/a.pth": "# comment\n/gone\n../../../../../app/src\r\n"}, "/app/src"
    ),
    "a .pth that inserts": Layout(
        SRC | {f"{SITE}/a.pth": "import sys; sys.path.insert(0, '/app/src')"}, "/app/src"
    ),
    "a .pth that adds a site": Layout(
        venv(with_demo=False) | SRC | {f"{VENV_SITE}/a.pth": "import site; site.addsitedir('/app/src')"},
        "/app/src",
        env=[VENV_PATH],
    ),
    "egg-link": Layout(
        venv(with_demo=False)
        | SRC
        | {f"{VENV_SITE}/demo.egg-link": "/app/src\n.", f"{VENV_SITE}/easy-install.pth": "/app/src\n"},
        "/app/src",
        env=[VENV_PATH],
    ),
    "a namespace package over two folders": Layout(
        venv(with_demo=False) | {f"{VENV_SITE}/demo/core.py": CORE, "/app/src/demo/other.py": ""},
        VENV_SITE,
        env=[VENV_PATH, "PYTHONPATH=/app/src"],
    ),
    "a pkgutil namespace": Layout(
        {"/app/src/demo/__init__.py": EXTEND_PATH}, SITE, env=["PYTHONPATH=/app/src"]
    ),
    "a zip without the package": Layout(
        {"/app/x.zip": zipped({"x.py": ""})}, SITE, env=["PYTHONPATH=/app/x.zip"]
    ),
    "a package that is a link": Layout(
        venv(with_demo=False) | SRC | {f"{VENV_SITE}/demo": symlink("/app/src/demo")},
        "/app/src",
        env=[VENV_PATH],
    ),
    "a symlink loop on the path": Layout({"/loop": symlink("loop")}, SITE, env=["PYTHONPATH=/loop"]),
}


def with_second_python(binary, names):
    """Layouts with another installation, as conda and uv make them. It borrows the first's library."""
    prefix = "/opt/conda/envs/serve"
    library = f"{prefix}/lib/python{VERSION}"
    site = f"{library}/{SITE_NAME}"
    members = {
        f"{prefix}/bin/python{VERSION}": binary,
        f"{prefix}/bin/python3": symlink(f"python{VERSION}"),
        f"{prefix}/conda-meta/history": "",
        **{
            f"{library}/{name}": symlink(f"/{STANDARD_LIBRARY}/{name}")
            for name in {*names, "serve.py"} - {SITE_NAME}
        },
        **demo(site),
    }
    alternatives = {
        "/usr/bin/python3": symlink("/etc/alternatives/python3"),
        "/etc/alternatives/python3": symlink(f"{prefix}/bin/python{VERSION}"),
    }
    return {
        "conda": Layout(members, site, env=[f"PATH={prefix}/bin:/usr/local/bin"]),
        "alternatives": Layout(members | alternatives, site, env=["PATH=/usr/bin:/usr/local/bin"]),
        "PYTHONHOME": Layout(members, site, env=[f"PYTHONHOME={prefix}"]),
    }
