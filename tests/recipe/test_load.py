import json

import jsonschema
import pytest
import yaml

from imagepatch.errors import UsageError
from imagepatch.recipe.catalogue import bundled_recipes
from imagepatch.recipe.load import load_recipes, parse_recipe, pinned_image
from imagepatch.recipe.schema import recipe_schema

RECIPE = """\
name: fix
summary: Café
edits:
  - file: lib/a.py
    replace: old()
    with: new()
"""
HEAD = "name: fix\nedits:\n  - file: a.py\n"


def refusal(text):
    with pytest.raises(UsageError) as caught:
        parse_recipe(text, "r.yaml")
    return f"{caught.value.message}\n{caught.value.hint}"


def write(folder, name, rest="", edits=True):
    body = f"edits: [{{file: a.py, replace: {name}_old, with: new}}]\n" if edits else ""
    (folder / f"{name}.yaml").write_text(f"name: {name}\n{body}{rest}")
    return str(folder / f"{name}.yaml")


@pytest.mark.parametrize("code", ["True", "120", "1.10", "None", "null", "no", "0x10", "1e3", "1_000"])
def test_code_is_text_whatever_yaml_would_make_of_it(code):
    assert (
        parse_recipe(f"{HEAD}    replace: x\n    with: {code}\n", "r.yaml").edits[0].edit.replacement == code
    )


def test_a_non_breaking_space_within_a_value_is_kept():
    assert (
        parse_recipe(RECIPE.replace("Café", "\n  Note:\xa0café"), "r.yaml").document.summary
        == "Note:\xa0café"
    )


def test_versions_are_text():
    recipe = parse_recipe(
        RECIPE + "requires: {lib: 1.10}\nfixed_when: {package: lib, version: 2.0}\n", "r.yaml"
    )
    assert [str(each) for each in (*recipe.requires, *recipe.fixed_when)] == ["lib==1.10", "lib==2.0"]


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("", 1, "empty"),
        ("- a\n", 1, "must be a mapping"),
        ("edits: []\n", 1, "lacks `name`"),
        ("name: fix\n", 1, "no `edits`"),
        ("name: a b\n", 1, "letters, digits"),
        ("name: a\nformat: 2\nnew_key: 1\n", 2, "Upgrade"),
        (RECIPE + "sumary: x\n", 7, "Did you mean `summary`"),
        (RECIPE + "origin: x\n", 7, "unknown key"),
        (RECIPE + "    with: other()\n", 7, "first given on line 6"),
        (RECIPE + "    count: 0\n", 7, "a whole number from 1 or `all`"),
        (RECIPE + "    count: true\n", 7, "not `true`"),
        (RECIPE + "    delete: x\n", 7, "both `replace` and `delete`"),
        (RECIPE + "    at: start\n", 7, "does not go with `replace`"),
        (RECIPE + "optional: maybe\n", 7, "`true` or `false`"),
        (RECIPE + "requires: {lib: '=>1'}\n", 7, "no version specifier"),
        pytest.param(RECIPE + f"requires: {{lib: {'1' * 5000}}}\n", 7, "no version specifier", id="long"),
        (f"```yaml\n{RECIPE}```\n", 1, "Markdown code fence"),
        (RECIPE.replace("name: ", "name:\xa0"), 1, "non-breaking space"),
        (RECIPE.replace("with: ", "with:\xa0"), 6, "non-breaking space"),
        (RECIPE + "requires:\n  zope.interface:\xa0'>=1'\n", 8, "non-breaking space"),
        (RECIPE + "links:\n  -\xa0https://example.com\n", 8, "non-breaking space"),
        (RECIPE.replace("lib/a.py", "/.imagepatch"), 4, "reserved name"),
        (RECIPE + "asserts:\n  - {has: a, lacks: b}\n", 8, "either `has` or `lacks`"),
        (RECIPE + "asserts:\n  - has: a b\n", 8, ""),
        (RECIPE + "fixed_when:\n  - package: lib\n", 8, "`package` and `version`"),
        (RECIPE + "examples:\n  - before: x\n", 8, "expects nothing"),
        (RECIPE + "examples:\n  - {file: a.py, before: x, after: y}\n", 8, "Did you mean `lib/a.py`"),
        (RECIPE + "include: [nowhere.yaml]\n", 7, "no recipe file"),
        (RECIPE + "---\nname: b\n", 8, "second YAML document"),
        (HEAD + "    replace: x\n", 4, "needs `with`"),
        (HEAD + "    replace: x\n    with:\n", 5, "no value"),
        (HEAD + "    replace: f(\n    with: x\n", 4, ""),
        (HEAD + "    replace: f($A)\n    with: g($B)\n", 5, "$B"),
        (HEAD + "    insert: x\n", 4, "one place"),
        (HEAD + "    copy: nowhere.txt\n", 4, "cannot read"),
        (HEAD + "    codemod: mod.py\n", 4, "FILE.py:Class"),
        (HEAD + "    delete: @jit\n", 4, "unquoted code `@jit`"),
        (HEAD + "    delete: if x:\n", 4, "unquoted code `if x:`"),
        (HEAD + '    delete: "k" in s\n', 4, "unquoted code"),
        (HEAD + "    delete: timeout: int = 30\n", 4, "unquoted code"),
        (HEAD + "    delete: **kwargs\n", 4, "single quotes"),
        (HEAD + "    delete: *args\n", 4, "single quotes"),
        (HEAD + '    delete: {"a"}\n', 4, "as a mapping"),
        (HEAD + "    delete: [1, 2]\n", 4, "as a list"),
        (HEAD + "    delete: !!python/name:os.system x\n", 4, "tag"),
        (HEAD + "\tdelete: x\n", 4, "a tab"),
        (HEAD + "\xa0\xa0\xa0\xa0delete: x\n", 4, "non-breaking space"),
        (HEAD + "    delete: \u201cx\u201d\n", 4, "smart quotes"),
        (HEAD + "    delete: \u2018if x:\u2019 y: z\n", 4, "smart quotes"),
        (HEAD + "    delete: x\x01\n", 4, "control character"),
        ("name: a\nedits:\n  - {file: a.py, delete: f(a, b)}\n", 3, "a comma ends a value"),
        ("name: a\nedits:\n  - {file: ../a.py, delete: x}\n", 3, "no path to a file"),
        ("name: a\nedits:\n  - {file: /.imagepatch/record.json, write: x}\n", 3, "reserved"),
        ("name: a\nedits:\n  - {file: lib/.wh.a.py, write: x}\n", 3, "reserved"),
        ("name: " + "[" * 100 + "]" * 100, 1, "nested more than"),
        ("name: &a [*a]\n", 1, "alias"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_mistake_is_named_with_its_line(text, line, words):
    said = refusal(text)
    assert said.startswith(f"r.yaml:{line}: ")
    assert words in said


def test_aliases_count_towards_the_node_limit():
    levels = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]" for n in range(1, 30)]
    assert "100,000 YAML nodes" in refusal("\n".join(["a0: &a0 x", *levels]))


def test_a_long_file_is_refused(tmp_path):
    with pytest.raises(UsageError, match="at most 1 MiB"):
        load_recipes([write(tmp_path, "long", "#" * (1 << 20))])


@pytest.mark.parametrize(
    "content",
    [
        RECIPE.encode("utf-8-sig"),
        RECIPE.encode("utf-16"),
        RECIPE.encode("utf-16-le"),
        RECIPE.encode("utf-16-be"),
        RECIPE.encode("utf-32"),
        RECIPE.replace("\n", "\r\n").encode(),
        RECIPE.replace("\n", "\r").encode(),
        f"%YAML 1.2\n---\n{RECIPE}...\n".encode(),
        f"---\n{RECIPE}---\n".encode(),
        RECIPE.replace("with: new()", "with: |\n      new()\n    count: 1").encode(),
        RECIPE.replace("- file: lib/a.py", "- <<: &shared {file: ./lib/a.py, with: other()}").encode(),
        (RECIPE + "asserts:\n").encode(),
    ],
    ids=range(12),
)
def test_recipes_as_people_save_them_are_the_same_recipe(tmp_path, content):
    path = tmp_path / "mes recettes é" / "fix.yml"
    path.parent.mkdir()
    path.write_bytes(content)
    (recipe,) = load_recipes([str(path.parent)])
    assert (recipe.hash, recipe.document.summary) == (parse_recipe(RECIPE, "r.yaml").hash, "Café")


def test_another_encoding_is_refused_with_its_line(tmp_path):
    (tmp_path / "r.yaml").write_bytes(RECIPE.encode("cp1252"))
    with pytest.raises(UsageError, match=r"r\.yaml:2: byte 0xe9"):
        load_recipes([str(tmp_path / "r.yaml")])


def test_the_hash_never_changes_because_records_hold_it():
    text = RECIPE + "requires: {lib: '>=1, <2'}\nasserts: [{has: new()}]\nfixed_when: {lacks: old()}\n"
    assert (
        parse_recipe(text, "r.yaml").hash
        == "sha256:9cade920baea1b6d46d534ae590c0061e9966e16e3d72ad41a4a6479b6cb6830"
    )


@pytest.mark.parametrize(
    ("addition", "counts"),
    [
        ("image: oci:x", False),
        ("probes: [{name: p, code: pass}]", False),
        ("smoke: {requests: [{path: /}]}", False),
        ("    in: f", True),
        ("    count: 2", True),
        ("asserts: [{has: new()}]", True),
        ("requires: {lib: '>1'}", True),
        ("fixed_when: {lacks: old()}", True),
    ],
)
def test_the_hash_covers_edits_asserts_and_conditions(addition, counts):
    assert (
        parse_recipe(f"{RECIPE}{addition}\n", "r.yaml").hash != parse_recipe(RECIPE, "r.yaml").hash
    ) is counts


def test_the_hash_covers_named_files(tmp_path):
    hashes = set()
    for content in ("a", "b"):
        (tmp_path / "new.txt").write_text(content)
        hashes.add(parse_recipe(f"{HEAD}    copy: new.txt\n", tmp_path / "r.yaml").hash)
    assert len(hashes) == 2


def test_includes_come_first_and_once(tmp_path):
    smoke = "smoke: {requests: [{path: /}]}\n"
    write(tmp_path, "a", smoke)
    write(tmp_path, "b", "include: a.yaml\n")
    top = write(tmp_path, "c", f"include: [b.yaml, a.yaml]\npython: python3.10\n{smoke}", edits=False)
    recipes = load_recipes([top, top])
    assert [(each.name, each.included, bool(each.smoke), each.python) for each in recipes] == [
        ("a", True, False, "python3.10"),
        ("b", True, False, "python3.10"),
        ("c", False, True, "python3.10"),
    ]
    assert [each.name for each in load_recipes([str(tmp_path)])] == ["a", "b", "c"]


def test_a_cycle_is_refused(tmp_path):
    write(tmp_path, "a", "include: [b.yaml]\n")
    with pytest.raises(UsageError, match=r"a\.yaml:3: .*cycle"):
        load_recipes([write(tmp_path, "b", "include: [a.yaml]\n")])


def test_two_recipes_cannot_share_a_name(tmp_path):
    (tmp_path / "other").mkdir()
    with pytest.raises(UsageError, match="also named `a`"):
        load_recipes([write(tmp_path, "a"), write(tmp_path / "other", "a")])


def test_a_path_wins_over_a_bundled_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert load_recipes(["gemma4.yaml"])[0].hash == load_recipes(["gemma4"])[0].hash
    (tmp_path / "gemma4.yaml").write_text(RECIPE)
    assert load_recipes(["gemma4.yaml"])[0].name == "fix"
    with pytest.raises(UsageError) as caught:
        load_recipes(["gema4"])
    assert "Did you mean `gemma4`" in caught.value.hint


def test_recipes_must_agree_on_the_image(tmp_path):
    paths = [write(tmp_path, "a"), write(tmp_path, "b", "image: oci:b"), write(tmp_path, "c", "image: oci:c")]
    assert pinned_image(load_recipes(paths[:2])) == "oci:b"
    for chosen, words in ((paths[:1], "no recipe names an image"), (paths, "different images")):
        with pytest.raises(UsageError, match=words):
            pinned_image(load_recipes(chosen))


def test_the_schema_accepts_the_bundled_recipes_and_refuses_a_typo():
    schema = json.loads(json.dumps(recipe_schema()))
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)
    for path in bundled_recipes().values():
        validator.validate(yaml.safe_load(path.read_text()))
    assert validator.is_valid(yaml.safe_load(RECIPE.replace("new()", "120")))
    for mistake in ("    cuont: 2\n", "    count: 0\n", "origin: {}\n"):
        assert not validator.is_valid(yaml.safe_load(RECIPE + mistake))
