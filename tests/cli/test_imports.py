import sys

from tests.support.programs import run


def test_a_build_imports_no_other_commands_work():
    loaded = run(sys.executable, "-c", "import sys, imagepatch.workflows.build; print(*sys.modules)").split()
    assert "imagepatch.plan" in loaded
    assert not {f"imagepatch.{name}" for name in ("audit", "author", "fleet", "rewrite.merge")} & {*loaded}
