name: xgrammar-no-compile
summary: Run the bitmask kernels eagerly.
edits:
  - file: xgrammar/kernels/apply_token_bitmask_inplace_torch_compile.py
    delete: "@torch.compile($$$_)"
    count: 2
