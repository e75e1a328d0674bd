"""Handles images as SGLang does with --disable-fast-image-processor: only a JPEG goes to the GPU."""

import base64
import io
import json
import traceback
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy
import torch
from PIL import Image
from transformers.models.gemma4.image_processing_pil_gemma4 import Gemma4ImageProcessorPil

PROCESSOR = Gemma4ImageProcessorPil()


def shape_of(data_url):
    image = Image.open(io.BytesIO(base64.b64decode(data_url.partition(",")[2])))
    if image.format == "JPEG":
        image = torch.from_numpy(numpy.array(image)).permute(2, 0, 1).cuda()
    return list(PROCESSOR(images=[image], return_tensors="pt")["pixel_values"].shape)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply(200, {})

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        try:
            self.reply(200, {"shape": shape_of(request["image"])})
        except TypeError:
            traceback.print_exc()
            self.reply(500, {})

    def reply(self, status, document):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())


if __name__ == "__main__":
    HTTPServer(("127.0.0.1", 8000), Handler).serve_forever()
