name: rope-ignore-keys
summary: Accept a list of RoPE keys to ignore, which JSON configs give in place of a set.
edits:
  - file: transformers/modeling_rope_utils.py
    replace: $KEYS | {"partial_rotary_factor"}
    with: set($KEYS) | {"partial_rotary_factor"}
fixed_when:
  - file: transformers/modeling_rope_utils.py
    has: set() if $KEYS is None else set($KEYS)
