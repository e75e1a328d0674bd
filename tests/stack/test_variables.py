import json
import sys

import pytest

from imagepatch.errors import UsageError
from tests.audit.variants import (
    BUGGY,
    FIX,
    PRICES,
    PYTHON,
    Variant,
    audit_all,
    details,
    outcomes,
    patch,
    shop,
    write_base,
    write_recipe,
)
from tests.plan.trees import recipe
from tests.support.bases import build, build_arguments
from tests.support.images import Member, write_layout
from tests.support.programs import imagepatch, report_of, run
from tests.support.python_images import python_layer

PATH = "PATH=/usr/local/bin:/usr/bin:/bin"
COPY = {"app/shop/__init__.py": "", "app/shop/prices.py": BUGGY}
ODD = {"A": "a b\t\"c\" 'd' $HOME ${X:-y} \\ `e` #f é \\", "EMPTY": "", "Z": " x=<<EOF "}


def setting(folder, name="vars", **env):
    return write_recipe(folder, name, edits=(), env=env)


def test_a_recipe_with_only_variables(tmp_path):
    base = write_layout(tmp_path / "images", [PYTHON, shop()], {"Env": ["B=old", PATH]})
    (tmp_path / "vars.yaml").write_text("name: vars\nenv: {C: 1.10, B: true, A: 010}\n")
    fix = tmp_path / "vars.yaml"
    location = patch(base, fix, "patched")
    patched = Variant.of(location)
    assert patched.config["config"]["Env"] == ["B=true", PATH, "A=010", "C=1.10"]
    assert list(patched.top) == [".imagepatch", ".imagepatch/record.json"]
    first = build(fix, base, "-o", location)
    reordered = setting(tmp_path, A="010", B="true", C="1.10")
    assert build(reordered, base, "-o", location)["image"]["digest"] == first["image"]["digest"]
    again = build(fix, location, "-o", f"{location}2")
    assert (again["recipes"][0]["outcome"], again["image"]["digest"]) == ("present", first["image"]["digest"])
    report_of("verify", location, "-r", fix, "--verify", "static")
    report_of("verify", base, "-r", fix, "--verify", "static", exits=1)
    assert "env  A=010" in imagepatch("audit", location).stdout
    document = json.loads(imagepatch("audit", location, "--format", "cyclonedx").stdout)
    assert {"name": "imagepatch:env", "value": "C=1.10"} in document["components"][0]["properties"]


@pytest.mark.parametrize("edits", [(), (FIX,)])
def test_the_audit_fails_when_the_value_changes(tmp_path, edits):
    fix = write_recipe(tmp_path, edits=edits, env={"A": "1"})
    patched = Variant.of(patch(base := write_base(tmp_path), fix, "patched"))
    variants = {
        "kept": patched.then({}).with_settings(Env=[PATH, "A=1", "B=2"]),
        "changed": patched.then({}).with_settings(Env=[PATH, "A=secret"]),
        "repeated": patched.with_settings(Env=[PATH, "A=1", "A=2"]),
        "unset": patched.with_settings(Env=[PATH]),
        "wrapped": patched.with_settings(Cmd=["env", "A=2", "python3"]),
    }
    for options in ((), ("--require", fix)):
        rows = audit_all(variants, *options)
        assert [name for name, row in rows.items() if row["ok"]] == ["kept"]
        assert outcomes(rows["changed"]) == {"fix": "missing"}
        assert "A is set to another value" in details(rows["changed"])
        assert "secret" not in json.dumps(rows)
    assert outcomes(audit_all({"plain": Variant.of(base)}, "--require", fix)["plain"]) == {"fix": "missing"}
    mended = Variant.of(patch(variants["changed"].save("changed"), fix, "mended"))
    assert outcomes(audit_all({"mended": mended}, "--require", fix, exits=0)["mended"]) == {"fix": "present"}


def test_variables_decide_which_copy_serves(tmp_path):
    base = write_layout(tmp_path / "images", [PYTHON, shop() | COPY])
    fix, move = write_recipe(tmp_path), setting(tmp_path, PYTHONPATH="/app")
    for first, second in ((fix, move), (move, fix)):
        build(first, base, "-r", second, "-o", f"{base}2")
        assert [name for name in Variant.of(f"{base}2").top if name.endswith(".py")] == ["app/shop/prices.py"]
        report_of("audit", f"{base}2", "--require", fix, "--require", move)
    warnings = build(move, patch(base, fix, "fixed"), "-o", f"{base}3")["recipes"][0]["warnings"]
    assert f"/app/shop/prices.py shadows /{PRICES}" in warnings[0]
    report_of("audit", f"{base}3", exits=1)
    maybe = write_recipe(tmp_path, "maybe", edits=(), env={"PYTHONPATH": "/app"}, optional=True)
    assert "shadows it" in imagepatch("plan", "-r", fix, "-r", maybe, "--image", base, exits=1).stderr


@pytest.mark.parametrize(
    "keys",
    [
        {"fixed_when": {"package": "shop", "version": ">=1"}},
        {"requires": {"shop": ">=2"}, "optional": "inapplicable"},
        {"edits": [FIX | {"replace": "gone()"}], "optional": True},
    ],
)
def test_a_recipe_that_is_not_in_force_sets_nothing(tmp_path, keys):
    idle = write_recipe(tmp_path, "idle", **{"edits": (), "env": {"PYTHONPATH": "/app"}} | keys)
    base = write_layout(tmp_path / "images", [PYTHON, shop() | COPY])
    build(idle, base, "-r", write_recipe(tmp_path), "-o", f"{base}2")
    assert Variant.of(f"{base}2").config["config"]["Env"] == [PATH]
    assert PRICES in Variant.of(f"{base}2").top
    report_of("audit", f"{base}2")


def test_a_form_replaces_the_variables(tmp_path):
    form = {"when": {"package": "shop", "version": ">=1"}, "env": {"B": "2"}}
    fix = write_recipe(tmp_path, edits=(), env={"A": "1"}, forms=[form])
    assert Variant.of(patch(write_base(tmp_path), fix, "patched")).config["config"]["Env"] == [PATH, "B=2"]


def test_recipes_must_agree(tmp_path):
    arguments = ["plan", "--image", write_base(tmp_path), "-r", setting(tmp_path, "one", A="1"), "-r"]
    imagepatch(*arguments, setting(tmp_path, "two", A="1"))
    assert (
        "two gives A another value" in imagepatch(*arguments, setting(tmp_path, "two", A="2"), exits=1).stderr
    )


@pytest.mark.parametrize(
    ("line", "exits", "said"),
    [
        ("export A=2", 1, "the start command changes A"),
        ("export A=$(cat /a)", 0, "the start command may change it"),
        ("export A=${A:-2} PYTHONPATH=/x:$PYTHONPATH", 0, "0 not run"),
    ],
)
def test_a_start_script_that_changes_the_value(tmp_path, line, exits, said):
    script = {"start.sh": Member(f"#!/bin/sh\n{line}\nexec python3\n".encode(), mode=0o755)}
    base = write_layout(tmp_path / "images", [PYTHON, shop() | script], {"Entrypoint": ["/start.sh"]})
    done = imagepatch("plan", "-r", setting(tmp_path, A="1", PYTHONPATH="/y"), "--image", base, exits=exits)
    assert said in done.stdout


@pytest.mark.parametrize(
    ("env", "said"),
    [
        ({"A=B": "1"}, "no variable's name"),
        ({"A": "\0"}, "no variable can hold"),
        ({"P": "/x:${P}"}, "expands nothing"),
    ],
)
def test_bad_variables(env, said):
    with pytest.raises(UsageError, match=said):
        recipe(env=env)


def test_apply_cannot_set_a_variable(tmp_path, monkeypatch):
    source = tmp_path / "root" / PRICES
    source.parent.mkdir(parents=True)
    source.write_text(BUGGY)
    fix = write_recipe(tmp_path, env={"A_FIX": "1"})
    monkeypatch.setenv("A_FIX", "1")
    assert "cannot set A_FIX" in imagepatch("apply", "-r", fix, "--root", tmp_path / "root", exits=1).stderr
    assert source.read_text() == BUGGY
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    fix = write_recipe(tmp_path, edits=[{"file": "new.py", "write": "x = 1\n"}], env={"A_FIX": "1"})
    arguments = ["apply", "-r", fix, "--python", tmp_path / "venv/bin/python"]
    (check,) = (each for each in report_of(*arguments)["checks"] if "variables" in each["name"])
    assert check["result"] == "not-run"
    monkeypatch.setenv("A_FIX", "0")
    assert "cannot set A_FIX" in imagepatch(*arguments, exits=1).stderr


def test_a_line_break_is_built_but_not_exported(tmp_path):
    fix, base = setting(tmp_path, A="1\nRUN false"), write_base(tmp_path)
    assert "A=1\nRUN false" in Variant.of(patch(base, fix, "patched")).config["config"]["Env"]
    done = imagepatch("export", "-r", fix, "--image", base, "--output", tmp_path / "out", exits=2)
    assert "A has a line break" in done.stderr
    assert not (tmp_path / "out").exists()


def test_docker_build_gives_the_same_variables(registry, engine, unique_tag, tmp_path):
    pinned, fix = registry.push(write_base(tmp_path)), setting(tmp_path, **ODD)
    imagepatch("export", "-r", fix, "--image", pinned, "--output", tmp_path / "context")
    run("docker", "build", "--force-rm", "-t", f"{unique_tag}-docker", tmp_path / "context")
    imagepatch(*build_arguments(fix, pinned, "-t", unique_tag))
    for tag in (unique_tag, f"{unique_tag}-docker"):
        assert engine.images.get(tag).attrs["Config"]["Env"] == [PATH, *map("=".join, ODD.items())]
        report_of("audit", f"docker-daemon:{tag}", "--require", fix)
    engine.images.get(pinned).tag(unique_tag.partition(":")[0], "base")
    engine.images.remove(pinned.replace(":base@", "@"))


def test_a_probe_sees_the_variable_and_its_baseline_does_not(engine, unique_tag, tmp_path):
    base = write_layout(tmp_path / "images", [python_layer()], {"Env": [PATH, "A=old"], "Cmd": ["python3"]})
    probe = {
        "name": "a",
        "code": "import os; assert os.environ['A'] == 'new', os.environ",
        "base_fails": "'old'",
    }
    fix = write_recipe(tmp_path, edits=(), env={"A": "new"}, probes=[probe])
    checks = report_of("build", "-r", fix, "--image", base, "-t", unique_tag)["checks"]
    assert [each["result"] for each in checks if each["kind"] == "probe"] == ["passed", "passed"]
