import ast
from pathlib import Path

import pytest
import yaml

from tests.rewrite.engine import run

CASES = [
    case
    for path in sorted(Path(__file__).parent.glob("*cases.yaml"))
    for case in yaml.safe_load(path.read_bytes())
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_first_and_second_run(case):
    result = run(case["edits"], case["before"].encode())
    assert result.outcome == case.get("outcome", "applied"), result.finding
    if "after" not in case:
        assert result.outcome.ok or case["says"] in f"{result.finding.message}. {result.finding.hint}"
        return
    if case.get("compare", "bytes") == "bytes":
        assert result.source.decode() == case["after"]
    else:
        assert ast.dump(ast.parse(result.source)) == ast.dump(ast.parse(case["after"]))
    assert run(case["edits"], result.source).outcome == case.get("again", "present")
