"""The example workflows, with real git, a real registry and a real engine. Only `gh` is a stand-in."""

import os

import pytest

from tests.rollout.conftest import BROKEN, package
from tests.support.github import Runner
from tests.support.images import layer
from tests.support.programs import run
from tests.support.python_images import SITE_PACKAGES, python_layer


@pytest.fixture
def runner(site, tmp_path_factory):
    temp = tmp_path_factory.mktemp("runner")
    (temp / "gh").write_text('#!/bin/sh\necho gh "$@"\n')
    (temp / "gh").chmod(0o755)
    (site.folder / "deploy").mkdir()
    site.file = site.folder / "deploy/compose.yaml"
    github = {"GITHUB_RUN_ID": "7", "GITHUB_RUN_ATTEMPT": "1", "GITHUB_REF_NAME": "main"}
    return Runner(site.folder, temp, PATH=f"{temp}:{os.environ['PATH']}", **github)


def test_a_push_leads_to_a_pull_request_only_once_the_proofs_pass(site, runner, engine):
    def on(event):
        return runner.workflow("rollout.yml", {"github.event_name": event, "vars.IMAGE_PREFIX": site.prefix})

    def expecting(value):
        site.recipe(
            "alpha",
            probes=[{"name": "value", "code": f"from alpha.core import VALUE\nassert VALUE == {value}"}],
        )
        run("git", "add", "fixes", "deploy")
        run("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-qm", "Fix")

    origin = runner.temp / "origin.git"
    run("git", "init", "-q", "--bare", origin)
    run("git", "init", "-q", "-b", "main")
    run("git", "remote", "add", "origin", origin)
    site.deploy(web=site.push("server:v1", python_layer(), layer({f"{SITE_PACKAGES}/alpha/core.py": BROKEN})))
    expecting(3)

    seen = len(site.registry.requests())
    assert on("pull_request") == {"plan": True}
    assert "+VALUE = 2" in runner.summary
    assert {each.method for each in site.registry.requests()[seen:]} <= {"GET", "HEAD"}
    assert on("push") == {"plan": True, "build": True, "prove": False}
    assert (run("git", "diff"), run("git", "ls-remote", origin)) == ("", "")

    expecting(2)
    assert on("push") == {"plan": True, "build": True, "prove": True}
    assert "gh pr create --fill --base main --head rollout-7-1" in runner.log
    pushed = run("git", "-C", origin, "show", "--format=", "--name-only", "rollout-7-1")
    assert pushed == "deploy/compose.yaml\n"
    assert site.images["web"].startswith(site.prefix)
    assert on("push") == {"plan": True}


@pytest.mark.slow
def test_an_incomplete_rollout_warns_and_stops_before_the_approval(site, runner):
    site.recipe("alpha")
    site.deploy(web=site.push("server:v1", package("alpha")), app={"build": "."})
    context = {"github.event_name": "push", "vars.IMAGE_PREFIX": site.prefix}
    assert runner.workflow("rollout.yml", context) == {"plan": True, "build": False}
    assert "imagepatch rollout: incomplete" in runner.summary
    assert "not changed: app: " in runner.summary
    inputs = {"command": "rollout", "recipes": "fixes", "from": "deploy", "to": site.prefix}
    code, outputs = runner.action(inputs | {"verify": "static", "flags": "--skip=app"})
    assert (code, outputs["complete"]) == (0, "true")


@pytest.mark.slow
def test_the_weekly_plan_tells_of_drift_and_of_recipes_that_can_go(site, runner):
    def passes(bases, code):
        newer = site.push("server:latest", package("alpha", "2.0", code))
        return runner.workflow("weekly-plan.yml", {"matrix.bases": bases, "vars.NEWER_IMAGES": newer})["plan"]

    site.recipe("alpha")
    site.deploy(web=site.push("server:v1", package("alpha")))
    assert passes("deployed", "X = 0\n")
    assert passes("newer", BROKEN)
    assert not passes("newer", "X = 0\n")
    assert "drifted" in runner.summary
    assert not passes("newer", "VALUE = 2\n")
    assert runner.log == "::error::On the newer bases, no service needs: alpha\n"
