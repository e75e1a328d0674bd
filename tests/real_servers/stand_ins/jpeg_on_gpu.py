"""`python jpeg_on_gpu.py sglang serve ...` runs SGLang as if a GPU decoded its JPEGs.

On a CPU, SGLang gives JPEGs to Pillow and the fault cannot occur. Nothing else of the server is replaced.
"""

import sys

from sglang.cli.main import main
from sglang.srt.utils import common
from torchvision.io import decode_jpeg
from without_gpu import CudaTensor

if __name__ == "__main__":
    common.is_jpeg_with_cuda = lambda content, allowed: allowed and content.startswith(b"\xff\xd8")
    common.decode_jpeg = lambda content, device: decode_jpeg(content).as_subclass(CudaTensor)
    del sys.argv[0]
    main()
