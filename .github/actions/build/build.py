"""Run `imagepatch build` from the action's inputs, then write the job summary and the outputs."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

# GitHub drops a job summary of over 1 MiB.
MAX_SUMMARY_CHARACTERS = 200_000


def build_arguments() -> list[str]:
    """Each value is one word joined to its flag, so that none can become a flag or reach a shell."""
    arguments = ["build", "--push", "--json"]
    flags = {"RECIPES": "recipe", "TAGS": "tag", "IMAGE": "image", "VERIFY": "verify", "PLATFORM": "platform"}
    for name, flag in flags.items():
        lines = os.environ.get(f"INPUT_{name}", "").splitlines()
        arguments += [f"--{flag}={line.strip()}" for line in lines if line.strip()]
    for name, flag in {"ATTEST": "attest", "MUST_RUN": "must-run"}.items():
        value = os.environ.get(f"INPUT_{name}", "").strip().lower()
        if value not in ("true", "false", ""):
            print(f"The input `{flag}` must be true or false.", file=sys.stderr)
            sys.exit(2)
        arguments += [f"--{flag}"] * (value == "true")
    return arguments


def job_summary(report: dict, log: str) -> str:
    """The closing summary in a fence longer than any run of backticks in it, so that it stays text."""
    shown = log[-MAX_SUMMARY_CHARACTERS:]
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", shown)), default=0))
    return f"### imagepatch: {'published' if report['ok'] else 'failed'}\n\n{fence}text\n{shown}\n{fence}\n"


def append(variable: str, text: str) -> None:
    with Path(os.environ[variable]).open("a", encoding="utf-8") as file:
        file.write(text)


def main() -> int:
    command = [sys.executable, "-I", "-m", "imagepatch", *build_arguments()]
    path = Path(tempfile.mkdtemp(dir=os.environ["RUNNER_TEMP"]), "report.json")
    log = []
    with (
        path.open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=subprocess.PIPE, text=True) as build,
    ):
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda number, _: build.send_signal(number))
        for line in build.stderr:
            log.append(line)
            sys.stderr.write(line)
    report = json.loads(path.read_text() or '{"ok": false}')
    append("GITHUB_STEP_SUMMARY", job_summary(report, "".join(log)))
    append("GITHUB_OUTPUT", f"report={path}\n")
    if report["ok"]:
        append("GITHUB_OUTPUT", f"digest={report['image']['digest']}\nimage={report['image']['pinned'][0]}\n")
    return build.returncode


if __name__ == "__main__":
    sys.exit(main())
