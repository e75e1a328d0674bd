import hashlib
import json
import stat

import jsonschema
import pytest
import yaml

from imagepatch.errors import UsageError
from imagepatch.python_env.metadata.wheel_record import record_hash
from imagepatch.recipe.load import parse_recipe
from tests.audit.variants import (
    BUGGY,
    BYTECODE,
    FIXED,
    PRICES,
    PYTHON,
    RECORD,
    ROWS,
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
from tests.support.bases import build
from tests.support.images import SITE, Member, symlink, write_layout
from tests.support.programs import imagepatch, report_of, run
from tests.support.python_images import SITE_PACKAGES, python_layer
from tests.test_export import files_of

OVERLAY = {"prices.py": FIXED, "tax.py": "RATE = 1\n", "sub/__init__.py": "", "sub/run.sh": "true\n"}
COPY = {"file": "shop/", "copy": "overlay"}
REMOVE = {"file": "shop/prices.py", "remove": True}


def write_overlay(folder, files=OVERLAY, mask=0o777):
    for name, content in (files | {"__pycache__/x.cpython-312.pyc": ""}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
        (folder / name).chmod((0o777 if name.endswith(".sh") else 0o666) & mask)


def files_in(variant):
    return {name.removeprefix(f"{SITE}/"): each for name, each in variant.top.items() if each.type == b"0"}


def test_a_folder_is_laid_over_the_package(tmp_path):
    write_overlay(tmp_path / "overlay")
    base, fix = write_base(tmp_path), write_recipe(tmp_path, edits=[COPY])
    first = build(fix, base, "-o", location := f"{base}2")
    top = files_in(patched := Variant.of(location))
    modes = {name: each.mode for name, each in top.items() if name.startswith("shop/") and ".wh." not in name}
    assert modes == {"shop/prices.py": 0o644, "shop/sub/__init__.py": 0o644, "shop/sub/run.sh": 0o755}
    assert (
        f"shop/sub/run.sh,{record_hash(b'true' + bytes([10]))},5"
        in top["shop-1.0.dist-info/RECORD"].content.decode()
    )
    write_overlay(tmp_path / "overlay", mask=0o700)
    assert build(fix, base, "-o", location)["image"]["digest"] == first["image"]["digest"]
    assert build(fix, location, "-o", f"{base}3")["recipes"][0]["outcome"] == "present"
    variants = {"patched": patched, "undone": patched.then({PRICES: BUGGY}), "plain": Variant.of(base)}
    rows = audit_all(variants, "--require", fix)
    assert [outcomes(rows[name])["fix"] for name in variants] == ["present", "missing", "missing"]
    assert rows["patched"]["ok"]


@pytest.mark.parametrize("dump", [yaml.safe_dump, json.dumps])
def test_a_folder_that_its_own_recipe_patches_passes_the_audit(tmp_path, dump):
    write_overlay(tmp_path / "overlay")
    (tmp_path / "tax.diff").write_text(
        "--- a/shop/tax.py\n+++ b/shop/tax.py\n@@ -1 +1 @@\n-RATE = 1\n+RATE = 2\n"
    )
    base, fix = write_base(tmp_path), tmp_path / "fix.yaml"
    fix.write_text(dump({"name": "fix", "edits": [COPY, {"patch": "tax.diff"}]}))
    build(fix, base, "-o", location := f"{base}2")
    patched = Variant.of(location)
    variants = {"patched": patched, "undone": patched.then({f"{SITE}/shop/tax.py": "RATE = 1\n"})}
    rows = audit_all(variants, "--require", fix)
    assert [outcomes(rows[name])["fix"] for name in variants] == ["claimed", "missing"]


def test_a_folder_warns_until_it_names_what_it_replaces(tmp_path):
    write_overlay(tmp_path / "overlay")
    base = write_base(tmp_path)
    (warning,) = build(write_recipe(tmp_path, edits=[COPY]), base, "-o", f"{base}2")["recipes"][0]["warnings"]
    pins = yaml.safe_load(warning.split("`")[1])
    assert pins == {"overwrites": {"prices.py": "sha256:" + hashlib.sha256(BUGGY.encode()).hexdigest()}}
    fix = write_recipe(tmp_path, edits=[COPY | pins])
    assert not build(fix, base, "-o", f"{base}2")["recipes"][0]["warnings"]
    newer = write_base(tmp_path / "newer", BUGGY + "MORE = 1\n")
    assert (
        "not the one that `overwrites` names"
        in imagepatch("plan", "-r", fix, "--image", newer, exits=1).stderr
    )


def test_a_folder_of_packages(tmp_path):
    write_overlay(
        tmp_path / "overlay", {"shop/__init__.py": "", "shop/x.py": "", "new/__init__.py": "", "a.md": ""}
    )
    base = write_base(tmp_path)
    fix = write_recipe(tmp_path, edits=[COPY | {"file": ".", "exclude": "*.md"}])
    assert set(files_in(Variant.of(patch(base, fix, "patched")))) == {
        *("shop/x.py", "new/__init__.py", "shop-1.0.dist-info/RECORD", RECORD)
    }
    doubled = write_recipe(tmp_path, edits=[COPY])
    assert "within its namesake" in imagepatch("plan", "-r", doubled, "--image", base, exits=1).stderr


def test_a_folder_for_a_package_that_is_not_there(tmp_path):
    write_overlay(tmp_path / "overlay", {"x.py": ""})
    base, fix = write_base(tmp_path), write_recipe(tmp_path, edits=[COPY | {"file": "shpo"}])
    assert "shpo is in no installed package" in imagepatch("plan", "-r", fix, "--image", base, exits=1).stderr
    (tmp_path / "overlay/__init__.py").touch()
    imagepatch("plan", "-r", fix, "--image", base)


def test_an_optional_folder_is_skipped_where_its_package_is_not(tmp_path):
    write_overlay(tmp_path / "overlay", {"x.py": ""})
    base = write_base(tmp_path)
    for folder, outcome in (("other/configs", "skipped"), ("shop/configs", "applied")):
        fix = write_recipe(tmp_path, edits=[COPY | {"file": folder}], optional="inapplicable")
        assert outcome in imagepatch("plan", "-r", fix, "--image", base).stdout


def test_a_folder_holds_regular_files(tmp_path):
    (tmp_path / "overlay").mkdir()
    with pytest.raises(UsageError, match="has no file to copy"):
        recipe(COPY, beside=tmp_path)
    write_overlay(tmp_path / "overlay")
    (tmp_path / "overlay/link").symlink_to(tmp_path)
    with pytest.raises(UsageError, match="link is no regular file"):
        recipe(COPY, beside=tmp_path)
    assert len(recipe(COPY | {"exclude": "link"}, beside=tmp_path).edited_files) == len(OVERLAY)


@pytest.mark.parametrize("file", ["shop/prices.py", "shop/p*.py"])
def test_a_removed_file_takes_its_bytecode_and_rows(tmp_path, file):
    files = shop() | {BYTECODE: bytes(32)}
    files[ROWS] += "shop/__pycache__/prices.cpython-312.pyc,,\nshop/__pycache__/tax.cpython-312.pyc,,\n"
    base = write_layout(tmp_path / "images", [PYTHON, files])
    fix = write_recipe(tmp_path, edits=[REMOVE | {"file": file}])
    top = files_in(patched := Variant.of(location := patch(base, fix, "patched")))
    assert {"shop/.wh.prices.py", "shop/__pycache__/.wh.prices.cpython-312.pyc"} < set(top)
    rows = top["shop-1.0.dist-info/RECORD"].content
    assert rows == b"shop/tax.py,sha256=abc,9\nshop/__pycache__/tax.cpython-312.pyc,,\n"
    assert build(fix, location, "-o", f"{base}3")["recipes"][0]["outcome"] == "present"
    report_of("verify", location, "-r", fix, "--verify", "static")
    variants = {"patched": patched, "back": patched.then({PRICES: FIXED}), "plain": Variant.of(base)}
    rows = audit_all(variants, "--require", fix)
    assert [outcomes(rows[name])["fix"] for name in variants] == ["present", "missing", "missing"]
    assert rows["patched"]["ok"]
    assert "was removed, and is there again" in details(rows["back"])


def test_a_file_too_large_to_read_can_be_removed(tmp_path):
    name, content = f"{SITE}/shop/libbig.so", bytes(17 << 20)
    base = write_layout(tmp_path / "images", [PYTHON, shop() | {name: content}])
    fix = write_recipe(tmp_path, edits=[REMOVE | {"file": "shop/libbig.so"}])
    patched = Variant.of(location := patch(base, fix, "patched"))
    (file,) = patched.record["builds"][0]["recipes"][0]["files"]
    assert (file["before"], file["after"]) == ("sha256:" + hashlib.sha256(content).hexdigest(), None)
    assert outcomes(report_of("audit", location, "--require", fix)["images"][0]) == {"fix": "present"}
    for row in report_of(
        "audit", base, patched.then({name: content}).save("back"), "--require", fix, exits=1
    )["images"]:
        assert outcomes(row) == {"fix": "missing"}
    (tmp_path / "root" / name).parent.mkdir(parents=True)
    (tmp_path / "root" / name).write_bytes(content)
    imagepatch("apply", "-r", fix, "--root", tmp_path / "root")
    assert not (tmp_path / "root" / name).exists()


def test_a_package_is_replaced_whole(tmp_path):
    write_overlay(tmp_path / "overlay", {"__init__.py": "", "prices.py": FIXED})
    fix = write_recipe(tmp_path, edits=[{"file": "shop/**", "remove": True}, COPY])
    location = patch(write_base(tmp_path), fix, "patched")
    assert {"shop/prices.py", "shop/.wh.tax.py"} < set(files_in(Variant.of(location)))
    assert build(fix, location, "-o", f"{location}2")["recipes"][0]["outcome"] == "present"
    assert outcomes(report_of("audit", location, "--require", fix)["images"][0]) == {"fix": "present"}


def test_remove_refuses_a_missing_file_and_a_link(tmp_path):
    base = write_layout(tmp_path / "images", [PYTHON, shop() | {f"{SITE}/shop/link.py": symlink("tax.py")}])
    for file, said in (
        ("shop/prises.py", "drifted"),
        ("shop/link.py", "a link"),
        (f"/{SITE}/shop/link.py", "a link"),
    ):
        fix = write_recipe(tmp_path, edits=[REMOVE | {"file": file}])
        assert said in imagepatch("plan", "-r", fix, "--image", base, exits=1).stderr


def test_a_later_recipe_may_not_undo_a_removal_or_a_mode(tmp_path):
    base = write_base(tmp_path)
    for first, second, said in (
        (REMOVE, {"file": "shop/prices.py", "write": FIXED}, "put the old code back"),
        ({"file": "shop/tax.py", "mode": "0755"}, {"file": "shop/tax.py", "mode": "0600"}, "the mode 0600"),
    ):
        recipes = ["-r", write_recipe(tmp_path, "a", [first]), "-r", write_recipe(tmp_path, "b", [second])]
        assert said in imagepatch("plan", *recipes, "--image", base, exits=1).stderr


@pytest.mark.parametrize(
    "edit", [{"file": "shop/tax.py"}, {"file": "shop/t*"}, {"file": "shop/tax.py", "write": "RATE = 1\n"}]
)
def test_a_mode_is_set_and_audited(tmp_path, edit):
    edits = [edit | {"mode": "0640"}, {"file": "/opt/key", "write": "k", "mode": "0400"}]
    base, fix, tax = write_base(tmp_path), write_recipe(tmp_path, edits=edits), f"{SITE}/shop/tax.py"
    patched = Variant.of(location := patch(base, fix, "patched"))
    assert (patched.top[tax].mode, patched.top["opt/key"].mode) == (0o640, 0o400)
    assert build(fix, location, "-o", f"{base}3")["recipes"][0]["outcome"] == "present"
    loose = {tax: Member(b"RATE = 1\n", mode=0o666)}
    variants = {"patched": patched, "later": patched.then(loose), "forged": patched.with_top(loose)}
    for options in ((), ("--require", fix)):
        rows = audit_all(variants, *options)
        assert [name for name, row in rows.items() if row["ok"]] == ["patched"]
        assert "has the mode 0666, and the record gives 0640" in details(rows["later"])
        assert "mode or attribute that is not declared" in details(rows["forged"])
    assert Variant.of(patch(variants["later"].save("later"), fix, "mended")).top[tax].mode == 0o640


def with_mode(text):
    return parse_recipe(f"name: a\nedits: [{{file: a.sh, mode: {text}}}]", "a.yaml")


def test_every_spelling_of_a_mode_is_octal():
    (only,) = {
        (each.hash, each.edits[0].edit.mode) for each in map(with_mode, ["0755", "755", "0o755", "'0755'"])
    }
    assert only[1] == 0o755


@pytest.mark.parametrize("text", [0o755, 0o644, 0o600, 0o777, 0o640, "4755", "0000", "+x"])
def test_a_mode_that_may_be_decimal_is_refused(text):
    with pytest.raises(UsageError, match="permissions in octal"):
        with_mode(text)


def test_patch_takes_exclude_and_directory(tmp_path):
    parts = [
        f"--- a/lib/{name}\n+++ b/lib/{name}\n@@ -1 +1 @@\n-a\n+b\n" for name in ("a.py", "x/b.py", "c.py")
    ]
    (tmp_path / "f.diff").write_text("".join(parts))

    def files(**keys):
        return recipe({"patch": "f.diff", **keys}, beside=tmp_path).edited_files

    assert files(exclude=["lib/x/*", "tests/*"]) == ["lib/a.py", "lib/c.py"]
    assert files(only="lib/?.py", exclude="*/c.py") == ["lib/a.py"]
    assert files(strip=2, directory="pkg/lib/", exclude="pkg/lib/x/*") == ["pkg/lib/a.py", "pkg/lib/c.py"]
    with pytest.raises(UsageError, match="no path to a file"):
        files(directory="../pkg")
    with pytest.raises(UsageError, match="leaves nothing"):
        files(exclude="lib/*")


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        ({"file": [], "remove": True}, "names 0 files"),
        ({"file": ["a", "b"], "write": "x"}, "names 2 files"),
        ({"file": "a", "remove": False}, "does nothing"),
        ({"file": "a", "remove": True, "mode": "0644"}, "both `remove` and `mode`"),
        ({"file": "a", "remove": True, "exclude": "b"}, "nothing to choose from"),
        ({"file": ["a", "../*"], "remove": True}, "no path to a file"),
    ],
)
def test_bad_edits(edit, said):
    with pytest.raises(UsageError, match=said):
        recipe(edit)


STACK = [COPY, {"file": "shop/ta?.py", "remove": True}, {"file": ["shop/__init__.py"], "mode": "0600"}]


def test_the_schema_has_the_keys():
    schema = json.loads(imagepatch("schema").stdout)
    jsonschema.validate({"name": "a", "env": {"A": 1}}, schema)
    jsonschema.validate({"name": "a", "edits": [*STACK, {"patch": "a", "exclude": ["b"]}]}, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"name": "a", "edits": [{"file": "a", "mode": "rwx"}]}, schema)


def test_apply(tmp_path):
    write_overlay(
        tmp_path / "root", {name: x if isinstance(x, str) else x.decode() for name, x in shop().items()}
    )
    write_overlay(tmp_path / "overlay", {"sub/run.sh": "true\n"})
    arguments = ["apply", "-r", write_recipe(tmp_path, edits=STACK), "--root", tmp_path / "root"]
    assert [report_of(*arguments)["recipes"][0]["outcome"] for _ in range(2)] == ["applied", "present"]
    package = tmp_path / "root" / SITE / "shop"
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in package.rglob("*.*")}
    assert modes == {"prices.py": 0o666, "run.sh": 0o755, "__init__.py": 0o600}


def test_docker_build_gives_the_same_files(registry, engine, unique_tag, tmp_path):
    write_overlay(tmp_path / "overlay", {"sub/run.sh": "true\n", "prices.py": FIXED})
    files = {name.replace(SITE, SITE_PACKAGES): content for name, content in shop().items()}
    pinned = registry.push(write_layout(tmp_path / "base", [python_layer(), files], {"Cmd": ["python3"]}))
    fix = write_recipe(tmp_path, edits=STACK)
    imagepatch("export", "-r", fix, "--image", pinned, "--output", tmp_path / "context")
    run("docker", "build", "--force-rm", "-t", f"{unique_tag}-docker", tmp_path / "context")
    imagepatch("build", "-r", fix, "--image", pinned, "-t", unique_tag)
    exported = files_of(engine, f"{unique_tag}-docker")
    assert exported == files_of(engine, unique_tag)
    assert f"{SITE_PACKAGES}/shop/tax.py" not in exported
    report_of("audit", f"docker-daemon:{unique_tag}-docker", "--require", fix)
    engine.images.get(pinned).tag(unique_tag.partition(":")[0], "base")
    engine.images.remove(pinned.replace(":base@", "@"))
