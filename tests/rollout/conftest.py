"""A folder with recipes and a Compose file, whose images are in a real registry."""

import json
import signal
import uuid

import pytest
import yaml
from typer.testing import CliRunner

from imagepatch.cli.main import make_app
from tests.support.images import SITE, write_index, write_layout
from tests.support.programs import run

BROKEN = "VALUE = 1\n"


def package(name, version="1.0", code=BROKEN):
    return {
        f"{SITE}/{name}/__init__.py": "",
        f"{SITE}/{name}/core.py": code,
        f"{SITE}/{name}-{version}.dist-info/METADATA": f"Name: {name}\nVersion: {version}\n",
    }


class Site:
    def __init__(self, folder, registry):
        self.folder, self.registry = folder, registry
        self.home = registry.repository("site")
        self.prefix = f"{self.home}/patched"
        self.file = folder / "compose.yaml"
        (folder / "fixes").mkdir()

    def push(self, name, *layers, **platforms):
        """Returns the name, with its tag and no digest."""
        layout = self.folder / "layouts" / uuid.uuid4().hex
        by_platform = {f"linux/{key}": [layer] for key, layer in platforms.items()}
        location = write_index(layout, by_platform) if platforms else write_layout(layout, layers)
        repository, _, tag = name.partition(":")
        self.registry.push(location, f"{self.home}/{repository}", tag)
        return f"{self.home}/{name}"

    def recipe(self, name, package=None, old="VALUE = 1", new="VALUE = 2", **keys):
        edit = {"file": f"{package or name}/core.py", "replace": old, "with": new}
        path = self.folder / f"fixes/{name}.yaml"
        path.write_text(json.dumps({"name": name, "edits": [edit], **keys}))
        return path

    def deploy(self, **images):
        services = {
            name: each if isinstance(each, dict) else {"image": each} for name, each in images.items()
        }
        self.file.write_text(yaml.safe_dump({"services": services}, sort_keys=False))

    @property
    def images(self):
        return {
            name: each.get("image")
            for name, each in yaml.safe_load(self.file.read_text())["services"].items()
        }

    def arguments(self, command, *options):
        own = ["--to", self.prefix] + ["--verify", "static"] * ("--verify" not in options)
        return [command, "--from", self.file.name, "-r", "fixes", *own * (command == "rollout"), *options]

    def shown(self, command, *options, exits=0):
        """In this process, which spares each call the imports."""
        handlers = {
            number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        }
        done = CliRunner().invoke(make_app(), list(map(str, self.arguments(command, *options))))
        for number, handler in handlers.items():
            signal.signal(number, handler)
        assert (done.exit_code, "has a bug" in done.output) == (exits, False), done.output
        return done.stdout

    def rollout(self, *options, exits=0):
        return json.loads(self.shown("rollout", "--write", "--json", *options, exits=exits))

    def plan(self, *options, exits=0):
        return json.loads(self.shown("plan", "--json", *options, exits=exits))

    def refused(self, *options, exits=1):
        """Every cause given, once it is known that nothing was pushed or written."""
        before, seen = self.file.read_bytes(), len(self.registry.requests())
        report = self.rollout(*options, exits=exits)
        assert self.file.read_bytes() == before
        assert [each for each in self.registry.requests()[seen:] if each.method == "PUT"] == []
        assert not any(each["ok"] for each in report["images"] if each["action"] != "leave")
        errors = filter(None, (each["error"] for each in (*report["images"], report)))
        return "\n".join(f"{error['message']}\n{error['hint']}" for error in errors)

    def code(self, image, package, platform="linux/amd64"):
        """A package's code, as crane finds it."""
        tar = self.folder / "export.tar"
        run("crane", "export", "--platform", platform, image, tar)
        return run("tar", "-xOf", tar, f"{SITE}/{package}/core.py")


@pytest.fixture
def site(tmp_path, registry, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Site(tmp_path, registry)


def digest(image):
    return run("crane", "digest", image).strip()


def layer_count(image):
    return len(json.loads(run("crane", "manifest", "--platform", "linux/amd64", image))["layers"])


def row(report, service):
    (found,) = (each for each in report["images"] if service in each["services"])
    return found


def outcomes(report, service):
    return {each["name"]: each["outcome"] for each in row(report, service)["recipes"]}
