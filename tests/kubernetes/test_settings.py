"""What is refused before anything starts. There is no kubectl here, so what gets that far is exit 3."""

import json

import pytest
import yaml

from imagepatch.errors import UsageError
from imagepatch.proof import Template, read_template
from imagepatch.proof.runners.kubernetes.manifest import Manifest, unmapped
from imagepatch.recipe import Gpus, Hardware, Runtime
from tests.kubernetes.site import TEMPLATE, pod
from tests.proof.shop import PROBE, package, write_recipe
from tests.support import programs
from tests.support.images import SITE, write_layout

ON_CLUSTER = ("--on", "kubernetes", "--candidates", "localhost/candidates")
NO_KUBECTL = "kubectl cannot be started"


@pytest.fixture
def error_of(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    monkeypatch.setattr(programs, "start", programs.start_in_process)
    base = write_layout(tmp_path / "base", [package(SITE)])

    def build(*flags, exits, template=None, **settings):
        recipe = write_recipe(tmp_path, probes=[PROBE | settings])
        if template:
            (tmp_path / "site.yaml").write_text(yaml.safe_dump(template))
            flags += ("--pod-template", tmp_path / "site.yaml")
        places = ("--image", base, "--output", f"oci:{tmp_path}/out")
        return programs.report_of("build", "-r", recipe, *places, *flags, exits=exits)["error"]["message"]

    return build


@pytest.mark.parametrize(
    ("settings", "cure"),
    [
        ({"gpus": [0, 3]}, None),
        ({"gpus": "all"}, pod({"resources": {"limits": {"amd.com/gpu": 8}}})),
        ({"devices": ["/dev/kfd"]}, None),
        ({"ipc": "container:other"}, None),
        ({"network": "none"}, None),
        ({"network": "host"}, pod(hostNetwork=True)),
        ({"volumes": ["weights:/models"]}, pod(volumes=[{"name": "weights", "emptyDir": {}}])),
        ({"volumes": ["/data:/models:ro"]}, pod({"volumeMounts": [{"name": "a", "mountPath": "/models/"}]})),
    ],
    ids=lambda value: "" if not value or "spec" in value else json.dumps(value),
)
def test_a_setting_with_no_meaning_there_is_named_with_its_line(error_of, settings, cure):
    (key,) = settings
    message = error_of(*ON_CLUSTER, exits=2, **settings)
    assert "fix.yaml:" in message
    assert f"`{key}` has no meaning on Kubernetes" in message
    assert NO_KUBECTL in error_of(*ON_CLUSTER, exits=3, template=cure, **settings if cure else {})


def test_the_template_in_the_hint_for_a_volume_works_as_it_stands():
    runtime = Runtime(volumes=("huggingface:/root/.cache/huggingface",))
    ((_, _, hint),) = unmapped(runtime, Template())
    spec = yaml.safe_load(hint.split("`")[1])["spec"]
    assert list(unmapped(runtime, Template(spec=spec, container=spec["containers"][0]))) == []


def test_the_settings_of_a_proof_that_is_left_out_do_not_count(error_of):
    assert NO_KUBECTL in error_of(*ON_CLUSTER, "--verify=cpu", exits=3, gpus=[0])


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--namespace", "a"), "--namespace is for a cluster"),
        (("--parallel", "2"), "--parallel is for a cluster"),
        (("--on", "kubernetes"), "the new image is in none"),
        ((*ON_CLUSTER, "--context", ""), "--context is empty"),
        ((*ON_CLUSTER, "--queue-timeout", "soon"), "--queue-timeout cannot be `soon`"),
        ((*ON_CLUSTER, "--pod-template", "absent.yaml"), "cannot read absent.yaml"),
        (("--on", "kubernetes", "--candidates", "localhost/a:tag"), "with no tag"),
    ],
)
def test_a_wrong_flag(error_of, flags, cause):
    assert cause in error_of(*flags, exits=2)


def test_a_template_for_another_architecture(error_of):
    template = pod(nodeSelector={"kubernetes.io/arch": "arm64"})
    assert "the cluster runs linux/arm64" in error_of(*ON_CLUSTER, exits=3, template=template)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "exactly one YAML document"),
        ("kind: Pod\n---\nkind: Pod", "exactly one YAML document"),
        ("spec:\n\tvolumes: []", "site.yaml:2: a tab"),
        ("spec: {}\nspec: {}", "duplicate key"),
        ("[a]", "Expected `object`"),
        ("nodeSelector: {a: b}", "unknown field `nodeSelector`"),
        ("kind: Deployment", "it is a Deployment"),
        ("kind: Job\nspec: {template: 3}", "Expected `object`"),
        ("metadata: {namespace: a}", "unknown field `namespace`"),
        ("metadata: {labels: {a: 1}}", "Expected `str`"),
        ("spec: {containers: [{volumeMounts: [{name: a}]}]}", "`mountPath`"),
        ("spec: {containers: [{resources: {limits: []}}]}", "Expected `object`"),
        ("spec: {containers: [{image: old}]}", "cannot have `image`"),
        ("spec: {containers: [{command: [serve]}]}", "cannot have `command`"),
        ("spec: {containers: [{}, {image: proxy}]}", "only the proof's own"),
        ("spec: {shareProcessNamespace: true}", "cannot have `shareProcessNamespace`"),
        (
            "spec: {containers: [{resources: {limits: {a.com/gpu: 1, b.com/gpu: 1}}}]}",
            "a.com/gpu and b.com/gpu",
        ),
    ],
)
def test_a_wrong_template(tmp_path, text, cause):
    (tmp_path / "site.yaml").write_text(text)
    with pytest.raises(UsageError, match=cause):
        read_template(tmp_path / "site.yaml")


def with_env(env, place):
    container = {"env": env, "volumeMounts": [{"name": "keys", "mountPath": "/run/keys"}]}
    return pod(container) if place == "own" else pod(initContainers=[{"name": "fetch", **container}])


@pytest.mark.parametrize(
    ("place", "name", "value", "beside"),
    [
        ("init", "HF_TOKEN", "hf_abcdef", []),
        ("init", "PROXY", "http://me:hf_abcdef@proxy", []),
        ("init", "ACCESS_KEY", "/hf_abcdef", []),
        ("own", "HF_TOKEN", "hf_abcdef", [{"name": "AUTH", "value": "Bearer $(HF_TOKEN)"}]),
        ("own", "PROXY", "http://me:hf_abcdef@$(NODE)", []),
    ],
)
def test_a_secret_that_would_stand_in_the_job_is_refused(error_of, place, name, value, beside):
    written = with_env([{"name": name, "value": value}, *beside], place)
    message = error_of(*ON_CLUSTER, exits=2, template=written)
    assert f"the value of {name} looks like a secret" in message
    assert "hf_abcdef" not in message

    source = {"secretKeyRef": {"name": "site", "key": "value"}}
    referred = with_env([{"name": name, "valueFrom": source}, *beside], place)
    assert NO_KUBECTL in error_of(*ON_CLUSTER, exits=3, template=referred)


@pytest.mark.parametrize(
    "part",
    [
        lambda x: {"args": ["download", "--token", x]},
        lambda x: {"command": ["sh", "-c", f"HF_TOKEN={x} hf download org/model"]},
        lambda x: {"command": ["git", "clone", f"https://x-access-token:{x}@localhost/weights"]},
        lambda x: {"args": ["-H", f"Authorization: Bearer {x}"]},
        lambda x: {"args": [f'X=$(curl -H "Authorization: token {x}" localhost)']},
        lambda x: {"args": ["--api-key", "${KEY:-" + x + "}"]},
        lambda x: {"args": ["curl", "-u", f"admin:{x}"]},
        lambda x: {"args": [f"snapshot_download('org/model', token='{x}')"]},
        lambda x: {"startupProbe": {"httpGet": {"httpHeaders": [{"name": "Auth", "value": f"Bearer {x}"}]}}},
        lambda x: {"lifecycle": {"postStart": {"exec": {"command": ["login", f"--password={x}"]}}}},
    ],
)
def test_a_secret_in_a_command_of_the_template_is_refused(error_of, part):
    written, referred = (pod(initContainers=[{"name": "fetch", **part(x)}]) for x in ("hf_abcdef", "$(T)"))
    message = error_of(*ON_CLUSTER, exits=2, template=written)
    assert "a command of the container fetch seems to hold a secret" in message
    assert "hf_abcdef" not in message
    assert NO_KUBECTL in error_of(*ON_CLUSTER, exits=3, template=referred)


@pytest.mark.parametrize(
    "line",
    [
        "gcloud auth activate-service-account --key-file=/run/keys/site.json",
        'hf download --token "$HF_TOKEN" --max-token 4096 org/model',
        "TOKEN=$(cat /run/keys/token) fetch --password ${PASSWORD} --no-auth --into weights",
        "snapshot_download('org/model', token=os.environ['HF_TOKEN'])",
        "echo HF_TOKEN missing; until nc -z auth-service 8080; do pip install google-auth requests; done",
        "aws s3api get-object --key models/llama.tar; az login --auth-mode login",
        "docker login --password-stdin localhost:5000; curl http://localhost:8080/ready",
    ],
)
def test_a_command_may_refer_to_a_secret(error_of, line):
    template = pod(initContainers=[{"name": "fetch", "command": ["sh", "-c", line]}])
    assert NO_KUBECTL in error_of(*ON_CLUSTER, exits=3, template=template)


def test_a_secret_variable_is_not_repeated_elsewhere_in_the_template(error_of):
    template = with_env([{"name": "HF_TOKEN", "value": "hf_abcdef"}], "own")
    template["metadata"] = {"annotations": {"site/login": "with hf_abcdef"}}
    message = error_of(*ON_CLUSTER, exits=2, template=template)
    assert "the annotation site/login seems to hold a secret" in message
    assert "hf_abcdef" not in message

    template["metadata"] = {"annotations": {"vault.hashicorp.com/agent-inject-secret-hf": "secret/data/hf"}}
    assert NO_KUBECTL in error_of(*ON_CLUSTER, exits=3, template=template)


def test_the_path_of_a_secret_may_be_repeated(error_of):
    template = with_env([{"name": "SECRETS_DIR", "value": "/vault/secrets"}], "own")
    template["metadata"] = {"annotations": {"vault.hashicorp.com/secret-volume-path": "/vault/secrets"}}
    assert NO_KUBECTL in error_of(*ON_CLUSTER, exits=3, template=template)


def test_kubectls_copy_of_the_template_is_left_out(tmp_path):
    template = with_env([{"name": "HF_TOKEN", "value": "hf_abcdef"}], "own")
    copy = {"kubectl.kubernetes.io/last-applied-configuration": yaml.safe_dump(template)}
    template["metadata"] = {"annotations": {"team": "serving", **copy}}
    (tmp_path / "site.yaml").write_text(yaml.safe_dump(template))
    assert read_template(tmp_path / "site.yaml").annotations == {"team": "serving"}


def test_a_sidecars_plain_settings_and_paths_to_secrets_are_accepted(error_of):
    env = {"MODEL": "org/model", "MAX_TOKEN": "4096", "CREDENTIALS": "/run/keys/site.json"}
    env["PROXY"] = "http://me:$(PASSWORD)@proxy"
    template = with_env([{"name": name, "value": value} for name, value in env.items()], "init")
    assert NO_KUBECTL in error_of(*ON_CLUSTER, exits=3, template=template)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "form",
    [
        {"kind": "PodTemplate", "template": TEMPLATE},
        {"kind": "Job", "metadata": TEMPLATE["metadata"], "spec": {"template": {"spec": TEMPLATE["spec"]}}},
        {**TEMPLATE, "metadata": {**TEMPLATE["metadata"], "creationTimestamp": None}, "status": {}},
    ],
    ids=["PodTemplate", "Job", "from kubectl"],
)
def test_each_form_of_a_template_gives_the_same(tmp_path, form, encoding):
    (tmp_path / "plain.yaml").write_text(yaml.safe_dump(TEMPLATE))
    (tmp_path / "form.yaml").write_text(yaml.safe_dump(form), encoding, newline="\r\n")
    assert read_template(tmp_path / "form.yaml") == read_template(tmp_path / "plain.yaml")


def test_the_template_names_the_gpu_and_may_forbid_the_hosts_ipc(tmp_path):
    limits = {"amd.com/gpu": 8, "memory": "1Gi"}
    template = pod({"resources": {"limits": limits, "requests": {"amd.com/gpu": 8}}}, hostIPC=False)
    (tmp_path / "site.yaml").write_text(yaml.safe_dump(template))
    manifest = Manifest(read_template(tmp_path / "site.yaml"), "image", "python3", 1)

    manifest.set_runtime(Runtime(Hardware(Gpus(2)), ipc="host"))

    assert manifest.container["resources"] == {"limits": {"amd.com/gpu": 2, "memory": "1Gi"}, "requests": {}}
    assert manifest.pod["hostIPC"] is False
    assert [each["emptyDir"] for each in manifest.pod["volumes"]] == [{"medium": "Memory"}]
    assert [each["mountPath"] for each in manifest.container["volumeMounts"]] == ["/dev/shm"]
