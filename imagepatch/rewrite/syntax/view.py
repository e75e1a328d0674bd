"""How patterns look at an `ast` node: as a kind, a label, and named lists of children.

The view follows the text where `ast` does not. Arguments and parameters are one list in source order,
a compound statement is a list of decorators and clauses, `and` and `or` chains are flat, and every
identifier is a `Name`. It is worked out on demand and kept on the node.
"""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

Node = ast.AST
Nodes = tuple[Node, ...]
Slots = dict[str, Nodes]

DOLLAR = "_D0LLAR_"
"""What a pattern's `$` is to the parser."""
HOLE = re.compile(rf"({DOLLAR}|{DOLLAR * 3})((?:(?!{DOLLAR})\w)+)")
LINE_SLOTS = frozenset({"body", "parts"})
COMMA_SLOTS = frozenset({"arguments", "elements", "entries", "parameters", "names", "contexts"})
LIST_SLOTS = LINE_SLOTS | COMMA_SLOTS | {"operands"}
"""The slots whose length an edit can change."""

_EXPRESSIONS = {each.__name__ for each in ast.expr.__subclasses__()} - {"Starred"} | {"Hole", "Braces"}
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_SLOT_NAMES = {"elts": "elements", "body": "result", "orelse": "otherwise"}
_KEYWORDS = {
    **{name: name.lower() for name in ("If", "While", "For", "With", "Try", "Match")},
    "AsyncFor": "async for",
    "AsyncWith": "async with",
    "TryStar": "try",
    "match_case": "case",
    "FunctionDef": "def",
    "AsyncFunctionDef": "async def",
    "ClassDef": "class",
}


class View(NamedTuple):
    """`label` is what is not a child: a name, a value, an operator, a keyword."""

    kind: str
    label: object
    slots: Slots


class Part(ast.AST):
    """What a pattern can name but `ast` has no node for, such as a dict entry or a clause."""


def view(node: Any) -> View:
    found: View | None = getattr(node, "view", None)
    return found or set_view(node, _view_of(node))


def set_view(node: Any, seen: View) -> View:
    node.view = seen
    for nodes in seen.slots.values():
        for child in nodes:
            vars(child)["parent"] = node
    return seen


def kind(node: Node) -> str:
    """`Hole` and `Run` are a pattern's `$X` and `$$$X`."""
    return (getattr(node, "view", None) or view(node)).kind


def label(node: Node) -> object:
    return view(node).label


def slots(node: Node) -> Slots:
    return (getattr(node, "view", None) or view(node)).slots


def children(node: Node) -> list[Node]:
    return [child for nodes in slots(node).values() for child in nodes]


def walk(roots: Sequence[Node]) -> Iterator[Node]:
    stack = list(reversed(roots))
    while stack:
        yield (node := stack.pop())
        stack += reversed(children(node))


def lineage(node: Node) -> Iterator[Node]:
    """A node, and those around it up to the module."""
    found: Node | None = node
    while found:
        yield found
        found = getattr(found, "parent", None)


def parent(node: Node) -> Node:
    found: Node = vars(node)["parent"]
    return found


def imagined(seen: View) -> Node:
    """A node that stands in no text. Its children stay those of their own parents."""
    node = Part()
    vars(node)["view"] = seen
    return node


def changed(node: Node, **new: Nodes) -> Node:
    return imagined(view(node)._replace(slots=slots(node) | new))


def is_expression(node: Node) -> bool:
    return kind(node) in _EXPRESSIONS


def defines(node: Node) -> str | None:
    return node.name if isinstance(node, _DEFINITIONS) else None


def clauses(statement: Node) -> list[Node]:
    return [part for part in slots(statement).get("parts", ()) if kind(part) == "Clause"]


def header(clause: Node) -> Node:
    return slots(clause)["head"][0]


def flat_operands(operator: object, operands: Iterable[Node]) -> Nodes:
    flat: list[Node] = []
    for operand in operands:
        joins = view(operand)[:2] == ("BoolOp", operator)
        flat += flat_operands(operator, slots(operand)["operands"]) if joins else [operand]
    return tuple(flat)


def part(name: str, mark: object, first: Any, last: Any = None, /, **held: Nodes) -> Node:
    """A `Part` that lies about where the nodes `first` to `last` do."""
    node: Node = _placed(Part(), first, last or first)
    set_view(node, View(name, mark, held))
    return node


def _placed(node: Any, first: Any, last: Any) -> Any:
    node.lineno, node.col_offset = first.lineno, first.col_offset
    node.end_lineno, node.end_col_offset = last.end_lineno, last.end_col_offset
    return node


def _word(name: str | None, near: Any) -> Nodes:
    return (_placed(ast.Name(name, ast.Load()), near, near),) if name else ()


def _dotted(name: str | None, near: Any) -> Nodes:
    owner, _, last = (name or "").rpartition(".")
    if not owner:
        return _word(last, near)
    return (part("Attribute", None, near, value=_dotted(owner, near), name=_word(last, near)),)


def _is_run(node: Any) -> bool:
    return isinstance(node, ast.Name) and node.id.startswith(DOLLAR * 3)


def _nodes(*trees: Any) -> Nodes:
    return tuple(_unwrapped(tree) for tree in trees if tree is not None)


def _unwrapped(tree: Any) -> Any:
    """What stands in the text, for nodes that only wrap it or that lack a position."""
    match tree:
        case ast.MatchValue(value) | ast.withitem(value, None):
            return value
        case ast.MatchAs(None, name):
            return _word(name or "_", tree)[0]
        case ast.alias("*"):
            return part("Marker", "*", tree)
        case ast.alias(name, None):
            return _dotted(name, tree)[0]
        case ast.withitem(first, last):
            return _placed(tree, first, last)
        case ast.comprehension():
            return _placed(tree, tree.target, [tree.iter, *tree.ifs][-1])
        case ast.match_case():
            return _placed(tree, tree.pattern, tree.body[-1])
    return tree


def _view_of(node: Any) -> View:  # noqa: C901  One case for each kind of node.
    name = type(node).__name__
    match node:
        case ast.Name(text) if hole := HOLE.fullmatch(text):
            return View("Hole" if hole[1] == DOLLAR else "Run", hole[2], {})
        case ast.Name(text):
            return View(name, text, {})
        case ast.Constant(value) | ast.MatchSingleton(value):
            return View("Constant", (type(value).__name__, _with_dollars(value)), {})
        case ast.Expr(value) if _is_run(value):
            return view(value)
        case ast.Attribute(value, word):
            return View(name, None, {"value": (value,), "name": _word(word, node)})
        case ast.BoolOp(operator, values):
            word = type(operator).__name__.lower()
            return View(name, word, {"operands": flat_operands(word, values)})
        case ast.Call():
            return View(name, None, {"func": (node.func,), "arguments": _arguments(node.args, node.keywords)})
        case ast.keyword(None, value):
            return View("Unpack", None, {"value": (value,)})
        case ast.keyword(word, value):
            (key,) = _word(word, node)
            return view(key) if _is_run(key) else View("Keyword", None, {"name": (key,), "value": (value,)})
        case ast.Dict(keys, values):
            return View(name, None, {"entries": tuple(map(_entry, keys, values))})
        case ast.Set(items) if all(map(_is_run, items)):  # `{$$$X}` is a set or a dict
            return View("Braces", None, {"elements": tuple(items)})
        case ast.Lambda(arguments, result):
            return View(name, None, {"parameters": _parameters(arguments), "result": (result,)})
        case ast.alias(dotted, rename):
            return View("Alias", None, {"name": _dotted(dotted, node), "rename": _word(rename, node)})
        case ast.withitem():
            return View("As", None, {"value": (node.context_expr,), "target": _nodes(node.optional_vars)})
        case ast.Import() | ast.ImportFrom():
            mark = getattr(node, "level", 0), bool(getattr(node, "is_lazy", False))
            module = _dotted(getattr(node, "module", None), node)
            return View(name, mark, {"name": module, "names": _nodes(*node.names)})
        case ast.Global(names) | ast.Nonlocal(names):
            return View(name, None, {"names": tuple(_word(each, node)[0] for each in names)})
        case ast.Module(body):
            return View(name, None, {"body": tuple(body)})
        case _ if name in ("JoinedStr", "TemplateStr"):
            shape = name == "TemplateStr", _string_shape(node)
            return View("JoinedStr", shape, {"fields": tuple(_fields(node))})
        case _ if name == "TypeAlias":
            return alias_view(node, node.name.id)
        case _ if name in _KEYWORDS:
            marks = [part("Decorator", None, x, value=(x,)) for x in getattr(node, "decorator_list", ())]
            return View("Compound", None, {"parts": (*marks, *_clauses(node))})
    return _plain_view(node)


def _plain_view(node: Node) -> View:
    marks, held = [], {}
    for name, value in ast.iter_fields(node):
        values = value if isinstance(value, list) else [value]
        if name in ("ctx", "type_comment", "simple"):
            continue
        if values and isinstance(values[0], ast.operator | ast.unaryop | ast.cmpop):
            marks += [type(operator).__name__ for operator in values]
        elif all(each is None or isinstance(each, ast.AST) for each in values):
            held[_SLOT_NAMES.get(name, name)] = _nodes(*values)
        else:
            marks += values
    return View(type(node).__name__, tuple(marks), held)


def alias_view(node: Any, name: str) -> View:
    held = {"name": _word(name, node), "generics": _generics(node), "value": (node.value,)}
    return View("TypeAlias", None, held)


def _generics(node: Any) -> Nodes:
    """Type parameters are compared as text, which is the same on hosts that cannot parse them."""
    text = getattr(node, "generics", "") or ",".join(map(ast.unparse, getattr(node, "type_params", ())))
    text = re.sub(r"\s|,\s*\Z", "", text).replace('"', "'")
    return (part("TypeParameters", text, node),) if text else ()


def _with_dollars(value: Any) -> Any:
    if isinstance(value, bytes):
        return value.replace(DOLLAR.encode(), b"$")
    return value.replace(DOLLAR, "$") if isinstance(value, str) else value


def _arguments(positional: list[ast.expr], keywords: list[ast.keyword]) -> Nodes:
    items: list[ast.expr | ast.keyword] = [*positional, *keywords]
    return tuple(sorted(items, key=lambda item: (item.lineno, item.col_offset)))


def _entry(key: ast.expr | None, value: ast.expr) -> Node:
    if key is None:
        return part("Unpack", None, value, value=(value,))
    return key if _is_run(key) else part("Entry", None, key, value, key=(key,), value=(value,))


def _parameters(tree: ast.arguments) -> Nodes:
    def parameter(argument: ast.arg, default: ast.expr | None, stars: str = "") -> Node:
        name, note, value = _word(argument.arg, argument), _nodes(argument.annotation), _nodes(default)
        if _is_run(name[0]) or not (stars or note or value):
            return name[0]
        return part("Parameter", stars, argument, default, name=name, annotation=note, value=value)

    positional = [*tree.posonlyargs, *tree.args]
    defaults = [*[None] * (len(positional) - len(tree.defaults)), *tree.defaults]
    found = list(map(parameter, positional, defaults))
    if count := len(tree.posonlyargs):
        found.insert(count, part("Marker", "/", found[count - 1]))
    if tree.vararg:
        found.append(parameter(tree.vararg, None, "*"))
    elif tree.kwonlyargs:
        found.append(part("Marker", "*", tree.kwonlyargs[0]))
    found += map(parameter, tree.kwonlyargs, tree.kw_defaults)
    return (*found, parameter(tree.kwarg, None, "**")) if tree.kwarg else tuple(found)


def _fields(string: Any) -> Iterator[Node]:
    for piece in getattr(string, "values", ()):
        if not isinstance(piece, ast.Constant):
            yield piece.value
            yield from _fields(piece.format_spec)


def _string_shape(string: Any) -> tuple[object, ...]:
    """An f-string without its expressions."""
    shape: list[object] = []
    for piece in getattr(string, "values", [string] if string else []):
        if not isinstance(piece, ast.Constant):
            shape.append((piece.conversion, _string_shape(piece.format_spec)))
        elif shape and isinstance(shape[-1], str):
            shape[-1] += _with_dollars(piece.value)
        elif piece.value:
            shape.append(_with_dollars(piece.value))
    return tuple(shape)


def _clauses(statement: Any) -> Iterator[Node]:
    keyword = _KEYWORDS[type(statement).__name__]
    yield _clause(keyword, statement, statement.cases if keyword == "match" else statement.body)
    for handler in getattr(statement, "handlers", ()):
        yield _clause("except*" if isinstance(statement, ast.TryStar) else "except", handler, handler.body)
    last = statement
    while keyword == "if" and last.orelse and isinstance(last.orelse[0], ast.If):
        lines = vars([*lineage(statement)][-1])["source"].lines
        if not lines[last.orelse[0].lineno - 1].lstrip().startswith("elif"):
            break
        last = last.orelse[0]
        yield _clause("elif", last, last.body)
    for word, name in (("else", "orelse"), ("finally", "finalbody")):
        if body := getattr(last, name, None):
            yield _clause(word, None, body)


def _clause(keyword: str, owner: Any, statements: list[Any]) -> Node:
    held: Slots
    if isinstance(owner, _DEFINITIONS):
        held = {"name": _word(owner.name, owner), "generics": _generics(owner)}
        if isinstance(owner, ast.ClassDef):
            held["arguments"] = _arguments(owner.bases, owner.keywords)
        else:
            held |= {"parameters": _parameters(owner.args), "returns": _nodes(owner.returns)}
    elif isinstance(owner, ast.With | ast.AsyncWith):
        held = {"contexts": _nodes(*owner.items)}
    elif isinstance(owner, ast.ExceptHandler):
        held = {"caught": _nodes(owner.type), "name": _word(owner.name, owner)}
    else:
        names = ("test", "target", "iter", "subject", "pattern", "guard")
        held = {name: _nodes(getattr(owner, name)) for name in names if hasattr(owner, name)}
    body = _nodes(*statements)
    head = part("Header", keyword, owner or body[0], **held)
    return part("Clause", None, head, body[-1], head=(head,), body=body)
