import pytest

from imagepatch.errors import UsageError
from imagepatch.fleet import read_fleet
from tests.fleet.judges import compose_images

COMPOSE = {
    "compose.yaml": """\
x-gpu: &gpu
  image: ${REGISTRY}/vllm:${TAG:-1.10}
  ipc: host
services:
  merged: {<<: *gpu}
  own: {<<: *gpu, image: "$REGISTRY/sglang:${EMPTY:-a}${EMPTY-b}"}
  shell: {image: "app:${FROM_SHELL:?set it}"}
  sibling: {extends: {service: own}}
  far: {extends: {file: common/base.yaml, service: child}}
  built: {build: .}
  both: {build: ., image: "both:1"}
""",
    "common/base.yaml": "services:\n  child: {extends: parent}\n  parent: {image: 'far:${QUOTED}'}\n",
    ".env": '# hosts\nexport REGISTRY=localhost:5000\nEMPTY=\nFROM_SHELL=file\nQUOTED="2"  # why\n',
}
KUBERNETES = """\
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: chat, namespace: prod}
spec:
  template:
    spec:
      initContainers: [{name: fetch, image: "fetch:1"}]
      containers: [{name: server, image: "vllm:1"}]
---
# nothing but a comment
---
kind: List
items:
  - kind: CronJob
    metadata: {name: nightly}
    spec: {jobTemplate: {spec: {template: {spec: {containers: [{name: job, image: "job:1"}]}}}}}
  - {kind: Service, metadata: {name: chat}, spec: {ports: [{port: 80}]}}
---
kind: RayCluster
metadata: {name: ray}
spec: {workerGroupSpecs: [{template: {spec: {containers: [{name: worker}]}}}]}
"""


def fleet(folder, files, encoding="utf-8"):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode(encoding))
    return read_fleet([folder / next(iter(files))]).services


def images(folder, files, **options):
    return {service.name: service.image for service in fleet(folder, files, **options)}


def test_compose_itself_finds_the_same_images(tmp_path, monkeypatch):
    monkeypatch.setenv("FROM_SHELL", "shell")
    found = images(tmp_path, COMPOSE)
    assert (found["merged"], found["shell"], found["built"]) == (
        "localhost:5000/vllm:1.10",
        "app:shell",
        None,
    )
    assert found == compose_images("-f", tmp_path / "compose.yaml")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows(tmp_path, encoding):
    windows = {name: content.replace("\n", "\r\n") for name, content in COMPOSE.items()}
    assert images(tmp_path / "windows", windows, encoding=encoding) == images(tmp_path, COMPOSE)


@pytest.mark.parametrize(
    ("written", "image"),
    [
        ("a:${UNSET:-${ALSO_UNSET:-${ONE}}}", "a:1"),
        ("a${ONE:+:set}${UNSET+x}", "a:set"),
        ("a:${DERIVED}", "a:1.0"),
        ("a:${COLON}", "a:2"),
        ("a:$${ONE}", "a:${ONE}"),
        ("a:${UNSET}", None),
        ("a:${BROKEN}", None),
        ("a:${UNSET?needed}", None),
        ("a:${ONE", None),
        ("${UNSET:-}", None),
        ("${UNSET:-" * 500, None),
    ],
    ids=range(11),
)
def test_variables(tmp_path, written, image):
    env = "ONE=1\nDERIVED=${ONE}.0\nBROKEN=${UNSET}\nCOLON: 2\n"
    (service,) = fleet(tmp_path, {"c.yaml": f"services: {{s: {{image: '{written}'}}}}", ".env": env})
    assert (service.image, bool(service.problem)) == (image, image is None)


@pytest.mark.parametrize(
    ("written", "platform"),
    [
        ("linux/arm64/v8", "linux/arm64/v8"),
        ("${UNSET:-arm64}", "linux/arm64"),
        ("linux", None),
        ("$UNSET", None),
    ],
)
def test_platform(tmp_path, written, platform):
    (service,) = fleet(tmp_path, {"c.yaml": f"services: {{s: {{image: a, platform: '{written}'}}}}"})
    assert (service.image, service.platform) == ("a", platform)


def test_includes_have_their_own_variables_and_overrides(tmp_path):
    files = {
        "main.yaml": "include:\n  - a/c.yaml\n  - {path: [b/c.yaml, b/over.yaml], env_file: b/prod.env}\n",
        ".env": "OUTER=main\n",
        "a/c.yaml": "services: {a: {image: 'a:$OUTER-$INNER'}}",
        "a/.env": "OUTER=lost\nINNER=a\n",
        "b/c.yaml": "services: {b: {image: old}, gone: {image: x}, bare: {image: x, build: .}}",
        "b/over.yaml": "services:\n  b: {image: 'b:$INNER'}\n  gone: !reset\n  bare: {image: !reset null}\n",
        "b/prod.env": "INNER=prod\n",
    }
    assert images(tmp_path, files) == {"a": "a:main-a", "b": "b:prod", "bare": None}


def test_an_override_file_adds_what_it_would_run(tmp_path):
    files = {
        "compose.yaml": "services: {a: {image: fixed}, b: {image: fixed}}",
        "compose.override.yml": "services: {a: {image: old}, b: {ipc: host}}",
    }
    assert images(tmp_path, files) == {"a": "fixed", "b": "fixed", "a (compose.override.yml)": "old"}


def test_overrides_by_another_default_name_and_by_compose_file(tmp_path):
    files = {
        "compose.yaml": "services: {a: {image: fixed}}",
        "docker-compose.override.yml": "services: {a: {image: old}}",
        "prod.yaml": "services: {a: {image: older}}",
        ".env": "COMPOSE_FILE=compose.yaml:prod.yaml",
    }
    assert images(tmp_path, files) == {
        "a": "fixed",
        "a (docker-compose.override.yml)": "old",
        "a (prod.yaml)": "older",
    }


def test_custom_resources_keep_images_in_places_of_their_own(tmp_path):
    manifests = """\
kind: InferenceService
metadata: {name: chat, labels: {image: label}}
spec: {predictor: {nodeSelector: {kubernetes.io/arch: arm64}, model: {image: "vllm:1"}}}
status: {image: seen}
---
kind: Graph
metadata: {name: graph}
spec:
  volumes: [{name: weights, image: {reference: "weights:1"}}]
  worker: {mainContainer: {image: "sglang:1"}, containers: [{name: proxy, image: "nginx:1"}]}
  parts: {image: {registry: r.example, repository: vllm, tag: 1.10}}
  partial: {image: {tag: "2"}}
---
{kind: ConfigMap, data: {image: text}}
"""
    assert {each.name: (each.image, each.platform) for each in fleet(tmp_path, {"k.yaml": manifests})} == {
        "chat": ("vllm:1", "linux/arm64"),
        "graph/weights": ("weights:1", None),
        "graph/mainContainer": ("sglang:1", None),
        "graph/proxy": ("nginx:1", None),
        "graph/parts": ("r.example/vllm:1.10", None),
        "graph/partial": (None, None),
    }


def test_kubernetes(tmp_path):
    assert images(tmp_path, {"all.yaml": KUBERNETES}) == {
        "prod/chat/fetch": "fetch:1",
        "prod/chat/server": "vllm:1",
        "nightly": "job:1",
        "ray": None,
    }


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "no Compose service"),
        ("kind: ConfigMap\ndata: {}", "no Compose service"),
        ("{apiVersion: kustomize.config.k8s.io/v1beta1, kind: Kustomization}", "no Compose service"),
        ("services: [a]", "not a mapping"),
        ("services: {a: nginx}", "the service `a` is not a mapping"),
        ("services:\n\ta: {}", "c.yaml:2: a tab"),
        ("services: {a: {extends: a}}", "circle"),
        ("services: {a: {extends: b}}", "lacks"),
        ("include: [c.yaml]", "circle"),
        ("include: [gone.yaml]", "cannot read"),
        ("include: ['${UNSET}']", "UNSET is not set"),
    ],
)
def test_a_broken_file_is_refused(tmp_path, content, words):
    with pytest.raises(UsageError, match=words):
        fleet(tmp_path, {"c.yaml": content})


@pytest.mark.parametrize(
    "content", ["services:\n  a:\n    image:\xa0x", "x-a: &a\n  image:\xa0x\nservices: {a: {<<: *a}}"]
)
def test_a_non_breaking_space_is_named_where_it_spoils_a_mapping(tmp_path, content):
    with pytest.raises(UsageError) as caught:
        fleet(tmp_path, {"c.yaml": content})
    assert "non-breaking space" in caught.value.hint


def test_a_non_breaking_space_in_free_text_does_no_harm(tmp_path):
    (service,) = fleet(tmp_path, {"c.yaml": "services:\n  a:\n    image: x\n    command:\n    - Note:\xa0y"})
    assert service.image == "x"


@pytest.mark.parametrize("value", ["null", "", "{}"])
def test_a_reset_service_is_left_out_whatever_its_value(tmp_path, value):
    (service,) = fleet(tmp_path, {"c.yaml": f"services:\n  a: {{image: x}}\n  b: !reset {value}\n"})
    assert service.image == "x"
