"""What a build made passes its audit, whatever the base is like and however the image travels."""

import pytest

from tests.audit.variants import (
    BUGGY,
    BYTECODE,
    FIX,
    PRICES,
    PYTHON,
    QUIET,
    ROWS,
    details,
    outcomes,
    patch,
    shop,
    write_recipe,
)
from tests.support.bases import build, skopeo_copy
from tests.support.images import SITE, Member, folder, hardlink, symlink, write_layout
from tests.support.programs import report_of

pytestmark = pytest.mark.slow

MOVES = """\
diff --git a/shop/tax.py b/shop/rates/vat.py
rename from shop/tax.py
rename to shop/rates/vat.py
diff --git a/shop/old.py b/shop/old.py
deleted file mode 100644
--- a/shop/old.py
+++ /dev/null
@@ -1 +0,0 @@
-OLD = 1
diff --git a/shop/run.py b/shop/run.py
old mode 100644
new mode 100755
"""
FILES = shop() | {f"{SITE}/shop/old.py": "OLD = 1\n", f"{SITE}/shop/run.py": "RUN = 1\n"}
COMPILED = {BYTECODE.replace("prices", name): bytes(32) for name in ("prices", "tax", "old")}


def moved(files, old, new):
    return {name.replace(old, new): content for name, content in files.items()}


BASES = {
    "owned": {name: folder(0o2750, uid=7, gid=8) for name in (SITE, f"{SITE}/shop")}
    | {
        name: Member(text.encode() if isinstance(text, str) else text, mode=0o440, uid=7, gid=8)
        for name, text in FILES.items()
    },
    "linked-site": moved(FILES | COMPILED, SITE, "opt/real") | {SITE: symlink("/opt/real")},
    "linked-package": moved(FILES | COMPILED, f"{SITE}/shop/", "src/shop/")
    | {f"{SITE}/shop": symlink("/src/shop")},
    "linked-file": FILES | {"src/prices.py": BUGGY, PRICES: symlink("/src/prices.py")},
    "hard-link": {"root/.cache/uv/prices.py": BUGGY} | FILES | {PRICES: hardlink("root/.cache/uv/prices.py")},
    "crlf": FILES
    | COMPILED
    | {
        ROWS: (FILES[ROWS] + "shop/old.py,,\nshop/__pycache__/prices.cpython-312.pyc,,").replace("\n", "\r\n")
    },
}


@pytest.mark.parametrize("name", BASES)
def test_stacked_builds_on_an_awkward_base(name, tmp_path):
    (tmp_path / "moves.diff").write_text(MOVES)
    new = {"file": "shop/extra/more.py", "write": "A = 1"}
    first = write_recipe(tmp_path, "first", [FIX, {"patch": "moves.diff"}, new])
    second = write_recipe(tmp_path, "second", [QUIET, {"file": new["file"], "replace": "1", "with": "2"}])
    once = patch(write_layout(tmp_path / "images", [PYTHON, BASES[name]]), first, "once")
    archive = f"docker-archive:{tmp_path}/twice.tar"
    build(second, once, "-r", first, "--output", archive)
    copy = skopeo_copy(archive, f"oci:{tmp_path}/copy:twice")
    for row in report_of("audit", archive, copy, "--require", first, "--require", second)["images"]:
        assert (row["record"], outcomes(row)) == ("passed", {"first": "claimed", "second": "claimed"})
        assert "holds only" not in details(row, "not-run")


def test_builds_stacked_in_the_engine(engine, unique_tag, tmp_path):
    (tmp_path / "moves.diff").write_text(MOVES)
    first = write_recipe(tmp_path, "first", [FIX, {"patch": "moves.diff"}])
    once, twice = f"{unique_tag}-once", unique_tag
    build(first, write_layout(tmp_path / "images", [PYTHON, BASES["owned"] | COMPILED]), "-t", once)
    build(write_recipe(tmp_path, "second", [QUIET]), f"docker-daemon:{once}", "-t", twice)
    cold = {"IMAGEPATCH_CACHE": str(tmp_path / "another-cache")}
    (row,) = report_of("audit", f"docker-daemon:{twice}", env=cold)["images"]
    assert (row["record"], outcomes(row)) == ("passed", {"first": "applied", "second": "applied"})
