"""As much of GitHub's runner as the action and the example workflows need. Their scripts run for real."""

import os
import re
import subprocess
import sys
from collections import defaultdict

import yaml
from markdown_it import MarkdownIt

from tests.support.programs import ROOT

ACTION = ROOT / ".github/actions/build"
DEFINITION = yaml.safe_load((ACTION / "action.yml").read_text())


def evaluated(expression, context):
    python = re.sub(r"\b[a-z]+(\.[\w-]+)+", r"context['\g<0>']", expression)
    return eval(python.replace("&&", "and").replace("||", "or"), {"context": defaultdict(str, context)})


def filled(settings, context):
    def value(match):
        return str(evaluated(match[1], context))

    return {key: re.sub(r"\$\{\{(.*?)\}\}", value, text) for key, text in settings.items()}


class Runner:
    """Other people's actions, such as the checkout and the login, are passed over."""

    def __init__(self, workspace, temp, action=ACTION, is_installed=True, **env):
        self.workspace, self.temp, self.is_installed = workspace, temp, is_installed
        self.env = {"RUNNER_TEMP": temp, "GITHUB_ACTION_PATH": action, **env}
        self.env |= {"GITHUB_OUTPUT": temp / "outputs", "GITHUB_STEP_SUMMARY": temp / "summary"}
        self.log = ""
        if is_installed and not (temp / "imagepatch").exists():
            (temp / "imagepatch").symlink_to(sys.prefix)

    @property
    def summary(self):
        path = self.temp / "summary"
        return MarkdownIt().render(path.read_text() if path.is_file() else "")

    def script(self, step, context):
        (self.temp / "outputs").write_text("")
        env = os.environ | self.env | filled(step.get("env", {}), context)
        command = ["bash", "-ec", step["run"]]
        done = subprocess.run(
            command, env=env, cwd=self.workspace, check=False, stdout=subprocess.PIPE, text=True
        )
        self.log += done.stdout
        return done.returncode, dict(
            line.split("=", 1) for line in (self.temp / "outputs").read_text().splitlines()
        )

    def action(self, inputs):
        assert inputs.keys() <= DEFINITION["inputs"].keys()
        context = {
            f"inputs.{name}": inputs.get(name, each.get("default"))
            for name, each in DEFINITION["inputs"].items()
        }
        context |= {"runner.temp": self.temp, "steps.python.outputs.python-path": sys.executable}
        install, main = (step for step in DEFINITION["runs"]["steps"] if "run" in step)
        assert self.is_installed or self.script(install, context)[0] == 0
        code, outputs = self.script(main, context)
        context |= {f"steps.{main['id']}.outputs.{name}": value for name, value in outputs.items()}
        declared = filled({name: each["value"] for name, each in DEFINITION["outputs"].items()}, context)
        return code, {name: value for name, value in declared.items() if value}

    def workflow(self, name, context):
        """Whether each job that ran passed."""
        context, passed = {"runner.temp": self.temp, **context}, {}
        for key, job in yaml.safe_load((ROOT / ".github/examples" / name).read_text())["jobs"].items():
            if ("needs" not in job or passed.get(job["needs"])) and evaluated(job.get("if", "True"), context):
                passed[key] = all(self._passes(step, context) for step in job["steps"])
                outputs = filled(job.get("outputs", {}), context)
                context |= {f"needs.{key}.outputs.{name}": value for name, value in outputs.items()}
        return passed

    def _passes(self, step, context):
        is_ours = "run" in step or step["uses"].startswith("./")
        if not is_ours or not evaluated(step.get("if", "True"), context):
            return True
        code, outputs = (
            self.script(step, context) if "run" in step else self.action(filled(step["with"], context))
        )
        context |= {f"steps.{step.get('id')}.outputs.{name}": value for name, value in outputs.items()}
        return code == 0
