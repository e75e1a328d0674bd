"""A real HTTP server with a bug in `shop.prices`, and a route for each way that a server can behave."""

import json
import os
import sys
import threading
import time
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from shop import prices

MEETING = threading.Barrier(2)
STATE = {"healthy": True, "visits": 0}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        route, _, query = self.path.partition("?")
        self.query = unquote(query)
        try:
            getattr(self, "route_" + route.rpartition("/")[2])()
        except Exception:
            # As real servers do: an empty 500, and the cause in the log a moment later.
            self.reply("", 500)
            time.sleep(0.05)
            traceback.print_exc()

    do_POST = do_PUT = do_GET

    def reply(self, body, status=200, kind="application/json", missing_bytes=0):
        content = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(content) + missing_bytes))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass

    def route_health(self):
        self.reply({}, 200 if STATE["healthy"] else 503)

    def route_total(self):
        self.reply({"order": [{"total": prices.total(["1", "2"]), "paid": True}]})

    def route_fragile(self):
        try:
            self.route_total()
        except TypeError:
            print("the engine is dead")
            os._exit(9)

    def route_die(self):
        self.reply({})
        time.sleep(0.5)
        print("out of luck")
        os._exit(7)

    def route_sicken(self):
        STATE["healthy"] = False
        self.reply({})

    def route_meet(self):
        MEETING.wait(5)
        self.reply({})

    def route_visit(self):
        STATE["visits"] += 1
        self.reply({}, 500 if STATE["visits"] == 3 else 200)

    def route_echo(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.reply({"method": self.command, "path": self.path, "headers": headers, "size": len(self.body)})

    def route_leak(self):
        print("the token is", os.environ["TOKEN"])
        self.reply({"error": f"bad key {self.headers['Authorization']}"}, 401)

    def route_stream(self):
        self.reply(self.query, kind=self.headers.get("X-Kind", "text/event-stream"))

    def route_cut(self):
        self.reply("data: {}\n\n", missing_bytes=5)

    def route_trickle(self):
        self.reply("", missing_bytes=100)
        for _ in range(100):
            self.wfile.write(b" ")
            time.sleep(0.1)


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
    print("listening on", server.server_port, flush=True)
    server.serve_forever()
