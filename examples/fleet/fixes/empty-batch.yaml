name: empty-batch
summary: Do not divide by the size of an empty batch.
edits:
  - file: embed/pooling.py
    replace: sum(values) / len(values)
    with: sum(values) / max(len(values), 1)
