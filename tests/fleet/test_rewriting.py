"""Each rewrite is judged by its exact bytes, and by the program that will read them."""

import json
import os
import random
import re
from pathlib import Path

import pytest

from imagepatch.fleet import rewrite_fleet
from tests.fleet.judges import compose_config, deployment, images_of, read, rendered_images, write
from tests.support.programs import run

DIGEST, LATER = "sha256:" + "a" * 64, "sha256:" + "b" * 64
NEW, NEWER = f"r.example/fixed/vllm:2@{DIGEST}", f"r.example/fixed/vllm:3@{LATER}"


def roll(paths, images, **options):
    rewrite = rewrite_fleet(read(*paths, **options), images)
    for change in rewrite.files:
        assert change.path.read_bytes() == change.before != change.after
        change.path.write_bytes(change.after)
    return rewrite


def saved(files):
    return {name: Path(name).read_bytes().decode() for name in files}


def marked(files, side):
    """`«old|new»` stands for each side of a change."""
    return {name: re.sub(r"«(.*?)\|(.*?)»", rf"\{side}", each, flags=re.S) for name, each in files.items()}


def one(image, env=None):
    files = {"compose.yaml": f"services:\n  a:\n    image: {image}\n  b:\n    image: nginx:1\n"}
    return files | ({".env": env} if env else {})


COMPOSE = {
    "plain": one(f"«vllm:1|{NEW}»  # was vllm:1"),
    "anchor and quotes": one(f"&vllm !!str '«vllm|{NEW}»'"),
    "block": one(f">-  # vllm:1\n      «vllm:1|{NEW}»"),
    "escapes": one(rf'"«\x76llm:1|{NEW}»"'),
    "whole variable": one("${IMAGE}", f'# é\r\nIMAGE=old\r\nexport IMAGE = "«vllm:1|{NEW}»" # why\r\nB=1'),
    "yaml-style variable": one("$IMAGE", f"IMAGE: «vllm:1|{NEW}»\n"),
    "required variable": one("${IMAGE:?set it}", f"IMAGE='«vllm:1|{NEW}»'\n"),
    "default": one(f"${{IMAGE:-${{OTHER-«vllm:1|{NEW}»}}}}"),
    "empty variable": one(f"${{IMAGE:-«vllm:1|{NEW}»}}", "IMAGE=\n"),
    "tag": one("«vllm|r.example/fixed/vllm»:${TAG:-0}", f"TAG=«1|2@{DIGEST}»\n"),
    "registry and tag": one("${HUB}/vllm:$TAG", f"HUB=«docker.io|r.example/fixed»\nTAG=«1|2@{DIGEST}»\n"),
    "same registry": one(f"${{HUB}}/«vllm:1|fixed/vllm:2@{DIGEST}»", "HUB=r.example\n"),
    "digest": one("«vllm|r.example/fixed/vllm:2»@sha256:${HEX}", f"HEX=«{'c' * 64}|{'a' * 64}»\n"),
    "nested": one("${IMAGE}", f"TAG=«1|2@{DIGEST}»\nIMAGE=«vllm|r.example/fixed/vllm»:${{TAG}}\n"),
    "alias": {
        "compose.yaml": f"x-image: &i «vllm:1|{NEW}»\nx-gpu: &gpu {{image: *i}}\nservices:\n"
        f"  a: {{<<: *gpu}}\n"
    },
    "extends": {
        "compose.yaml": "services: {a: {extends: {file: common/base.yaml, service: base}}}",
        "common/base.yaml": f"services: {{base: {{image: «vllm:1|{NEW}»}}}}",
    },
    "include": {
        "compose.yaml": "include: [gpu/compose.yaml]",
        "gpu/compose.yaml": "services: {a: {image: $IMAGE}}",
        "gpu/.env": f"IMAGE=«vllm:1|{NEW}»",
    },
    "an override that repeats it": one(f"«vllm:1|{NEW}»")
    | {"compose.override.yaml": f"services: {{a: {{image: «vllm:1|{NEW}»}}}}"},
    "a registry that another service shares": {
        "compose.yaml": "services:\n  a:\n    image: «${HUB}|r.example/fixed»/vllm:${TAG}\n  b:\n"
        "    image: ${HUB}/nginx\n",
        ".env": f"HUB=docker.io\nTAG=«1|2@{DIGEST}»\n",
    },
    "a tag that is passed on": {
        "compose.yaml": f"services:\n  a:\n    image: «vllm:$TAG|{NEW}»\n    environment: [TAG]\n",
        ".env": "TAG=1\n",
    },
    "a tag that a setting shares": {
        "compose.yaml": f"services:\n  a:\n    image: «vllm:$TAG|{NEW}»\n    environment: [VERSION=$TAG]\n",
        ".env": "TAG=1\n",
    },
}


@pytest.mark.parametrize("case", COMPOSE)
def test_compose(case):
    files = COMPOSE[case]
    write(marked(files, 1))
    expected = compose_config()
    assert not roll(["compose.yaml"], {"a": NEW}).instructions
    assert saved(files) == marked(files, 2)
    expected["services"]["a"]["image"] = NEW
    assert compose_config()["services"] == expected["services"]
    assert roll(["compose.yaml"], {"a": NEW}) == ([], {})
    assert not roll(["compose.yaml"], {"a": NEWER}).instructions
    assert images_of("compose.yaml")["a"] == NEWER


@pytest.mark.parametrize(
    ("name", "setting"),
    [
        ("a/pre_start", f"pre_start: [{{command: x, image: '«vllm:1|{NEW}»'}}]"),
        ("a/code", f"volumes: [{{type: image, target: /code, source: '«vllm:1|{NEW}»'}}]"),
    ],
)
def test_a_services_further_images(name, setting):
    files = {"compose.yaml": f"services:\n  a:\n    image: nginx:1\n    {setting}\n"}
    write(marked(files, 1))
    assert not roll(["compose.yaml"], {name: NEW}).instructions
    assert saved(files) == marked(files, 2)
    assert NEW in json.dumps(compose_config())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-be"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_the_encoding_and_line_ends_stay(encoding, mark):
    files = {
        "c.yaml": f"{mark}# 😀\r\nservices:\r\n  a:\n    image: «vllm|r.example/fixed/vllm»:$TAG",
        ".env": f"{mark}# 😀\r\nTAG=«1|2@{DIGEST}»\r\n",
    }
    write(marked(files, 1), encoding)
    env, _ = roll(["c.yaml"], {"a": NEW}).files
    assert {name: Path(name).read_bytes().decode(encoding) for name in files} == marked(files, 2)
    assert f"+TAG=2@{DIGEST}" in env.diff


@pytest.mark.parametrize(("neighbour", "is_shown"), [("HF_TOKEN=hf_1", False), ("PORT=1", True)])
def test_a_diff_leaves_out_a_secret_beside_the_change(neighbour, is_shown, monkeypatch):
    Path("deploy").mkdir()
    monkeypatch.chdir("deploy")
    write(one("$IMAGE", f"IMAGE=vllm\r\n{neighbour}"))
    (change,) = rewrite_fleet(read("compose.yaml"), {"a": NEW}).files
    assert (neighbour in change.diff) is is_shown
    run("git", "init", "-q", "..")
    run("git", "apply", "--unidiff-zero", input=change.diff)
    assert change.path.read_bytes() == change.after


def test_a_tag_variable_keeps_its_tag_when_the_new_name_has_none():
    write(one("vllm:$TAG", "TAG=1"))
    roll(["compose.yaml"], {"a": f"fixed@{DIGEST}"})
    assert saved([".env"]) == {".env": f"TAG=1@{DIGEST}"}
    assert compose_config()["services"]["a"]["image"] == f"fixed:1@{DIGEST}"


def test_the_chosen_env_file_and_the_last_merged_file_are_changed():
    files = {
        "compose.yaml": "services: {a: {image: old}, b: {image: old}}",
        "gpu/prod.yaml": f"services: {{a: {{image: $IMAGE}}, b: {{image: «vllm:1|{NEW}»}}}}",
        ".env": "IMAGE=vllm:1",
        "prod.env": f"IMAGE=«vllm:1|{NEW}»",
    }
    write(marked(files, 1))
    roll(["compose.yaml", "gpu/prod.yaml"], {"a": NEW, "b": NEW}, env_files=["prod.env"], merge=True)
    assert saved(files) == marked(files, 2)


SHARED = "x-gpu: &gpu {image: 'vllm:1'}\nservices: {a: {<<: *gpu}, b: {<<: *gpu}}"


@pytest.mark.parametrize(
    ("content", "images", "words"),
    [
        (SHARED, {"a": NEW}, "an image of its own in c.yaml"),
        (SHARED, {"a": NEW, "b": NEWER}, "an image of its own in c.yaml"),
        ("services: {a: {image: &i 'vllm:1', labels: {from: *i}}}", {"a": NEW}, "an image of its own"),
        ("services: {a: {image: vllm, build: .}}", {"a": NEW}, "Remove its `build`"),
        ("services: {a: {image: $FROM_SHELL}}", {"a": NEW}, f"Set FROM_SHELL={NEW} in the environment"),
        ("services: {a: {image: $FROM_SHELL}, b: {image: $FROM_SHELL}}", {"a": NEW}, "at c.yaml:1"),
    ],
    ids=range(6),
)
def test_what_cannot_be_changed_is_spelled_out(monkeypatch, content, images, words):
    monkeypatch.setenv("FROM_SHELL", "vllm:1")
    write({"c.yaml": content})
    changes, instructions = roll(["c.yaml"], images)
    assert (changes, instructions.keys()) == ([], images.keys())
    assert words in instructions["a"]
    assert NEW in instructions["a"]


def test_a_shared_place_is_changed_when_all_agree():
    write({"c.yaml": SHARED})
    assert not roll(["c.yaml"], {"a": NEW, "b": NEW}).instructions
    assert saved(["c.yaml"]) == {"c.yaml": SHARED.replace("vllm:1", NEW)}


def test_half_of_a_change_is_not_written(monkeypatch):
    monkeypatch.setenv("TAG", "1")
    write(one("vllm:$TAG"))
    assert roll(["compose.yaml"], {"a": NEW}) == (
        [],
        {
            "a": f"Set `image` to r.example/fixed/vllm:$TAG at compose.yaml:3, "
            f"and set TAG=2@{DIGEST} in the environment"
        },
    )


def test_a_pipe_gets_instructions():
    source, sink = os.pipe()
    os.write(sink, deployment("a", main="vllm:1").encode())
    os.close(sink)
    assert roll([f"/dev/fd/{source}"], {"a": NEW}) == (
        [],
        {"a": f"Set `image` to {NEW} at /dev/fd/{source}:10"},
    )
    os.close(source)


def test_a_file_with_two_names_is_changed_once_and_stays_a_link():
    write(
        {"real.env": "IMAGE=vllm:1", **{f"{host}/c.yaml": "services: {s: {image: $IMAGE}}" for host in "ab"}}
    )
    for host in "ab":
        Path(host, ".env").symlink_to("../real.env")
    (change,) = roll(["."], {"a/c.yaml:s": NEW, "b/c.yaml:s": NEW}).files
    assert not change.path.is_symlink()
    assert saved(["real.env"]) == {"real.env": f"IMAGE={NEW}"}
    roll(["."], {"a/c.yaml:s": NEWER})
    assert images_of(".") == {"a/c.yaml:s": NEWER, "b/c.yaml:s": NEW}


@pytest.mark.parametrize("seed", range(25))
def test_no_service_ever_gets_a_wrong_image(seed):
    pick = random.Random(seed).choice
    forms = [
        "$WHOLE",
        "${HUB}/a:$TAG",
        "$HUB/b:1",
        "c:v${TAG}-x",
        "${UNSET:-$HUB/d}:${TAG}",
        "*i",
        "e${TAG:+:$TAG}",
    ]
    services = "".join(f"  s{n}:\n    image: {pick(forms)}\n" for n in range(5))
    write(
        {
            "c.yaml": f"x-i: &i {pick(forms[:5])}\nservices:\n{services}",
            ".env": "HUB=r.example\nTAG=1\nWHOLE=$HUB/w:$TAG",
        }
    )
    before = images_of("c.yaml")
    wanted = {name: image for name in before if (image := pick([None, NEW, NEW, NEWER]))}
    instructions = roll(["c.yaml"], wanted).instructions
    found = {name: each["image"] for name, each in compose_config("-f", "c.yaml")["services"].items()}
    assert found == before | {name: image for name, image in wanted.items() if name not in instructions}
    assert all(f"{name}:\n    image: *i" in services for name in instructions)


def custom(spec):
    return f"apiVersion: example.com/v1\nkind: Server\nmetadata: {{name: a}}\nspec:\n  {spec}\n"


MANIFESTS = {
    "container": "# vllm:1\n---\n"
    + deployment("a", main=f'"«vllm:1|{NEW}»"')
    + "---\n"
    + deployment("b", main="vllm:1"),
    "json": json.dumps(
        {"kind": "Pod", "metadata": {"name": "a"}, "spec": {"containers": [{"image": f"«vllm:1|{NEW}»"}]}},
        indent="\t",
        ensure_ascii=False,
    ),
    "repository and tag": custom(
        f"values: {{repository: «vllm|r.example/fixed/vllm», tag: «1.10|2@{DIGEST}»}}"
    ),
    "empty digest": custom(
        f'image: {{registry: «docker.io|r.example», repository: «vllm|fixed/vllm», tag: «1|"2"», '
        f'digest: "«|{DIGEST}»"}}'
    ),
    "null digest": custom(
        f"image:\n    repository: «vllm|r.example/fixed/vllm»\n    tag: '«1|2»'\n"
        f"    digest:«| {DIGEST}»\n  x: 1"
    ),
    "registry and name": custom(f"image: {{registry: r.example, name: «vllm:1|fixed/vllm:2@{DIGEST}»}}"),
    "tag beside it": custom(f"{{image: «vllm|r.example/fixed/vllm», imageTag: «v1|2@{DIGEST}»}}"),
    "in a text": custom(
        f"serveConfigV2: |\n    # vllm:1\n    applications:\n      - runtime_env:\n"
        f"          image_uri: «vllm:1|{NEW}»"
    ),
    "in a quoted text": custom(rf'serveConfigV2: "name: vllm:1\nimage_uri: «vllm:1|{NEW}»\n"'),
}


@pytest.mark.parametrize("case", MANIFESTS)
def test_manifests(case):
    files = {"k.yaml": MANIFESTS[case]}
    write(marked(files, 1))
    assert not roll(["k.yaml"], {"a": NEW}).instructions
    assert saved(files) == marked(files, 2)
    assert not roll(["k.yaml"], {"a": NEWER}).instructions
    assert images_of("k.yaml")["a"] == NEWER


def test_a_tag_that_a_label_shares_is_not_changed():
    write({"k.yaml": custom("{labels: {version: &v v1}, image: {repository: vllm, tag: *v}}")})
    changes, instructions = roll(["k.yaml"], {"a": NEW})
    assert (changes, list(instructions)) == ([], ["a"])


BASE = {
    "base/kustomization.yaml": "resources: [all.yaml]\n",
    "base/all.yaml": deployment("a", main="vllm:1") + "---\n" + deployment("b", main="nginx:1"),
}
OVERLAYS = {
    "tag": f"images:\r\n- name: vllm  # ours«|\r\n  newName: r.example/fixed/vllm»\r\n"
    f"  newTag: '«1.5|2@{DIGEST}»'\r\n",
    "name": f"images:\n  - newName: «mirror/vllm|r.example/fixed/vllm»\n    name: vllm«|\n"
    f"    digest: {DIGEST}»",
    "all": f'images: [{{name: vllm, newName: «x|r.example/fixed/vllm», newTag: «v|"2"», '
    f"digest: «{LATER}|{DIGEST}»}}]",
    "json": f'images: [{{"name": "vllm"«|, "newName": "r.example/fixed/vllm"», '
    f'"digest": "«{LATER}|{DIGEST}»"}}]',
    "patch": "patches:\n- target: {name: a}\n  patch: |\n    - op: replace\n"
    f"      path: /spec/template/spec/containers/0/image\n      value: «vllm:5|{NEW}»\n",
}


@pytest.mark.parametrize("case", OVERLAYS)
def test_kustomize(case):
    files = BASE | {"prod/kustomization.yaml": "resources: [../base]\n" + OVERLAYS[case]}
    write(marked(files, 1))
    assert not roll(["prod"], {"a": NEW}).instructions
    assert saved(files) == marked(files, 2)
    assert not roll(["prod"], {"a": NEWER}).instructions
    built = rendered_images("kustomize", "build", "prod")
    assert built == images_of("prod")
    assert (built["a"].replace(":3@", "@"), built["b"]) == (NEWER.replace(":3@", "@"), "nginx:1")


def test_a_base_is_changed_only_with_all_of_its_overlays_in_sight():
    write(
        BASE
        | {
            f"{name}/kustomization.yaml": f"resources: [../base]\nnamespace: {name}"
            for name in ("prod", "dev")
        }
    )
    changes, instructions = roll(["prod"], {"prod/a": NEW})
    assert (changes, instructions) == ([], {"prod/a": f"Run `kustomize edit set image vllm={NEW}` in prod"})
    changes, instructions = roll(["."], {"prod/a": NEW})
    assert not changes
    assert "`images` entry" in instructions["prod/a"]
    assert not roll(["."], {"prod/a": NEW, "dev/a": NEW}).instructions
    assert rendered_images("kustomize", "build", "dev")["dev/a"] == NEW


def test_helm_renders_the_changed_values():
    image = '"{{ .Values.image.repository }}:{{ .Values.image.tag }}"'
    write(
        {
            "chart/Chart.yaml": "{apiVersion: v2, name: chart, version: 1.0.0}",
            "chart/templates/a.yaml": deployment("a", main=image),
            "chart/values.yaml": "image:\n  repository: vllm\n  tag: ''\n",
            "prod.yaml": "image:\n  repository: vllm\n  tag: v1\n",
        }
    )
    assert not roll(["prod.yaml"], {"prod": NEW}).instructions
    assert rendered_images("helm", "template", "chart", "-f", "prod.yaml") == {"a": NEW}
