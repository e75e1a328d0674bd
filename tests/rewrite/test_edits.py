"""Each rule of the pattern language, in awkward layouts. Results are compared byte for byte."""

import pytest

from tests.rewrite.engine import run


def replace(pattern, code, **keys):
    return {"replace": pattern, "with": code} | _keys(keys)


def delete(pattern, **keys):
    return {"delete": pattern} | _keys(keys)


def insert(code, **keys):
    return {"insert": code} | _keys(keys)


def _keys(keys):
    return {"in" if key == "scope" else key: value for key, value in keys.items()}


CPU = replace("$X.numpy()", "$X.cpu().numpy()")
APPEND = replace("f($$$A)", "f($$$A, k=1)")
UNKEY = replace("f($$$A, k=$V)", "f($$$A)")
WRAP = replace("import a", "try:\n    import a\nexcept ImportError:\n    a = None")

# fmt: off
MATCHING = [
    (replace('f("a", b=1, c=2)', "0"), "x = f(  # one\n  ('a'), c=2, b=(1),\n)\n", "x = 0  # one\n"),
    (replace("$X + $X", "2 * $X"), "a + b; a.c + (a . c)\n", "a + b; 2 * a.c\n"),
    (replace("f($_, $_)", "f()"), "f(a, b)\n", "f()\n"),
    (replace("f($X)", "f($X, 1)"), "f(*a)\nf(k=1)\nf(a)\n", "f(*a)\nf(k=1)\nf(a, 1)\n"),
    (replace("a := $X", "a := -$X"), "if a := 1: pass\n", "if a := -1: pass\n"),
    (replace("$A + $B", "$A - $B"), "(\n  a  # one\n  + b\n)\n", "(\n  a  # one\n  - b\n)\n"),
    (replace("$A<$B", "$A not in $B"), "(a)<b\n", "(a)not in b\n"),
    (replace("f(a=$A, b=$B)", "abs(b=$B, a=$A)"), "f(a=1, b=2)\n", "abs(b=2, a=1)\n"),
    (replace("lambda $$$A: $B", "$B"), "x = lambda a, b=1: 2\n", "x = 2\n"),
    (replace("()", "[]"), "a = ()\n", "a = []\n"),
    (replace("1", "2"), "x = True, 1.0, 1\n", "x = True, 1.0, 2\n"),
    (replace('"ab"', '"c"'), "x = 'a' 'b', b'ab'\n", "x = \"c\", b'ab'\n"),
    (replace("$X.$M()", "$X.$M(1)"), "a.b()\n", "a.b(1)\n"),
    (replace("f($K=$K)", "f($K)"), "f(a=b), f(a=a)\n", "f(a=b), f(a)\n"),
    (replace("lock", "abs"), "self.lock = f(lock=lock)\n", "self.lock = f(lock=abs)\n"),
    (replace("[$$$A, x, $$$B, x]", "[$$$B, $$$A]"), "[1, x, 2, x, 3, x]\n", "[2, x, 3, 1]\n"),
    (replace("[$$$A, 0, $$$A]", "[$$$A]"), "[1, 0, 2, 0, 1, 0, 2]\n", "[1, 0, 2]\n"),
    (replace('{$$$A, "k": $V}', '{"j": $V, $$$A}'), "{**a, 'k': 1}\n", "{\"j\": 1, **a}\n"),
    (replace("f({$$$A})", "{$$$A}", count=2), "f({1: 2}), f({3})\n", "{1: 2}, {3}\n"),
    (replace("f(k=1, $$$A)", "f($$$A)"), "f(a, j=2, k=1)\n", "f(a, j=2)\n"),
    (replace("f(**kw, $$$A)", "f($$$A)"), "f(a, **kw)\n", "f(a)\n"),
    (replace("from a import $$$N", "from z import $$$N"), "from a import (b,\n  c as d)\n",
     "from z import (b,\n  c as d)\n"),
    (replace("from $M import b", "from $M import c"), "from a.z import b\n", "from a.z import c\n"),
    (replace("from .a import b", "from ..a import b"), "from a import b\nfrom .a import b\n",
     "from a import b\nfrom ..a import b\n"),
    (replace("a()\n$$$B\nc()", "with a():\n    $$$B"), "a()\nx = 1  # x\n\n# y\ny = 2\nc()\n",
     "with a():\n    x = 1  # x\n\n    # y\n    y = 2\n"),
    (replace("with a:\n    $$$B", "$$$B"), "with a:\n    x = '''\n    s'''\n    if x:\n        y\nz\n",
     "x = '''\n    s'''\nif x:\n    y\nz\n"),
    (replace("if a:\n    $$$B", "$$$B"), "if a:\n    x\nelse:\n    y\nif a:\n    z\n",
     "if a:\n    x\nelse:\n    y\nz\n"),
    (replace("def f($$$A):\n    return g($$$A)", "f = g"), "def f(a, b):\n    return g(a, b)\n", "f = g\n"),
    (replace("x[$I]", "x[$I].t"), "x[1:, ::2]\n", "x[1:, ::2].t\n"),
    (replace("file", "abs"), "x = \ufb01le\n", "x = abs\n"),
    (replace("k=1", "k=2", count=3), "k = 1\ndef f(k=1): g(k=1)\n", "k = 2\ndef f(k=2): g(k=2)\n"),
    (replace("k=1", "k += 1"), "k = 0\nk = 1\ng(k=1)\n", "k = 0\nk += 1\ng(k=1)\n"),
    (replace("a=1, b=2", "a=3, b=4"), "f(b=2, c=0, a=1)\n", "f(b=4, c=0, a=3)\n"),
    (replace('"a"', '"a", "b"'), "x = ['a', 'c']\n", "x = ['a', \"b\", 'c']\n"),
    (replace("b", "c", count=2), "from a import b\nb()\n", "from a import c\nc()\n"),
    (replace("b", "c as b"), "from a import b, d\nb()\n", "from a import c as b, d\nb()\n"),
    (replace('"k": $V', '"j": $V'), "{'k' : (1)}\n", "{\"j\" : (1)}\n"),
    (replace("@d", "@d()"), "@d\n@d.e\nclass A: d\n", "@d()\n@d.e\nclass A: d\n"),
    (replace("@d", "@d\n@abs"), "@d  # c\ndef f(): pass\n", "@d  # c\n@abs\ndef f(): pass\n"),
]

HEADERS = [
    (replace("if a:", "if not a:"), "if a: b\nelif a: c\n", "if not a: b\nelif a: c\n"),
    (replace("if a:", "while a:"), "if (a):  # c\n    b\n", "while (a):  # c\n    b\n"),
    (replace("if a:", "for _ in a:"), "if a:  # c\n    # d\n    b\n", "for _ in a:  # c\n    # d\n    b\n"),
    (replace("except E:", "except (E, OSError) as e:"), "try: a\nexcept E : b\n",
     "try: a\nexcept (E, OSError) as e: b\n"),
    (replace("except $E as e:", "except ($E, OSError) as e:"), "try: a\nexcept E  as e: b\n",
     "try: a\nexcept (E, OSError)  as e: b\n"),
    (replace("except:", "except OSError:"), "try:\n    a\nexcept:  # c\n    b\n",
     "try:\n    a\nexcept OSError:  # c\n    b\n"),
    (replace("with a as b:", "with a as b, a:"), "with a as b:\n    c\n", "with a as b, a:\n    c\n"),
    (replace("with a as b:", "with a as b, a:"), "with (\n    a as b,\n):\n    c\n",
     "with (\n    a as b,\n    a,\n):\n    c\n"),
    (replace("def f($$$A):", "def f($$$A, k=1):"), "@d\ndef f(a, /, b=2, *c, **kw): pass\n",
     "@d\ndef f(a, /, b=2, *c, k=1, **kw): pass\n"),
    (replace("def f(a=1, $$$A):", "def f($$$A):"), "def f(a=1, b=2): pass\n", "def f(b=2): pass\n"),
    (replace("def f($$$A):", "async def f($$$A):"), "def f( a ): pass\n", "async def f( a ): pass\n"),
    (replace("def f($$$A):", "def f($$$A) -> int:"), "def f(\n    a,  # c\n): pass\n",
     "def f(\n    a,  # c\n) -> int: pass\n"),
    (replace("def f():", "@abs\ndef f():"), "class A:\n  def f(): pass\n",
     "class A:\n  @abs\n  def f(): pass\n"),
    (replace("class A:", "class A(int):"), "class A: pass\n", "class A(int): pass\n"),
    (replace("class A(B):", "class A:"), "class A(B): pass\n", "class A: pass\n"),
    (replace("else:", "elif a:"), "if a:\n    b\nelse:\n    c\n", "if a:\n    b\nelif a:\n    c\n"),
    (replace("case 1:", "case 1 | 2:"), "match a:\n    case 1:\n        b\n",
     "match a:\n    case 1 | 2:\n        b\n"),
    (replace("case [$X]:", "case [$X, None]:"), "match a:\n  case [1]: b\n",
     "match a:\n  case [1, None]: b\n"),
    (replace("match a:", "match a.b:"), "match a:\n    case 1: b\n", "match a.b:\n    case 1: b\n"),
    (replace("if $C:", "if $C and a:"), "if a or b: c\n", "if (a or b) and a: c\n"),
    (replace("if $C:", "if $C and a:"), "if b and c: a\n", "if b and c and a: a\n"),
]

CHAINS = [
    (replace("b and c", "abs"), "a and b and c and d\n", "a and abs and d\n"),
    (replace("b and c", "abs"), "(a and b) and c\n", "a and abs\n"),
    (replace("b and c", "abs"), "a and (b and c) and d\n", "a and (abs) and d\n"),
    (replace("b and c", "b or c"), "a and b and c\n", "a and (b or c)\n"),
    (replace("b and c", "b or c"), "x = b and c\n", "x = b or c\n"),
    (replace("$A or b", "abs($A)"), "x or y or b\n", "x or abs(y)\n"),
    (replace("f($A and c)", "f($A)"), "f(a and b and c)\n", "f(a and b)\n"),
    (replace("b", "b and a"), "if (a\n    and b\n    and c): pass\n",
     "if (a\n    and b\n    and a\n    and c): pass\n"),
    (delete("b"), "if a or b or c: pass\n", "if a or c: pass\n"),
    (delete("a"), "if a or b: pass\n", "if b: pass\n"),
    (delete("b or c"), "if a or b or c: pass\n", "if a: pass\n"),
    (delete("b"), "if (\n    a  # one\n    or b\n    or c\n): pass\n",
     "if (\n    a  # one\n    or c\n): pass\n"),
]

PARENTHESES = [
    (CPU, "(a + b).numpy()\n", "(a + b).cpu().numpy()\n"),
    (CPU, "(a).numpy()\n", "(a).cpu().numpy()\n"),
    (CPU, "(\n    a  # one\n    + b  # two\n).numpy()\n",
     "(\n    a  # one\n    + b  # two\n).cpu().numpy()\n"),
    (CPU, "x = (a  # one\n     .numpy())\n", "x = (a.cpu()  # one\n     .numpy())\n"),
    (CPU, "x = a \\\n    .numpy()\n", "x = a.cpu() \\\n    .numpy()\n"),
    (replace("$X.numpy()", "abs($X)"), "(a + b).numpy()\n", "abs(a + b)\n"),
    (replace("$A + $B", "max($A, $B)"), "(a + b) * 2\n", "max(a, b) * 2\n"),
    (replace("$A + $B", "max($A, $B)"), "x = (a + b)\n", "x = (max(a, b))\n"),
    (replace("f($X)", "$X"), "x = f(a +\n      b)\n", "x = (a +\n      b)\n"),
    (replace("f($X)", "$X"), "x = [f(a +\n      b)]\n", "x = [a +\n      b]\n"),
    (replace("f($X)", "$X"), "x = f('a'\n      'b')\n", "x = ('a'\n      'b')\n"),
    (replace("f($X)", "$X.real"), "f(1)\n", "(1).real\n"),
    (replace("f($X)", "$X ** $X"), "f(-a)\n", "(-a) ** -a\n"),
    (replace("f($X)", "$X"), "a = f(x for x in y)\n", "a = (x for x in y)\n"),
    (replace("f($X)", "list($X)"), "f(x for x in y)\n", "list(x for x in y)\n"),
    (replace("f($X)", "$X", count=2), "a = f(b := 1)\nif f(c := 1): pass\n",
     "a = (b := 1)\nif c := 1: pass\n"),
    (replace("$A or $B", "max($A, $B)"), "x = not(a or b)\n", "x = not max(a, b)\n"),
    (replace('"a"', "abs"), 'x = 1 if"a"in b else 2\n', "x = 1 if abs in b else 2\n"),
    (replace("x = $V", "x = [*$V]"), "x = a or b\n", "x = [*(a or b)]\n"),
    (replace("x = $V", "print(*$V)"), "x = a or b\n", "print(*a or b)\n"),
    (replace("x = 1", "x = (\n    1\n    + 2\n)"), "if a:\n    x = 1\n",
     "if a:\n    x = (\n        1\n        + 2\n    )\n"),
    (replace("f()", "(\n    1\n    + 2\n)"), "if a:\n    x = f()\n",
     "if a:\n    x = (\n        1\n        + 2\n    )\n"),
]

LISTS = [
    (APPEND, "f(a,)\n", "f(a, k=1,)\n"),
    (APPEND, "f(x for x in y)\n", "f((x for x in y), k=1)\n"),
    (APPEND, "f(\n    a,\n    b  # two\n)\n", "f(\n    a,\n    b,  # two\n    k=1\n)\n"),
    (APPEND, "f(\n    a, b  # two\n)\n", "f(\n    a, b, k=1  # two\n)\n"),
    (APPEND, "f(a,\n  b)\n", "f(a,\n  b,\n  k=1)\n"),
    (APPEND, "f(  # none\n)\n", "f(  # none\n    k=1,\n)\n"),
    (APPEND, "f([\n    1,\n])\n", "f([\n    1,\n], k=1)\n"),
    (APPEND, "f(a, **kw)\n", "f(a, **kw, k=1)\n"),
    (APPEND, "f(\r\n\ta,\r\n)\r\n", "f(\r\n\ta,\r\n\tk=1,\r\n)\r\n"),
    (replace("f($$$A)", "f($$$A, 0)"), "f(a, k=1)\n", "f(a, 0, k=1)\n"),
    (replace("f($$$A)", "f(0, $$$A)"), "f(\n    a,  # one\n)\n", "f(\n    0,\n    a,  # one\n)\n"),
    (replace("f($$$A)", "abs(f($$$A, k=1))"), "f(\n    a,  # one\n)\n",
     "abs(f(\n    a,  # one\n    k=1,\n))\n"),
    (replace("f($$$A)", "abs($$$A)"), "f(\n    a,  # one\n    b )\n", "abs(\n    a,  # one\n    b )\n"),
    (replace("f($$$A, k=$V)", "f($$$A, j=$V)"), "f(a, k=1, m=2)\n", "f(a, j=1, m=2)\n"),
    (replace("f($$$A, k=1)", "f($$$A, k=2)"), "f(k = 1, m=2)\n", "f(k = 2, m=2)\n"),
    (replace("f($A, $B)", "abs($B, $A)"), "f(a,  (b))\n", "abs(b,  (a))\n"),
    (UNKEY, "f(k=1)\n", "f()\n"),
    (UNKEY, "f(\n    a,  # one\n    k=1,  # two\n    m=2,\n)\n",
     "f(\n    a,  # one\n    # two\n    m=2,\n)\n"),
    (UNKEY, "f(\n    a,\n    k=1,\n)\n", "f(\n    a,\n)\n"),
    (UNKEY, "f(a,\n  k=1)\n", "f(a)\n"),
    (UNKEY, "f(a,  # one\n  k=1)\n", "f(a,  # one\n  )\n"),
    (UNKEY, "f(a, k=1,\n  m=2)\n", "f(a,\n  m=2)\n"),
    (UNKEY, "f(k=1,\n  m=2)\n", "f(m=2)\n"),
    (delete("b"), "x = (a, b)\n", "x = (a,)\n"),
    (delete("a"), "x = a, b\n", "x = b,\n"),
    (delete("a"), "x = a,\n", "x = ()\n"),
    (delete("b"), "from a import b\nc\n", "c\n"),
    (delete("b"), "from a import (\n    b,\n    c,\n)\n", "from a import (\n    c,\n)\n"),
    (delete("c"), "from a import b, \\\n    c\n", "from a import b\n"),
    (delete("a.b"), "import a.b, c\n", "import c\n"),
    (delete("k=1"), "def f(a, *, k=1): pass\n", "def f(a): pass\n"),
    (delete("k"), "lambda k: 0\n", "lambda: 0\n"),
    (delete("a as c"), "with a as c, b: pass\n", "with b: pass\n"),
    (insert("abs()", after="a()"), "with a(): a()\n", "with a():\n    a()\n    abs()\n"),
    (replace("a in ($$$A)", "a in ($$$A, 2)"), "a in (1,)\n", "a in (1, 2,)\n"),
    (replace("f($$$A)", "abs(($$$A))", count=3), "f(), f(1), f(1, 2)\n", "abs(()), abs((1,)), abs((1, 2))\n"),
    (delete('"a": $_'), "{'a': 1, 'b': 2}\n", "{'b': 2}\n"),
    (insert("1", after="a"), "x = a,\n", "x = a, 1,\n"),
    (insert("c", after="b"), "from a import b\n", "from a import b, c\n"),
    (insert("k=1", after="a"), "f(a, b)\n", "f(a, b, k=1)\n"),
    (insert("k: int = 1", after="a"), "def f(a, *b): pass\n", "def f(a, k: int = 1, *b): pass\n"),
    (insert("0", before="2"), "[\n  1,\n  # two\n  2,\n]\n", "[\n  1,\n  0,\n  # two\n  2,\n]\n"),
    (insert("3,\n4,", after="2"), "[\n  2,  # two\n]\n", "[\n  2,  # two\n  3,\n  4,\n]\n"),
    (insert("3,  # three", after="2"), "[\n  2,\n]\n", "[\n  2,\n  3,  # three\n]\n"),
    (insert("1: [\n    2,\n]", at="end", scope="D"), "D = {\n  0: 0,\n}\n",
     "D = {\n  0: 0,\n  1: [\n      2,\n  ],\n}\n"),
    (insert("2", at="start", scope="A.S"), "class A:\n  S = frozenset({1})\n",
     "class A:\n  S = frozenset({2, 1})\n"),
    (insert("k=1", at="end", inside="f($$$_)"), "g(f())\n", "g(f(k=1))\n"),
]

STATEMENTS = [
    (WRAP, "if b:\n  import a  # noqa\n",
     "if b:\n  try:\n    import a  # noqa\n  except ImportError:\n    a = None\n"),
    (WRAP, "b; import a; c\n", "b\ntry:\n    import a\nexcept ImportError:\n    a = None\nc\n"),
    (WRAP, "if b: import a\r",
     "if b:\r    try:\r        import a\r    except ImportError:\r        a = None\r"),
    (replace("a = 1\nb = 2", "a, b = 1, 2"), "a = 1  # one\n# two\nb = 2  # three\n",
     "# one\n# two\na, b = 1, 2  # three\n"),
    (replace("a = 1", "# why\na = 2  # new"), "b\na = 1\n", "b\n# why\na = 2  # new\n"),
    (replace("f()", "abs()  # new"), "x = f()\n", "x = abs()  # new\n"),
    (replace("a = 1", "a = 1\nb = 2"), "a  =  1  # one\nc\n", "a  =  1  # one\nb = 2\nc\n"),
    (replace("return $X", "r = $X\nreturn r"), "def f(): return 1  # c\n",
     "def f():\n    r = 1\n    return r  # c\n"),
    (replace("f($X)", "assert $X"), "g(f(1))\nf(2)\n", "g(f(1))\nassert 2\n"),
    (delete("a()"), "b\n# above\na()  # beside\nc\n", "b\n# above\n# beside\nc\n"),
    (replace("f($X)", "$X", count=2), "f(a)  # one\n\nf(b)  # two\n", "a  # one\n\nb  # two\n"),
    (replace("x = $X", "print($X)\npass", count=2), "x = 1  # one\n# two\nx = 2\n",
     "print(1)\npass  # one\n# two\nprint(2)\npass\n"),
    (delete("a()"), "a()\nb\n", "b\n"),
    (delete("a()"), "b\na()", "b"),
    (delete("a()"), "a()\n", ""),
    (delete("a()", count=3), "a(); b; a(); c; a()  # d\n", "b; c  # d\n"),
    (delete("a()"), "if b: a()  # c\n", "if b: pass  # c\n"),
    (delete("a()\nb()"), "while c:\n\ta()\n\tb()\n", "while c:\n\tpass\n"),
    (delete("if a:"), "if a:\n    b\nelse:\n    # why\n    c  # d\n    e\nf\n", "# why\nc  # d\ne\nf\n"),
    (delete("if a:"), "def f():\n    if a:\n        b  # c\n", "def f():\n    pass\n"),
    (delete("if a:"), "if a:\n    b\n# next\nelif c:\n    d\n", "# next\nif c:\n    d\n"),
    (delete("elif c:"), "if a:\n    b\nelif c:\n    d\nelse:\n    e\n", "if a:\n    b\nelse:\n    e\n"),
    (delete("else:"), "for a in b:\n    c\nelse:\n    d\n\ne\n", "for a in b:\n    c\n\ne\n"),
    (delete("except A:"), "try: a\nexcept A: b\nfinally: c\n", "try: a\nfinally: c\n"),
    (delete("case 1:"), "match a:\n  case 1: b\n  case 2: c\n", "match a:\n  case 2: c\n"),
    (delete("@d"), "class A:\n    @d\n    def f(): pass\n", "class A:\n    def f(): pass\n"),
    (insert("b = 1", after="a()"), "a(); c\n", "a()\nb = 1\nc\n"),
    (insert("b = 1", before="a()"), "c\n\n# about a\na()\n", "c\n\nb = 1\n# about a\na()\n"),
    (insert("b = 1", after="elif a:"), "if c: d\nelif a: e\nelse:\n    f\n    # g\n",
     "if c: d\nelif a: e\nelse:\n    f\n    # g\nb = 1\n"),
    (insert("b = 1", before="def f():"), "a\n@d\ndef f(): pass\n", "a\nb = 1\n@d\ndef f(): pass\n"),
    (insert("print($X)", after="f($X)", count=2), "f(1)\nf(2)\n", "f(1)\nprint(1)\nf(2)\nprint(2)\n"),
    (insert("@abs", after="@d"), "@d\ndef f(): pass\n", "@d\n@abs\ndef f(): pass\n"),
    (insert("@abs", before="def f():"), "a\ndef f(): pass\n", "a\n@abs\ndef f(): pass\n"),
    (insert("except OSError:\n    pass", before="except E:"), "try:\n\ta\nexcept E:\n\tb\n",
     "try:\n\ta\nexcept OSError:\n\tpass\nexcept E:\n\tb\n"),
    (insert("def g(s):\n    pass", at="end", scope="A"), "class A:\n  x = 1\n\n  def f(s): pass\n\nb\n",
     "class A:\n  x = 1\n\n  def f(s): pass\n\n  def g(s):\n    pass\n\nb\n"),
    (insert("b = 1", at="start"), "#!/bin/python\na\n", "#!/bin/python\nb = 1\na\n"),
    (insert("b = 1", at="start"), "# Licence.\n\n# about a\na\n", "# Licence.\n\nb = 1\n# about a\na\n"),
    (insert("b = 1", at="start"), "", "b = 1\n"),
    (insert("b = 1", at="end"), "# only", "# only\nb = 1\n"),
    (insert("b = 1", at="start", inside="else:"), "if a: c\nelse: d\n", "if a: c\nelse:\n    b = 1\n    d\n"),
    (insert("b = 1", at="end", scope="f"), "\fdef f():\n\f    a\n\f\nc\n",
     "\fdef f():\n\f    a\n    b = 1\n\f\nc\n"),
    ({"import": "import b"}, "'Doc.'\nimport a  # c\n\nx = 1\nimport z\n",
     "'Doc.'\nimport a  # c\nimport b\n\nx = 1\nimport z\n"),
    ({"import": "from __future__ import annotations"}, "'Doc.'\nimport a\n",
     "'Doc.'\nfrom __future__ import annotations\nimport a\n"),
    ({"import": "import b"}, "def f():\n    import b\n", "import b\n\n\ndef f():\n    import b\n"),
]

SCOPES = [
    (CPU | {"in": "f", "count": 2},
     "if a:\n  def f(): b.numpy()\nelse:\n  @d(c.numpy())\n  def f(): 0\ne.numpy()\n",
     "if a:\n  def f(): b.cpu().numpy()\nelse:\n  @d(c.cpu().numpy())\n  def f(): 0\ne.numpy()\n"),
    (CPU | {"in": "f.g"}, "def f():\n  a.numpy()\n  def g(): b.numpy()\n",
     "def f():\n  a.numpy()\n  def g(): b.cpu().numpy()\n"),
    (replace("1", "2", scope="C.N"), "N = 1\nclass C:\n  N: int = 1\n", "N = 1\nclass C:\n  N: int = 2\n"),
    (replace("N = 1", "N = 1\nM = 2", scope="N"), "N = 1\n", "N = 1\nM = 2\n"),
    (replace("f($X)", "abs(f($X))", inside="f($_)"), "f(1)\n", "abs(f(1))\n"),
    (replace("1", "2", inside="@d($_)"), "@d(1)\ndef f(): 1\n", "@d(2)\ndef f(): 1\n"),
    (replace("1", "2", inside="if a:"), "if a: 1\nelse: 1\n", "if a: 2\nelse: 1\n"),
    (replace("1", "2", inside="f($$$_)"), "f(f(1)), 1\n", "f(f(2)), 1\n"),
    (replace("def f():", "def f(a):", scope="f"), "def f(): pass\n", "def f(a): pass\n"),
]

STRINGS = [
    (CPU, "f'{a.numpy()!r:>{w}} a.numpy() {{a.numpy()}}'\n",
     "f'{a.cpu().numpy()!r:>{w}} a.numpy() {{a.numpy()}}'\n"),
    (CPU, "('é'\n f'''\n{b}é\n {w:{a.numpy()}}''')\n", "('é'\n f'''\n{b}é\n {w:{a.cpu().numpy()}}''')\n"),
    (CPU, "f\"{f'{a.numpy()}'}\"\n", "f\"{f'{a.cpu().numpy()}'}\"\n"),
    (replace("f($X)", "{$X}"), "f'{f(a)}'\n", "f'{ {a} }'\n"),
    (replace("f($X)", "lambda: $X"), "f'{f(a)}'\n", "f'{(lambda: a)}'\n"),
    (replace("f($X)", 'f"<{$X}>"'), 'f(a["k"])\n', "f\"<{a['k']}>\"\n"),
    (replace('f"a{$X}"', "$X"), "x = f'a{b}', f'c{d}'\n", "x = b, f'c{d}'\n"),
    (replace("f($X)", 'f($X, "k")'), 'f"{f(a)}"\n', "f\"{f(a, 'k')}\"\n"),
    (replace('"k" in s', 's and "k" in s'), "if 'k'  in s: pass\n", "if s and 'k'  in s: pass\n"),
]

COMMENTS = [
    (delete("if a:"), "if a:  # a\n  p()  # p\n# or\nelse:  # e\n  q()  # q\n  # end\nr()\n",
     "# or\n# e\nq()  # q\n# end\nr()\n"),
    (delete("if a:"), "if a: p()\nelse:\n  if b:\n    q()\n    # end\n  r()\n",
     "if b:\n  q()\n  # end\nr()\n"),
    (delete("a"), "x = (a  # one\n  or b)\n", "x = (b)  # one\n"),
    (replace("if a:", "if a.b:  # why"), "if a:\n    p()\n", "if a.b:  # why\n    p()\n"),
    (replace("if a:", "if a.b:  # why"), "if a:  # old\n\tp()\n", "# why\nif a.b:  # old\n\tp()\n"),
    (replace("if a:", "if a.b:  # why"), "if a: p()\n", "# why\nif a.b: p()\n"),
    (replace("elif a:", "# one\nelif a.b:  # two"), "if z: p()\nelif a:\n    q()\n",
     "if z: p()\n# one\nelif a.b:  # two\n    q()\n"),
    (replace("match a:", "match a.b:  # why"), "match a:\n    case 1: p()\n",
     "match a.b:  # why\n    case 1: p()\n"),
    (replace("if a:\n    $$$B", "if a:\n    # why\n    a.b()\n    $$$B"), "if a:  # old\n  p()\n  # end\n",
     "if a:  # old\n  # why\n  a.b()\n  p()\n  # end\n"),
    (replace("p()", "p.q()  # why"), "a; p(); b\n", "# why\na; p.q(); b\n"),
]

LAYOUTS = [
    (replace("except A:", "except OSError:"), "try: p()\nexcept A :  q()\n",
     "try: p()\nexcept OSError :  q()\n"),
    (replace("k=1", "j=2"), "k = 1\n", "j = 2\n"),
    (replace("[1, 2]", "[3, 4]"), "x = [\n  1,\n  2,\n]\n", "x = [\n  3,\n  4,\n]\n"),
    (insert("1: 2", at="end", scope="x"), "x = {\n}\n", "x = {\n    1: 2,\n}\n"),
    (insert("1", at="end", scope="x"), "x = (\n    # 0,\n)\n", "x = (\n    # 0,\n    1,\n)\n"),
    (insert("y = 2", after="x = 1"), "if a: \\\n  x = 1\n", "if a:\n  x = 1\n  y = 2\n"),
    (insert("y = 2", after="x = 1"), "a\r\nx = 1\nb\r\n", "a\r\nx = 1\ny = 2\nb\r\n"),
    (insert("2", after="1"), "a\nx = [\r\n  1,\r\n]\n", "a\nx = [\r\n  1,\r\n  2,\r\n]\n"),
    (delete("x = 1"), "if a:\r\n  x = 1\n  b\n", "if a:\r\n  b\n"),
]

CASES = [
    (insert("case 0:\n    pass", before="case 1:"), "match a:\n\tcase 1: p()\n",
     "match a:\n\tcase 0:\n\t\tpass\n\tcase 1: p()\n"),
    (insert("case _: pass", at="end", inside="match a:"), "match a:\n  case 1: p()\n",
     "match a:\n  case 1: p()\n  case _: pass\n"),
    (insert("print()", after="case 1:"), "match a:\n  case 1: p()\n", "match a:\n  case 1: p()\nprint()\n"),
    (replace("case 1: p()", "case 2: p()"), "match a:\n  case 1: p()\n", "match a:\n  case 2: p()\n"),
]

NEWER = [
    (CPU, 'match a:\n  case 1: f"{d["k"].numpy()}"\n', 'match a:\n  case 1: f"{d["k"].cpu().numpy()}"\n'),
    (CPU, "x = [*a.numpy() for a in b]\n", "x = [*a.cpu().numpy() for a in b]\n"),
    (replace("a.b", "a | b"), "x = {**a.b for a in b}\n", "x = {**a | b for a in b}\n"),
    (replace("[$X for a in b]", "0"), "[*a for a in b], [a for a in b]\n", "[*a for a in b], 0\n"),
    (replace("b", "c"), "lazy from a import b\n", "lazy from a import c\n"),
    (replace("import a", "import b"), "lazy import a\nimport a\n", "lazy import a\nimport b\n"),
    (CPU, "class A[\n  **P, T: int = str\n](B):\n  x = a.numpy()\n",
     "class A[\n  **P, T: int = str\n](B):\n  x = a.cpu().numpy()\n"),
    (CPU, 'f"{d["k"].numpy()}"\n', 'f"{d["k"].cpu().numpy()}"\n'),
    (CPU, "f'{b = # c\n}{a.numpy()}'\n", "f'{b = # c\n}{a.cpu().numpy()}'\n"),
    (CPU, "t'{a.numpy()}'\n", "t'{a.cpu().numpy()}'\n"),
    (CPU, "try: a\nexcept A, B: b.numpy()\n", "try: a\nexcept A, B: b.cpu().numpy()\n"),
    (replace("type V = int", "type V = str"), "type V  = int\n", "type V  = str\n"),
    (replace("k=1", "k=2"), "def f[T](k=1): pass\n", "def f[T](k=2): pass\n"),
    (insert("print(T)", at="start", scope="f"), "def f[T]():\n  pass\n", "def f[T]():\n  print(T)\n  pass\n"),
]
# fmt: on


@pytest.mark.parametrize(
    ("edit", "before", "after"),
    [
        *(*MATCHING, *HEADERS, *CHAINS, *PARENTHESES, *LISTS, *STATEMENTS, *SCOPES, *STRINGS),
        *(*COMMENTS, *LAYOUTS, *CASES, *NEWER),
    ],
    ids=lambda value: " ".join(map(str, value.values())) if isinstance(value, dict) else "",
)
def test_edit_writes_these_bytes_once(edit, before, after):
    result = run([edit], before.encode())
    assert result.outcome == "applied", result.finding
    assert result.source.decode() == after
    assert run([edit], result.source).outcome in ("present", "drifted")
