"""Requests and the judging of replies, against a real server by way of --endpoint."""

import base64
import io
import json
from contextlib import nullcontext
from urllib.parse import quote

import pytest
from PIL import Image

from imagepatch.errors import UsageError
from imagepatch.proof.container_log import ContainerLog
from imagepatch.proof.endpoint import prove_endpoint
from imagepatch.proof.patched_recipe import PatchedRecipe
from imagepatch.proof.smoke import checks as smoke_module
from imagepatch.proof.variables import Variables
from imagepatch.python_env.launch import Launch
from imagepatch.recipe.load import load_recipes
from imagepatch.recipe.proof_settings.requests import read_exchange
from imagepatch.support.progress import SILENT, Progress, Task
from tests.proof.shop import BUGGY, PROBE, TOTAL, free_port, results, serving_here, smoke, write_recipe
from tests.support.programs import report_of


@pytest.fixture
def send(tmp_path, monkeypatch):
    """The checks of some requests to a new server, by name."""
    monkeypatch.setattr(smoke_module, "AFTERMATH_SECONDS", 0)
    monkeypatch.setattr(ContainerLog, "settle", lambda self: None)

    def send(*requests, prefix="", progress=SILENT, **settings):
        (recipe,) = load_recipes([str(write_recipe(tmp_path, smoke=smoke(*requests, **settings)))])
        patched = PatchedRecipe("fix", [], recipe.smoke, None, True, [], None, Launch())
        checks = []
        with serving_here(tmp_path) as port:
            prove_endpoint(f"http://127.0.0.1:{port}{prefix}", [patched], progress, checks, tmp_path)
        return {check.name: check for check in checks}

    return send


def stream(*events, **request):
    body = "".join(
        f"data: {event if isinstance(event, str) else json.dumps(event)}\r\n\r\n" for event in events
    )
    return {"path": f"/stream?{quote(body)}", **request}


def delta(text):
    return {"choices": [{"delta": {"content": text}}], "error": None}


PASSING = {
    "a path from the end": {
        "path": "/total",
        "expect": {"json": {"order.-1.paid": True}, "contains": ["total"]},
    },
    "an expected error": {"path": "/nowhere", "expect": {"status": 500}},
    "GET without a body": {"path": "/echo?q=é x", "expect": {"json": {"method": "GET", "size": 0}}},
    "POST with an empty one": {
        "path": "/echo",
        "json": {},
        "expect": {"json": {"method": "POST", "size": 2}},
    },
    "method and headers": {
        "path": "/echo",
        "method": "put",
        "json": [],
        "headers": {"Content-Type": "text/x"},
        "expect": {"json": {"method": "PUT", "headers.content-type": "text/x"}},
    },
    "text across events": stream(delta("Hel"), delta("lo é"), "[DONE]", expect={"contains": "Hello é"}),
    "the word error": stream(delta('{"error": 1}'), expect={"json": {"error": None}}),
    "two at once": {"together": [{"path": "/meet"}, {"path": "/meet"}], "repeat": 3},
    "copies at once": {"path": "/meet", "together": [{"repeat": 2}]},
}
FAILING = {
    "expected status 200, got 500": {"path": "/nowhere"},
    "does not contain `refund`": {"path": "/total", "expect": {"contains": ["total", "refund"]}},
    "expected 1 at order.0.paid, got true": {"path": "/total", "expect": {"json": {"order.0.paid": 1}}},
    "at order.1.total, got nothing there": {"path": "/total", "expect": {"json": {"order.1.total": None}}},
    "got a reply that is not JSON": {
        "path": "/stream?hello",
        "headers": {"X-Kind": "text/plain"},
        "expect": {"json": {"a": 1}},
    },
    'an error: {"error": {"code": 500}}': stream(delta("a"), {"error": {"code": 500}}, "[DONE]"),
    'an error: {"object": "error"}': stream({"object": "error"}),
    'an error: {"error": "split"}': stream('{"error":\ndata: "split"}'),
    '"finish_reason": "abort"': stream({"choices": [{"finish_reason": "abort"}]}),
    "an event of the type `error`": {"path": "/stream?" + quote("event: error\ndata: oops\n\n")},
    'an error: {"error": "lines"}': {
        "path": "/stream?" + quote('{"a": 1}\n{"error": "lines"}\n'),
        "headers": {"X-Kind": "application/json"},
    },
    "the stream is empty": stream(),
    "the body ended 5 bytes early": {"path": "/cut"},
    "no complete answer within 0.3 s": {"path": "/trickle", "timeout": "300ms"},
    "round 3 of 5": {"path": "/visit", "repeat": 5},
    "GET /nowhere: expected status": {"together": [{"path": "/total"}, {"path": "/nowhere"}]},
    "does not contain `shared`": {"together": [{"path": "/total"}], "expect": {"contains": "shared"}},
}


def test_replies_that_pass(send):
    checks = send(*({"name": name, **request} for name, request in PASSING.items()))
    assert {name: (checks[name].result, checks[name].detail) for name in PASSING} == dict.fromkeys(
        PASSING, ("passed", "")
    )


def test_replies_that_fail_say_why(send):
    checks = send(*({"name": reason, **request} for reason, request in FAILING.items()))
    for reason in FAILING:
        assert checks[reason].result == "failed", reason
        assert reason in checks[reason].detail.partition("\n")[0]


def test_a_server_that_turns_unhealthy_fails(send):
    checks = send({"path": "/sicken"})
    assert checks["GET /sicken"].result == "passed"
    assert checks["the server stays ready"].result == "failed"
    assert "/health: 503" in checks["the server stays ready"].detail


def test_an_endpoints_path_comes_before_each_requests(send):
    checks = send({"path": "/echo", "expect": {"json": {"path": "/team/echo"}}}, prefix="/team/")
    assert checks["GET /echo"].result == "passed"


def test_waiting_shows_progress(send, monkeypatch):
    class Recorder(Progress, Task):
        def task(self, title, total_bytes=None):
            return nullcontext(self)

        def status(self, text):
            seen.append(text)

    seen = []
    monkeypatch.setattr(smoke_module, "POLL_SECONDS", 0)
    checks = send({"path": "/total"}, ready={"path": "/nowhere", "timeout": "500ms"}, progress=Recorder())
    assert seen[0] == "/nowhere: 500 Internal Server Error"
    assert (checks["the server becomes ready"].result, checks["GET /total"].result) == ("failed", "not-run")
    seen.clear()
    send({"path": "/total", "repeat": 3}, progress=Recorder())
    assert seen == ["round 1 of 3", "round 2 of 3", "round 3 of 3"]


def body_of(tmp_path, document):
    (recipe,) = load_recipes([str(write_recipe(tmp_path, smoke=smoke({"path": "/", "json": document})))])
    exchange = read_exchange(recipe.smoke.requests[0], Variables({"SIDE": "5"}))
    return json.loads(base64.b64decode(exchange.members[0]["body"]))


@pytest.mark.parametrize(("written", "kind"), [("jpg", "jpeg"), ("PNG", "png"), ("webp", "webp")])
def test_an_image_becomes_a_data_url(tmp_path, written, kind):
    (url,) = body_of(
        tmp_path, [{"$image": {"width": 26, "height": "${SIDE}", "format": written, "color": [255, 0, 0]}}]
    )
    head, _, content = url.partition(",")
    image = Image.open(io.BytesIO(base64.b64decode(content)))
    assert (head, image.format.lower(), image.size) == (f"data:image/{kind};base64", kind, (26, 5))
    assert image.getpixel((0, 0)) == pytest.approx((255, 0, 0), abs=3)


def test_a_file_beside_the_recipe_becomes_a_data_url(tmp_path):
    (tmp_path / "cat.png").write_bytes(b"abc")
    assert body_of(tmp_path, {"a": {"$file": "cat.png"}, "$ref": "$1"}) == {
        "a": "data:image/png;base64,YWJj",
        "$ref": "$1",
    }
    with pytest.raises(UsageError, match=r"fix.yaml:\d+: cannot read dog.png"):
        body_of(tmp_path, {"$file": "dog.png"})


def test_an_endpoint_gets_the_requests_and_all_else_is_not_run(tmp_path):
    recipe = write_recipe(
        tmp_path, probes=[PROBE], smoke=smoke(TOTAL, gpus="all", env={"A": "${SHOP_UNSET}"})
    )
    env = {"DOCKER_HOST": f"unix://{tmp_path}/no-engine.sock"}
    with serving_here(tmp_path / "fixed") as port:
        report = report_of("verify", "--endpoint", f"http://127.0.0.1:{port}", "-r", recipe, env=env)
    passed = {name for name, result in results(report).items() if result == "passed"}
    assert passed == {"the server becomes ready", "total", "the server stays ready"}
    assert [check["kind"] for check in report["checks"] if check["result"] == "not-run"] == [
        "interpreter",
        "probe",
        "probe",
        "smoke",
    ]
    with serving_here(tmp_path / "buggy", BUGGY) as port:
        report = report_of("verify", "--endpoint", f"http://127.0.0.1:{port}", "-r", recipe, exits=1)
    assert results(report)["total"] == "failed"


def test_an_endpoint_that_does_not_answer_is_the_surroundings_fault(tmp_path):
    recipe = write_recipe(tmp_path, smoke=smoke(TOTAL, ready={"timeout": "200ms"}))
    report = report_of("verify", "--endpoint", f"http://127.0.0.1:{free_port()}", "-r", recipe, exits=3)
    assert "No server answers" in report["error"]["message"]


@pytest.mark.parametrize(
    "url", ["localhost:1", "ftp://localhost", "http://me:key@localhost", "http://localhost:x", "http://["]
)
def test_a_bad_endpoint_is_refused_without_being_shown(url, tmp_path):
    with pytest.raises(UsageError, match="--endpoint takes a URL") as caught:
        prove_endpoint(url, [], SILENT, [], tmp_path)
    assert url not in caught.value.message
