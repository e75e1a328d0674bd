# sources: before the edit, after it, and perhaps after later edits. Once `misses` has run, `lines` have not.
# Once `reaches` has run too, the edit has.
body:
  sources: ["def f(x):\n return 1\n", "def f(x):\n return 2\n"]
  lines: [2]
  reaches: f(0)
one_line_def:
  sources: ["def f(x): return 1\n", "def f(x): return 2\n"]
  lines: [1]
  reaches: f(0)
one_line_if:
  sources: ["def f(x):\n if x: return 1\n", "def f(x):\n if x: return 2\n"]
  misses: f(0)
  lines: [2]
  reaches: f(1)
guard:
  sources: ["def f(x):\n return x\n", "def f(x):\n if x is None:\n  return 0\n return x\n"]
  misses: f(1)
  lines: [3]
  reaches: f(None)
guard_before_an_if:
  sources:
    - "def f(x):\n if x == 9:\n  x = 8\n return x\n"
    - "def f(x):\n if x is None:\n  return 0\n if x == 9:\n  x = 8\n return x\n"
  misses: f(1)
  lines: [3]
  reaches: f(None)
several_places:
  sources: ["def f():\n return 1\ndef g():\n return 1\n", "def f():\n return 2\ndef g():\n return 2\n"]
  misses: f()
  lines: [4]
  reaches: f(); g()
default:
  sources: ["def f(x=1):\n 'Doc.'\n return x\n", "def f(x=2):\n 'Doc.'\n return x\n"]
  lines: [3]
  reaches: assert f() == 2 and f.__doc__ == 'Doc.'
parameter:
  sources: ["async def f(x):\n return x\n", "async def f(x, *, y: int):\n return x\n"]
  misses: f(1, y=1).close()
  lines: [2]
  reaches: import asyncio; asyncio.run(f(1, y=1))
decorator:
  sources: ["import functools\ndef f():\n return 1\n", "import functools\n@functools.lru_cache()\ndef f():\n return 1\n"]
  lines: [4]
  reaches: f()
lambda_body:
  sources: ["f = lambda: 1\n", "f = lambda: 2\n"]
  lines: [1]
  reaches: assert f() == 2
new_lambda:
  sources: ["", "f = lambda: 2\n"]
  lines: [1]
  reaches: f()
comprehension:
  sources: ["def f(x):\n return [a for a in x]\n", "def f(x):\n return [int(a) for a in x]\n"]
  misses: f([])
  lines: [2]
  reaches: assert f('1') == [1]
new_generator:
  sources: ["def f(x):\n return sum(x)\n", "def f(x):\n return sum(int(a) for a in x)\n"]
  misses: f([])
  lines: [2]
  reaches: f('1')
arm_around_old_code:
  sources: ["def f(x):\n return len(x)\n", "def f(x):\n return 0 if x is None else len(x)\n"]
  misses: f('')
  lines: [2]
  reaches: assert f(None) == 0
long_statement:
  sources: ["def f(x):\n return (\n  x\n  and 1\n )\n", "def f(x):\n return (\n  x\n  and 2\n )\n"]
  misses: f(0)
  lines: [4]
  reaches: assert f(1) == 2
wrapped_in_try:
  sources:
    - "def f(x):\n if x == 9:\n  x = 8\n return 1 / x\n"
    - "def f(x):\n try:\n  if x == 9:\n   x = 8\n  return 1 / x\n except ZeroDivisionError:\n  return 0\n"
  misses: f(1)
  lines: [7]
  reaches: f(0)
handler_type:
  sources:
    - "def f(x):\n try:\n  1 / x\n except ValueError:\n  return 0\n"
    - "def f(x):\n try:\n  1 / x\n except (ValueError, TypeError):\n  return 0\n"
  misses: f(1)
  lines: [4, 5]
  reaches: f('')
indentation:
  sources: ["def f(x):\n if x:\n  x = 1\n x = 2\n", "def f(x):\n if x:\n  x = 1\n  x = 2\n"]
  misses: f(0)
  lines: [4]
  reaches: f(1)
elif_test:
  sources:
    - "def f(x):\n if x == 1:\n  pass\n elif x == 2:\n  pass\n"
    - "def f(x):\n if x == 1:\n  pass\n elif x > 2:\n  pass\n"
  misses: f(1)
  lines: [4]
  reaches: f(0)
deletion:
  sources: ["def f(x):\n x += 1\n return x\n", "def f(x):\n return x\n"]
  lines: [2]
  reaches: f(0)
deletion_at_the_end_of_a_block:
  sources: ["def f(x):\n if x:\n  x = 1\n  x = 2\n return x\n", "def f(x):\n if x:\n  x = 1\n return x\n"]
  misses: f(0)
  lines: [3]
  reaches: f(1)
deleted_argument:
  sources: ["def f():\n return dict(a=1, b=2)\n", "def f():\n return dict(a=1)\n"]
  lines: [2]
  reaches: f()
shifted_later:
  sources: ["def f():\n return 1\n", "def f():\n return 2\n", "import os\n\ndef f():\n os.getpid()\n return 2\n"]
  lines: [5]
  reaches: f()
changed_again_later:
  sources: ["def f():\n return 1\n", "def f():\n return 2\n", "# é\ndef f():\n return abs(-3)\n"]
  lines: [3]
  reaches: f()
future_import:
  sources: ["'Doc.'\ndef f(): pass\n", "'Doc.'\nfrom __future__ import annotations\ndef f() -> Unknown: pass\n"]
  lines: [3]
  reaches: assert __doc__ == 'Doc.'; f()
formatted_text:
  sources: ["def f(x):\n return f'{x:>3}'\n", "def f(x):\n return f'{x + 1:>4}'\n"]
  lines: [2]
  reaches: assert f(1) == '   2'
slice_and_target:
  sources: ["def f(x):\n x[1:], a = x, 0\n", "def f(x):\n x[:1], *a = x, 0\n"]
  lines: [2]
  reaches: f([1])
new_module:
  sources:
    - ""
    - "import enum, typing\nif typing.TYPE_CHECKING:\n import no\nclass E(enum.Enum):\n A = 1\n def g(s): ...\nclass C:\n def __init__(s):\n  super().__init__()\n"
  lines: [9]
  reaches: C(); assert len(E) == 1
windows_line_ends:
  sources: ["\uFEFFdef f():\r\n return 'é', 1\r\n", "\uFEFFdef f():\r\n return 'é', 2\r\n"]
  lines: [2]
  reaches: f()
moved_into_else:
  sources: ["def f(x):\n if x:\n  return 1\n return 2\n", "def f(x):\n if x:\n  return 1\n else:\n  return 2\n"]
  misses: f(1)
  lines: [5]
  reaches: f(0)
default_moved_to_another_parameter:
  sources: ["def f(*, a=1, b):\n return a\n", "def f(*, a, b=1):\n return a\n"]
  lines: [2]
  reaches: f(a=0)
more_for_type_checkers:
  sources:
    - "TYPE_CHECKING = 0\nif TYPE_CHECKING:\n import no\ndef f():\n return 1\n"
    - "TYPE_CHECKING = 0\nif TYPE_CHECKING:\n import no\n import nor\ndef f():\n return 2\n"
  lines: [6]
  reaches: f()
