"""Tracebacks that this Python really prints, dressed as logs dress them."""

import json
import subprocess
import sys
from itertools import chain, zip_longest

import pytest
import yaml

from imagepatch.author.logs import find_tracebacks
from imagepatch.author.skeleton import skeleton
from imagepatch.errors import CheckError, UsageError
from imagepatch.python_env.environment import Environment
from imagepatch.recipe.load import parse_recipe
from tests.author.trees import HEADING, LAUNCH, SITE, image_of, planned

SOURCES = {
    "lib/__init__.py": b"",
    "lib/engine.py": b"""from lib.models import utils


def step():
    try:
        utils.Backend().convert("a")
    except ValueError as error:
        raise RuntimeError("dead") from error
""",
    "lib/models/utils.py": b"""import json


class Backend:
    def convert(self, text):
        if text:
            return json.loads(text)
        return json.loads(text)
""",
    "lib/utils.py": b"x = 1\n",
}


@pytest.fixture(scope="module")
def printed(tmp_path_factory):
    root = tmp_path_factory.mktemp("site").resolve()
    for name, content in SOURCES.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_bytes(content)
    command = [sys.executable, "-c", "from lib.engine import step; step()"]
    return subprocess.run(command, cwd=root, capture_output=True, text=True, check=False).stderr.replace(
        str(root), SITE
    )


def prefixed(template):
    return lambda text: "".join(
        template.format(n=n % 60) + line for n, line in enumerate(text.splitlines(True))
    )


def interleaved(text):
    other = 'Traceback (most recent call last):\n  File "/app/x.py", line 1, in f\n    g()\nKeyError: 1\n'
    logs = (
        prefixed(f"(Worker_TP{rank} pid={rank}) ")(each).splitlines(True)
        for rank, each in enumerate([text, other, text])
    )
    return "".join(chain.from_iterable(zip_longest(*logs, ["INFO: ready\n"] * 9, fillvalue="")))


LOGS = {
    "plain": str,
    "vllm": prefixed("\x1b[1;36m(EngineCore_DP0 pid=1)\x1b[0;0m ERROR 04-01 10:00:{n:02} [core.py:1] "),
    "sglang": lambda text: "[2025-04-01 10:00:00 TP0] Scheduler hit an exception: " + text,
    "kubernetes": prefixed("2025-04-01T10:00:{n:02}.123456789Z stderr F "),
    "compose": lambda text: prefixed("model-1  | [rank0]: ")(text).replace("\n", "\r\n"),
    "docker json": lambda text: "\n".join(
        json.dumps({"log": line, "stream": "stderr"}) for line in text.splitlines(True)
    ),
    "one json record": lambda text: json.dumps({"level": "error", "error": {"stack": text}}),
    "quoted twice": lambda text: "body=" + json.dumps(json.dumps(text))[1:-1],
    "repr": lambda text: f"failed: {text!r}",
    "shortened": lambda text: text.replace(SITE, "..."),
    "cut within the package": lambda text: text.replace(f"{SITE}/lib", "/usr/…"),
    "base names": lambda text: text.replace(f"{SITE}/lib/models/", "").replace(f"{SITE}/lib/", ""),
    "another installation": lambda text: text.replace(SITE, "/home/a b/checkout/python"),
    "interleaved": interleaved,
    "buildkit": prefixed("#12 {n}.25 "),
    "epoch": prefixed("17000000{n:02} "),
    "uptime": prefixed("[{n:5}.123] serve[1]: "),
    "syslog": lambda text: "Apr  1 10:00:00 host serve: " + text.replace("\n", "#012"),
    "csv": lambda text: '"' + text.replace('"', '""') + '"',
    "ray": lambda text: prefixed("(Worker pid=1) ")(text).replace("\n", " [repeated 3x across cluster]\n"),
    "logfmt": lambda text: "".join(f"level=info msg={json.dumps(x)} pod=a\n" for x in text.splitlines()),
    "from a chat": lambda text: text.replace("  ", "\xa0 ").replace('File "', "File “").replace('",', "”,"),
}


def skeleton_of(log, sources=SOURCES, file=None):
    return skeleton(find_tracebacks(log), HEADING, Environment(image_of(sources), LAUNCH), file)


@pytest.mark.parametrize("dress", LOGS.values(), ids=LOGS)
def test_the_skeleton_points_at_the_cause_and_lists_the_frames(printed, dress):
    text = skeleton_of(dress(printed)).text()
    code = "return json.loads(text)"
    place = {"file": "lib/models/utils.py", "in": "Backend.convert", "inside": "if text:"}
    assert yaml.safe_load(text)["edits"] == [place | {"replace": code, "with": code}]
    assert [line[1:].strip() for line in text.splitlines() if ".py:" in line] == [
        "lib/engine.py:6 in step",
        "lib/models/utils.py:7 in Backend.convert",
        "lib/engine.py:8 in step",
    ]
    assert "# json.decoder.JSONDecodeError: Expecting value" in text
    assert "# RuntimeError: dead" in text


def test_a_file_picks_the_frame(printed):
    for file in ("lib/engine.py", f"{SITE}/lib/engine.py"):
        assert skeleton_of(printed, file=file).edits[0]["replace"] == 'utils.Backend().convert("a")'
    with pytest.raises(CheckError, match="no frame of the log") as raised:
        skeleton_of(printed, file="lib/utils.py")
    assert "lib/engine.py, lib/models/utils.py" in raised.value.hint


def test_a_traceback_that_was_joined_into_one_line(printed):
    cause = printed.partition("\n\n")[0]
    assert skeleton_of(" ".join(cause.split())).edits == skeleton_of(cause).edits


def test_a_crash_lists_its_innermost_frame_first():
    log = f"""Current thread 0x01 (most recent call first):
  File "{SITE}/lib/models/utils.py", line 7 in convert
  File "{SITE}/lib/engine.py", line 6 in step
"""
    assert skeleton_of(log).edits[0]["file"] == "lib/models/utils.py"


def test_a_skeleton_works_only_once_it_is_filled_in(printed):
    draft = skeleton_of(printed)
    with pytest.raises(UsageError, match="same code"):
        parse_recipe(draft.text(), "fix.yaml")
    draft.edits[0]["with"] = "return text"
    assert planned(draft, image_of(SOURCES)).reports[0].edits[0].lines == [7]


def test_code_that_has_moved_is_found_and_code_that_is_gone_is_marked(printed):
    moved = SOURCES | {
        "lib/engine.py": b"\n" * 30 + SOURCES["lib/engine.py"],
        "lib/models/utils.py": b"pass\n" * 9,
    }
    draft = skeleton_of(printed, moved)
    assert draft.edits[0]["replace"] == 'utils.Backend().convert("a")'
    assert "utils.py:7 in convert  (the image has other code there)" in draft.text()


def test_a_traceback_from_another_program(printed):
    with pytest.raises(CheckError, match="no frame"):
        skeleton_of(printed, {"other/utils.py": b""})
