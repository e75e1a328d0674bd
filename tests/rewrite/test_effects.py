"""Generated programs full of look-alike code, judged by running them: success implies the edit's effect.

For a long run: IMAGEPATCH_CASES=3000 pytest tests/rewrite/test_effects.py
"""

import os
import random
import textwrap
from collections import Counter

import pytest

from tests.plan.trees import A, plan, recipe, tree

CASES = int(os.environ.get("IMAGEPATCH_CASES", "40"))
HEAD = "LOG = []\nk = 3\nLIMIT = 4\ndef do(x):\n    LOG.append(x)\n    return x\n"
WRAPPERS = [
    "if k:\n@",
    "for _ in 1, 2:\n@",
    "try:\n@\nfinally:\n    do('b')",
    "if not k:\n    pass\nelse:\n@",
]


def block(rng, *held, pool="abn"):
    """Statements around `held`, many of them the very code that an edit would add."""
    lines = [f"do({rng.choice(pool)!r})" for _ in range(rng.randint(0 if held else 1, 4))]
    lines += rng.choice([[], ["# do('n')"], ["'''do('n')'''"], ["if not k:\n    do('n')"]])
    lines += held
    rng.shuffle(lines)
    code = "\n".join(lines)
    return rng.choice(WRAPPERS).replace("@", indented(code)) if rng.random() < 0.3 else code


def indented(code):
    return textwrap.indent(code, "    ")


def main(body):
    return f"def main():\n{indented(body)}\n"


def beside(rng):
    side, names = rng.choice(["before", "after"]), rng.sample("nm", rng.randint(1, 2))
    anchor = rng.choice(["do('w')", "do('w')", "return do('w')"])
    edits = [{"insert": f"do({name!r})", side: anchor} for name in names]

    def effect(log, _):
        log = log[::-1] if side == "before" else log
        places = [at for at, each in enumerate(log) if each == "w"]
        return all(set(log[at + 1 : at + 1 + len(names)]) == set(names) for at in places)

    return main(block(rng, anchor, pool="anm")), edits, effect


def at_an_end(rng):
    at = rng.choice(["start", "end"])
    last = rng.choice(
        ["", "return k", "return do('a')", "return\ndo('n')", "if k:\n    return\nelse:\n    return"]
    )
    edits = [{"insert": "do('n')", "at": at, "in": "main"}]
    return main(f"{block(rng)}\n{last}"), edits, lambda log, _: log[0 if at == "start" else -1] == "n"


def handlers(rng):
    clauses = [
        "except Exception:\n    do('e')",
        "except OSError:\n    do('o')",
        "except KeyError:\n    do('n')",
    ]
    body = "\n".join(["try:\n    {}[0]", *rng.sample(clauses[: (n := rng.randint(1, 3))], n)])
    edit = {"insert": clauses[2], rng.choice(["before", "after"]): "except Exception:"}
    return main(body), [edit], lambda log, _: log == ["n"]


def calls(rng):
    forms = [
        "do('o')",
        "do('o', )",
        "do('x')  # do('n')",
        "do('x')  # do('o')",
        "redo = \"do('n')\"",
        "do('n')",
    ]
    edit = rng.choice([{"replace": "do('o')"}, {"text": "do('o')"}]) | {"with": "do('n')"}
    source = main(block(rng, rng.choice(forms), pool="ab").replace("if not k:\n    do('n')", "pass"))
    if "if not k" in source and "do('n')" in source:  # a new form on a path not taken: no file can tell
        source = main(rng.choice(forms))
    if rng.random() < 0.2:
        return source, [{"delete": "do('o')"}], lambda log, _: "o" not in log
    return source, [edit], lambda log, _: "n" in log and "o" not in log


def constants(rng):
    line = rng.choice(["T = 5", "T = 50", "T = 60", "T = 600", "T = 60.5", "T = 5.5", "T = 7"])
    other = rng.choice(["", "# T = 60", "MAX_T = 60", "# T = 5", "'T = 60'"])
    source = "\n".join(rng.sample([line, other], 2)) + "\n" + main("return T")
    return source, [{"text": "T = 5", "with": "T = 60"}], lambda _, value: value == 60


def imports(rng):
    forms = [
        *["import json"] * 3,
        "import pickle as json",
        "json = None",
        "if not k:\n    import json",
        "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    import json",
        "try:\n    import json\nexcept ImportError:\n    json = None",
        "def early():\n    return json\nearly()",
        "class Early:\n    uses = json",
        "def swap():\n    global json\n    json = 1\nswap()",
    ]
    source = "\n".join(rng.sample(forms, rng.randint(0, 3))) + "\n" + main("return json.__name__")
    return source, [{"import": "import json"}], lambda _, value: value == "json"


def captures(rng):
    own, held = (
        rng.choice("kij"),
        rng.choice(["k", "k + 1", "LIMIT", "(lambda k: k)(2)", "sum(j for j in [2])"]),
    )
    forms = [
        "(lambda @: @ * $B)(10)",
        "[@ * $B for @ in [10]][0]",
        "(@ := 10) * $B",
        "(lambda @=$B: @ * 10)()",
    ]
    new = rng.choice(forms).replace("@", own)
    wanted = 10 * eval(held, {"k": 3, "LIMIT": 4}), 3
    return (
        main(f"return do({held}), k"),
        [{"replace": "do($B)", "with": new, "in": "main"}],
        lambda _, got: got == wanted,
    )


def local_names(rng):
    binder = rng.choice(
        ["import math", "if not k:\n    import math", "do('a')", "for _ in ():\n    import math"]
    )
    source = rng.choice(["", "import math\n"]) + main(block(rng, "do('w')", binder, pool="ab"))
    return source, [{"insert": "do(math.floor(1.5))", "after": "do('w')"}], lambda log, _: 1 in log


def assignments(rng):
    code = rng.choice(["LIMIT = 0", "other = 0", "for LIMIT in (): pass", "yield", "del LIMIT", "import os"])
    edit = {"insert": code, rng.choice(["before", "after"]): "do('w')"}
    return main(block(rng, "do('w')", "do(LIMIT)")), [edit], lambda log, _: 4 in log


def cases(rng):
    pattern, new = rng.choice(["7", "[7]", "[7, *_]", "{0: 7}"]), rng.choice(["LIMIT", "k", "limit", "8"])
    subject = pattern.replace("7", "9").replace(", *_", "")
    source = main(f"match {subject}:\n    case {pattern}:\n        do('taken')")
    return source, [{"replace": "7", "with": new}], lambda log, _: not log


@pytest.mark.parametrize(
    "family",
    [beside, at_an_end, handlers, calls, constants, imports, captures, local_names, assignments, cases],
)
def test_success_implies_the_effect(family):
    seen = Counter()
    for seed in range(CASES):
        source, edits, effect = family(random.Random(seed))
        fix = recipe(*({"file": "lib/a.py", **edit} for edit in edits))
        planned = plan(tree(HEAD + source), fix)
        seen[str(planned.reports[0].outcome)] += 1
        if planned.ok:
            result = planned.changes[A].content.decode() if planned.changes else HEAD + source
            story, names = f"seed {seed}: {edits}\n{source}\nbecame\n{result}", {}
            try:
                exec(result, names)
                value = names["main"]()
            except Exception as error:
                pytest.fail(f"{error!r} for {story}")
            assert effect(names["LOG"], value), story
            assert "delete" in edits[0] or plan(tree(result), fix).reports[0].outcome == "present", story
    print(family.__name__, dict(seen))
    assert seen["applied"], "refusing everything is no way to pass"
