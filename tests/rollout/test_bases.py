"""Building again from the recorded base, withdrawing a recipe, and moving to a newer base."""

import json
import shutil

import pytest

from tests.packages.rig import PYTHON, install, installed, wheel
from tests.rollout.conftest import BROKEN, digest, layer_count, outcomes, package, row
from tests.support.bases import build
from tests.support.images import SITE, layer, write_layout
from tests.support.programs import report_of, run

FIXED = "VALUE = 2\n"


@pytest.fixture
def base(site):
    """The service `web` runs it, with the fix `alpha`."""
    base = site.push("server:v1", package("alpha") | package("beta"))
    site.recipe("alpha")
    site.deploy(web=base)
    site.rollout()
    return base


def changed_by_crane(site, command, *options):
    name = f"{site.home}/app:v1"
    image = ["-b"] * (command == "append") + [site.images["web"]]
    run("crane", command, *image, *options, "-t", name)
    site.deploy(web=name)
    return name


def test_layers_never_pile_up_and_the_last_withdrawal_gives_the_base(site, base):
    site.recipe("beta")
    site.recipe("alpha", new="VALUE = 3")
    site.rollout()
    assert (layer_count(site.images["web"]), site.code(site.images["web"], "alpha")) == (2, "VALUE = 3\n")

    (site.folder / "fixes/alpha.yaml").unlink()
    assert "withdrawn: alpha, from web" in site.shown("rollout", "--write")
    assert [site.code(site.images["web"], each) for each in ("alpha", "beta")] == [BROKEN, FIXED]

    (site.folder / "fixes/beta.yaml").unlink()
    assert row(site.rollout(), "web")["withdrawn"] == ["beta"]
    assert site.images["web"] == f"{base}@{digest(base)}"
    assert site.rollout()["diff"] == ""


@pytest.mark.slow
def test_two_builds_on_top_of_each_other_become_one_and_share_it_with_the_base(site, base):
    piled = build(site.recipe("beta"), site.images["web"], "--push", "-t", f"{site.home}/piled")
    site.deploy(web=piled["image"]["pinned"][0], plain=base)
    assert layer_count(site.images["web"]) == 3
    site.rollout()
    assert site.images["web"] == site.images["plain"]
    assert layer_count(site.images["web"]) == 2


def test_the_right_image_under_a_tag_alone_is_pinned(site, base):
    pinned = site.images["web"]
    site.deploy(web=pinned.partition("@")[0])
    site.rollout()
    assert site.images["web"] == pinned


@pytest.mark.parametrize("later", ["layer", "setting"])
@pytest.mark.slow
def test_what_came_after_the_patch_is_kept(site, base, later):
    (site.folder / "app.tar").write_bytes(layer({"app/main.py": ""}))
    how = ["append", "-f", site.folder / "app.tar"] if later == "layer" else ["mutate", "--env", "MODE=fast"]
    app = changed_by_crane(site, *how)
    (site.folder / "fixes/alpha.yaml").unlink()
    site.recipe("beta")
    for action in ("update", "keep"):
        found = row(site.rollout(), "web")
        assert (found["action"], found["withdrawn"]) == (action, [])
        assert "after the patch. So alpha cannot be withdrawn" in found["warnings"][0]
    old, new = (json.loads(run("crane", "config", each)) for each in (app, site.images["web"]))
    assert new["rootfs"]["diff_ids"][:-1] == old["rootfs"]["diff_ids"]
    assert new["config"]["Env"] == old["config"]["Env"]


def test_a_record_that_is_not_true_is_not_followed(site, base):
    app = changed_by_crane(site, "mutate", "--label", "imagepatch.recipes=other")
    assert "is not true" in site.refused()
    site.rollout("--move", f"{app}={base}")
    assert site.code(site.images["web"], "alpha") == FIXED


def test_a_base_that_is_gone_is_named(site, base, private_cache):
    run("crane", "delete", f"{base.removesuffix(':v1')}@{digest(base)}")
    shutil.rmtree(private_cache)
    assert "the recorded base of" in site.refused(exits=3)


@pytest.mark.slow
def test_a_base_from_no_registry_is_said_to_stay(site, tmp_path):
    layout = write_layout(tmp_path / "layout", [package("alpha")])
    built = build(site.recipe("alpha"), layout, "--push", "-t", f"{site.home}/built")
    site.deploy(web=built["image"]["pinned"][0])
    report = site.rollout()
    assert "its base came from no registry" in row(report, "web")["warnings"][0]
    assert (report["diff"], report["unneeded"]) == ("", [])


@pytest.mark.slow
def test_a_move_needs_no_digest_and_can_be_run_again(site, base):
    old = f"{base.removesuffix(':v1')}@{digest(base)}"
    third = site.push("server:v3", package("alpha", "3.0"))
    site.deploy(web=site.images["web"], plain=old, ahead=third)
    new = site.push("server:v2", package("alpha", "2.0", BROKEN + "NEW = 1\n"))
    assert "matches no service's base" in site.refused("--move", f"{base}1={third}", exits=2)
    assert "matches no service's base" in site.refused("--move", f"{site.home}/other:v2", exits=2)
    assert "both match" in site.refused("--move", f"{base}={new}", "--move", third, exits=2)
    site.rollout("--move", f"{base}={new}")
    assert site.images["web"] == site.images["plain"]
    assert [site.code(site.images[each], "alpha") for each in ("web", "ahead")] == [
        FIXED + "NEW = 1\n",
        FIXED,
    ]
    assert site.rollout("--move", f"{base}={new}")["diff"] == ""


def test_a_tag_that_has_moved_is_followed_only_when_asked(site, base):
    site.push("server:v1", package("alpha", "1.1", FIXED))
    assert site.rollout()["diff"] == ""
    report = site.rollout("--move", base)
    assert (outcomes(report, "web"), report["unneeded"]) == ({"alpha": "present"}, ["alpha"])
    assert site.images["web"] == f"{base}@{digest(base)}"


def test_a_move_loses_no_fix_in_silence(site, base):
    new = site.push("server:v2", package("alpha", "2.0", "X = 0\n") | {f"{SITE}/alpha/moved.py": BROKEN})
    site.recipe("alpha", requires={"alpha": "<2"})
    assert "would lose this fix" in site.refused("--move", new)
    site.recipe("alpha", requires={"alpha": "<2"}, optional="inapplicable")
    assert row(site.rollout("--move", new), "web")["withdrawn"] == ["alpha"]


@pytest.mark.slow
def test_a_variable_that_a_recipe_set_is_withdrawn_with_it(site, base):
    def variables():
        return json.loads(run("crane", "config", site.images["web"]))["config"]["Env"]

    first = site.images["web"]
    site.deploy(web=first, cache=site.push("redis:7", {"usr/bin/redis-server": ""}))
    recipe = site.recipe("switch", edits=[], env={"ALPHA_FAST": "0"})
    assert [each["action"] for each in site.plan()["images"]] == ["update", "leave"]
    site.recipe("switch", edits=[], env={"ALPHA_FAST": "0"}, requires={"alpha": ">=1"})
    assert row(site.rollout(), "cache")["action"] == "leave"
    assert "ALPHA_FAST=0" in variables()
    recipe.unlink()
    assert row(site.rollout(), "web")["withdrawn"] == ["switch"]
    assert site.images["web"] == first


@pytest.mark.slow
def test_an_installed_package_is_withdrawn_whole(site):
    base = site.push("server:v1", PYTHON, installed())
    site.deploy(web=base, other=site.push("other:v1", PYTHON, package("other")))
    edits = [install(wheel(site.folder / "fixes"))]
    site.recipe("upgrade", edits=edits)
    assert outcomes(site.plan(exits=1), "other") == {"upgrade": "ambiguous"}
    recipe = site.recipe("upgrade", edits=edits, requires={"demo": ">=1"})
    assert row(site.rollout(), "other")["action"] == "leave"
    assert site.code(site.images["web"], "demo") == "x = 2\n"
    assert site.rollout()["diff"] == ""
    recipe.unlink()
    assert row(site.rollout(), "web")["withdrawn"] == ["upgrade"]
    assert site.images["web"] == f"{base}@{digest(base)}"


@pytest.mark.slow
def test_a_rebase_keeps_the_recipes_of_other_bases(site, base):
    new = site.push("server:v2", package("alpha", "2.0"))
    others = [site.recipe("gamma", python="/opt/bin/python"), site.recipe("delta", requires={"delta": "1"})]
    rebase = ["rebase", "--image", base, "--onto", new, "--output"]
    assert (
        "do not fit the old base" in report_of(*rebase, "none", "-r", others[1], exits=1)["error"]["message"]
    )
    assert len(report_of(*rebase, "next", "-r", "fixes")["rebased"]) == 3
    assert all((site.folder / "next" / each.name).read_bytes() == each.read_bytes() for each in others)
