"""`audit --from` on an image that has its fix, under what a deployment file does to it."""

import json
import tarfile

import pytest

from tests.audit.deployment import refusing_host
from tests.audit.variants import BUGGY, PRICES, details, outcomes, patch, write_recipe
from tests.fleet.judges import deployment, write
from tests.packages.rig import install, wheel
from tests.support.images import SITE, Member
from tests.support.programs import imagepatch, report_of, run

pytestmark = pytest.mark.slow

HIDDEN = f"hides /{PRICES}"
COMPOSE = {
    "file": ({"volumes": [f"./prices.py:/{PRICES}:ro"]}, HIDDEN),
    "package of its name": ({"volumes": [f"./prices:/{SITE}/shop/prices"]}, HIDDEN),
    "folder": ({"volumes": [{"type": "volume", "target": f"/{SITE}/"}]}, HIDDEN),
    "windows": ({"volumes": [f"C:\\src:/{SITE}/shop"]}, HIDDEN),
    "unset source": ({"volumes": [f"${{UNSET:?a}}:/{SITE}"]}, HIDDEN),
    "link": ({"volumes": ["./src:/packages/shop"]}, HIDDEN),
    "config": ({"configs": [{"source": "x", "target": f"/{PRICES}"}]}, HIDDEN),
    "tmpfs": ({"tmpfs": "/usr/local/lib:size=1m"}, HIDDEN),
    "watch": ({"develop": {"watch": [{"action": "sync", "path": ".", "target": f"/{SITE}"}]}}, HIDDEN),
    "borrowed": ({"volumes_from": ["file:ro"]}, HIDDEN),
    "path": ({"volumes": ["./src:/src"], "environment": {"PYTHONPATH": "/src"}}, "/src is searched first"),
    "path in a file": ({"volumes": ["./shop:/src/shop"], "env_file": "app.env"}, "/src is searched first"),
    "checkout": (
        {"volumes": [".:/app"], "working_dir": "/app", "command": "python3 -m shop"},
        "/app is searched",
    ),
    "environment": (
        {"volumes": ["v:/venv"], "entrypoint": "/venv/bin/python -m shop"},
        "/venv/bin is searched",
    ),
    "user site": ({"volumes": ["./s:/root/.local/lib/python3.12/site-packages/shop"]}, "is searched first"),
    "other copy": ({"environment": ["PYTHONPATH=/old"]}, "/old/shop/prices.py"),
    "other folder": ({"working_dir": "/old", "command": ["python3", "-m", "shop"]}, "/old/shop/prices.py"),
    "plain": ({}, ""),
    "models": ({"volumes": ["./m:/models", f"./tax.py:/{SITE}/shop/tax.py", f"./s:/{SITE}/sho"]}, ""),
    "idle mount": ({"volumes": ["./src:/src"], "command": "python3 -m shop --template 'a;b'"}, ""),
    "scratch": ({"tmpfs": ["/tmp"], "working_dir": "/tmp", "command": "python3 -m shop"}, ""),
    "safe path": ({"volumes": [".:/app"], "working_dir": "/app", "command": "python3 -P -m shop"}, ""),
}


@pytest.fixture(scope="module")
def image(built):
    link = Member(type=tarfile.SYMTYPE, linkname=f"/{SITE}")
    return built.patched.then(
        {"old/shop/__init__.py": "", "old/shop/prices.py": BUGGY, "packages": link}
    ).save("more")


@pytest.fixture(autouse=True)
def in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def by_service(report):
    return {name: row for row in report["images"] for name in row["services"]}


def compose(**services):
    write({"c.yaml": json.dumps({"services": services})})
    return "audit", "--from=c.yaml"


@pytest.mark.parametrize("is_required", [True, False])
def test_compose(built, image, is_required):
    write({"app.env": "PYTHONPATH=/src"})
    services = {name: {"image": image, **settings} for name, (settings, _) in COMPOSE.items()}
    services["environment"]["image"] = built.location  # With two copies, it would be unclear which serves.
    words = compose(**services)
    rows = by_service(report_of(*words, *["--require", built.recipe] * is_required, exits=1))
    for name, (_, cause) in COMPOSE.items():
        assert (name, rows[name]["ok"]) == (name, not cause)
        assert cause in details(rows[name])
    assert rows["plain"]["services"] == [name for name, (_, cause) in COMPOSE.items() if not cause]
    assert outcomes(rows["file"]) == {"fix": "missing"}
    assert "Remove the mount" in rows["file"]["error"]["hint"]


def test_kubernetes_on_stdin(built, image):
    def pod(name, **settings):
        volumes = [{"name": "map", "configMap": {"name": "x"}}, {"name": "disk", "hostPath": {"path": "/"}}]
        spec = {"containers": [{"image": image, **settings}], "volumes": volumes}
        return {"kind": "Pod", "metadata": {"name": name}, "spec": spec}

    def mount(name, path, **more):
        return [{"name": name, "mountPath": path, **more}]

    pods = [
        {"kind": "ConfigMap", "metadata": {"name": "settings"}, "data": {"PYTHONPATH": "/old"}},
        pod("sub", volumeMounts=mount("map", f"/{PRICES}", subPath="prices.py")),
        pod(
            "path",
            volumeMounts=mount("map", "/p"),
            env=[{"name": "P", "value": "/p"}, {"name": "PYTHONPATH", "value": "$(P)"}],
        ),
        pod("mapped", envFrom=[{"configMapRef": {"name": "settings"}}]),
        pod("checkout", volumeMounts=mount("disk", "/app"), command=["python3", "/app/serve.py"]),
        pod("scripts", volumeMounts=mount("map", "/app"), command=["python3", "/app/serve.py"]),
        pod("secret", env=[{"name": "PYTHONPATH", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}]),
    ]
    listed = json.dumps({"kind": "List", "items": pods})
    rows = by_service(report_of("audit", "--from", "-", "--require", built.recipe, exits=1, input=listed))
    assert [name for name, row in rows.items() if row["ok"]] == ["scripts", "secret"]
    assert HIDDEN in details(rows["sub"])
    assert "/p is searched first" in details(rows["path"])
    assert "/old/shop/prices.py" in details(rows["mapped"])
    assert "/app is searched first" in details(rows["checkout"])
    assert "the files do not give PYTHONPATH" in details(rows["secret"], "not-run")


def test_a_command_that_may_change_files_is_shown_without_its_secrets(built):
    sed = "sed -i s/a/b/ /x.py && python3 -m shop --key $KEY"
    words = compose(
        sed={"image": built.location, "command": ["sh", "-c", sed]},
        hook={"image": built.location, "post_start": [{"command": "pip install -U shop"}]},
        copy={"image": built.location, "post_start": [{"command": "cp /a.py /b.py"}]},
        lent={"image": built.location, "volumes_from": ["container:other"]},
        script={"image": built.location, "entrypoint": "/s/start.sh", "volumes": ["./s:/s"]},
        bare={"image": built.location, "command": "bash -c 'exec /s/start'", "volumes": ["./s:/s"]},
        hidden={"image": built.location, "command": ["sh", "-c", "$$START"]},
        hooked={"image": built.location, "volumes": [f"./a.pth:/{SITE}/a.pth"]},
        plain={"image": built.location, "command": "sh -c 'python3 -m shop --parsed $KEY'"},
    )
    report = report_of(*words, env={"KEY": "hunter2"})
    shown = {name: details(row, "not-run") for name, row in by_service(report).items()}
    assert sed in shown["sed"]
    assert "pip install -U shop" in shown["hook"]
    assert "cp /a.py /b.py" in shown["copy"]
    assert "each volume of container:other" in shown["lent"]
    assert "/s/start.sh" in shown["script"]
    assert "exec /s/start" in shown["bare"]
    assert "$START" in shown["hidden"]
    assert "a.pth holds" in shown["hooked"]
    assert "start command" not in shown["plain"]
    table = imagepatch(*words, env={"KEY": "hunter2"}).stdout
    assert f"sed may change files as it starts: sh -c {sed}" in table
    assert "hunter2" not in table + json.dumps(report)


def test_a_variable_that_a_recipe_sets_may_not_be_overridden(built, tmp_path):
    image = patch(built.base, write_recipe(tmp_path, "safe", edits=(), env={"SHOP_FAST": "0"}), "safe")
    write({"fast.env": "SHOP_FAST=1"})
    words = compose(
        kept={"image": image, "environment": {"OTHER": "1"}},
        same={"image": image, "environment": {"SHOP_FAST": 0}},
        unread={"image": image, "env_file": "host.env"},
        changed={"image": image, "env_file": "fast.env"},
        passed={"image": image, "environment": ["SHOP_FAST"]},
    )
    rows = by_service(report_of(*words, exits=1))
    assert [name for name, row in rows.items() if row["ok"]] == ["kept", "same", "unread"]
    assert "SHOP_FAST is set to another value" in details(rows["changed"])
    assert "the files do not give host.env" in details(rows["unread"], "not-run")


@pytest.mark.parametrize("is_required", [True, False])
def test_a_mount_over_any_part_of_an_installed_package(built, tmp_path, is_required):
    recipe = write_recipe(tmp_path, "newer", edits=[install(wheel(tmp_path))])
    image = patch(built.base, recipe, "newer")
    targets = {"whole": "demo", "part": "demo/core.py", "other": "demo2"}
    words = compose(
        **{name: {"image": image, "volumes": [f"./x:/{SITE}/{each}"]} for name, each in targets.items()}
    )
    rows = by_service(report_of(*words, *["--require", recipe] * is_required, exits=1))
    assert [name for name, row in rows.items() if row["ok"]] == ["other"]
    assert "core.py hides a part of" in details(rows["part"])


def test_a_mount_over_a_file_that_a_recipe_only_asserts(built, tmp_path):
    recipe = write_recipe(tmp_path, "rate", asserts=[{"file": "shop/tax.py", "has": "RATE = 1"}])
    mounted = {"image": built.location, "volumes": [f"./x:/{SITE}/shop/tax.py"]}
    rows = by_service(
        report_of(*compose(plain={"image": built.location}, mounted=mounted), "--require", recipe, exits=1)
    )
    assert rows["plain"]["ok"]
    assert f"hides /{SITE}/shop/tax.py" in details(rows["mounted"])


def test_exit_3_never_hides_a_missing_fix(built):
    with refusing_host() as dead:
        words = compose(
            good={"image": built.location},
            lacking={"image": built.base},
            unset={"image": "a:$UNSET"},
            down={"image": f"{dead}/a"},
            local={"image": f"{dead}/a", "build": "."},
        )
        required = *words, "--require", built.recipe, "--skip=local"
        report_of(*required, "--skip=down", exits=1)
        report_of(*required, "--skip=unset", exits=1)
        report_of(*required, "--skip=lacking", "--skip=down", exits=3)
        report_of(*words, "--require", built.recipe, "--skip=lacking", "--skip=unset", exits=3)
        rows = by_service(report_of(*words, "--skip=unset", exits=3))
    assert [(rows[name]["unreadable"], rows[name]["not_run"]) for name in ("down", "local")] == [
        (True, False),
        (False, True),
    ]


def test_values_pass_with_a_warning_only_if_they_set_the_main_image(built):
    words = "audit", "--from=prod.yaml", "--require", built.recipe
    write({"prod.yaml": json.dumps({"image": built.location})})
    assert "the chart or source of prod may run other images" in imagepatch(*words).stdout
    write({"prod.yaml": json.dumps({"proxy": {"image": built.location}})})
    rows = by_service(report_of(*words, exits=1))
    assert (rows["prod"]["ok"], rows["prod/others"]["not_run"]) == (True, True)


def test_a_chart_is_not_run_until_helm_has_rendered_it(built):
    write(
        {
            "chart/Chart.yaml": "{apiVersion: v2, name: chart, version: 1.0.0}",
            "chart/templates/a.yaml": deployment("a", main="{{ .Values.from }}"),
        }
    )
    (row,) = report_of("audit", "--from=chart", "--require", built.recipe, exits=1)["images"]
    assert "helm template chart | imagepatch audit --from -" in row["error"]["message"]
    rendered = run("helm", "template", "chart", "--set", f"from={built.location}")
    (row,) = report_of("audit", "--from=-", "--require", built.recipe, input=rendered)["images"]
    assert (row["services"], outcomes(row)) == (["a"], {"fix": "present"})
