"""The recorder in a virtual environment of a real Python, with no container."""

import json
import subprocess
import sys
from pathlib import Path

from imagepatch.formats import EditReport, Outcome
from imagepatch.proof import recording, source_of
from tests.support.programs import need, run
from tests.support.wheels import DOWNLOADS, made_once

VERSIONS = ("3.8", "3.10", "3.12", "3.14", "3.15")


def python_of(version):
    if version == "own":
        return sys.executable

    def create(staging):
        staging.rmdir()
        places = ("--prefix", staging, "--relocate-prefix", DOWNLOADS / f"python-{version}")
        channel = ("--override-channels", "-c", "conda-forge")
        run(need("micromamba"), "create", "-qy", *places, *channel, f"python={version}")

    return made_once(f"python-{version}", create) / "bin/python"


class Rig:
    def __init__(self, python, folder, monkeypatch, *flags):
        run(python, "-m", "venv", "--without-pip", *flags, folder / "venv")
        self.python = folder / "venv/bin/python"
        (self.site,) = folder.glob("venv/lib/python3.*/site-packages")
        self.log = folder / "log"
        monkeypatch.setattr(recording, "LOG", str(self.log))

    def install(self, edits):
        """`edits` gives, by module, its source before the edit, after it, and perhaps after later ones."""
        self.edits = {}
        for name, sources in edits.items():
            before, after, finished = (each.encode() for each in (*sources[:2], sources[-1]))
            path = self.site / f"{name}.py"
            path.write_bytes(finished)
            report = EditReport(file=str(path), outcome=Outcome.APPLIED)
            self.edits[name] = recording.WatchedEdit(report, finished, [(before, after)])
        self.recording = recording.Recording(list(self.edits.values()))
        call = json.dumps(self.recording.survey_call([])) + "\n"
        survey = json.loads(self.run("-SBc", source_of("bootstrap"), input=call).splitlines()[-1])["answer"]
        # The survey also finds this machine's own site folders.
        assert str(self.site) in survey["sites"]
        self.recording.prepare({**survey, "sites": [str(self.site)]})
        for path, content in self.recording.files.items():
            Path(path).write_bytes(content)

    def run(self, *arguments, exits=0, **options):
        done = subprocess.run(
            [self.python, *arguments], capture_output=True, text=True, check=False, **options
        )
        assert done.returncode == exits, done.stderr
        return done.stdout + done.stderr

    def verdicts(self):
        """True, None, or the lines that never ran."""
        self.recording.add(self.log.read_bytes())
        self.recording.conclude()
        return {name: edit.report.lines_not_run or edit.report.ran for name, edit in self.edits.items()}
