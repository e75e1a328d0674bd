"""Wrappers and scripts that tests/pyenv/layouts.py cannot run, or whose outcome stays open."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from imagepatch.python_env.environment import Ambiguous, Environment, Found, Missing
from imagepatch.python_env.launch import Launch
from imagepatch.support.memory_files import MemoryFiles
from tests.python_env.trees import PYTHON, SITE, VENV, VENV_SITE, environment, package, program
from tests.support.images import symlink

FILE = "demo/core.py"
CONDA_SITE = "/opt/conda/envs/serve/lib/python3.12/site-packages"
SHIMMED_SITE = "/pyenv/versions/3.12.1/lib/python3.12/site-packages"
USER_SITE = "/home/app/.local/lib/python3.12/site-packages"
IMAGE = {
    **PYTHON,
    **VENV,
    **{
        path: ""
        for site in (SITE, VENV_SITE, CONDA_SITE, SHIMMED_SITE, USER_SITE, "/src")
        for path in package(site)
    },
    "/etc/passwd": "app:x:1000:1000::/home/app:/bin/sh\n",
    "/opt/conda/conda-meta/history": "",
    "/opt/conda/envs/serve/conda-meta/history": "",
    "/opt/conda/envs/serve/bin/python3": program("\x7fELF"),
    "/opt/conda/etc/profile.d/conda.sh": "",
    "/pyenv/shims/python3": program('#!/bin/sh\nexec pyenv exec "$0"'),
    "/pyenv/version": "3.12.1\n",
    "/pyenv/versions/3.12.1/bin/python3": program("\x7fELF"),
    "/project/pyproject.toml": "",
    "/project/.venv": symlink("/opt/venv"),
    "/usr/bin/own-init": program("\x7fELF"),
    "/sbin/ldconfig": program('#!/bin/sh\neval "$(getopt)"; exec "$(which ldconfig.real)"'),
    "/usr/bin/chmod": program("\x7fELF"),
}
IN_VENV = "/opt/venv/bin/python -m serve"


def after(script, *arguments):
    return environment(
        IMAGE, {"/start": program(f"#!/bin/bash\n{script}\n")}, Entrypoint=["/start"], Cmd=arguments
    )


@pytest.mark.parametrize(
    ("script", "site"),
    [
        (f"exec tini -s -- {IN_VENV}", VENV_SITE),
        (f"exec numactl --interleave all timeout 5 {IN_VENV}", VENV_SITE),
        (f"exec own-init --log x {IN_VENV}", VENV_SITE),
        ("exec gosu app python3 -m serve", USER_SITE),
        ("exec env -C /src python3 -m serve", "/src"),
        ("conda run --no-capture-output -n serve python3 -m serve", CONDA_SITE),
        (". /opt/conda/etc/profile.d/conda.sh && conda activate serve && python3 -m serve", CONDA_SITE),
        ('eval "$(conda shell.bash hook)"; conda activate serve; python3 -m serve', CONDA_SITE),
        ("source /opt/conda/bin/activate serve; python3 -m serve", CONDA_SITE),
        ("cd /project; exec uv run --frozen python -m serve", VENV_SITE),
        ("uv run --project /project -m serve", VENV_SITE),
        ("PATH=/pyenv/shims:$PATH; python3 -m serve", SHIMMED_SITE),
        ("ldconfig; exec python3 -m serve", SITE),
        ("chmod +x /opt/venv/bin/python; echo python3; python3 -m serve", SITE),
        (f"N=$(python3 -c 'print(1)'); {IN_VENV} --n $N", VENV_SITE),
        (f"if python3 -c 'import x'; then echo ok; else exit 1; fi; exec {IN_VENV}", VENV_SITE),
        (f'if [ "$1" = serve ]; then exec {IN_VENV}; fi; exec "$@"', VENV_SITE),
        ('if [ -n "$X" ]; then export PYTHONPATH=/src; exec python3 -m serve; fi; exit 2', "/src"),
        ('for o in a b; do if [ -n "$X" ]; then A="$A --$o"; fi; done; exec python3 -m serve $A $A $A', SITE),
        ("set -a; PYTHONPATH=/src; set +a; python3 -m serve", "/src"),
        ("export PYTHONPATH=/src; unset PYTHONPATH; python3 -m serve", SITE),
        (f'set -- x {IN_VENV}; shift; exec "$@"', VENV_SITE),
        (f"while true; do {IN_VENV} || sleep 1; done", VENV_SITE),
        ("source /mounted/later.sh; export PATH=/opt/venv/bin:$PATH; exec sleep infinity", VENV_SITE),
        ('source /mounted/later.sh || true; exec "$(which python3)" -m serve', SITE),
        (f"exec /mounted/wrapper {IN_VENV}", VENV_SITE),
        (f"exec -a server {IN_VENV}", VENV_SITE),
        (f"own-init {IN_VENV}", VENV_SITE),
        ("exec /opt/venv/bin/mounted-server", VENV_SITE),
        ("sudo chmod 1 /x; exec python3 -m serve", SITE),
        ("export 'PYTHONPATH=/src'; python3 -m serve", "/src"),
        ("V=PYTHONPATH=/src; export $V; python3 -m serve", "/src"),
        (': "${P:=/src}"; export PYTHONPATH=$P; python3 -m serve', "/src"),
        ("[ -f /opt/venv ] || export PYTHONPATH=/src; python3 -m serve", "/src"),
        ("f() { local PYTHONPATH=/x; }; export PYTHONPATH=/src; f; python3 -m serve", "/src"),
        ('[[ -d "$(dirname /src/x)" ]] && cd /src; [[ $A == "a b" ]]; python3 -m serve', "/src"),
        ("builtin cd /src; python3 -m serve", "/src"),
        ("for ((i=1; i<=3; i++)); do echo; done; [[ $a =~ ^(a|b)$ ]]; python3 -m serve", SITE),
    ],
)
def test_the_script_leads_to_one_copy(script, site):
    assert after(script).locate(FILE).path == f"{site}/{FILE}"


@pytest.mark.parametrize(
    ("script", "other"),
    [
        ('if [ -n "$DEV" ]; then export PYTHONPATH=/src; fi; exec python3 -m serve', "/src"),
        (f'case "$1" in a) exec {IN_VENV};; *) exec python3 -m serve;; esac', VENV_SITE),
        (f"{IN_VENV} & exec python3 -m proxy", VENV_SITE),
        ("export PYTHONPATH=$(cat /where); exec python3 -m serve", "/src"),
        ("export PATH=$(cat /where):$PATH; exec python3 -m serve", VENV_SITE),
        ('cd "$(cat /where)"; exec python3 -m serve', "/src"),
        ('exec "$(cat /where)" -m serve', VENV_SITE),
        ('source "$(cat /where)"; exec python3 -m serve', VENV_SITE),
        ('eval "$(cat /where)"; exec python3 -m serve', VENV_SITE),
        ("export $(cat /.env); exec python3 -m serve", "/src"),
        ("$(cat /where) -m serve", VENV_SITE),
        ("exec poetry run python3 -m serve", VENV_SITE),
        ("conda activate gone; python3 -m serve", CONDA_SITE),
        ("if then ((( '", VENV_SITE),
        ("poetry run python3 -m serve", VENV_SITE),
        ("supervisord -n", VENV_SITE),
        ("sudo -u app python3 -m serve", USER_SITE),
        ('while read -r line; do export "$line"; done < /.env; exec python3 -m serve', "/src"),
        ("read P < /where; PYTHONPATH=$P exec python3 -m serve", "/src"),
        ("source <(cat /where); python3 -m serve", VENV_SITE),
        (". /opt/venv/bin/activate; deactivate; python3 -m serve", VENV_SITE),
        ("""python3 -c 'import sys; sys.path.insert(0, "/src"); import demo'""", "/src"),
        ("python3 -m uvicorn --app-dir /src app:app", "/src"),
        ("exec python3.10 -m serve", VENV_SITE),
        ("exec /start", VENV_SITE),
        ("f() { f; f; }; f", VENV_SITE),
        ("(" * 5000, VENV_SITE),
    ],
    ids=lambda value: value[:60],
)
def test_what_only_running_would_show_is_ambiguous(script, other):
    assert {f"{SITE}/{FILE}", f"{other}/{FILE}"} <= set(after(script).locate(FILE).copies)


def test_an_unreadable_script_does_not_matter_with_one_copy():
    image = environment(
        PYTHON, package(SITE), {"/start": program("#!/bin/sh\nif ((( '")}, Entrypoint=["/start"]
    )
    assert image.locate(FILE).path == f"{SITE}/{FILE}"


def test_the_serving_launch_sees_through_wrappers():
    launch = after(
        'cd /src; export A=$(date) B=1; exec tini -- "$@"', "python3", "-s", "-m", "x"
    ).serving_launch
    assert (launch.entrypoint, launch.working_dir) == (("/usr/local/bin/python3", "-s", "-m", "x"), "/src")
    assert (launch.env.get("A"), launch.env["B"]) == (None, "1")


def test_a_config_may_leave_out_anything():
    assert Launch.from_config({"config": None}) == Launch()
    config = {"Env": ["A=b=c", "B"], "Entrypoint": None, "Cmd": ["x"], "WorkingDir": "", "User": "1"}
    assert Launch.from_config({"config": config}) == Launch({"A": "b=c"}, (), ("x",), "/", "1")


WORDS = """
if then else fi for in do done case esac while function exec source eval export cd set shift exit
python3 env sh uv conda run activate -c -m -S -u -- X= X=( $X ${X:- ${@:2} $1 "$@" $( <<E [[ ]] [ -f
${X:= local read
"""
PIECES = (
    *WORDS.split(),
    *"(){}[];&|<>'\"`\\$~*!#=/\n\0",
    *" " * 30,
)


@settings(max_examples=600)
@given(st.lists(st.sampled_from(PIECES), max_size=20).map("".join))
def test_no_script_crashes_it(script):
    files = MemoryFiles({f"{SITE}/{FILE}": b"", "/usr/local/bin/python3": b""})
    place = Environment(files, Launch(entrypoint=("bash", "-c", script))).locate(FILE)
    assert isinstance(place, Found | Missing | Ambiguous)


GPU_BASE = {
    "/opt/gpu/start.sh": program("""#!/bin/bash
shopt -s nullglob extglob
here="$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")"
declare -a parts=( "${here}/parts"/*@(.txt|.sh) )
rule() { local -r width="$1"; local i; for ((i=0; i<$width; i++)); do echo -n =; done; }
for part in "${parts[@]}"; do case "${part}" in *.txt) cat "${part}";; *.sh) source "${part}";; esac; done
if [[ $# -eq 0 ]]; then exec "/bin/bash"; else exec "$@"; fi
"""),
    "/opt/gpu/parts/1.sh": """rule $((${#PRODUCT} + 6)); (($(nproc) > 1)) || echo slow
key="$(echo "${PRODUCT}" | tr [:lower:] [:upper:] | sed 's/ /_/g')_VERSION"; echo "${!key}"
driver=$( ( IFS=: ; for d in ${LD_LIBRARY_PATH}; do ls $d/libcuda.so.1 2>/dev/null | grep -v x; done) )
if [[ -z "${driver}" || "$(uname -m)" != x86* ]]; then export CPU_ONLY=1; fi
""",
    "/opt/gpu/parts/2.txt": "Terms (of use",
    "/etc/shell-start": """seen="${HOME}/.$(hostname).seen"
if [ -s "${seen}" ]; then . "${seen}"; fi
""",
}


@pytest.mark.parametrize("command", [[], ["/bin/bash"], ["python3", "-m", "serve"]])
def test_the_checks_of_a_gpu_base_image_leave_no_doubt(command):
    config = {"Entrypoint": ["/opt/gpu/start.sh"], "Cmd": command, "Env": ["BASH_ENV=/etc/shell-start"]}
    assert environment(IMAGE, GPU_BASE, **config).locate(FILE).path == f"{SITE}/{FILE}"
