import json

import pytest

from imagepatch.errors import CheckError
from imagepatch.plan.examples import check_recipes


@pytest.mark.parametrize("edit", [{"file": "lib/b.py", "write": "B = 1\n"}, {"patch": "new.diff"}])
def test_an_empty_before_stands_for_a_file_that_the_recipe_adds(tmp_path, edit):
    (tmp_path / "new.diff").write_text("--- /dev/null\n+++ b/lib/b.py\n@@ -0,0 +1 @@\n+B = 1\n")

    def results(after):
        document = {"name": "add", "edits": [edit], "examples": [{"before": "", "after": after}]}
        (tmp_path / "add.yaml").write_text(json.dumps(document))
        checks = []
        check_recipes([str(tmp_path)], checks)
        return [check.result for check in checks]

    assert results("B = 1\n") == ["passed", "passed"]
    with pytest.raises(CheckError):
        results("B = 2\n")
