"""No workload is left out, and each has the image that Compose, kustomize or Helm gives it."""

import json
from pathlib import Path

import pytest

from imagepatch.errors import UsageError
from tests.fleet.judges import (
    compose_config,
    compose_images,
    containers_in,
    deployment,
    images_of,
    read,
    rendered_images,
    write,
)
from tests.support.programs import run

PROJECT = {
    "compose.yaml": """\
include: [{path: [lib/a.yaml, lib/b.yaml]}]
services:
  chat:
    image: vllm:${TAG:-default}
    command: serve --name "a b"
    working_dir: /app
    environment: [KEPT=1, PYTHONPATH=/old, TAG]
    volumes: ["./src:/src:ro", {type: volume, target: /data}]
  batch: {image: old, volumes: ["./a:/a"], entrypoint: [sh], env_file: batch.env}
  gone: {image: old}
""",
    "gpu/prod.yaml": """\
services:
  chat: {image: "sglang:${TAG:-default}", environment: {PYTHONPATH: /$TAG}, volumes: [/cache]}
  batch: {image: "${LITERAL:-x}", volumes: !override ["./b:/b"], entrypoint: !reset null}
  gone: !reset null
  far: {extends: {file: lib/base.yaml, service: base}}
""",
    "lib/a.yaml": "services: {lib: {image: old}}",
    "lib/b.yaml": "services: {lib: {image: 'lib:$TAG-$OWN'}}",
    "lib/base.yaml": "services: {base: {image: far, env_file: [far.env]}}",
    "lib/far.env": "FAR=${TAG}\n",
    "lib/.env": "OWN=own\nTAG=lost\n",
    "batch.env": "QUOTED='$TAG'\n",
    "gpu/.env": "TAG=never\n",
    ".env": "TAG=dot\n",
    "prod.env": "TAG=prod\n",
    "more.env": "TAG=${TAG}-more\n",
}
MERGED = "compose.yaml", "gpu/prod.yaml"


@pytest.mark.parametrize(
    ("env_files", "shell", "tag"),
    [
        ([], {}, "dot"),
        (["prod.env", "more.env"], {}, "prod-more"),
        ([], {"COMPOSE_ENV_FILES": "more.env,prod.env"}, "prod"),
        (["prod.env"], {"COMPOSE_ENV_FILES": "more.env"}, "prod"),
        (["prod.env"], {"TAG": "shell"}, "shell"),
        ([], {"COMPOSE_DISABLE_ENV_FILE": "true"}, "default"),
    ],
)
def test_merged_files_and_their_variables(monkeypatch, env_files, shell, tag):
    write(PROJECT)
    for name, value in shell.items():
        monkeypatch.setenv(name, value)
    found = images_of(*MERGED, env_files=env_files, merge=True)
    assert found["chat"] == f"sglang:{tag}"
    assert found == compose_images(
        *(f"-f{each}" for each in MERGED), *(f"--env-file={each}" for each in env_files)
    )


def test_compose_starts_each_service_as_it_was_read():
    write(PROJECT)
    real = compose_config(*(f"-f{each}" for each in MERGED))["services"]
    for service in read(*MERGED, merge=True).services:
        startup, settings = service.startup, real.pop(service.name)
        assert dict(startup.env) == {
            key: each.replace("$$", "$") for key, each in settings.get("environment", {}).items()
        }
        assert {each.target for each in startup.mounts} == {
            each["target"] for each in settings.get("volumes", ())
        }
        assert startup[:3] == (
            settings["entrypoint"],
            settings["command"] and tuple(settings["command"]),
            settings.get("working_dir"),
        )
    assert not real


def test_a_file_that_looks_laid_over_another_is_read_both_ways():
    write(
        {
            "compose.yaml": "services: {a: {image: base}}",
            "gpu/prod.yaml": "services: {a: {image: '${I:-x}'}}",
            ".env": "I=y",
        }
    )
    assert images_of(*MERGED) == {"compose.yaml:a": "base", "gpu/prod.yaml:a": "x", "a (prod.yaml)": "y"}


def test_a_new_service_gets_the_variables_of_the_file_that_it_may_be_merged_with():
    write(
        {
            "compose.yaml": "services: {a: {image: base}}",
            "gpu/prod.yaml": "services: {b: {image: '${I:-x}'}}",
            ".env": "I=y",
        }
    )
    assert (
        images_of(*MERGED)["b (prod.yaml)"] == compose_images(*(f"-f{each}" for each in MERGED))["b"] == "y"
    )
    write({"gpu/.env": "I=own"})
    assert images_of(*MERGED) == {"a": "base", "b": "own"}


@pytest.mark.parametrize("paths", [["."], ["gpu/mounts.yaml", "stack.yaml"]])
def test_a_file_that_only_adds_a_mount_counts_in_any_order(paths):
    write(
        {
            "stack.yaml": "services: {a: {image: base}}",
            "gpu/mounts.yaml": "services: {a: {volumes: ['./src:/src']}}",
        }
    )
    mounts = {each.name: [one.target for one in each.startup.mounts] for each in read(*paths).services}
    assert mounts == {"a": [], "a (mounts.yaml)": ["/src"]}


def test_named_files_are_also_laid_over_together():
    write(
        {
            "compose.yaml": "services: {a: {image: base}}",
            "b.yaml": "services: {a: {volumes: ['./src:/src']}}",
            "c.yaml": "services: {a: {environment: [PYTHONPATH=/src]}}",
        }
    )
    startups = {each.name: each.startup for each in read("compose.yaml", "b.yaml", "c.yaml").services}
    both = startups["a (b.yaml, c.yaml)"]
    assert (both.env, both.mounts[0].target) == ((("PYTHONPATH", "/src"),), "/src")


def test_a_compose_image_volume_counts():
    write({"c.yaml": "services: {a: {image: a, volumes: [{type: image, source: 'v:1', target: /opt/v}]}}"})
    assert images_of("c.yaml") == {"a": "a", "a/opt/v": "v:1"}


def test_a_host_that_pulls_nothing_runs_its_own_image():
    pinned = "a@sha256:" + "0" * 64
    write(
        {
            "c.yaml": "services:\n  built: {image: a, build: ., pull_policy: build}\n"
            "  local: {image: a, pull_policy: never}\n"
            f"  pinned: {{image: '{pinned}', pull_policy: never}}\n  pulled: {{image: a, "
            f"pull_policy: always}}",
            "k.yaml": deployment("node", main="a\n        imagePullPolicy: Never"),
        }
    )
    assert images_of(".") == {"built": None, "local": None, "pinned": pinned, "pulled": "a", "node": None}


CUSTOM = """\
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata: {name: kserve}
spec: {predictor: {model: {modelFormat: {name: huggingface}}}}
---
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata: {name: two}
spec:
  predictor: {model: {storageUri: "hf://m"}}
  transformer: {containers: [{name: pre, image: "pre:1"}]}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: flux}
spec:
  chart: {spec: {chart: vllm-stack, version: 1.0.0, repository: "https://charts.example"}}
  values:
    modelSpec:
      - {name: llama, repository: vllm/vllm-openai, tag: v1, limits: {image: 4}}
    router: {image: {repository: router, tag: ""}}
    images: {cache: "cache:1", pullPolicy: Always}
---
apiVersion: ray.io/v1
kind: RayService
metadata: {name: ray}
spec:
  serveConfigV2: |
    applications:
      - {name: llm, runtime_env: {image_uri: "ray-llm:1"}}
  rayClusterConfig:
    workerGroupSpecs:
      - {groupName: a, template: {spec: {containers: [{name: worker, image: "ray:1"}]}}}
      - {groupName: b, template: {spec: {containers: [{name: worker, image: "ray:2"}]}}}
---
apiVersion: production-stack.vllm.ai/v1alpha1
kind: VLLMRuntime
metadata: {name: operator}
spec:
  deploymentConfig: {replicas: 1, image: {registry: docker.io, name: "lmcache/vllm:1", pullPolicy: Always}}
  storage: {resources: {requests: {storage: 1Gi}}}
---
apiVersion: nvidia.com/v1alpha1
kind: DynamoGraphDeployment
metadata: {name: dynamo}
spec:
  services:
    Frontend: {replicas: 1, extraPodSpec: {mainContainer: {image: "front:1"}}}
    Decode: {replicas: 1, extraPodSpec: {mainContainer: {image: "vllm:1"}}}
    Prefill: {replicas: 1, extraPodSpec: {mainContainer: {image: "vllm:2"}}}
    Planner: {replicas: 1}
---
{apiVersion: new.example/v1, kind: Unheard, metadata: {name: unheard}, spec: {size: 1}}
---
{apiVersion: monitoring.coreos.com/v1, kind: ServiceMonitor, metadata: {name: inert}, spec: {port: 1}}
---
{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: inert}, spec: {port: 1}}
---
{apiVersion: v1, kind: Pod, metadata: {name: twin}, spec: {containers: [{image: "a:1"}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: twin}, spec: {containers: [{image: "a:${TAG}"}]}}
"""


def test_a_custom_resource_is_read_or_has_a_row_that_says_why_not():
    write({"k.yaml": CUSTOM})
    assert images_of("k.yaml") == {
        "kserve": None,
        "two/model": None,
        "two/pre": "pre:1",
        "flux/llama": "vllm/vllm-openai:v1",
        "flux/router": None,
        "flux/cache": "cache:1",
        "flux/others": None,
        "ray/image_uri": "ray-llm:1",
        "ray/a/worker": "ray:1",
        "ray/b/worker": "ray:2",
        "operator": "docker.io/lmcache/vllm:1",
        "dynamo/Frontend/mainContainer": "front:1",
        "dynamo/Decode/mainContainer": "vllm:1",
        "dynamo/Prefill/mainContainer": "vllm:2",
        "dynamo/Planner": None,
        "unheard": None,
        "twin": "a:1",
        "twin #2": None,
    }


POD = {"containers": [{"name": "main", "image": "a:1"}]}


def images_in(api, kind, spec):
    write({"k.json": json.dumps({"apiVersion": api, "kind": kind, "metadata": {"name": "x"}, "spec": spec})})
    return [each.image for each in read("k.json", "pod.yaml").services if each.name != "pod"]


@pytest.mark.parametrize(
    ("api", "kind", "spec", "images"),
    [
        ("cert-manager.io/v1", "Certificate", {}, []),
        ("external-secrets.io/v1", "ExternalSecret", {}, []),
        ("keda.sh/v1alpha1", "ScaledObject", {"fallback": {"replicas": 1}}, []),
        ("keda.sh/v1alpha1", "TriggerAuthentication", {}, []),
        ("cloud.google.com/v1", "BackendConfig", {}, []),
        ("karpenter.sh/v1", "NodePool", {}, []),
        ("kyverno.io/v1", "Policy", {"match": {"resources": {"kinds": ["Pod"]}}}, []),
        ("monitoring.coreos.com/v1", "PrometheusRule", {"expr": "sum by (a) image:x\n: ["}, []),
        ("new.example/v1", "ModelProxy", {}, []),
        ("new.example/v1", "ModelProxy", {"replicas": 1}, [None]),
        ("sparkoperator.k8s.io/v1beta2", "SparkApplication", {}, [None]),
        ("ray.io/v1", "RayCluster", {"autoscalerOptions": {"resources": {"cpu": 1}}, "head": POD}, ["a:1"]),
        ("argoproj.io/v1alpha1", "Rollout", {"template": POD, "strategy": {"a": {"replicas": 1}}}, ["a:1"]),
        ("argoproj.io/v1alpha1", "Workflow", {"image": "a:1", "source": "f(a, image: [\n: ["}, ["a:1"]),
        ("new.example/v1", "Server", {"replicas": 1, "template": POD}, ["a:1"]),
        ("new.example/v1", "Server", {"replicas": 1, "router": POD}, ["a:1", None]),
        ("new.example/v1", "Server", {"replicas": 1, "initContainers": POD["containers"]}, ["a:1", None]),
        ("serving.kserve.io/v1", "InferenceService", {"predictor": {}, "transformer": POD}, [None, "a:1"]),
        ("new.example/v1", "Release", {"models": [{"image": "a:1"}, {"replicaCount": 1}]}, ["a:1", None]),
    ],
)
def test_only_what_may_run_gets_a_row_without_an_image(api, kind, spec, images):
    write({"pod.yaml": deployment("pod", main="p")})
    assert images_in(api, kind, spec) == images


KUSTOMIZED = {
    "base/kustomization.yaml": "resources: [all.yaml]\nnamePrefix: b-\nimages: [{name: vllm, "
    "newName: mirror/vllm}]",
    "base/all.yaml": "---\n".join(
        [
            deployment("chat", server="vllm:1", proxy="nginx:1", debug="busybox"),
            deployment("batch", job="vllm:2@sha256:" + "1" * 64),
            deployment("embed", main="vllm-other:1"),
            deployment("gone", main="vllm:1"),
        ]
    ),
    "gpu/kustomization.yaml": "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\n"
    "images: [{name: nginx, digest: 'sha256:22'}]",
    "prod/kustomization.yaml": """\
resources: [../base]
components: [../gpu]
namespace: prod
images: [{name: mirror/vllm, newTag: "3"}, {name: vllm, newTag: never}]
patches:
  - path: chat.yaml
  - patch: '{apiVersion: apps/v1, kind: Deployment, metadata: {name: gone}, $patch: delete}'
  - target: {kind: Deployment, name: b-emb.*}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0, value: {name: first, image: "first:1"}}
      - {op: replace, path: /spec/template/spec/containers/1/image, value: "embed:2"}
      - {op: add, path: /spec/template/spec/containers/-, value: {name: last, image: "mirror/vllm"}}
""",
    "prod/chat.yaml": """\
apiVersion: apps/v1
kind: Deployment
metadata: {name: chat}
spec:
  template:
    spec:
      containers:
        - {name: server, volumeMounts: [{name: src, mountPath: /src}]}
        - {name: debug, $patch: delete}
        - {name: extra, image: "extra:1"}
""",
}


@pytest.mark.parametrize("paths", [["prod"], ["."], ["prod/chat.yaml", "prod/kustomization.yaml"]])
def test_kustomize_builds_the_same_containers(paths):
    write(KUSTOMIZED)
    real = containers_in(run("kustomize", "build", "prod"))
    assert len(real) == 7
    assert {
        each.name: (each.image, [one.target for one in each.startup.mounts]) for each in read(*paths).services
    } == {
        name: (each["image"], [one["mountPath"] for one in each.get("volumeMounts", ())])
        for name, each in real.items()
    }


def _to_new(target):
    step = {"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "new:1"}
    return {"target": {"kind": "Deployment", **target}, "patch": json.dumps([step])}


RENAME = {"target": {"name": "a[.]b"}, "patch": "- {op: replace, path: /metadata/name, value: c}"}
KUSTOMIZATIONS = {
    "a JSON patch comes after the renaming": {
        "namePrefix": "p-",
        "patchesJson6902": [_to_new({"name": "p-a-b"})],
    },
    "a patch knows the name before another patch": {"patches": [RENAME, _to_new({"name": "a[.]b"})]},
    "a patch without a target is for one resource": {"patches": [{"patch": deployment("a.b", main="new:1")}]},
    "an empty target is for all": {"patches": [{"patch": deployment("x", main="new:1"), "target": {}}]},
    "keys in any case": {"Images": [{"Name": "old", "newname": "new", "newtag": "2"}]},
}


@pytest.mark.parametrize("case", KUSTOMIZATIONS)
def test_kustomize_changes_the_same_resources(case):
    elsewhere = deployment("a.b\n  namespace: other", main="old:1")
    resources = "---\n".join([deployment("a.b", main="old:1"), deployment("a-b", main="old:1"), elsewhere])
    write({"kustomization.yaml": json.dumps({"resources": ["a.yaml"], **KUSTOMIZATIONS[case]})})
    write({"a.yaml": resources})
    real = rendered_images("kustomize", "build", ".")
    assert set(real.values()) != {"old:1"}
    assert images_of(".") == real


@pytest.mark.parametrize(
    ("kind", "depth", "image"),
    [("Pod", (), "v:2"), ("Job", ("template",), "v:2"), ("CronJob", ("template", "jobTemplate"), "v:1")],
)
def test_kustomize_does_not_reach_every_image_volume(kind, depth, image):
    spec = {"volumes": [{"name": "v", "image": {"reference": "v:1"}}]}
    for key in depth:
        spec = {key: {"spec": spec}}
    resource = {"apiVersion": "batch/v1", "kind": kind, "metadata": {"name": "a"}, "spec": spec}
    write({"kustomization.yaml": "resources: [a.json]\nimages: [{name: v, newTag: '2'}]"})
    write({"a.json": json.dumps(resource)})
    assert f"reference: {image}" in run("kustomize", "build", ".")
    assert images_of(".") == {"a": image}


def test_a_project_changes_a_service_that_it_includes():
    write(
        {
            "compose.yaml": "include: [lib/c.yaml]\n"
            "services: {a: {volumes: ['./s:/src']}, b: {image: 'new:${TAG:-outer}'}}",
            "lib/c.yaml": "services: {a: {image: 'a:$TAG'}, b: {image: old, volumes: ['./s:/lib']}}",
            "lib/.env": "TAG=inner",
        }
    )
    assert images_of("compose.yaml") == compose_images() == {"a": "a:inner", "b": "new:outer"}
    mounts = [one.target for each in read("compose.yaml").services for one in each.startup.mounts]
    assert mounts == ["/src", "/lib"]


def test_of_two_included_services_with_one_name_both_count():
    write({"compose.yaml": "include: [a.yaml, b.yaml]"})
    write({f"{name}.yaml": f"services: {{s: {{image: {name}}}}}" for name in "ab"})
    assert images_of("compose.yaml") == {"s": "a", "s #2": "b"}


def test_an_env_file_that_names_the_compose_file_gives_it_variables():
    write({"d/compose.yaml": "services: {a: {image: '${A:-x}:${B:-x}'}}", "d/.env": "A=own\nB=own"})
    write({".env": "A=outer\n"})
    assert images_of("d") == compose_images("-f", "d/compose.yaml") == {"a": "own:own"}
    write({".env": "A=outer\nCOMPOSE_FILE=d/compose.yaml\n"})
    assert images_of("d") == compose_images() == {"a": "outer:own"}


def test_values_with_a_key_of_compose_keep_their_other_images():
    write({"prod.yaml": "server: {image: {repository: vllm, tag: '1'}}\nservices: {db: {image: 'db:1'}}"})
    assert set(images_of(".").values()) == {"vllm:1", "db:1"}


@pytest.mark.parametrize("part", ["tag: '1'", "repository: vllm"])
def test_values_in_a_folder_that_set_a_part_of_a_name_have_a_row(part):
    write({"prod.yaml": f"image: {{{part}}}", "site.yaml": "image: {url: logo.png}"})
    (service,) = read(".").services
    assert (service.name, service.problem) == ("prod", "its `image` is not a whole name")


@pytest.mark.parametrize(
    ("more", "unread"),
    [("", ()), ("configMapGenerator: [{name: e, behavior: merge, literals: [PYTHONPATH=/new]}]", ("e",))],
)
def test_a_config_map_that_is_given_twice_is_not_taken_for_known(more, unread):
    settings = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: e}\ndata: {PYTHONPATH: /old}\n---\n"
    user = deployment("a", main="a:1") + "        envFrom: [{configMapRef: {name: e}}]\n"
    write({"kustomization.yaml": f"resources: [a.yaml]\n{more}", "a.yaml": settings + user})
    (service,) = read(".").services
    assert service.startup.unread_env == unread
    assert (("PYTHONPATH", "/old") in service.startup.env) == ("/old" in run("kustomize", "build", "."))


@pytest.mark.parametrize("name", ["ModelSelector", "metadata", "status"])
def test_a_part_may_be_named_like_a_setting(name):
    spec = {"image": "a:1", "nodeSelector": {"image": "gpu"}, "services": {name: {"image": "b:1"}}}
    resource = {"apiVersion": "x.example/v1", "kind": "Graph", "spec": spec, "status": {"image": "c:1"}}
    write({"a.json": json.dumps(resource)})
    assert list(images_of("a.json").values()) == ["a:1", "b:1"]


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ("helmCharts: [{name: x}]", "`helmCharts`"),
        ("bases: ['https://git.example/x']", "git.example/x, which is no file here"),
        ("patches: [{target: {labelSelector: a=b}, patch: '[]'}]", "the patch at kustomization.yaml:2"),
        ("patches: [{target: {name: a}, patch: '[{op: copy}]'}]", "the patch at"),
        ("patches: [{target: {name: a}, patch: '{}', options: {allowNameChange: true}}]", "the patch at"),
    ],
)
def test_what_only_kustomize_can_do_has_a_row_beside_the_rest(more, words):
    write({"kustomization.yaml": f"resources: [a.yaml]\n{more}", "a.yaml": deployment("a", main="a:1")})
    known, unknown = read(".").services
    assert (known.image, unknown.image) == ("a:1", None)
    assert words in unknown.problem


def test_a_folder():
    write(
        {
            "a/compose.yaml": "include: [part.yaml]\nservices: {a: {image: $I}}",
            "a/part.yaml": "services: {part: {image: $I}}",
            "a/compose.override.yaml": "services: {a: {image: over}}",
            "a/.env": "I=a",
            "k8s/deep/pod.json": '{"kind": "Pod", "metadata": {"name": "pod"}, '
            '"spec": {"containers": [{"image": "p"}]}}',
            "k8s/broken.yaml": "kind: [",
            "k8s/job.yaml.j2": "{% if a %}\nkind: Job",
            "k8s/LOUD.YML": deployment("loud", main="l"),
            "tsconfig.json": "/* not JSON */ {a: [",
            "chart/Chart.yaml": "{apiVersion: v2, name: chart}",
            "chart/values.yaml": "image: {repository: c, tag: '1'}",
            "chart/templates/a.yaml": "{{- if x }}\n: [",
            "fixes/fix.yaml": "{name: fix, image: base, edits: [{file: a.py, delete: x}]}",
            "fixes/all.yaml": "{name: all, include: [fix.yaml]}",
            "site.yml": "image: https://a.example/logo.png",
            "package.json": '{"repository": "a/b", "version": "1"}',
            "prod.yaml": "server: {image: 'a/s:1', repo: models/x}",
            "prometheus.yml": "scrape_configs: []",
            ".github/ci.yaml": "services: {hidden: {image: x}}",
            "web.container": "[Container]\nImage=x\n",
        }
    )
    Path("k8s/loop").symlink_to("..")
    assert images_of(".") == {
        "web.container": None,
        "prod": "a/s:1",
        "part": "a",
        "a": "a",
        "a (compose.override.yaml)": "over",
        "chart/Chart.yaml": None,
        "values": "c:1",
        "k8s/broken.yaml": None,
        "k8s/job.yaml.j2": None,
        "loud": "l",
        "pod": "p",
    }


def test_a_folders_yaml_may_have_any_further_ending_but_a_spare_copys():
    spare = [".bak", ".bak_20240101", ".prod.ORIG", ".example", "~", ".1", ".dpkg-old", ".gpg", ".md", ".swp"]
    write(
        {
            "compose.yml.prod": "services: {prod: {image: p}}",
            "web.yaml.in": deployment("web", main="w"),
            "job.yml.erb": "<% if a %>\nkind: Job\n<% end %>",
            "eu.yaml.old-cluster.example.com": deployment("eu", main="e"),
            **{f"old.yaml{x}": deployment("old", main="o") for x in spare},
        }
    )
    assert images_of(".") == {"prod": "p", "web": "w", "eu": "e", "job.yml.erb": None}


@pytest.mark.parametrize(
    ("paths", "options", "words"),
    [
        (["empty"], {}, "empty has no Compose service"),
        (["c.yaml", "empty"], {}, "empty has no Compose service"),
        (["."], {"merge": True}, "a folder has none"),
        (["k.yaml"], {"merge": True}, "are for Compose files"),
        (["c.yaml"], {"env_files": ["gone.env"]}, "cannot read gone.env"),
        (["."], {"env_files": ["gone.env"]}, "cannot read gone.env"),
        (["loop/kustomization.yaml"], {}, "circle"),
        ([], {"merge": True}, "are for Compose files"),
    ],
)
def test_a_wrong_call_is_refused(paths, options, words):
    write(
        {
            "c.yaml": "services: {a: {image: a}}",
            "k.yaml": deployment("k", a="a"),
            "loop/kustomization.yaml": "resources: [.]",
        }
    )
    Path("empty").mkdir()
    with pytest.raises(UsageError, match=words):
        read(*paths, **options)


def test_a_list_of_bare_names_is_read_and_a_pull_setting_is_no_image():
    spec = {"image": "a:1", "pullImage": "always", "images": ["reg:5000/b:2", "https://example.com/cat.png"]}
    resource = {"apiVersion": "example.com/v1", "kind": "Pool", "metadata": {"name": "p"}, "spec": spec}
    write({"pool.yaml": json.dumps(resource)})
    assert sorted(images_of("pool.yaml").values()) == ["a:1", "reg:5000/b:2"]


SIDECAR = {"proxy": {"image": {"repository": "nginx", "tag": "1"}}}
FLUX = "helm.toolkit.fluxcd.io/v2", "HelmRelease"


@pytest.mark.parametrize(
    ("api", "kind", "spec", "images"),
    [
        (*FLUX, {"chart": {}, "values": SIDECAR}, ["nginx:1", None]),
        (*FLUX, {"chartRef": {}, "values": {"extraContainers": POD["containers"]}}, ["a:1", None]),
        (*FLUX, {"chart": {}, "values": {"sidecarImage": "a:1"}}, ["a:1", None]),
        (*FLUX, {"chart": {}, "values": {"image": "a:1", **SIDECAR}}, ["a:1", "nginx:1"]),
        ("helm.cattle.io/v1", "HelmChart", {"chart": "c", "valuesContent": "image: a:1"}, ["a:1"]),
        (
            "argoproj.io/v1alpha1",
            "Application",
            {"sources": [{"repoURL": "r", **SIDECAR}]},
            ["nginx:1", None],
        ),
        ("argoproj.io/v1alpha1", "Rollout", {"selector": {"chart": "c"}, "template": POD}, ["a:1"]),
    ],
)
def test_a_chart_runs_its_own_images_unless_the_main_one_is_set(api, kind, spec, images):
    write({"pod.yaml": deployment("pod", main="p")})
    assert images_in(api, kind, spec) == images


def test_values_leave_the_rest_to_their_chart():
    write(
        {
            "chart/Chart.yaml": "{apiVersion: v2, name: chart, version: 1.0.0}",
            "chart/templates/a.yaml": deployment("a", main="vllm:1", proxy="{{ .Values.proxy.image }}"),
            "site/prod-values.yaml": "proxy: {image: 'nginx:1'}",
            "site/mount-values.yaml": "extraVolumeMounts: [{mountPath: /src}]",
        }
    )
    assert "vllm:1" in run("helm", "template", "chart", "-f", "site/prod-values.yaml")
    assert images_of("site") == {"mount-values": None, "prod-values": "nginx:1", "prod-values/others": None}


@pytest.mark.parametrize(
    ("key", "content", "images"),
    [
        ("pod.yaml", deployment("worker", main="vllm"), ["vllm"]),
        ("pod.json", json.dumps(POD), ["a:1"]),
        ("pod.yaml", "{% if a %}\ncontainers:\n- image: {{ a }}", [None]),
        ("values.yaml", "image: {repository: a, tag: v1}", ["a:v1"]),
        ("app.toml", '[worker]\nimage = "team/a:1"', [None]),
        ("app.env", "PORT=1\nWORKER_IMAGE=a:1", [None]),
        ("app.env", "PORT=1\n# WORKER_IMAGE=a:1", []),
        ("site.yaml", "image: logo@2x.png\nog_image: https://a.example:1/b\ncontainers: [{name: blobs}]", []),
        ("serve.py", "def run(image: Image):\n    image = image[1:2]\n    return {'image': image}", []),
        ("dashboard.json", json.dumps({"legend": "image: {{image}}", "expr": 'up{image!=""}'}), []),
    ],
)
def test_an_image_in_a_config_map_counts_and_a_picture_does_not(key, content, images):
    generator = f"resources: [own.yaml]\nconfigMapGenerator: [{{name: map, files: [{key}]}}]"
    write({"kustomization.yaml": generator, "own.yaml": deployment("own", main="p"), key: content})
    write({"built.yaml": run("kustomize", "build")})
    for path in ("kustomization.yaml", "built.yaml"):
        assert [each.image for each in read(path).services if each.name != "own"] == images


@pytest.mark.parametrize(
    ("patch", "names"),
    [
        (
            deployment("a", main="x").replace("image: x", "volumeMounts: [{mountPath: /s}]"),
            ["a (patch.yaml)"],
        ),
        (deployment("a", main="x").replace("image: x", "resources: {limits: {cpu: 1}}"), []),
        ("- {op: add, path: /spec/template/spec/containers/0/volumeMounts, value: []}", ["patch"]),
        ("- {op: add, path: /spec/template/spec/containers/0/resources, value: {}}", []),
    ],
)
def test_a_patch_that_changes_the_start_is_not_run_without_its_kustomization(patch, names):
    write({"base.yaml": deployment("a", main="a:1"), "patch.yaml": patch})
    assert images_of(".") == {"a": "a:1", **dict.fromkeys(names)}
    write({"kustomization.yaml": "resources: [base.yaml]\npatches: [{path: patch.yaml, target: {name: a}}]"})
    assert images_of(".") == rendered_images("kustomize", "build") == {"a": "a:1"}


def test_a_compose_service_without_an_image_is_not_run_unless_another_takes_it_in():
    write(
        {
            "a/compose.yaml": "services: {a: {image: a, extends: {file: ../common.yaml, service: common}}}",
            "b/mounts.yaml": "services: {a: {volumes: ['./src:/src']}}",
            "common.yaml": "services: {common: {environment: [A=1]}}",
        }
    )
    assert images_of(".") == {"a": "a", "a (mounts.yaml)": None}


def test_what_compose_watch_copies_in_counts_as_a_mount():
    watch = [{"action": "sync", "path": ".", "target": "/src"}, {"action": "rebuild", "path": "x"}]
    write({"compose.yaml": json.dumps({"services": {"a": {"image": "a", "develop": {"watch": watch}}}})})
    real = [each.get("target") for each in compose_config()["services"]["a"]["develop"]["watch"]]
    assert [each.target for each in read(".").services[0].startup.mounts] == real[:1] == ["/src"]


@pytest.mark.parametrize(
    ("head", "env", "tag"),
    [
        ("", "", "myshop"),
        ("name: ${N}-x", "N=own", "own-x"),
        ("name: own", "COMPOSE_PROJECT_NAME=", "own"),
        ("name: own", "COMPOSE_PROJECT_NAME=set", "set"),
    ],
)
def test_compose_sets_the_projects_name(registry, head, env, tag):
    service = f"services: {{a: {{image: '{registry.host}/a:${{COMPOSE_PROJECT_NAME:-default}}'}}}}"
    write({"My.Shop/compose.yaml": f"{head}\ninclude: [lib/c.yaml]", "My.Shop/.env": env})
    write({"My.Shop/lib/c.yaml": f"name: inner\n{service}"})
    real = compose_images("-f", "My.Shop/compose.yaml")
    assert images_of("My.Shop") == real == {"a": f"{registry.host}/a:{tag}"}


@pytest.mark.parametrize(
    "services",
    [
        "b: {extends: a}",
        "a: {user: me}, b: {extends: a}",
        "a: {extends: b}, b: {image: 'HOST/b:1'}",
        "a: {image: 'HOST/new:1'}",
    ],
)
def test_what_is_included_is_merged_in_before_extends(registry, services):
    files = {
        "compose.yaml": f"include: [lib/c.yaml]\nservices: {{{services}}}",
        "lib/c.yaml": "services: {a: {image: 'HOST/a:${TAG:-outer}'}}",
        "lib/.env": "TAG=inner",
    }
    write({name: content.replace("HOST", registry.host) for name, content in files.items()})
    assert images_of(".") == compose_images()


def test_includes_cannot_multiply_a_service_without_end(registry):
    write({"0.yaml": f"services: {{s: {{image: {registry.host}/a}}}}"})
    for n in range(1, 9):
        write({f"{n}{x}.yaml": f"include: [{n - 1}.yaml]\nservices: {{s: {{user: {x}}}}}" for x in "ab"})
        write({f"{n}.yaml": f"include: [{n}a.yaml, {n}b.yaml]"})
    assert set(images_of("3.yaml").values()) == {f"{registry.host}/a"}
    with pytest.raises(UsageError, match="defines `s` in over 32 ways"):
        read("8.yaml")


def test_a_patch_may_use_the_new_namespace_with_the_old_name(registry):
    write(
        {
            "base/a.yaml": deployment("web", main=f"{registry.host}/old:1"),
            "base/kustomization.yaml": "resources: [a.yaml]\nnamespace: prod\nnamePrefix: p-",
            "kustomization.yaml": "resources: [base]\npatches: [{path: p.yaml}]",
            "p.yaml": deployment("web\n  namespace: prod", main=f"{registry.host}/new:1"),
        }
    )
    real = rendered_images("kustomize", "build", ".")
    assert images_of(".") == real == {"prod/p-web": f"{registry.host}/new:1"}


def test_each_namespace_has_its_own_config_maps(registry):
    parts = []
    for space, data in {"a": "{PYTHONPATH: /a}", "b": "{PYTHONPATH: /b}", "c": ""}.items():
        parts += [
            f"apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: e, namespace: {space}}}\ndata: {data}\n"
        ]
        user = deployment(f"web\n  namespace: {space}", main=f"{registry.host}/a:1")
        parts += [user + "        envFrom: [{configMapRef: {name: e}}]\n"]
    write({"a.yaml": "---\n".join(parts)})
    found = [(dict(each.startup.env), each.startup.unread_env) for each in read("a.yaml").services]
    assert found == [({"PYTHONPATH": "/a"}, ()), ({"PYTHONPATH": "/b"}, ()), ({}, ())]


def test_variables_and_mounts_above_an_image_reach_it_and_no_other(registry):
    image = {"image": f"{registry.host}/a:1"}
    pod = {"extraPodSpec": {"mainContainer": {**image, "env": [{"name": "B", "value": "own"}]}}}
    worker = {
        "envs": [{"name": "PYTHONPATH", "value": "/src"}, {"name": "B", "value": "outer"}],
        "envFromSecret": "token",
        "volumeMounts": [{"name": "code", "mountPoint": "/src"}],
        "pvc": {"mountPoint": "/models"},
        "persistence": {"enabled": False, "mountPath": "/off"},
    }
    services = {
        "Worker": worker | pod,
        "Front": pod,
        "Own": {**image, "extraEnvVars": {"C": "1"}, "db": image},
    }
    spec = {"envs": [{"name": "A", "value": "all"}], "services": services}
    write({"a.json": json.dumps({"apiVersion": "nvidia.com/v1alpha1", "kind": "Graph", "spec": spec})})
    assert [
        (dict(each.startup.env), each.startup.unread_env, [mount.target for mount in each.startup.mounts])
        for each in read("a.json").services
    ] == [
        ({"A": "all", "PYTHONPATH": "/src", "B": "own"}, ("token",), ["/src", "/models"]),
        ({"A": "all", "B": "own"}, (), []),
        ({"A": "all", "C": "1"}, (), []),
        ({"A": "all"}, (), []),
    ]


def test_a_variable_may_name_the_service_that_lends_its_volumes(registry):
    image = f"image: {registry.host}/a"
    services = f"a: {{{image}, volumes: [/data]}}, b: {{{image}, volumes_from: ['${{V:-a}}']}}"
    write({"compose.yaml": f"services: {{{services}}}"})
    assert compose_config()["services"]["b"]["volumes_from"] == ["a"]
    assert [mount.target for mount in read(".").services[1].startup.mounts] == ["/data"]
