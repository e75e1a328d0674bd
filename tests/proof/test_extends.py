"""`smoke: {extends: RECIPE}`."""

import jsonschema
import pytest
import yaml

from imagepatch.errors import UsageError
from imagepatch.proof.variables import Variables
from imagepatch.recipe import load_recipes, recipe_schema
from imagepatch.recipe.proof_settings.containers import read_server
from imagepatch.recipe.proof_settings.requests import read_exchange
from tests.proof.shop import write_files

HEAD = "name: x\nedits: [{file: a.py, delete: a}]\n"
BASE = """name: x
smoke:
  command: [serve]
  gpus: all
  port: 9000
  env: {A: a, B: b}
  volumes: ["./models:/models"]
  ready: {path: /up, timeout: 5}
  requests: [{path: /, json: {$file: cat.txt}}]
"""


def extending(folder, settings, base=BASE, target="other/base.yaml"):
    text = f"{HEAD}smoke: {{extends: {target}, {settings}}}\n"
    write_files({"other/base.yaml": base, "other/cat.txt": "cat", "site.yaml": text}, folder)
    (recipe,) = load_recipes([str(folder / "site.yaml")])
    jsonschema.validate(yaml.safe_load(text), recipe_schema())
    return recipe.smoke


def server(smoke):
    return read_server(smoke, Variables({"C": "mine"}))


def test_only_the_keys_given_change_and_paths_stay_beside_their_recipe(tmp_path):
    smoke = extending(tmp_path, "gpus: null, port: ~, ready: {timeout: 7}, ipc: 'null'")
    found = server(smoke)
    assert (found.command, found.port, found.runtime.ipc) == (("serve",), 8000, "null")
    assert (found.runtime.hardware.gpus, found.ready.path, found.ready.timeout) == (None, "/up", 7)
    assert found.runtime.volumes == (f"{tmp_path}/other/models:/models",)
    assert read_exchange(smoke.requests[0], Variables()).members[0]["body"]
    own = server(extending(tmp_path, "volumes: ['./a:/a'], ready: {path: null}"))
    assert (own.runtime.volumes, own.ready.path, own.ready.timeout) == ((f"{tmp_path}/a:/a",), "/health", 5)


@pytest.mark.parametrize(
    ("env", "merged"),
    [
        ("{A: null, B: '', D: d}", {"B": "", "D": "d"}),
        ("[B=x, C]", {"A": "a", "B": "x", "C": "mine"}),
        ("null", {}),
    ],
)
def test_env_merges_by_name_in_either_spelling(tmp_path, env, merged):
    assert dict(server(extending(tmp_path, f"env: {env}")).runtime.env) == merged


def test_a_chain_ends_in_a_bundled_recipe_and_leaves_the_hash_alone(tmp_path):
    smoke = extending(tmp_path, "ipc: null", "name: y\nsmoke: {extends: gemma4, gpus: null}")
    assert (smoke.gpus, smoke.ipc, smoke.requests) == (None, None, load_recipes(["gemma4"])[0].smoke.requests)
    write_files({"plain.yaml": HEAD}, tmp_path)
    assert len({load_recipes([str(tmp_path / name)])[0].hash for name in ("plain.yaml", "site.yaml")}) == 1


def test_it_replaces_the_smoke_of_the_recipe_that_it_also_includes(tmp_path):
    write_files({"site.yaml": "name: site\ninclude: gemma4\nsmoke: {extends: gemma4, gpus: null}"}, tmp_path)
    included, site = load_recipes([str(tmp_path / "site.yaml")])
    assert (included.smoke, included.smoke_replaced_by, site.smoke.gpus) == (None, "site", None)
    assert included.document.smoke.gpus


@pytest.mark.parametrize(
    ("settings", "base", "error"),
    [
        ("gpu: null", BASE, "site.yaml:3: unknown key `gpu`"),
        ("requests: null", BASE, "site.yaml:3: `requests` is empty"),
        ("port: none", BASE, "site.yaml:3: `port` cannot be"),
        ("", BASE.replace("9000", "none"), "base.yaml:5: `port` cannot be"),
        ("ready: {path: /}", BASE.replace("5}", "soon}"), "base.yaml:8: `timeout` cannot be"),
        ("", HEAD, "site.yaml:3: .*base.yaml has no `smoke`"),
        ("", "name: y\nsmoke: {extends: ../site.yaml}", "base.yaml:2: extending .* makes a cycle"),
        ("", "name: y\nsmoke: {extends: gema4}", "base.yaml:2: no recipe .* is named `gema4`"),
        ("", "name: y\nsmoke: {extends: null}", "base.yaml:2: no recipe .* is named `null`"),
    ],
)
def test_an_error_names_the_file_that_wrote_the_key(tmp_path, settings, base, error):
    with pytest.raises(UsageError, match=error):
        server(extending(tmp_path, settings, base))
