"""Settings: what is refused at load time, how variables expand, and how their values are masked."""

import base64
import html
import json
from urllib.parse import quote

import pytest

from imagepatch.errors import UsageError
from imagepatch.proof.container_log import new_log
from imagepatch.proof.runners.hardware import ways_to_ask
from imagepatch.proof.variables import Variables
from imagepatch.recipe.load import parse_recipe
from imagepatch.recipe.proof_settings.containers import read_hardware, read_runtime, read_server
from imagepatch.recipe.proof_settings.sections import Probe, Smoke

ENVIRON = {"A": "apple", "EMPTY": "", "NESTED": "${A}"}


def load(text):
    return parse_recipe(f"name: x\nedits: [{{file: a.py, delete: a}}]\n{text}\n", "x.yaml")


def smoke(settings):
    return load(f"smoke: {{requests: [{{path: /}}], {settings}}}").smoke


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("probes: [{name: a}]", "either `script` or `code`"),
        ("probes: [{name: a, code: ' '}]", "`code` is empty"),
        ("probes: [{name: a, code: x, base_fails: ''}]", "`base_fails` cannot be"),
        ("probes: [{name: a, code: x, timeout: soon}]", "`timeout` cannot be `soon`"),
        ("probes: [{name: a, code: x, gpus: -1}]", "`gpus` cannot be"),
        ("probes: [{name: a, code: x, volumes: ['a:b']}]", "`volumes` cannot be"),
        ('probes: [{name: a, code: x, volumes: ["./\\0:/b"]}]', "`volumes` cannot be"),
        ("probes: [{name: a, code: x, env: {A: '${B:?}'}}]", "`env` cannot be"),
        ("probes: [{name: a, code: x, env: {A: '${B:-c'}}]", "`env` cannot be"),
        ("smoke: {requests: []}", "`requests` is empty"),
        ("smoke: {port: 70000, requests: [{path: /}]}", "`port` cannot be `70000`"),
        ("smoke: {command: a 'b, requests: [{path: /}]}", "`command` cannot be"),
        ("smoke: {requests: [{name: a}]}", "needs `path` or `together`"),
        ("smoke: {requests: [{path: health}]}", "`path` cannot be"),
        ("smoke: {requests: [{path: /, repeat: 0}]}", "`repeat` cannot be `0`"),
        ("smoke: {requests: [{path: /, expect: {contains: ''}}]}", "`contains` cannot be"),
        ('smoke: {requests: [{path: /, headers: {A: "b\\nC: d"}}]}', "`headers` cannot be"),
        ("smoke: {requests: [{together: [{path: /, base_fails: a}]}]}", "cannot stand within"),
        ("smoke: {requests: [{path: /, json: {$image: {widht: 1}}}]}", "no setting `widht`"),
        ("smoke: {requests: [{path: /, json: {$image: {width: 999999}}}]}", "cannot be `999999`"),
        ("smoke: {requests: [{path: /, json: {$file: a, b: c}}]}", "only key"),
        ("smoke: {requests: [{path: /, json: {'${': a}}]}", "`json` cannot be"),
    ],
)
def test_a_setting_that_cannot_work_is_refused_at_load_time(text, message):
    with pytest.raises(UsageError) as caught:
        load(text)
    assert caught.value.message.startswith("x.yaml:3")
    assert message in caught.value.message


@pytest.mark.parametrize(
    ("written", "expanded"),
    [
        ("${A}/${A:-b}", "apple/apple"),
        ("${EMPTY}|${EMPTY:-b}|${UNSET:-}", "|b|"),
        ("${UNSET:-${A}/x} ${A:-${UNSET}}", "apple/x apple"),
        ("$A $$ {a} $${A}", "$A $$ {a} ${A}"),
        ("${NESTED}", "${A}"),
    ],
)
def test_expansion(written, expanded):
    assert Variables(ENVIRON).read(Smoke(requests=[]), "ipc", written) == expanded


@pytest.mark.parametrize(
    ("env", "passed"),
    [
        ("{A: '${UNSET:-}', B: '${EMPTY}', C: '', D: '${A:-}'}", {"C": "", "D": "apple"}),
        ("['B=${UNSET:-}', EMPTY, UNSET, C=, A]", {"C": "", "A": "apple"}),
    ],
)
def test_a_variable_that_expands_to_nothing_is_left_unset_and_one_written_empty_is_not(env, passed):
    assert dict(read_runtime(smoke(f"env: {env}"), Variables(ENVIRON)).env) == passed


@pytest.mark.parametrize("spell", [html.escape, lambda text: repr(text.encode())[2:-1]])
def test_a_secret_is_masked_in_an_error_page_and_as_bytes(spell):
    variables = Variables({"KEY": "a&b<ü>"})
    variables.read(Smoke(requests=[]), "ipc", "${KEY}")
    assert variables.mask(spell("a&b<ü>")) == "${KEY}"


def test_a_bad_value_is_named_by_its_variable():
    with pytest.raises(UsageError, match=r"`port` cannot be the value of `\$\{A\}`$"):
        read_server(smoke("port: '${A}'"), Variables(ENVIRON))


def test_spellings_of_the_same_server_are_equal():
    one = smoke("command: \"run '${A} pie'\", env: [A, UNSET, B=1], shm_size: 1g, ready: {timeout: 1m30s}")
    other = smoke("command: [run, apple pie], env: {B: 1, A: apple}, shm_size: 1024mb, ready: {timeout: 90}")
    assert read_server(one, Variables(ENVIRON)) == read_server(other, Variables(ENVIRON))


def test_a_relative_volume_needs_a_local_engine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    section = smoke("volumes: ['./a:/a:ro', 'named:/b', /c]")
    assert read_runtime(section, Variables()).volumes == (f"{tmp_path}/a:/a:ro", "named:/b", "/c")
    variables = Variables()
    variables.engine_is_local = False
    with pytest.raises(UsageError, match="the engine runs on another"):
        read_runtime(section, variables)


def masking(value):
    variables = Variables({"KEY": value})
    variables.read(Smoke(requests=[]), "ipc", "${KEY} ${OTHER:-public}")
    return variables


def test_a_secret_is_masked_however_it_is_written():
    secret = 'p/ä"ss\\wört\nsecond line'
    mask = masking(secret).mask
    for spelling in (
        secret,
        json.dumps(secret)[1:-1],
        repr(secret)[1:-1],
        quote(secret),
        "second \x1b[1mline",
    ):
        assert mask(f"<{spelling}> public") == "<${KEY}> public"
    assert mask(base64.b64encode(secret.encode()).decode()).rstrip("=") == "${KEY}"


@pytest.mark.parametrize(
    "value",
    [
        "--dtype bfloat16 --api-key s3cr3t --port 8000",
        "--auth --api-key='s3cr3t'",
        "Bearer s3cr3t",
        "https://me:s3cr3t@proxy:8000",
        "https://hub/?token=s3cr3t&dtype=bfloat16",
        '{"api_key": "s3cr3t", "dtype": "bfloat16"}',
    ],
)
def test_a_secret_within_a_value_is_masked_when_it_is_logged_alone(value):
    logged = "args: {'api_key': ['s3cr3t'], 'dtype': 'bfloat16', 'port': 8000}"
    assert masking(value).mask(logged) == logged.replace("s3cr3t", "${KEY}")


def test_a_short_secret_is_masked_where_it_stands_alone():
    assert masking("1").mask("tp=1 at 127.0.0.1, 10 or 1.") == "tp=${KEY} at 127.0.0.1, 10 or ${KEY}."


@pytest.mark.parametrize(
    ("settings", "value", "is_secret"),
    [
        ("gpus: '${X}', command: [serve, --tp, '${X}']", "1", False),
        ("command: 'serve --api-key k --port ${X}', port: '${X}'", "30000", False),
        ("command: [serve, --max-num-batched-tokens, '${X}']", "8192", False),
        ("env: {CUDA_VISIBLE_DEVICES: '${X}'}", "0,1", False),
        ("ready: {timeout: '${X}'}", "20m", False),
        ("env: {LEVEL: '${X}'}", "INFO", False),
        ("env: {LEVEL: '${X}'}", "hunter2", True),
        ("env: {A: '${X}'}", "493817", True),
        ("env: [DB_PASSWORD]", "12", True),
        ("env: {HF_TOKEN: '${X}'}", "1234", True),
        ("command: [serve, --api-key, '${X}']", "1234", True),
        ("command: 'serve --api-key=${X}'", "abc", True),
        ("env: {PROXY: 'http://me:${X}@proxy'}", "1234", True),
    ],
)
def test_secrets_are_masked_and_plain_settings_are_not(settings, value, is_secret):
    variables = Variables({"X": value, "DB_PASSWORD": value})
    read_server(smoke(settings), variables)
    assert (value not in variables.mask(f"pid={value} ")) == is_secret


def test_shortening_a_log_never_shows_part_of_a_secret():
    secret = "Q" * 40
    with new_log(masking(secret)) as output:
        output.write(f"{secret} ".encode() * 30_000 + b"\n" + b"x" * 380 + secret[:20].encode())
        # The rest of a line may not have arrived yet when progress shows it.
        assert "Q" not in output.excerpt()
        output.write(secret[20:].encode() + b"\nlast\n")
        assert output.excerpt().splitlines() == ["x" * 380 + "${KEY}", "last"]
        assert "Q" not in "".join(output.masked())


def requests_for(settings, is_podman=False):
    return ways_to_ask(read_hardware(smoke(settings), Variables()), is_podman)


@pytest.mark.parametrize(
    ("gpus", "count", "ids", "cdi"),
    [
        ("all", -1, [], ["all"]),
        ("2", 2, [], ["0", "1"]),
        ("[2]", 0, ["2"], ["2"]),
        ("'0,3'", 0, ["0", "3"], ["0", "3"]),
    ],
)
def test_gpus_are_asked_for_by_device_request_and_then_by_cdi(gpus, count, ids, cdi):
    names = [f"nvidia.com/gpu={each}" for each in cdi]
    (request,), (by_cdi,) = (way["DeviceRequests"] for way in requests_for(f"gpus: {gpus}"))
    assert (request["Count"], request["DeviceIDs"], request["Capabilities"]) == (count, ids, [["gpu"]])
    assert (by_cdi["Driver"], by_cdi["DeviceIDs"]) == ("cdi", names)
    assert requests_for(f"gpus: {gpus}", True) == [{"Devices": [], "DeviceRequests": [by_cdi]}]


@pytest.mark.parametrize(
    ("settings", "needed"),
    [
        ({"gpu": True}, 1),
        ({"gpus": "0"}, 0),
        ({"gpus": ["0", "1", "1"]}, 2),
        ({"devices": ["/dev/kfd"]}, 1),
        ({"devices": ["amd.com/gpu=0"]}, 1),
        ({"devices": ["/dev/fuse"]}, 0),
    ],
)
def test_how_many_gpus_a_container_must_have(settings, needed):
    assert read_hardware(Probe(name="a", **settings), Variables()).gpus_needed == needed


def test_a_gpu_passed_as_a_device_needs_no_device_request():
    probe = Probe(name="a", gpu=True, devices=["/dev/nvidia0:rw"])
    device = {"PathOnHost": "/dev/nvidia0", "PathInContainer": "/dev/nvidia0", "CgroupPermissions": "rw"}
    assert ways_to_ask(read_hardware(probe, Variables()), False) == [
        {"Devices": [device], "DeviceRequests": []}
    ]


def test_a_log_tail_shows_only_the_last_state_of_a_progress_bar():
    with new_log(Variables()) as output:
        output.write(b"start\r\n\r 1%\r50%\r100%\n\ndone\n")
        assert output.excerpt() == "start\n100%\ndone"
        output.write(b"\rloading 1%" * 200_000 + b"\rloading 2%")
        assert output.excerpt() == "loading 2%"
