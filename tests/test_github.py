"""The workflows, and the composite action's own build step."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from markdown_it import MarkdownIt

from tests.support.bases import AFTER, unpacked_app, write_base, write_recipe
from tests.support.programs import ROOT, need, run

ACTION = ROOT / ".github/actions/build"
WORKFLOWS = sorted([*ROOT.glob(".github/workflows/*.yml"), *ROOT.glob(".github/examples/*.yml")])
DEFINITION = yaml.safe_load((ACTION / "action.yml").read_text())


def test_the_workflows_and_the_action_pass_actionlint(tmp_path):
    need("shellcheck")
    # Laid out as in a user's repository, where actionlint also checks the action and its inputs.
    run("git", "init", "-q", tmp_path)
    (tmp_path / ".imagepatch-src").symlink_to(ROOT)
    (tmp_path / ".github/workflows").mkdir(parents=True)
    for workflow in WORKFLOWS:
        (tmp_path / ".github/workflows" / workflow.name).write_text(workflow.read_text())
    assert len(WORKFLOWS) == 5
    assert run("actionlint", cwd=tmp_path) == ""


def test_no_expression_is_pasted_into_a_script():
    jobs = [job for path in WORKFLOWS for job in yaml.safe_load(path.read_text())["jobs"].values()]
    scripts = [step["run"] for job in [*jobs, DEFINITION["runs"]] for step in job["steps"] if "run" in step]
    assert scripts
    assert [script for script in scripts if "${{" in script] == []


@pytest.fixture
def run_action(tmp_path):
    def run_action(**inputs):
        (step,) = (step for step in DEFINITION["runs"]["steps"] if step.get("id") == "build")
        values = {
            f"inputs.{name}": inputs.get(name, each.get("default"))
            for name, each in DEFINITION["inputs"].items()
        }
        env = dict(step["env"])
        for name, value in {**values, "runner.temp": tmp_path}.items():
            env = {key: text.replace(f"${{{{ {name} }}}}", str(value)) for key, text in env.items()}
        (tmp_path / "imagepatch").symlink_to(sys.prefix)
        outputs, summary = tmp_path / "outputs", tmp_path / "summary"
        env |= {"RUNNER_TEMP": tmp_path, "GITHUB_ACTION_PATH": ACTION}
        env |= {"GITHUB_OUTPUT": outputs, "GITHUB_STEP_SUMMARY": summary}
        done = subprocess.run(["bash", "-ec", step["run"]], env=os.environ | env, cwd=tmp_path, check=False)
        pairs = dict(line.split("=", 1) for line in outputs.read_text().splitlines())
        return done.returncode, pairs, MarkdownIt().render(summary.read_text() if summary.is_file() else "")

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
