format: 1
name: frozen
summary: A recipe and its record, as format 1 has them.
requires: {lib: ">=1"}
edits:
  - {file: lib/a.py, in: f, delete: x.check()}
  - {file: lib/a.py, replace: $X.old(), with: $X.new(), count: all}
  - {file: lib/b.py, write: "B = 1\n"}
asserts:
  - {file: lib/a.py, lacks: x.check()}
