"""What a run says of a tag is what crane finds there, whatever was answered and whatever fails afterwards."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from imagepatch.errors import Interrupted, SurroundingsError
from imagepatch.image import Destinations, Stores, publish
from imagepatch.support import SILENT
from tests.support.bases import AFTER, build, build_arguments, write_base
from tests.support.fault_proxy import Answer, fault_proxy
from tests.support.programs import IMAGEPATCH, report_of, run

PAGE = Answer(200, {"Content-Type": "text/html"}, b"<html>Sign in</html>")
IMMUTABLE = Answer(412, body=b'{"errors": [{"code": "PRECONDITION", "message": "immutable"}]}')


def on_prod(methods, fault):
    return lambda call, forward: (
        call.method in methods and call.path.endswith("/prod") and fault(call, forward)
    )


@pytest.fixture
def promote(client, proxy, target, tmp_path):
    """Publishes under three tags and into a layout, with short pauses."""
    name = target._replace(registry=proxy.host).name

    def promote():
        tags = [f"{name}:{tag}" for tag in ("first", "prod", "last")]
        with Stores(SILENT) as stores:
            stores.registries, closed_by_fixture = client, stores.registries
            try:
                source = stores.open(base)
                return publish(stores, source, source.images, Destinations(tags, True, False, output, ""))
            finally:
                stores.registries = closed_by_fixture

    base, output = write_base(tmp_path / "base", ballast_bytes=1), f"oci:{tmp_path}/out:x"
    promote.name, promote.output = name, output
    return promote


@pytest.mark.parametrize(
    ("methods", "fault", "cause", "is_read", "has_moved"),
    [
        (["PUT"], lambda *_: PAGE, "was accepted, but", True, False),
        (["PUT"], lambda *_: IMMUTABLE, "immutable", True, False),
        (["PUT", "GET"], lambda *_: PAGE, "no manifest", False, False),
        (["PUT", "GET"], lambda call, forward: forward(call).cut(-1, "reset"), "cannot push", False, True),
    ],
)
def test_a_failure_gives_the_state_of_every_name(
    promote, proxy, registry, target, tmp_path, methods, fault, cause, is_read, has_moved
):
    proxy.fault = on_prod(methods, fault)
    with pytest.raises(SurroundingsError, match=cause) as raised:
        promote()
    prod, rest = f"{promote.name}:prod", f"{promote.name}:last, {promote.output}"
    assert raised.value.__notes__[0].splitlines() == [
        f"Already moved to the new image: {promote.name}:first",
        *([] if is_read else [f"Could not be read back, so may have moved: {prod}"]),
        f"Not moved to the new image: {f'{prod}, ' * is_read}{rest}",
    ]
    assert sorted(registry.tags(target.name)) == ["first", *["prod"] * has_moved]
    assert not (tmp_path / "out").exists()


def test_lost_answers_and_an_immutable_tag_that_is_right_are_no_failure(promote, proxy, target):
    for fault in (lambda call, forward: forward(call).cut(-1, "reset"), lambda *_: IMMUTABLE):
        proxy.fault = on_prod(["PUT"], fault)
        assert promote().digest == run("crane", "digest", f"{target.name}:prod").strip()


def test_a_signal_during_a_move_claims_nothing_of_it(promote, proxy):
    def interrupt(*_):
        raise Interrupted(signal.SIGTERM)

    proxy.fault = on_prod(
        ["PUT"], lambda *_: os.kill(os.getpid(), signal.SIGUSR1) or Answer().cut(-1, "stall")
    )
    before = signal.signal(signal.SIGUSR1, interrupt)
    try:
        with pytest.raises(Interrupted) as raised:
            promote()
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert f"may have moved: {promote.name}:prod\n" in raised.value.__notes__[0]


@pytest.fixture(params=["build", "verify"])
def pushing(request, recipe, tmp_path):
    base = write_base(tmp_path / "base", AFTER, ballast_bytes=1)
    first = ["build", "--image"] if request.param == "build" else ["verify"]
    return [*first, base, "-r", recipe, "--verify", "static", "--push", "-t"]


def test_the_report_says_that_a_swallowed_tag_did_not_move(pushing, proxy, target):
    proxy.fault = on_prod(["PUT"], lambda *_: PAGE)
    tag = target._replace(registry=proxy.host, tag="prod")
    assert report_of(*pushing, tag, exits=3)["error"]["message"].endswith(
        f"Not moved to the new image: {tag}"
    )


def test_a_junit_path_that_cannot_work_moves_no_tag(pushing, registry, target, tmp_path, recipe):
    assert "is a folder" in report_of(*pushing, target, "--junit", tmp_path, exits=2)["error"]["message"]
    (tmp_path / "loop").symlink_to("loop")
    for path in (recipe / "x", tmp_path / "loop"):
        assert "Cannot write" in report_of(*pushing, target, "--junit", path, exits=3)["error"]["message"]
    assert registry.tags(target.name) == []


def test_junit_does_not_overwrite_the_output(recipe, tmp_path):
    base = write_base(tmp_path / "base", ballast_bytes=1)
    build(recipe, base, "-o", base, "--junit", tmp_path / "base/index.json", exits=2)
    assert json.loads((tmp_path / "base/index.json").read_text())["manifests"]
    build(recipe, base, "-o", f"oci:{tmp_path}/out", "--junit", tmp_path / "out/junit.xml")


def test_reports_that_cannot_be_written_are_warnings_once_it_is_published(pushing, target):
    command = [*IMAGEPATCH, *map(str, [*pushing, target]), "--json", "--junit", "/dev/full"]
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, check=True)
        assert done.stderr.count("warning: ") == 2
        assert f"published: {target}@{run('crane', 'digest', target)}" in done.stderr
        reader, closed = os.pipe()
        os.close(reader)
        subprocess.run(command, stdout=full, stderr=closed, env=os.environ | {"FORCE_COLOR": "1"}, check=True)
        os.close(closed)


def test_a_signal_during_the_clean_up_fails_nothing(recipe, target, tmp_path):
    script = (
        "import signal; from imagepatch.cli.main import main; from imagepatch.image import Stores\n"
        "Stores.__exit__ = lambda *_: signal.raise_signal(signal.SIGTERM); main()"
    )
    arguments = build_arguments(recipe, write_base(tmp_path / "base"), "--push", "-t", target, "--json")
    report = json.loads(run(sys.executable, "-c", script, *arguments))
    assert report["image"]["digest"] == run("crane", "digest", target).strip()


@pytest.mark.usefixtures("trusted")
@pytest.mark.parametrize("is_logged_in", [False, True])
def test_a_rate_limit_advises_a_login_only_where_none_was_used(
    client, secured, certificates, login, base, is_logged_in
):
    with fault_proxy(secured("basic"), certificates) as proxy:
        proxy.fault = lambda call, _: "/manifests/" in call.path and Answer(429, {"Retry-After": "3600"})
        if is_logged_in:
            login(proxy.host)
        with pytest.raises(SurroundingsError, match="429") as raised:
            client.image(proxy, base)
    assert (f"`docker login {proxy.host}`" in raised.value.hint) != is_logged_in
    assert ("config.json was used" in raised.value.hint) == is_logged_in
