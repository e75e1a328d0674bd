name: batch-output-keyword
summary: Pass one more field on in string outputs.
edits:
  - file: sglang/srt/managers/multi_tokenizer_mixin.py
    in: _handle_output_by_index
    inside: BatchStrOutput($$$_)
    insert: extra_tokens=_extract_field_by_index(output, "extra_tokens", i)
    after: cached_tokens=$_
