name: by-diff
edits:
  - patch: fix.diff
