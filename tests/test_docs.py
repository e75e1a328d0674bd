"""The manual's recipes load, its commands parse, its links lead somewhere, and its walk-throughs run."""

import os
import re
import shlex
import sys
from pathlib import Path

import pytest
import typer
import yaml

from imagepatch.cli.main import COMMANDS, make_app
from imagepatch.plan.examples import check_recipes
from imagepatch.recipe.load import load_recipes
from imagepatch.recipe.model import RecipeDocument
from tests.support.programs import ROOT, run

DOCS = sorted(ROOT.glob("docs/**/*.md"))
PAGES = [ROOT / "README.md", *DOCS, *sorted(ROOT.glob("examples/*/README.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
RECIPE_KEYS = set(RecipeDocument.__struct_encode_fields__)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page, language):
    return [text for found, text in FENCE.findall(page.read_text()) if found == language]


def recipes():
    for page in PAGES:
        for number, text in enumerate(blocks(page, "yaml")):
            keys = yaml.safe_load(text)
            # A workflow has `env` too.
            if isinstance(keys, dict) and (keys.keys() & RECIPE_KEYS) and "steps" not in keys:
                yield pytest.param(page, text, keys, id=f"{page.name}-{number}")


def commands():
    for page in PAGES:
        for text in blocks(page, "sh"):
            for line in re.findall(r"\bimagepatch ([a-z]+ .*)", text.replace("\\\n", " ")):
                yield pytest.param(re.split(r" [|>&#]", line)[0], id=f"{page.name}-{line[:30]}")


@pytest.mark.parametrize(("page", "text", "keys"), list(recipes()))
def test_a_recipe_loads_and_its_examples_pass(page, text, keys, tmp_path):
    missing = {"name": "name: doc\n", "edits": "edits: [{file: a.py, delete: a}]\n"}
    (tmp_path / "doc.yaml").write_text(
        text + "".join(line for key, line in missing.items() if key not in keys)
    )
    for folder in re.findall(r"copy: (overlay/\w+)", text):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "envs.py").touch()
    (tmp_path / "probes").symlink_to(ROOT / "recipes/probes")
    checks = []
    check_recipes([str(tmp_path / "doc.yaml")], checks)
    own = [check.result for check in checks if check.recipe == keys.get("name", "doc")]
    assert own.count("passed") == 1 + len(keys.get("examples", []))


@pytest.mark.parametrize("line", list(commands()))
def test_a_command_parses(line):
    name, *arguments = shlex.split(line)
    command = typer.main.get_command(make_app()).commands[name]
    assert command.make_context(name, arguments).args == []


def test_every_command_and_flag_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES)
    commands = typer.main.get_command(make_app()).commands
    flags = {
        each.opts[0] for command in commands.values() for each in command.params if each.opts[0][0] == "-"
    }
    assert [word for word in (*(f"`{name}" for name in COMMANDS), *flags) if word not in manual] == []


@each_page
def test_links_lead_somewhere(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", FENCE.sub("", page.read_text())):
        target = page.parent / path if path else page
        headings = (
            re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor and target.exists() else []
        )
        anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
        if not target.exists() or (anchor and anchor not in anchors):
            broken.append(f"{path}#{anchor}")
    assert broken == []


def test_the_readme_shows_the_bundled_edit_and_lists_every_page():
    (shown,), (bundled,) = blocks(PAGES[0], "yaml"), load_recipes(["gemma4"])
    assert yaml.safe_load(shown)["edits"] == [step.canonical for step in bundled.edits]
    assert [page.name for page in DOCS if str(page.relative_to(ROOT)) not in PAGES[0].read_text()] == []


def test_the_architecture_page_names_every_package_and_no_other():
    named = set(re.findall(r"`(\w+)/`", (ROOT / "docs/internals/architecture.md").read_text()))
    packages = {door.parent for door in (ROOT / "imagepatch").glob("*/**/__init__.py")}
    assert {each.name for each in packages if each.parent.name == "imagepatch"} <= named
    assert named <= {each.name for each in packages}


def run_script(script, folder):
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    return run("bash", "-ec", script, cwd=folder, env=env)


def test_the_incident_walk_through_works_as_written(tmp_path):
    (tmp_path / ".venv").symlink_to(sys.prefix)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    run(sys.executable, "examples/demo/make_base.py", "build/demo/base", cwd=tmp_path)
    output = run_script("".join(blocks(ROOT / "docs/guides/incident.md", "sh")), tmp_path)
    assert "in: PilBackend.process_image" in output
    assert "deploy  oci:patched:fixed" in output
    assert re.search(r"^chat .*present", output, re.MULTILINE)
    assert re.search(r"^batch .*missing", output, re.MULTILINE)
    assert "exit 1\n" in output
    assert output.splitlines()[-1].split() == ["cuda-numpy", "applied", "applied"]


@pytest.mark.slow
def test_the_rebase_walk_through_works_as_written(tmp_path):
    page = ROOT / "docs/guides/rebase.md"
    first, rebase, *rest = blocks(page, "sh")
    assert "exit 1\n" in run_script(first + rebase, tmp_path)
    assert (
        blocks(page, "text")[0] in (tmp_path / "next/conflicts/proxy-login/requests/sessions.py").read_text()
    )
    rows = [line.split() for line in run_script("".join(rest), tmp_path).splitlines()[-2:]]
    assert rows == [["proxy-login", "applied", "retired"], ["redirects", "applied", "applied"]]


def test_the_authoring_example_gives_the_recipe_shown(tmp_path):
    page = ROOT / "docs/guides/authoring.md"
    run_script(blocks(page, "sh")[0], tmp_path)
    written = yaml.safe_load((tmp_path / "fix.yaml").read_text())
    assert written.pop("examples")
    assert written == yaml.safe_load(blocks(page, "yaml")[0])
