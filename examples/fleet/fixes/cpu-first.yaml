name: cpu-first
summary: Move a tensor to the host before converting it.
edits:
  - file: vision/images.py
    in: to_array
    replace: image.numpy()
    with: image.cpu().numpy()
