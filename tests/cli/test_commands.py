import json
import os
import pty
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
import typer
from typer.core import TyperOption

from imagepatch import __version__
from imagepatch.cli.main import COMMANDS, make_app
from tests.support.bases import APP, build_arguments, write_base, write_recipe
from tests.support.programs import IMAGEPATCH, imagepatch, report_of, run
from tests.support.wheels import wheel_file

EXAMPLES = """\
name: fix
requires: {app: ">=9"}
edits: [{file: app.py, replace: $X.a(), with: $X.b()}]
examples:
"""


def on_terminal(*arguments):
    ours, theirs = pty.openpty()
    env = {name: value for name, value in os.environ.items() if name not in ("CI", "NO_COLOR")}
    command = [*IMAGEPATCH, *map(str, arguments)]
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=env | {"TERM": "xterm"}):
        os.close(theirs)
        shown = b""
        with suppress(OSError):
            while chunk := os.read(ours, 65536):
                shown += chunk
    os.close(ours)
    return shown.decode()


def test_version():
    assert imagepatch("--version").stdout == f"imagepatch {__version__}\n"


def test_help_names_every_command_and_imports_nothing_heavy():
    done = imagepatch("--help", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert all(f"\n  {name} " in done.stdout for name in COMMANDS)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"libcst", "docker", "requests", "rich", "yaml", "msgspec", "PIL"}


def test_the_shell_completes_commands_and_bundled_recipes():
    def completions(*words):
        env = {"_IMAGEPATCH_COMPLETE": "complete_bash", "COMP_WORDS": " ".join(words)}
        return imagepatch(env=env | {"COMP_CWORD": str(len(words) - 1)}).stdout.split()

    assert completions("imagepatch", "bu") == ["build"]
    assert completions("imagepatch", "build", "-r", "gem") == ["gemma4"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["build"], "--recipe"),
        (["build", "-r", "gemma4", "--image", "oci:x", "--verfy", "cpu"], "--verify"),
        (["build", "-r", "gemma4", "--image", "oci:x", "--verify", "some"], "static"),
        (["build", "-r", "gemma4", "--image", "oci:x", "--push"], "--tag"),
        (["build", "-r", "gemma4", "--image", "oci:x", "--image", "oci:y"], "'oci:x' and 'oci:y'"),
        (["build", "-r", "nowhere", "--image", "oci:x"], "nowhere"),
        (["plan", "-r", "gemma4", "--image", "Not An Image"], "Not An Image"),
    ],
)
def test_a_wrong_call_exits_2_with_a_report(arguments, words):
    error = report_of(*arguments, exits=2)["error"]
    assert words in error["message"] + error["hint"]


def test_no_option_drops_one_of_two_values():
    commands = typer.main.get_command(make_app()).commands
    tried = 0
    for name, command in commands.items():
        for option in command.params:
            if isinstance(option, TyperOption) and not (option.multiple or option.is_flag):
                tried += 1
                with pytest.raises(typer.TyperException, match=f"{option.opts[0]} takes one value"):
                    command.make_context(name, [f"{option.opts[0]}=1", option.opts[-1], "2"])
    assert tried > 25
    repeated = ["-r", "a", "-r", "b", "--image", "oci:x", "--image=oci:x", "--push", "--push"]
    assert commands["build"].make_context("build", repeated).params["image"] == "oci:x"


def test_a_log_gets_plain_lines_and_a_terminal_gets_colour(tmp_path):
    arguments = build_arguments(
        write_recipe(tmp_path), write_base(tmp_path / "base"), "-o", f"oci:{tmp_path}/out"
    )
    shown = on_terminal(*arguments)
    assert "\x1b[32m+VALUE = 2" in shown
    assert "━" in shown
    done = imagepatch(*arguments, env={"IMAGEPATCH_CACHE": str(tmp_path / "empty")})
    assert "\x1b" not in done.stdout + done.stderr
    assert "reading" in done.stderr
    for words in ("+VALUE = 2", "passed", "not-run", f"deploy  oci:{tmp_path}/out"):
        assert words in done.stdout


def test_text_from_an_image_stays_text(tmp_path):
    source = "VALUE = 1  # \x1b]0;title\x07 [red]x[/] \u202e\nTEXT = '''\n::error::x\n'''\n"
    arguments = ["plan", "-r", write_recipe(tmp_path), "--image", write_base(tmp_path / "base", app=source)]
    for shown in (on_terminal(*arguments), imagepatch(*arguments).stdout):
        assert r"\x1b]0;title\x07 [red]x[/] \u202e" in shown
        assert "::error" not in shown
    assert "\x1b]0;" not in on_terminal("cat", "--image", arguments[-1], "app.py")


def test_a_closed_or_full_stdout_is_no_traceback():
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(
            [*IMAGEPATCH, "test", "gemma4"], stdout=full, stderr=subprocess.PIPE, check=False
        )
    assert (done.returncode, b"No space left" in done.stderr, b"Traceback" in done.stderr) == (3, True, False)


def test_plan_gives_a_table_and_goes_on_past_an_unreadable_image(tmp_path):
    sources = {"old": "VALUE = 1\n", "fixed": "VALUE = 2\n", "new": "VALUE = 3\n"}
    images = [write_base(tmp_path / name, app=source, ballast_bytes=0) for name, source in sources.items()]
    arguments = ["plan", "-r", write_recipe(tmp_path), *(f"--image={image}" for image in images)]
    assert imagepatch(*arguments, exits=1).stdout.splitlines()[-1].split() == [
        "fix",
        "applied",
        "present",
        "drifted",
    ]
    next((tmp_path / "old").glob("index.json")).write_text("{")
    rows = report_of(*arguments, exits=3)["images"]
    assert [(row["ok"], len(row["recipes"])) for row in rows] == [(False, 0), (True, 1), (False, 1)]


def test_plan_and_cat_read_wheels():
    file, location = "transformers/image_processing_backends.py", "pypi:transformers==5.5.0"
    (row,) = report_of("plan", "-r", "gemma4", "--image", location)["images"]
    assert row["recipes"][0]["edits"][0]["lines"] == [458]
    printed = subprocess.run([*IMAGEPATCH, "cat", "--image", location, file], capture_output=True, check=True)
    assert printed.stdout == wheel_file("transformers==5.5.0", file)


def test_cat_says_where_a_file_is(tmp_path):
    base = write_base(tmp_path / "base")
    assert APP in imagepatch("cat", "--image", base, "app.py").stderr
    assert imagepatch("cat", "--image", base, "gone.py", exits=1).stdout == ""


@pytest.mark.parametrize(
    ("example", "exits", "words"),
    [
        ("{before: x.a(), after: x.b()}", 0, "2 passed"),
        ("{before: x.c(), outcome: drifted}", 0, "2 passed"),
        ("{before: x.b(), outcome: present}", 0, "2 passed"),
        ("{before: x.a(), after: x.c()}", 1, "+x.b()"),
        ("{before: x.c(), after: x.b()}", 1, "the outcome is drifted, not applied"),
        ("{before: x.a(), outcome: drifted}", 1, "the outcome is applied, not drifted"),
        ("{before: x.a(), afer: x.b()}", 2, "fix.yaml:5: unknown key `afer`"),
    ],
)
def test_examples_are_run(tmp_path, example, exits, words):
    (tmp_path / "fix.yaml").write_text(f"{EXAMPLES}  - {example}\n")
    assert words in imagepatch("test", tmp_path, exits=exits).stdout


def test_a_recipe_without_examples_is_not_shown_as_tested(tmp_path):
    assert [check["result"] for check in report_of("test", write_recipe(tmp_path))["checks"]] == [
        "passed",
        "not-run",
    ]


def test_recipes_and_schema():
    assert "Move CUDA tensors" in imagepatch("recipes").stdout
    assert "gemma4" in [recipe["name"] for recipe in report_of("recipes")["recipes"]]
    assert "edits" in json.loads(run(sys.executable, "-m", "imagepatch", "schema"))["properties"]


def test_closed_output_streams_fail_nothing():
    run("sh", "-c", '"$@" >&- 2>&-', "sh", *IMAGEPATCH, "test", "gemma4")


def test_help_cuts_no_summary_short():
    assert "..." not in imagepatch("--help").stdout.partition("Commands:")[2]
