- case: the next line changed
  old: &function |
    def f(x, k):
        a = load(x)
        b = a.numpy()
        return g(b, scale=1, name="n")
  fix: &cpu [a.numpy(), a.cpu().numpy()]
  upstream: [load(x), "load(x, k)"]
  verdicts: merged
  result: *cpu
- {case: the same line changed, old: *function, fix: *cpu, upstream: [a.numpy(), "list(a.numpy())"], verdicts: conflict}
- {case: the line is gone, old: *function, fix: *cpu, upstream: [b = a.numpy(), b = a], verdicts: conflict}
- case: the line has a new twin
  old: *function
  fix: *cpu
  upstream: ["    b = a.numpy()\n", "    if k:\n        b = a.numpy()\n        return b\n    b = a.numpy()\n"]
  verdicts: conflict
- case: upstream has it in another layout
  old: *function
  fix: *cpu
  upstream: [a.numpy(), "(\n        a.cpu().numpy()  # host\n    )"]
  verdicts: upstream
- case: upstream put it in a block
  old: *function
  fix: *cpu
  upstream: ["    b = a", "    with k:\n        b = a"]
  verdicts: merged
  result: *cpu
- case: the fix wraps a line that upstream reworked
  old: *function
  fix: ["    b = a", "    with k:\n        b = a"]
  upstream: [a.numpy(), a.numpy(force=True)]
  verdicts: conflict
- case: other arguments of one call
  old: *function
  fix: [scale=1, "scale=2, fast=True"]
  upstream: ['g(b, scale=1, name="n")', "g(\n        b,\n        scale=1,\n        name=k,\n    )"]
  verdicts: merged
  result: ["scale=1,", "scale=2,\n        fast=True,"]
- {case: one argument, old: *function, fix: [scale=1, scale=2], upstream: [scale=1, scale=3], verdicts: conflict}
- {case: an argument that is gone, old: *function, fix: [scale=1, scale=2], upstream: ["scale=1, ", ""], verdicts: conflict}
- case: the fix removes an argument that upstream changed
  old: *function
  fix: ["scale=1, ", ""]
  upstream: [scale=1, scale=3]
  verdicts: conflict
- case: both add one keyword
  old: *function
  fix: [scale=1, "scale=1, fast=True"]
  upstream: ['"n"', '"n", fast=False']
  verdicts: conflict
- {case: both add by position, old: *function, fix: ["(b,", "(b, x,"], upstream: ["(b,", "(b, k,"], verdicts: conflict}
- {case: both add a string by position, old: *function, fix: ["(b,", "(b, 'x',"], upstream: ["(b,", "(b, 'k',"], verdicts: conflict}
- case: both add a guard at one place
  old: *function
  fix: ["    b = a", "    if a is None:\n        return None\n    b = a"]
  upstream: ["    b = a", "    if not a:\n        raise ValueError\n    b = a"]
  verdicts: conflict
- case: both add the same guard
  old: *function
  fix: &guard ["    b = a", "    if a is None:\n        return None\n    b = a"]
  upstream: *guard
  verdicts: upstream
- case: the guarded line has moved above the guard's place
  old: *function
  fix: *guard
  upstream: ["    a = load(x)\n    b = a.numpy()\n", "    b = a.numpy()\n    a = load(x)\n"]
  verdicts: conflict
- case: the fix uses a local that upstream renamed
  old: *function
  fix: [a.numpy(), a.numpy(k)]
  upstream: ["x, k", "x, key"]
  verdicts: conflict
- case: both remove a line
  old: *function
  fix: &removal ["    b = a.numpy()\n", "", "g(b", "g(a"]
  upstream: *removal
  verdicts: upstream upstream
- {case: the fix removes a line that upstream changed, old: *function, fix: *removal, upstream: *cpu, verdicts: conflict merged}
- case: cut out into a function
  old: *function
  fix: *cpu
  upstream: |
    def convert(a):
        b = a.numpy()
        return b


    def f(x, k):
        return g(convert(load(x)), scale=1, name="n")
  verdicts: merged
  result: *cpu
- case: both extend an import
  old: "from a import b\n"
  fix: [import b, "import b, c"]
  upstream: [import b, "import b, d"]
  verdicts: merged
  result: ["b, d", "b, d, c"]
- case: both add a method, and one of them twice
  old: "class A:\n    def f(self):\n        pass\n"
  fix: ["pass\n", "pass\n\n    def g(self):\n        return 1\n\n    def h(self):\n        return 1\n"]
  upstream: ["pass\n", "pass\n\n    def h(self):\n        return 2\n"]
  verdicts: merged conflict
- case: the fix uses an attribute that upstream removed
  old: "class A:\n    def __init__(self):\n        self.size = 1\n\n    def f(self):\n        return 1\n"
  fix: [return 1, return self.size]
  upstream: [self.size, self.length]
  verdicts: conflict
- case: the fix imports what upstream moved
  old: {pkg/m.py: "A = 1\n", pkg/tools.py: "def tool():\n    pass\n"}
  fix: ["A = 1", "from pkg.tools import tool\nA = tool()"]
  upstream: {pkg/m.py: "A = 1\n", pkg/tools.py: "", pkg/util.py: "def tool():\n    pass\n"}
  verdicts: conflict unchanged
- case: a moved function takes the fix's import along
  old: "import os\n\n\ndef f(x):\n    return os.fspath(x)\n"
  fix: [import os, "import os\nimport re", fspath(x), fspath(re.escape(x))]
  upstream: {pkg/m.py: "import os\n", pkg/n.py: "import os\n\n\ndef f(x):\n    return os.fspath(x)\n"}
  verdicts: unchanged merged merged
  result: {pkg/m.py: "import os\nimport re\n", pkg/n.py: "import os\nimport re\n\n\ndef f(x):\n    return os.fspath(re.escape(x))\n"}
- case: a function that went to two files
  old: *function
  fix: *cpu
  upstream: {pkg/m.py: "", pkg/a.py: *function, pkg/b.py: *function}
  verdicts: conflict
- case: a twin that was always there is no new home
  old: {pkg/m.py: *function, pkg/twin.py: *function}
  fix: *cpu
  upstream: {pkg/m.py: "", pkg/twin.py: *function}
  verdicts: conflict
- case: a method that is now inherited, and a new look-alike
  old: "from lib import Base\nclass A(Base):\n    n = 1\n    def f(self, a):\n        return a.numpy()\n"
  fix: *cpu
  upstream: {pkg/m.py: "from lib import Base\nclass A(Base):\n    n = 1\n", pkg/b.py: "class Other:\n    def f(self, a):\n        return a.numpy()\n"}
  verdicts: conflict
- case: a constant that moved
  old: "LIMIT = 10\nOTHER = 1\n"
  fix: ["10", "20"]
  upstream: {pkg/m.py: "from pkg.n import LIMIT\nOTHER = 1\n", pkg/n.py: "LIMIT = 10\n"}
  verdicts: merged
  result: {pkg/n.py: "LIMIT = 20\n"}
- case: a docstring changes with the code
  old: "def f(a):\n    \"\"\"Old.\"\"\"\n    # note\n    return a.numpy()\n"
  fix: [Old, New, note, why, a.numpy(), a.cpu().numpy()]
  upstream: [f(a), "f(a, b)"]
  verdicts: unchanged
  result: [Old, New, note, why, a.numpy(), a.cpu().numpy()]
- case: text, apart
  old: {t.jinja: "a\nb\nc\n"}
  fix: {t.jinja: "A\nb\nc\n"}
  upstream: {t.jinja: "a\nb\nC\n"}
  verdicts: unchanged
  result: {t.jinja: "A\nb\nC\n"}
- {case: "text, touching", old: {t.jinja: "a\nb\n"}, fix: {t.jinja: "A\nb\n"}, upstream: {t.jinja: "a\nB\n"}, verdicts: conflict}
- case: the import that the fix extends is gone
  old: "from a import b\nimport os\n\n\ndef f():\n    b()\n    return os.sep\n"
  fix: [import b, "import b, c", os.sep, c(os.sep)]
  upstream: ["from a import b\n", "", "    b()\n", ""]
  verdicts: merged merged merged
  result: [import os, "import os\nfrom a import c", os.sep, c(os.sep)]
- case: a moved method needs one that the fix adds to its old class
  old: "class A:\n    n = 1\n\n    def f(self, a):\n        return a.numpy()\n"
  fix: ["a.numpy()\n", "self.host(a).numpy()\n\n    def host(self, a):\n        return a.cpu()\n"]
  upstream: "class B:\n    def f(self, a):\n        return a.numpy()\n\n\nclass A(B):\n    n = 1\n"
  verdicts: conflict merged
- case: beside a function that holds a class
  old: "def e():\n    class A:\n        def m(self):\n            pass\n    return A\n\n\ndef f(a):\n    return a.numpy()\n"
  fix: *cpu
  upstream: [return A, return A()]
  verdicts: unchanged
  result: *cpu
- case: the fix removes a call that upstream reworked and moved up
  old: &checked "def f(a):\n    x = 1\n    check(a)\n    return a\n\n\ndef g(a):\n    return f(a)\n"
  fix: &unchecked ["    check(a)\n", ""]
  upstream: ["    check(a)\n", "", "    x = 1", "    check(a, strict=True)\n    x = 1"]
  verdicts: conflict
- case: the fix removes a call that upstream moved to the caller
  old: *checked
  fix: *unchecked
  upstream: ["    check(a)\n", "", "    return f", "    check(a)\n    return f"]
  verdicts: conflict
- {case: both remove a call, old: *checked, fix: *unchecked, upstream: *unchecked, verdicts: upstream}
- case: the fix removes an argument that upstream moved
  old: *function
  fix: ["scale=1, ", ""]
  upstream: ['scale=1, name="n"', 'name="n", scale=1']
  verdicts: conflict
- {case: both repair one expression, old: "n = g(1) + h(1)\n", fix: [g(1), g(2)], upstream: [h(1), h(2)], verdicts: conflict}
- {case: both repair one argument, old: "g(n=h(1, 5))\n", fix: ["1", "0"], upstream: ["5", "6"], verdicts: conflict}
- case: other lines of one condition
  old: "ok = (\n    a > 1\n    and b\n    and c\n)\n"
  fix: [a > 1, a >= 1]
  upstream: [and c, or c]
  verdicts: conflict
- case: the argument now goes to another function
  old: "g(\n    a,\n    n=1,\n)\n"
  fix: [n=1, n=2]
  upstream: [g(, other(]
  verdicts: conflict
- case: other lines of one string
  old: "T = '''\na\nb\nc\n'''\n"
  fix: &first ["\na", "\nA"]
  upstream: ["\nc", "\nC"]
  verdicts: merged
  result: *first
- case: a decorator and a parameter
  old: "@a\ndef f(x):\n    pass\n"
  fix: &decorated ["@a", "@a\n@staticmethod"]
  upstream: [(x), "(x, y)"]
  verdicts: merged
  result: *decorated
- case: both add options with one value to a command
  old: "C = ['run']\n"
  fix: ["'run'", "'run', '-n', '1'"]
  upstream: ["'run'", "'run', '-m', '1'"]
  verdicts: conflict
- case: both add a row for one name
  old: &table "T = [\n    ('a', 1),\n]\n"
  fix: &row ["]", "    ('b', 2),\n]"]
  upstream: ["]", "    ('b', 3),\n]"]
  verdicts: conflict
- {case: both add a row, old: *table, fix: *row, upstream: ["]", "    ('c', 3),\n]"], verdicts: merged, result: *row}
- {case: a constant is now set again, old: "N = 10\nB = 1\n", fix: ["10", "20"], upstream: [B = 1, "B = 1\nN = 11"], verdicts: conflict}
- case: the line went into a branch, and a reworked one took its place
  old: *function
  fix: *cpu
  upstream: ["    b = a.numpy()\n", "    if k:\n        b = a.numpy()\n        return b\n    b = a.numpy(force=True)\n"]
  verdicts: conflict
- case: the old function is kept for one branch
  old: &loader "def f(a):\n    b = load(a)\n    return b.numpy()\n\n\nRUN = f\n"
  fix: &host [b.numpy(), b.cpu().numpy()]
  upstream: [def f, def f_old, RUN, "def f(a, fast=True):\n    if not fast:\n        return f_old(a)\n    q = stream(a, 1, 2)\n    return q.tensor().numpy()\n\n\nRUN"]
  verdicts: conflict
- {case: renamed and no longer used, old: *loader, fix: *host, upstream: [def f, def f_old, "= f\n", "= array\n"], verdicts: conflict}
- {case: renamed, old: *loader, fix: *host, upstream: [def f, def f_new, "= f\n", "= f_new\n"], verdicts: merged, result: *host}
- case: a break would leave another loop
  old: "def f(rows):\n    for a in rows:\n        p(a)\n        q(a)\n"
  fix: ["q(a)", "if a.done:\n            break\n        q(a)"]
  upstream: "def f(rows):\n    for a in rows:\n        for b in a:\n            p(a)\n            q(a)\n"
  verdicts: conflict
- case: the fix's loop would overwrite a new local
  old: "def f(a):\n    p(a)\n    q(a)\n    r(a)\n    s(a)\n"
  fix: ["q(a)", "q(a)\n    for n in a:\n        print(n)"]
  upstream: ["p(a)", "n = 5\n    p(a)", s(a), "s(a, n)"]
  verdicts: conflict
- case: the fix uses an inherited attribute that upstream now reaches through another
  old: "class Mixin:\n    def e(self):\n        return self.rank\n\n    def f(self):\n        return 1\n"
  fix: [return 1, return self.rank + 1]
  upstream: [self.rank, self.state.rank]
  verdicts: conflict
- case: the fix uses another object's attribute that upstream now reaches through a third
  old: &queue "class Queue:\n    def e(self):\n        return self.owner.rank\n\n    def f(self):\n        return 1\n"
  fix: &owner [return 1, return self.owner.rank + 1]
  upstream: [owner.rank, owner.state.rank]
  verdicts: conflict
- {case: upstream uses it both ways, old: *queue, fix: *owner, upstream: [owner.rank, "owner.rank, self.owner.state.rank"], verdicts: unchanged, result: *owner}
- case: the fix uses a parameter's attribute that upstream now reaches through another
  old: "def e(a):\n    return a.rank\n\n\ndef f(a):\n    return 1\n"
  fix: [return 1, return a.rank + 1]
  upstream: [a.rank, a.state.rank]
  verdicts: conflict
- case: a clause that the fix removes was cut out into a function
  old: &clauses "def f(a):\n    p(a)\n    q(a, 1)\n    if a.x:\n        r(a)\n    elif a.y:\n        s(a)\n    else:\n        t(a)\n"
  fix: &no_clause ["    elif a.y:\n        s(a)\n", ""]
  upstream: ["    if a.x", "    g(a)\n\n\ndef g(a):\n    if a.x"]
  verdicts: merged
  result: *no_clause
- case: the clause was cut out, and a new one follows it
  old: *clauses
  fix: *no_clause
  upstream: ["    if a.x", "    g(a)\n\n\ndef g(a):\n    if a.x", "    else", "    elif a.z:\n        u(a)\n    else"]
  verdicts: conflict
- case: the end of a function was cut out
  old: &ending "def f(a):\n    n = size(a)\n    free(a)\n    mark(a)\n    return n\n"
  fix: &parent ["    mark(a)\n", "    mark(a)\n    mark(a.parent)\n"]
  upstream: &cut_out "def g(a):\n    n = size(a)\n    mark(a)\n    return n\n\n\ndef f(a):\n    n = g(a)\n    free(a)\n    return n\n"
  verdicts: merged
  result: *parent
- case: the end was cut out, and has gained an early return
  old: *ending
  fix: *parent
  upstream: "def g(a):\n    n = size(a)\n    if not n:\n        return 0\n    mark(a)\n    return n\n\n\ndef f(a):\n    n = g(a)\n    free(a)\n    return n\n"
  verdicts: conflict
- case: upstream changed a function that the fix hides with an import
  old: &hidden_f "def f(a):\n    return p(a)\n\n\nLIMIT = 1\nSTEP = 2\n"
  fix: &by_import ["LIMIT = 1\n", "LIMIT = 1\nfrom fast import f\n"]
  upstream: [p(a), "p(a, safe=True)"]
  verdicts: conflict
- {case: upstream left that function alone, old: *hidden_f, fix: *by_import, upstream: [STEP = 2, STEP = 3], verdicts: merged, result: *by_import}
- {case: the caller would go on after the fix's last step, old: *ending, fix: [return n, "close(a)\n    return n"], upstream: *cut_out, verdicts: conflict}
- case: the end was cut out, and is handed another value under the name that the fix reads
  old: *ending
  fix: *parent
  upstream: "def g(a):\n    n = size(a)\n    mark(a)\n    return n\n\n\ndef f(a):\n    n = g(a.inner)\n    free(a)\n    return n\n"
  verdicts: conflict
- case: the end was cut out for one branch
  old: *ending
  fix: *parent
  upstream: "def g(a):\n    n = size(a)\n    mark(a)\n    return n\n\n\ndef f(a):\n    free(a)\n    n = g(a) if a else size(a)\n    return n\n"
  verdicts: conflict
- case: the end was cut out, and has other code at that place
  old: *ending
  fix: *parent
  upstream: "def g(a):\n    n = size(a)\n    mark(a)\n    drop(a)\n    return n\n\n\ndef f(a):\n    n = g(a)\n    free(a)\n    return n\n"
  verdicts: conflict
- case: both add a parameter, and upstream gives it a default
  old: &plain "def f(a: int):\n    return a\n"
  fix: &parameter ["a: int", "a: int, b: bool"]
  upstream: ["a: int", "a: int, b: bool = False"]
  verdicts: upstream
- {case: only the fix gives it a default, old: *plain, fix: ["a: int", "a: int, b: bool = False"], upstream: *parameter, verdicts: conflict}
- {case: upstream gives it another type, old: *plain, fix: *parameter, upstream: ["a: int", "a: int, b: str = ''"], verdicts: conflict}
- {case: both add an entry that begins alike, old: "D = {x: 1}\n", fix: ["1", "1, a: b"], upstream: ["1", "1, a: b == c"], verdicts: conflict}
- case: the fix renames a method whose body upstream changed
  old: &method {pkg/m.py: "class A:\n    def _run(self, a):\n        b = load(a, 1)\n        return b.numpy()\n\n    def e(self):\n        return self._run(1)\n"}
  fix: &renamed [def _run, def run, self._run, self.run]
  upstream: ["a, 1", "a, 2"]
  verdicts: merged unchanged
  result: *renamed
- {case: both rename it, old: *method, fix: *renamed, upstream: [def _run, def go, self._run, self.go], verdicts: conflict conflict}
- case: upstream calls the old name once more
  old: *method
  fix: *renamed
  upstream: ["class A:\n", "class A:\n    def d(self):\n        return self._run(2)\n\n"]
  verdicts: conflict unchanged
- case: a new subclass overrides the old name
  old: *method
  fix: *renamed
  upstream: ["_run(1)\n", "_run(1)\n\n\nclass B(A):\n    def _run(self, a):\n        return a\n"]
  verdicts: conflict merged
- case: a subclass of a subclass overrides the old name
  old: *method
  fix: *renamed
  upstream: ["_run(1)\n", "_run(1)\nclass B(A):\n    pass\nclass C(B):\n    def _run(self, a):\n        return a\n"]
  verdicts: conflict merged
- case: upstream changed a conditional function that the fix hides
  old: &conditional "if X:\n    def f(a):\n        return a\n\nY = 1\n"
  fix: &hiding ["Y = 1\n", "Y = 1\n\nif Y:\n    def f(a):\n        return a.cpu()\n"]
  upstream: [return a, return a + 1]
  verdicts: conflict
- {case: upstream left that function alone, old: *conditional, fix: *hiding, upstream: [if X, "Z = 1\nif X"], verdicts: unchanged, result: *hiding}
- case: one short method makes way for another
  old: "class A:\n    def width(self):\n        return self.w\n"
  fix: [width, height, self.w, self.h]
  upstream: [return, "assert self.w\n        return"]
  verdicts: conflict
- case: either of two methods may be the renamed one
  old: "def f(a):\n    return load(a, 1, 2, 3)\n\n\ndef g(a):\n    return load(a, 1, 2, 3)\n"
  fix: [def g, def f2, "def f(", "def g2("]
  upstream: ["1, 2", "0, 2"]
  verdicts: conflict
- case: one call of the old name makes way for another
  old: *method
  fix: [def _run, def run, "return self._run(1)", "return 1"]
  upstream: ["return self._run(1)", "return 1\n\n    def d(self):\n        return self._run(2)"]
  verdicts: conflict upstream
- case: another file now calls a function that the fix removes
  old: {pkg/m.py: &unused "A = 1\n\n\ndef tool():\n    pass\n"}
  fix: &no_tool ["\n\ndef tool():\n    pass\n", ""]
  upstream: {pkg/m.py: *unused, pkg/n.py: "from pkg.m import tool\n"}
  verdicts: conflict
- case: another file now calls a namesake of it
  old: {pkg/m.py: *unused, pkg/kit.py: *unused}
  fix: *no_tool
  upstream: {pkg/m.py: *unused, pkg/kit.py: *unused, pkg/n.py: "from pkg.kit import tool\n"}
  verdicts: unchanged
  result: *no_tool
- case: the fix defines a method again
  old: &first_method "class A:\n    def f(self, a):\n        return a\n\n    def g(self):\n        return 1\n"
  fix: &again ["        return 1\n", "        return 1\n\n    def f(self, a):\n        return a.cpu()\n"]
  upstream: [g(self), "g(self, k)"]
  verdicts: merged
  result: *again
- case: the fix repeats a method that both releases have
  old: *first_method
  fix: &repeated ["        return 1\n", "        return 1\n\n    def f(self, a):\n        return a\n"]
  upstream: [g(self), "g(self, k)"]
  verdicts: merged
  result: *repeated
- {case: upstream changed the method that the fix hides, old: *first_method, fix: *again, upstream: ["self, a", "self, a, k=1"], verdicts: conflict}
- case: a new parameter shadows what the fix reads
  old: &scopes "import time\nLIMIT = 1\n\n\ndef f(a):\n    b = load(a)\n    p(a)\n    q(a)\n    r(a)\n    s(a)\n\n\ndef g(a):\n    t(a)\n"
  fix: &limit [q(a), "q(a, LIMIT, time.time())"]
  upstream: [f(a), "f(a, LIMIT)"]
  verdicts: conflict
- {case: the parameter is another function's, old: *scopes, fix: *limit, upstream: [g(a), "g(a, LIMIT)"], verdicts: unchanged, result: *limit}
- {case: a new local below shadows it, old: *scopes, fix: *limit, upstream: [s(a), "s(a)\n    for time in a:\n        u(time)"], verdicts: conflict}
- {case: a comprehension's variable does not, old: *scopes, fix: *limit, upstream: [s(a), "s(time for time in a)"], verdicts: merged, result: *limit}
- {case: the module binds it again, old: *scopes, fix: *limit, upstream: ["t(a)\n", "t(a)\n\n\nLIMIT = 'x'\n"], verdicts: conflict}
- {case: another function sets the global, old: *scopes, fix: *limit, upstream: [t(a), "global LIMIT\n    LIMIT = a"], verdicts: conflict}
- {case: another function has a local of that name, old: *scopes, fix: *limit, upstream: [t(a), "LIMIT = a"], verdicts: unchanged, result: *limit}
- {case: an import now gives something else, old: *scopes, fix: *limit, upstream: [import time, from time import time], verdicts: conflict}
- {case: the same import is repeated, old: *scopes, fix: *limit, upstream: ["    b =", "    import time\n    b ="], verdicts: unchanged, result: *limit}
- {case: the module hides a builtin, old: *scopes, fix: [q(a), q(max(a))], upstream: [import time, "import time\nfrom torch import max"], verdicts: conflict}
- {case: a local is bound again above, old: *scopes, fix: &reads [q(a), "q(a, b)"], upstream: [p(a), "b = p(b)\n    p(a)"], verdicts: conflict}
- {case: the fix follows up a statement that gets the new value too, old: *scopes, fix: &follow [r(a), "r(a)\n    note(a)"], upstream: [p(a), "a = wrap(a)\n    p(a)"], verdicts: unchanged, result: *follow}
- {case: the statement above it does not read that name, old: *scopes, fix: [r(a), "r(a)\n    note(b)"], upstream: [p(a), "b = wrap(b)\n    p(a)"], verdicts: conflict}
- {case: it is bound again below, old: *scopes, fix: *reads, upstream: [s(a), "s(a)\n    b = p(b)"], verdicts: unchanged, result: *reads}
- {case: its binding is reworded, old: *scopes, fix: *reads, upstream: [load(a), "load(a, 1)"], verdicts: merged, result: *reads}
- {case: new code reads a global that the fix shadows, old: *scopes, fix: &local [p(a), "LIMIT = 2\n    p(a, LIMIT)"], upstream: [s(a), "s(a, LIMIT)"], verdicts: conflict unchanged}
- {case: that code is in another function, old: *scopes, fix: *local, upstream: [t(a), "t(a, LIMIT)"], verdicts: unchanged unchanged, result: *local}
- {case: new code reads the fix's parameter, old: *scopes, fix: [f(a), "f(a, time=0)"], upstream: [s(a), s(time.time())], verdicts: conflict}
- {case: new code undoes the fix's binding, old: *scopes, fix: [p(a), "b = b.cpu()\n    p(a)"], upstream: [s(a), "b = load(a, 2)\n    s(a)"], verdicts: conflict}
- case: the next round of a loop sees a new binding
  old: &rounds "def f(a, b):\n    for n in a:\n        if n:\n            p(a)\n        else:\n            q(a)\n        r(a)\n"
  fix: [q(a), "q(a, b)"]
  upstream: [r(a), "r(a)\n        b = n"]
  verdicts: conflict
- {case: another branch binds the loop's variable, old: *rounds, fix: &round [q(a), "q(a, n)"], upstream: [p(a), "n = p(a)"], verdicts: merged, result: *round}
- {case: an earlier loop has the same variable, old: *rounds, fix: *round, upstream: ["    for", "    for n in b:\n        t(n)\n    for"], verdicts: unchanged, result: *round}
- case: a base class has gained the method that the fix adds
  old: &family "class Base:\n    n = 1\n\n\nclass Other:\n    m = 1\n\n\nclass A(Base):\n    k = 1\n"
  fix: &close ["k = 1\n", "k = 1\n\n    def close(self):\n        pass\n"]
  upstream: ["n = 1\n", "n = 1\n\n    def close(self):\n        free()\n"]
  verdicts: conflict
- {case: another class has gained it, old: *family, fix: *close, upstream: ["m = 1", "m = 1\n    def close(self): ..."], verdicts: unchanged, result: *close}
- {case: a base class now sets that attribute, old: *family, fix: *close, upstream: ["n = 1", "def __init__(self):\n        self.close = 1"], verdicts: conflict}
- {case: a subclass has gained it, old: *family, fix: ["n = 1\n", "n = 1\n\n    def close(self):\n        pass\n"], upstream: *close, verdicts: conflict}
- case: a base class in another file has gained it
  old: &imported
    pkg/m.py: &child "from . import kit\n\n\nclass A(kit.Middle[int]):\n    k = 1\n"
    pkg/kit/__init__.py: &exports "from .middle import *\n"
    pkg/kit/middle.py: &middle "from lib import Root as Base\n\n\nclass Middle(Base):\n    n = 1\n"
    lib.py: "class Root:\n    def open(self): ...\n"
  fix: *close
  upstream: &gained {pkg/m.py: *child, pkg/kit/__init__.py: *exports, pkg/kit/middle.py: *middle, lib.py: "class Root:\n    def open(self, a): ...\n    def close(self): ...\n"}
  verdicts: conflict
- {case: the fix overrides one that was always there, old: *imported, fix: &open ["k = 1\n", "k = 1\n    def open(self, *a): ...\n"], upstream: *gained, verdicts: unchanged, result: *open}
- {case: a file that the fix adds would override it, old: *imported, fix: {pkg/n.py: "import lib\nclass N(lib.Root):\n    def close(self): ...\n"}, upstream: *gained, verdicts: conflict}
- {case: that file overrides an old one, old: *imported, fix: &subclass {pkg/n.py: "import lib\nclass N(lib.Root):\n    def open(self): ...\n"}, upstream: *gained, verdicts: unchanged, result: *subclass}
- {case: a statement that reads the fix's value has a new copy, old: &used "def f(a, b):\n    p(a)\n    q(a)\n    r(b)\n", fix: &moved [p(a), "b = b.cpu()\n    p(a)"], upstream: [r(b), "r(b)\n    if a:\n        r(b)"], verdicts: unchanged, result: *moved}
- {case: other new code reads that value, old: *used, fix: *moved, upstream: [r(b), "r(b)\n    kernel(b)"], verdicts: conflict}
- {case: the class itself now sets that attribute, old: *family, fix: *close, upstream: ["    k = 1", "    def __init__(self):\n        self.close = 1\n    k = 1"], verdicts: conflict}
- {case: what the fix reads has moved within the package, old: &tool "from pkg.a import tool\n\n\ndef f(a):\n    q(a)\n", fix: &tooled [q(a), q(tool(a))], upstream: [pkg.a, pkg.b], verdicts: unchanged, result: *tooled}
- {case: its name now stands for another function, old: *tool, fix: *tooled, upstream: [import tool, import other as tool], verdicts: conflict}
- {case: the guarded read has moved above its guard, old: "def f(x):\n    p()\n    q()\n    y = x.val\n    return y\n", fix: ["    y =", "    if x is None:\n        return 0\n    y ="], upstream: ["    y = x.val\n", "", "    p()", "    y = x.val\n    p()"], verdicts: conflict}
- {case: a read of something else has moved, old: "def f(x, z):\n    p()\n    q()\n    y = z.val\n    return y\n", fix: ["    y =", "    x.sync()\n    y ="], upstream: ["    y = z.val\n", "", "    p()", "    y = z.val\n    p()"], verdicts: merged, result: ["    return", "    x.sync()\n    return"]}
- {case: a removed assert is an if further down, old: &asserted "def f(x):\n    assert x.n < 4\n    go()\n    return x\n", fix: &unlimited ["    assert x.n < 4\n", ""], upstream: ["    assert x.n < 4\n", "", "go()", "go()\n    if x.n >= 4:\n        raise ValueError"], verdicts: conflict}
- {case: a removed assert is reworded in a new function, old: *asserted, fix: *unlimited, upstream: ["    assert x.n < 4\n", "", "go()", "go()\n    check(x)", "def f", "def check(y):\n    assert y.n < 4, 'no'\ndef f"], verdicts: conflict}
- {case: upstream removed the assert too and added other code, old: *asserted, fix: *unlimited, upstream: ["    assert x.n < 4\n", "", "go()", "go()\n    if x.done:\n        log('finished')"], verdicts: upstream}
- {case: the fix passes its new parameter by position, old: &called "def f(a):\n    return a\n\n\ndef g():\n    return f(1)\n\n\ndef h():\n    return f(2)\n", fix: [f(a), "f(a, x=0)", f(1), "f(1, 5)"], upstream: &other [f(a), "f(a, y=0)", f(2), "f(2, 6)"], verdicts: conflict unchanged}
- {case: the fix passes it by name, old: *called, fix: [f(a), "f(a, x=0)", f(1), "f(1, x=5)"], upstream: *other, verdicts: merged unchanged, result: [y=0, "y=0, x=0", f(1), "f(1, x=5)"]}
- {case: a file that the fix adds passes it by position, old: {pkg/m.py: &made "class A:\n    def __init__(self, a):\n        pass\n"}, fix: {pkg/m.py: "class A:\n    def __init__(self, a, x=0):\n        pass\n", pkg/n.py: "from pkg.m import A\nA(1, 5)\n"}, upstream: [a), "a, y=0)"], verdicts: unchanged conflict}
- {case: the fix passes its new field by position, old: &fields "class A(Record):\n    a: int\n    b: int\n\n\nz = A(1, 2)\n", fix: ["b: int\n", "b: int\n    x: int = 0\n", 2), "2, 5)"], upstream: ["b: int\n", "b: int\n    y: int = 0\n"], verdicts: conflict unchanged}
- {case: upstream passes its new field by position, old: *fields, fix: &field ["    a:", "    x: int\n    a:"], upstream: {pkg/m.py: &wider "class A(Record):\n    a: int\n    b: int\n    y: int = 0\n\n\nz = A(1, 2)\n", pkg/n.py: "A(1, 2, 6)\n"}, verdicts: conflict}
- {case: upstream passes the fields by name, old: *fields, fix: *field, upstream: {pkg/m.py: *wider, pkg/n.py: "A(a=1, b=2, y=6)\n"}, verdicts: unchanged, result: *field}
- {case: both give one call its new argument, old: "def f(a, b, c):\n    pass\nf(p, q, r)\n", fix: &last [c), "c, x)", r), "r, 5)"], upstream: ["a,", "a, y,", "p,", "p, 6,"], verdicts: merged merged, result: *last}
- {case: both add an enum member of one value, old: &enum "class A(IntEnum):\n    B = 1\n", fix: &member ["= 1\n", "= 1\n    X = 2\n"], upstream: ["= 1\n", "= 1\n    Y = 2\n"], verdicts: conflict}
- {case: upstream's member gets that value by itself, old: *enum, fix: *member, upstream: ["    B", "    Y = auto()\n    Z = auto()\n    B"], verdicts: conflict}
- {case: the members have two values, old: *enum, fix: *member, upstream: ["    B", "    Y = 3\n    B"], verdicts: merged, result: *member}
- {case: constants may have one value, old: "class A:\n    B = 1\n", fix: *member, upstream: ["    B", "    Y = 2\n    B"], verdicts: merged, result: *member}
- case: an earlier test now takes the case of the fix's branch
  old: &kinds "def f(c, n):\n    if c.kind == 'a':\n        return p(c)\n    elif n > 8:\n        return q(c)\n    else:\n        return r(c)\n"
  fix: &kind_b ["    else", "    elif c.kind == 'b':\n        return own(c)\n    else"]
  upstream: ["== 'a'", "in ('a', 'b')"]
  verdicts: conflict
- {case: an earlier test now takes all other cases, old: *kinds, fix: *kind_b, upstream: ["== 'a'", "!= 'z'"], verdicts: conflict}
- {case: an earlier test now takes unknown cases, old: *kinds, fix: *kind_b, upstream: ["== 'a'", "in KINDS"], verdicts: conflict}
- {case: an earlier test gains the fix's, old: *kinds, fix: *kind_b, upstream: [n > 8, "n > 8 or c.kind == 'b'"], verdicts: conflict}
- case: a new branch further up takes the fix's case
  old: *kinds
  fix: *kind_b
  upstream: ["    elif n", "    elif c.kind.startswith('b'):\n        return s(c)\n    elif n"]
  verdicts: conflict
- case: an earlier bound now covers the fix's
  old: *kinds
  fix: ["    else", "    elif n > 4:\n        return own(c)\n    else"]
  upstream: [n > 8, n > 2]
  verdicts: conflict
- case: an earlier test now takes the case that the fix adds to a branch
  old: *kinds
  fix: [n > 8, "n > 8 or c.kind == 'b'"]
  upstream: ["== 'a'", "in ('a', 'b')"]
  verdicts: conflict
- {case: an earlier test takes another case, old: *kinds, fix: *kind_b, upstream: ["== 'a'", "in ('a', 'z')"], verdicts: unchanged, result: *kind_b}
- {case: an earlier test of something else changes, old: *kinds, fix: *kind_b, upstream: [n > 8, n > 2], verdicts: merged, result: *kind_b}
- case: an earlier test takes less
  old: *kinds
  fix: ["    else", "    elif n > 4:\n        return own(c)\n    else"]
  upstream: [n > 8, n > 8 and c.big]
  verdicts: merged
  result: ["    else", "    elif n > 4:\n        return own(c)\n    else"]
- case: the result that the fix indexes is now an object
  old: &results |
    class R:
        def run(self, x):
            out = self.raw(x)
            self.count += 1
            self.flush()
            return out

        def raw(self, x) -> Tuple[Logits, bool]:
            return x.logits, True
  fix: &indexed ["        self.flush", "        log(out[1])\n        self.flush"]
  upstream: &an_object ["Tuple[Logits, bool]", Output, "x.logits, True", "Output(x.logits, True)"]
  verdicts: conflict
- case: the result that the fix unpacks has another length
  old: *results
  fix: ["        self.flush", "        a, b = self.raw(x)\n        self.flush"]
  upstream: ["bool]", "bool, int]", "True", "True, 0"]
  verdicts: conflict
- case: the result that the fix indexes is typed more closely
  old: *results
  fix: *indexed
  upstream: ["Tuple[Logits, bool]", "'tuple[Tensor, bool]'"]
  verdicts: unchanged
  result: *indexed
- case: the fix only hands on a result of another type
  old: *results
  fix: &handed_on ["        self.flush", "        log(out)\n        self.flush"]
  upstream: *an_object
  verdicts: unchanged
  result: *handed_on
- case: an untyped function in another file returns a longer tuple
  old: &pairs
    pkg/m.py: "from pkg.n import sizes\n\n\ndef f(x):\n    p(x)\n    q(x)\n    return sizes(x)\n"
    pkg/n.py: "def sizes(x):\n    return x.rows, x.columns\n"
  fix: &second ["    q(x)", "    check(sizes(x)[1])\n    q(x)"]
  upstream:
    pkg/m.py: "from pkg.n import sizes\n\n\ndef f(x):\n    p(x)\n    q(x)\n    return sizes(x)\n"
    pkg/n.py: "def sizes(x):\n    return x.batch, x.rows, x.columns\n"
  verdicts: conflict
- case: an untyped function in another file returns as much as before
  old: *pairs
  fix: *second
  upstream:
    pkg/m.py: "from pkg.n import sizes\n\n\ndef f(x):\n    p(x)\n    q(x)\n    return sizes(x)\n"
    pkg/n.py: "def sizes(x):\n    return int(x.rows), x.columns\n"
  verdicts: unchanged
  result: *second
- case: the fix passes a keyword that is gone
  old: &syncing |
    class R:
        def run(self, x):
            p(x)
            q(x)
            return x

        def sync(self, x, wait=False):
            return flush(x, self.stream, self.device)
  fix: &syncs ["        q(x)", "        self.sync(x, wait=True)\n        q(x)"]
  upstream: [wait=False, block=False]
  verdicts: conflict
- {case: the fix lacks an argument that is now required, old: *syncing, fix: *syncs, upstream: ["x, wait", "x, group, wait"], verdicts: conflict}
- {case: the fix lacks a keyword that is now required, old: *syncing, fix: *syncs, upstream: [wait=False, "wait=False, *, group"], verdicts: conflict}
- case: the fix's argument now goes to a parameter that was put before its own
  old: *syncing
  fix: ["        q(x)", "        self.sync(x, True)\n        q(x)"]
  upstream: ["x, wait", "x, group=None, wait"]
  verdicts: conflict
- {case: the fix's callee gains an option, old: *syncing, fix: *syncs, upstream: ["x, wait", "x, group=None, wait"], verdicts: unchanged, result: *syncs}
- {case: the fix's callee takes any keyword, old: *syncing, fix: *syncs, upstream: [wait=False, "**options"], verdicts: unchanged, result: *syncs}
- {case: the fix's callee renames what it gets by position, old: *syncing, fix: *syncs, upstream: ["x, wait", "t, wait", "flush(x", "flush(t"], verdicts: unchanged, result: *syncs}
- case: the fix calls a namesake of the changed function
  old: *syncing
  fix: &other_sync ["        q(x)", "        x.sync()\n        q(x)"]
  upstream: [wait=False, "group, wait=False"]
  verdicts: unchanged
  result: *other_sync
- {case: an earlier test takes a case under another name, old: *kinds, fix: *kind_b, upstream: ["== 'a'", "in ('a', Kind.B)"], verdicts: conflict}
- case: an earlier test asks for another class
  old: &classes "def f(x):\n    if isinstance(x, Linear):\n        p(x)\n    elif x.big:\n        q(x)\n    else:\n        r(x)\n"
  fix: &embed ["    else", "    elif isinstance(x, Embed):\n        own(x)\n    else"]
  upstream: [Linear, Module]
  verdicts: conflict
- {case: a new branch is for another class, old: *classes, fix: *embed, upstream: ["    elif", "    elif isinstance(x, Norm):\n        s(x)\n    elif"], verdicts: unchanged, result: *embed}
- case: an early return takes the case of a deeper branch
  old: &early "def f(x, n):\n    if x == 'a':\n        return 0\n    p(x)\n    with n:\n        q(x)\n        r(x)\n"
  fix: &deeper ["        r(x)", "        if x == 'c' or len(x) > 9 or n.get('A') == 1:\n            own(x)\n        r(x)"]
  upstream: ["== 'a'", "in ('a', 'c')"]
  verdicts: conflict
- {case: a new guard refuses the fix's case, old: *early, fix: *deeper, upstream: ["    p(", "    if x == 'c':\n        raise KeyError\n    p("], verdicts: conflict}
- {case: a new guard refuses bad values, old: *early, fix: *deeper, upstream: ["    p(", "    if len(x) < 2:\n        raise KeyError\n    p("], verdicts: unchanged, result: *deeper}
- {case: a new guard leaves without a value, old: *early, fix: *deeper, upstream: ["    p(", "    if x is None or not x:\n        return 1\n    p("], verdicts: unchanged, result: *deeper}
- {case: a new guard asks for another entry, old: *early, fix: *deeper, upstream: ["    p(", "    if n.get('B') == 1:\n        return 1\n    p("], verdicts: unchanged, result: *deeper}
- case: the fix's callee is a decorated method
  old: &store |
    import json


    class K:
        def __init__(self, p):
            self.p = p

        @classmethod
        def load(cls, path, strict=False) -> list:
            return read(path, cls.root, cls.mode)

        def get(self, key):
            return self.entries.find(key)

        def run(self, d):
            p(d)
            q(d)
  fix: &loads ["        q(d)", "        self.load(d, True)[0]\n        q(d)"]
  upstream: &needs_device ["path, strict", "path, device, strict"]
  verdicts: conflict
- {case: the fix's argument has become a keyword, old: *store, fix: *loads, upstream: ["path, strict", "path, device=None, *, strict"], verdicts: conflict}
- {case: the fix's callee has become a coroutine, old: *store, fix: *loads, upstream: [def load, async def load], verdicts: conflict}
- {case: only the annotation of the result changed, old: *store, fix: *loads, upstream: ["-> list", "-> Sequence"], verdicts: unchanged, result: *loads}
- {case: the fix's class needs more, old: *store, fix: ["        q(d)", "        K(d)\n        q(d)"], upstream: ["self, p", "self, p, n"], verdicts: conflict}
- case: the fix calls a library's and a dict's namesakes
  old: *store
  fix: &foreign ["        q(d)", "        json.load(d).get('x')\n        q(d)"]
  upstream: ["path, strict", "path, device, strict", "self, key", "self, key, layer"]
  verdicts: unchanged
  result: *foreign
