"""Run `imagepatch build` from the action's inputs, then write the job summary and the outputs."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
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


def job_summary(is_published: bool, log: str) -> str:
    """The closing summary in a fence longer than any run of backticks in it, so that it stays text."""
    shown = log[-MAX_SUMMARY_CHARACTERS:]
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", shown)), default=0))
    return f"### imagepatch: {'published' if is_published else 'failed'}\n\n{fence}text\n{shown}\n{fence}\n"


def append(variable: str, text: str) -> None:
    with Path(os.environ[variable]).open("a", encoding="utf-8") as file:
        file.write(text)


def show(line: bytes) -> None:
    with suppress(OSError):
        os.write(sys.stderr.fileno(), line)


def main() -> int:
    command = [sys.executable, "-I", "-m", "imagepatch", *build_arguments()]
    path = Path(tempfile.mkdtemp(dir=os.environ["RUNNER_TEMP"]), "report.json")
    # What cannot be written must show now, since nothing may fail the step once a tag has moved.
    append("GITHUB_OUTPUT", f"report={path}\n")
    log = []
    with (
        path.open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=subprocess.PIPE) as build,
    ):
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda number, _: build.send_signal(number))
        for line in build.stderr:
            log.append(line.decode(errors="replace"))
            show(line)
    try:
        if build.returncode == 0:
            image = json.loads(path.read_text())["image"]
            append("GITHUB_OUTPUT", f"digest={image['digest']}\nimage={image['pinned'][0]}\n")
        append("GITHUB_STEP_SUMMARY", job_summary(build.returncode == 0, "".join(log)))
    except (OSError, ValueError) as error:
        show(f"::warning::The step's outputs or its summary could not be written: {error!a}\n".encode())
    return build.returncode


if __name__ == "__main__":
    sys.exit(main())
