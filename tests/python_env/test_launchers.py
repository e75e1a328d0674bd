"""Programs that may run the server's code from a folder of their own choice."""

import shlex

import pytest

from tests.python_env.trees import PYTHON, SITE, VENV, VENV_SITE, environment, package, program

FILE = "demo/core.py"
SCRIPTS = {
    "torchrun": "torch",
    "accelerate": "accelerate",
    "streamlit": "streamlit",
    "uvicorn": "uvicorn",
    "gunicorn": "gunicorn",
    "ray": "ray",
    "unheard-of": "unheard",
    "demo": "demo",
    "vllm": "vllm",
}
IMAGE = {
    **PYTHON,
    **package(SITE),
    **package("/app"),
    **{
        f"/usr/local/bin/{name}": program(
            f"#!/usr/local/bin/python3\nimport sys\nfrom {top}.cli import main\n"
        )
        for name, top in SCRIPTS.items()
    },
    "/usr/bin/mpirun": program("\x7fELF"),
    "/usr/bin/compiled": program("\x7fELF"),
    "/app/serve.py": "import demo\n",
    "/srv/serve.py": "import demo\n",
}


def started(command, folder="/", *trees):
    return environment(IMAGE, *trees, Cmd=shlex.split(command), WorkingDir=folder)


@pytest.mark.parametrize(
    ("command", "folder"),
    [
        ("torchrun --nproc-per-node 2 /app/serve.py", "/"),
        ("torchrun app/serve.py", "/"),
        ("torchrun -m serve", "/app"),
        ("python3 -m torch.distributed.run /srv/serve.py", "/app"),
        ("python3 -m torch.distributed.run /app/serve.py", "/"),
        ("python3 -mtorch.distributed.run /app/serve.py", "/"),
        ("accelerate launch /app/serve.py", "/"),
        ("streamlit run /app/serve.py", "/"),
        ("uvicorn --app-dir=/app serve:app", "/"),
        ("gunicorn --pythonpath /srv,/app serve:app", "/"),
        ("gunicorn serve:app", "/app"),
        ("ray job submit --working-dir /app -- python3 serve.py", "/"),
        ("ray start --head --block", "/app"),
        ("unheard-of --target /app/serve.py:app", "/"),
        ("unheard-of --run 'python3 /app/serve.py'", "/"),
        ("unheard-of python3 -m serve", "/app"),
        ("demo launch /app/serve.py", "/"),
        ("python3 /srv/serve.py /app/serve.py", "/"),
        ("mpirun -n 2 --wdir /app python3 -m serve", "/"),
        ("mpirun -x PYTHONPATH=/app python3 -m serve", "/"),
        ("compiled /app/serve.py", "/"),
        ("mounted-later /app/serve.py", "/"),
        ("sh -c 'mounted-later /app/serve.py; echo done'", "/"),
        ("sh -c 'cd /app && torchrun serve.py'", "/"),
    ],
)
def test_a_copy_in_reach_of_a_launcher_is_ambiguous(command, folder):
    assert started(command, folder).locate(FILE).copies == [f"/app/{FILE}", f"{SITE}/{FILE}"]


@pytest.mark.parametrize(
    ("command", "folder", "root"),
    [
        ("torchrun /srv/serve.py", "/", SITE),
        ("mpirun -n 2 python3 /app/serve.py", "/", "/app"),
        ("python3 /srv/serve.py", "/app", SITE),
        ("python3 /app/serve.py --backend vllm --model /srv --config /srv/serve.py", "/", "/app"),
        ("python3 -m serve --model /srv", "/app", "/app"),
        ("demo serve --data /app", "/app", SITE),
        ("vllm serve /app --tool-parser-plugin /app/serve.py", "/app", SITE),
        ("python3 -m sglang.launch_server --model-path /app", "/", SITE),
        ("unheard-of vllm serve model", "/app", SITE),
        ("sh -c 'mkdir -p /app; cp /app/serve.py /tmp; exec vllm serve model'", "/", SITE),
    ],
)
def test_a_copy_out_of_reach_is_no_cause_for_doubt(command, folder, root):
    assert started(command, folder).locate(FILE).path == f"{root}/{FILE}"


def test_a_launcher_may_start_another_python():
    place = started("unheard-of /opt/venv/bin/python -m serve", "/", VENV, package(VENV_SITE)).locate(FILE)
    assert f"{VENV_SITE}/{FILE}" in place.copies


def test_the_doubt_names_its_cause_and_an_absolute_path_settles_it():
    image = started("torchrun /app/serve.py")
    assert image.locate(FILE).reason == "`torchrun` may put /app first on the import path"
    assert image.locate(f"/app/{FILE}").path == f"/app/{FILE}"
    assert image.rivals(f"/app/{FILE}") == [f"{SITE}/{FILE}"]
