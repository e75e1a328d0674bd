name: weights-only
summary: Load checkpoints without running the code that is pickled in them.
edits:
  - file: serving/checkpoints.py
    codemod: weights_only.py:WeightsOnly
examples:
  - before: |
      import json
      import torch
      from torch import load as read

      def restore(path, stream):
          config = json.load(stream)
          return config, torch.load(path), read(path, map_location="cpu")  # both
    after: |
      import json
      import torch
      from torch import load as read

      def restore(path, stream):
          config = json.load(stream)
          return config, torch.load(path, weights_only=True), read(path, map_location="cpu", weights_only=True)  # both
