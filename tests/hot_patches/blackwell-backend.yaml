name: blackwell-backend
summary: Choose the TensorRT attention backend on SM100 only.
edits:
  - file: sglang/srt/server_args.py
    replace: "elif is_blackwell() and $REST:"
    with: "elif is_sm100_supported() and $REST:"
