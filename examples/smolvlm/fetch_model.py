"""Download SmolVLM into a folder. Image splitting is turned off, as it takes minutes on a CPU."""

import json
import sys
from pathlib import Path

from huggingface_hub import snapshot_download

folder = Path(sys.argv[1])
snapshot_download("HuggingFaceTB/SmolVLM-256M-Instruct", local_dir=folder, ignore_patterns="onnx/*")
settings = folder / "preprocessor_config.json"
settings.write_text(json.dumps({**json.loads(settings.read_text()), "do_image_splitting": False}, indent=2))
