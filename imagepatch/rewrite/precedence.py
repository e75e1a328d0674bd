"""Where an expression needs parentheses, by the grammar that Python 3.8 and later share."""

from imagepatch.rewrite.nodes import Node

(_YIELD, _TUPLE, _WALRUS, _LAMBDA, _IF, _OR, _AND, _NOT, _COMPARE, _BIT_OR) = range(10)
(_BIT_XOR, _BIT_AND, _SHIFT, _SUM, _TERM, _UNARY, _POWER, _AWAIT, _ATOM) = range(10, 19)

_KINDS = {
    "Yield": _YIELD,
    "YieldFrom": _YIELD,
    "NamedExpr": _WALRUS,
    "Lambda": _LAMBDA,
    "IfExp": _IF,
    "Compare": _COMPARE,
    "Await": _AWAIT,
}
_OPERATORS: dict[object, int] = {
    "or": _OR,
    "and": _AND,
    ("Not",): _NOT,
    ("BitOr",): _BIT_OR,
    ("BitXor",): _BIT_XOR,
    ("BitAnd",): _BIT_AND,
    ("Pow",): _POWER,
    **{(name,): _SHIFT for name in ("LShift", "RShift")},
    **{(name,): _SUM for name in ("Add", "Sub")},
    **{(name,): _TERM for name in ("Mult", "MatMult", "Div", "FloorDiv", "Mod")},
    **{(name,): _UNARY for name in ("UAdd", "USub", "Invert")},
}
# The loosest expression that each position takes bare. Those not listed take a lambda.
_POSITIONS = {
    "Expr.value": _YIELD,
    "Assign.value": _YIELD,
    "AugAssign.value": _YIELD,
    "AnnAssign.value": _YIELD,
    "Assign.targets": _TUPLE,
    "Return.value": _TUPLE,
    "Yield.value": _TUPLE,
    "Subscript.slice": _TUPLE,
    "Header.target": _TUPLE,
    "Header.iter": _TUPLE,
    "Header.subject": _TUPLE,
    "comprehension.target": _TUPLE,
    "JoinedStr.fields": _TUPLE,
    "Header.test": _WALRUS,
    "Header.guard": _WALRUS,
    "Header.arguments": _WALRUS,
    "Call.arguments": _WALRUS,
    "List.elements": _WALRUS,
    "ListComp.elt": _WALRUS,
    "GeneratorExp.elt": _WALRUS,
    "IfExp.result": _OR,
    "IfExp.test": _OR,
    "comprehension.iter": _OR,
    "comprehension.ifs": _OR,
    "Compare.left": _BIT_OR,
    "Compare.comparators": _BIT_OR,
    "Await.value": _ATOM,
    "Attribute.value": _ATOM,
    "Subscript.value": _ATOM,
    "Call.func": _ATOM,
}


def _level(node: Node) -> int:
    if node.kind == "Tuple" and node.origin.bare and node.slots["elements"]:
        return _TUPLE
    if node.kind in ("BoolOp", "BinOp", "UnaryOp"):
        return _OPERATORS[node.label]
    return _KINDS.get(node.kind, _ATOM)


def are_peers(one: Node, other: Node) -> bool:
    """Whether two nodes of a kind have one operator each, and these bind alike."""
    return (
        one.kind in ("BinOp", "Compare") and len(list(one.children())) == 2 and _level(one) == _level(other)
    )


def _least(parent: Node, slot: str, in_call: bool) -> int:
    if parent.kind == "BinOp" and _level(parent) == _POWER:
        return _AWAIT if slot == "left" else _UNARY
    if parent.kind in ("BoolOp", "BinOp", "UnaryOp"):
        return _level(parent) + (slot == "right")
    if parent.kind in ("Starred", "Unpack"):
        return _LAMBDA if in_call else _BIT_OR
    if parent.kind == "Tuple" and not parent.origin.bare:
        return _WALRUS
    return _POSITIONS.get(f"{parent.kind}.{slot}", _LAMBDA)


def needs_parentheses(parent: Node, slot: str, child: Node, in_call: bool) -> bool:
    """`in_call` says that the parent is one of a call's arguments."""
    if child.kind == "GeneratorExp" and child.origin.bare:
        return not (parent.kind == "Call" and slot == "arguments" and len(parent.slots[slot]) == 1)
    if child.kind == "Constant" and parent.kind == "Attribute":
        return child.origin.text.replace("_", "").isdecimal()
    least = _least(parent, slot, in_call)
    if child.kind == "NamedExpr":
        return least != _WALRUS
    if parent.kind == "JoinedStr" and child.kind in ("Lambda", "IfExp"):  # a colon would end the field
        return child.kind == "Lambda" or needs_parentheses(parent, slot, child.slots["otherwise"][0], False)
    if child.kind == "Tuple" and slot in ("slice", "iter") and child.origin.bare:
        starred = any(item.kind == "Starred" for item in child.slots["elements"])
        return starred or _level(child) < least
    return _level(child) < least
