"""The workflows, and the composite action's own steps."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

from tests.support.bases import AFTER, unpacked_app, write_base, write_recipe
from tests.support.github import ACTION, DEFINITION, Runner
from tests.support.programs import ROOT, need, run

WORKFLOWS = sorted([*ROOT.glob(".github/workflows/*.yml"), *ROOT.glob(".github/examples/*.yml")])


def test_the_workflows_and_the_action_pass_actionlint(tmp_path):
    need("shellcheck")
    # Laid out as in a user's repository, where actionlint also checks the action and its inputs.
    run("git", "init", "-q", tmp_path)
    (tmp_path / ".imagepatch-src").symlink_to(ROOT)
    (tmp_path / ".github/workflows").mkdir(parents=True)
    for workflow in WORKFLOWS:
        (tmp_path / ".github/workflows" / workflow.name).write_text(workflow.read_text())
    assert len(WORKFLOWS) == 4
    assert run("actionlint", cwd=tmp_path) == ""


def test_no_expression_is_pasted_into_a_script():
    jobs = [job for path in WORKFLOWS for job in yaml.safe_load(path.read_text())["jobs"].values()]
    scripts = [step["run"] for job in [*jobs, DEFINITION["runs"]] for step in job["steps"] if "run" in step]
    assert scripts
    assert [script for script in scripts if "${{" in script] == []


@pytest.fixture
def run_action(tmp_path):
    def run_action(**inputs):
        runner = Runner(tmp_path, tmp_path)
        code, outputs = runner.action(inputs)
        return code, outputs, runner.summary

    return run_action


def test_the_action_pushes_and_outputs_the_digest(run_action, registry, tmp_path):
    base, repository = registry.push(write_base(tmp_path / "base")), registry.repository()
    recipe = write_recipe(tmp_path).rename(tmp_path / "-my fix.yaml")
    tags = f"{repository}:a\r\n\n{repository}:b\n"
    code, outputs, summary = run_action(
        recipes=recipe.name, tags=tags, image=base, verify="static", attest="true"
    )
    assert (code, outputs["image"]) == (0, f"{repository}:a@{outputs['digest']}")
    assert unpacked_app(f"docker://{repository}@{outputs['digest']}", tmp_path) == AFTER
    assert {"a", "b"} < set(registry.tags(repository))
    assert json.loads(Path(outputs["report"]).read_text())["ok"]
    assert "+VALUE = 2" in summary


@pytest.mark.parametrize("command", ["plan", "test"])
@pytest.mark.slow
def test_a_pull_request_is_checked_with_a_builds_inputs_and_nothing_is_pushed(
    run_action, registry, tmp_path, command
):
    base, repository = registry.push(write_base(tmp_path / "base")), registry.repository()
    recipe = write_recipe(tmp_path).rename(tmp_path / "-fix.yaml")
    inputs = {
        "recipes": recipe.name,
        "image": base,
        "tags": repository,
        "attest": "true",
        "junit": "junit.xml",
    }
    for exits in (0, 1):
        code, outputs, summary = run_action(command=command, **inputs)
        assert (code, list(outputs), registry.tags(repository)) == (exits, ["report"], [])
        assert f"imagepatch {command}: {'failed' if exits else 'ok'}" in summary
        assert bool(list(ElementTree.parse(tmp_path / "junit.xml").iter("failure"))) is bool(exits)
        drifted = json.loads(recipe.read_text().replace("VALUE", "GONE"))
        recipe.write_text(json.dumps(drifted | {"examples": [{"before": "X = 1\n", "after": "X = 2\n"}]}))


@pytest.mark.slow
def test_insecure_registries_and_other_flags_reach_the_command(run_action, tmp_path):
    inputs = {"command": "plan", "recipes": write_recipe(tmp_path), "image": write_base(tmp_path / "base")}
    assert run_action(**inputs, **{"insecure-registry": "localhost:1\nlocalhost:2"})[0] == 0
    assert "--insecure-registry takes HOST" in run_action(**inputs, **{"insecure-registry": "a/b"})[2]
    assert "need --from" in run_action(**inputs, flags="--skip=redis")[2]
    assert run_action(**inputs | {"command": "cache"})[0] == 2


@pytest.mark.slow
def test_the_action_installs_what_it_then_runs(tmp_path):
    ignored = shutil.ignore_patterns(".venv", ".git", "build", "tests", ".*cache")
    action = shutil.copytree(ROOT, tmp_path / "checkout", ignore=ignored) / ACTION.relative_to(ROOT)
    shutil.copytree(ACTION, action)
    runner = Runner(tmp_path, tmp_path, action, is_installed=False)
    assert runner.action({"command": "test", "recipes": "gemma4"})[0] == 0
    assert not (tmp_path / "imagepatch").is_symlink()
    assert "imagepatch test: ok" in runner.summary


def test_two_images_are_refused(run_action):
    code, outputs, summary = run_action(recipes="gemma4", tags="localhost/x", image="oci:a\noci:b")
    assert (code, list(outputs)) == (2, ["report"])
    assert "--image takes one value" in summary


def test_a_summary_that_cannot_be_written_does_not_fail_a_push(run_action, registry, tmp_path):
    (tmp_path / "summary").mkdir()
    inputs = {"recipes": write_recipe(tmp_path), "image": write_base(tmp_path / "base"), "verify": "static"}
    code, outputs, _ = run_action(tags=(tag := registry.repository()), **inputs)
    assert (code, outputs["digest"]) == (0, run("crane", "digest", tag).strip())


def test_inputs_stay_data(run_action, tmp_path):
    hostile = "$(touch ran) `touch ran`; touch ran ```` <script>"
    code, outputs, summary = run_action(recipes=hostile, tags="localhost/x", image="oci:none")
    assert (code, list(outputs)) == (2, ["report"])
    assert not (tmp_path / "ran").exists()
    assert "```` &lt;script&gt;" in summary


def test_the_fleet_audit_example_leaves_no_file_out(tmp_path):
    names = ["deploy/a.yaml", "deploy/host b/compose.yml"]
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("services: {web: {build: .}}")
    (tmp_path / "fixes").mkdir()
    write_recipe(tmp_path / "fixes")
    script = yaml.safe_load((ROOT / ".github/examples/audit.yml").read_text())["jobs"]["audit"]["steps"][-1][
        "run"
    ]
    env = {"PATH": f"{sys.prefix}/bin:{os.environ['PATH']}", "GITHUB_STEP_SUMMARY": "summary"}
    done = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", script], env=os.environ | env, cwd=tmp_path, check=False
    )
    assert done.returncode == 1
    assert all(f"| {name}:web |" in (tmp_path / "summary").read_text() for name in names)
