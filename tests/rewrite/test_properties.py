"""Generated code, judged by `ast` alone: the right tree, the other bytes untouched, and no second change."""

import ast
import copy
import io
import random
import tokenize
from collections import Counter

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from imagepatch.rewrite.editing import apply_edit, validate
from imagepatch.rewrite.edits import Delete, EditError, Insert, Replace

pytestmark = pytest.mark.slow

# fmt: off
FORMS = [
    "@ + @", "@ - @", "@ * @", "@ ** @", "@ | @", "@ << @", "-@", "not @", "@ and @", "@ or @", "@ < @",
    "@ in @", "@ if @ else @", "lambda: @", "await @", "(w := @)", "(yield @)", "(@, @)", "[@, *@]",
    "{@: @}", "{**@}", "{@}", "@.n", "@[@]", "@[@:@]", "@(@)", "g(*@, k=@, **@)", "(@ for i in @)",
    "[i for i in @ if @]",
]
CONTEXTS = [
    "@", "x = @", "x += @", "x: int = @", "return @", "assert @, b", "raise @ from b", "del b[@]",
    "if @: pass", "while @: pass", "for i in @: pass", "with @ as w: pass", "b; x = @; c",
    "def h(p=@): pass", "class C(@): pass", "try: pass\n    except @: pass", "match @:\n     case _: pass",
]
# fmt: on
HEAD, TAIL = "# é\nasync def outer( ):\n    a  =  1 ;\n    ", "  # end\n    'after' \\\n  ;b\n"


def filled(form, parts):
    pieces = form.split("@")
    return pieces[0] + "".join(f"({part}){piece}" for part, piece in zip(parts, pieces[1:], strict=False))


def expressions(*leaves):
    def grow(inner):
        return st.builds(filled, st.sampled_from(FORMS), st.lists(inner, min_size=3, max_size=3))

    return st.recursive(st.sampled_from(leaves), grow, max_leaves=9)


def around(leaf):
    """Expressions that hold `leaf` exactly once."""

    def wrap(inner, form, position):
        parts = ["a", "b", "c"]
        parts[position % form.count("@")] = inner
        return filled(form, parts)

    def grow(inner):
        return st.builds(wrap, inner, st.sampled_from(FORMS), st.integers(0, 2))

    return st.recursive(st.just(leaf), grow, max_leaves=1)


def tidy(text):
    return ast.unparse(ast.parse(f"({text})", mode="eval"))


def shape(tree):
    """The tree as text, with chains of `and` and `or` flat."""

    class Flatten(ast.NodeTransformer):
        def visit_BoolOp(self, node):
            self.generic_visit(node)
            chains = [isinstance(each, ast.BoolOp) and type(each.op) is type(node.op) for each in node.values]
            runs = [each.values if flat else [each] for each, flat in zip(node.values, chains, strict=True)]
            return ast.BoolOp(node.op, [value for run in runs for value in run])

    return ast.dump(Flatten().visit(copy.deepcopy(tree)))


def comments(text):
    tokens = tokenize.generate_tokens(io.StringIO(text, newline=None).readline)
    return Counter(token.string.strip() for token in tokens if token.type == tokenize.COMMENT)


def scattered(text, seed):
    """The same code, with line breaks and comments between the tokens in its brackets."""
    chance, pieces, depth = random.Random(seed), [], 0
    for index, character in enumerate(text):
        depth += (character in "([{") - (character in ")]}")
        pieces.append(character)
        if depth and (character in "([{, " or text[index + 1] in ")]}") and chance.random() < 0.3:
            pieces.append(chance.choice(["\n", "\n        ", f"  # c{index}\n      ", " "]))
    return "".join(pieces)


def applied(edit, text):
    result = apply_edit(edit, text.encode(), "m.py")
    assert result.outcome == "applied", result.finding
    assert apply_edit(edit, result.source, "m.py").source == result.source
    return result.source.decode()


@settings(max_examples=400)
@given(
    st.sampled_from(CONTEXTS),
    around("OLD"),
    expressions("a", "1", "'s'", "b.c"),
    around("X").filter(lambda text: text != "X"),
    st.none() | st.integers(0, 999),
)
def test_a_hole_and_its_replacement_keep_their_trees_in_any_context(context, outer, held, template, seed):
    code = tidy(outer).replace("OLD", f"old({tidy(held)})")
    before = HEAD + context.replace("@", code if seed is None else scattered(code, seed)) + TAIL
    wanted = context.replace("@", f"({outer})".replace("OLD", f"({template})".replace("X", held)))

    after = applied(Replace("old($X)", tidy(template).replace("X", "$X")), before)

    assert shape(ast.parse(after)) == shape(ast.parse(HEAD + wanted + TAIL))
    assert comments(after) == comments(before)
    assert after.startswith(HEAD)
    assert after.endswith(TAIL)
    if seed is None:
        start, end = before.split(f"old({tidy(held)})")
        assert after.startswith(start)
        assert after.endswith(end)


@settings(max_examples=200)
@given(around("OLD"), st.sampled_from([form for form in FORMS if form[0] != "("]))
def test_parentheses_are_added_only_where_they_change_the_tree(outer, form):
    new = form.replace("@", "a")
    start, end = f"x = {tidy(outer)}\n".split("OLD")
    assume(not start.endswith("(") or not end.startswith(")"))

    after = applied(Replace("OLD", new), f"{start}OLD{end}")

    try:
        needless = shape(ast.parse(start + new + end)) == shape(ast.parse(f"{start}({new}){end}"))
    except SyntaxError:
        needless = False
    assert after == (start + new + end if needless else f"{start}({new}){end}")


LISTS = {
    "f(@)": "k{}=1",
    "x = [@]": "e{}",
    "x = (@)": "(e{})",
    "x = {@}": "'k{}': (1)",
    "def f(@): pass": "p{}: int = 1",
    "from m import (@)": "n{} as z",
    "class C(@): pass": "B{}",
}


@settings(max_examples=400)
@given(st.sampled_from(list(LISTS)), st.integers(2, 4), st.booleans(), st.integers(0, 9999), st.data())
def test_items_come_and_go_in_any_layout(form, size, trailing_comma, seed, data):
    items = [LISTS[form].format(number) for number in range(size)]
    before = scattered(form.replace("@", ", ".join(items) + "," * trailing_comma) + "\n", seed)
    index, new = data.draw(st.integers(0, size - 1)), LISTS[form].format(9)
    edit, wanted = data.draw(
        st.sampled_from(
            [
                (Delete(items[index]), items[:index] + items[index + 1 :]),
                (Insert(new, "before", items[index]), [*items[:index], new, *items[index:]]),
                (Insert(new, "after", items[index]), [*items[: index + 1], new, *items[index + 1 :]]),
                (Replace(", ".join(items[:2]), new + ","), [new, *items[2:]]),
            ]
        )
    )
    assume(not (isinstance(edit, Replace) and form == "x = (@)" and size == 2))

    after = applied(edit, before)

    assert ast.dump(ast.parse(after)) == ast.dump(ast.parse(form.replace("@", ", ".join(wanted) + ",")))
    lost = comments(before) - comments(after)
    assert not comments(after) - comments(before)
    assert not lost or (isinstance(edit, Delete) and " " in items[index])


@st.composite
def modules(draw):
    """A module with one `old()` statement, in some layout."""
    unit = draw(st.sampled_from(["    ", "  ", "\t"]))
    numbers = iter(range(999))

    def comment():
        return draw(st.sampled_from(["", "", f"  # c{next(numbers)}"]))

    def simple(holds):
        others = st.lists(st.sampled_from(["a = 1", "s = '''\n  t'''", "b(\n1)"]), max_size=1)
        line = "; ".join([*draw(others), "old()" if holds else "c", *draw(others)])
        return line + draw(st.sampled_from(["", "", ";"])) + comment()

    def block(depth, holds):
        size = draw(st.integers(1, 3))
        chosen, lines = draw(st.integers(0, size - 1)), []
        for index in range(size):
            lines += draw(st.sampled_from([[], [], [""], [f"{unit * depth}# c{next(numbers)}"]]))
            if depth > 1 or draw(st.booleans()):
                lines.append(unit * depth + simple(holds and index == chosen))
                continue
            headers = draw(
                st.sampled_from([["def f():"], ["if a:", "elif b:", "else:"], ["try:", "finally:"]])
            )
            holder = draw(st.sampled_from(headers))
            for header in headers:
                here = holds and index == chosen and header == holder
                if draw(st.booleans()):
                    lines.append(f"{unit * depth}{header} {simple(here)}")
                else:
                    lines += [unit * depth + header + comment(), *block(depth + 1, here)]
        return lines

    text = "\n".join(block(0, True)) + draw(st.sampled_from(["\n", ""]))
    return text.replace("\n", draw(st.sampled_from(["\n", "\r\n", "\r"])))


GUARD = "if z:\n    y = '''\n u'''"
STATEMENT_EDITS = [
    (Delete("old()"), ""),
    (Replace("old()", "import new"), "import new"),
    (Replace("old()", "try:\n    old()\nfinally:\n    z"), "try:\n    old()\nfinally:\n    z"),
    (Replace("old()", "y = 1\nold()\nz"), "y = 1\nold()\nz"),
    (Insert(GUARD, "before", "old()"), f"{GUARD}\nold()"),
    (Insert(GUARD, "after", "old()"), f"old()\n{GUARD}"),
]


@settings(max_examples=300)
@given(modules(), st.sampled_from(STATEMENT_EDITS))
def test_statements_come_and_go_in_any_layout(before, edit_and_code):
    edit, code = edit_and_code
    wanted = ast.parse(before)
    for node in list(ast.walk(wanted)):
        for block in (getattr(node, name, []) for name in ("body", "orelse", "finalbody")):
            for index in [index for index, each in enumerate(block) if ast.unparse(each) == "old()"]:
                block[index : index + 1] = ast.parse(code).body
                block += [ast.Pass()] * (not block and node is not wanted)

    after = applied(edit, before)

    assert ast.dump(ast.parse(after)) == ast.dump(wanted)
    assert comments(after) == comments(before)
    kept = iter(after.splitlines(keepends=True))
    for line in before.splitlines(keepends=True)[:-1]:
        is_apart = "old()" not in line and not any(mark in line for mark in ("'''", "b(", "1)"))
        assert not is_apart or line in kept or line.rstrip("\r\n") == after.splitlines()[-1]


# fmt: off
TOKENS = [
    "$X", "$$$A", "$_", "$", "a", "b", "1", "'s'", "f'{", "}'", '"', "(", ")", "[", "]", "{", "}", ",",
    ":", "=", ".", "*", "**", "@", " ", "\n", "\n    ", ";", "#", "\\", "if ", "elif ", "else", "def ",
    "class ", "lambda ", "for ", " in ", " as ", " and ", "import ", "from ", "with ", "try", "except ",
    "match ", "case ", "type ", "é",
]
# fmt: on
SAMPLE = (
    b"import a\n@a\ndef b(a, b=1):\n    if a and b: a(1, b='s')\n    else:\n        b = {a: [1]}, f'{a.b}'\n"
)
soup = st.lists(st.sampled_from(TOKENS), min_size=1, max_size=6).map("".join)


@settings(max_examples=400)
@given(soup, soup)
def test_any_text_is_a_pattern_or_a_clear_error(first, second):
    for edit in (Delete(first), Replace(first, second), Replace("a", second), Insert(second, "after", first)):
        try:
            validate(edit)
        except EditError:
            continue
        result = apply_edit(edit, SAMPLE, "m.py")
        assert result.outcome.ok or result.finding.message
