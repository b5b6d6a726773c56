"""A Kubernetes API without objects, for a stack whose Kubernetes provider makes nothing."""

import functools
import http.server
import json
import re
import threading

from tests.aws_rig import image_registries

_COLLECTION = re.compile(r"/(api|apis/[^/]+)/[^/]+(/namespaces/[^/]+)?/[^/]+")
_AGENT = "http://169.254.170.23/v1/credentials"


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        is_list = _COLLECTION.fullmatch(self.path.partition("?")[0])
        self.send_response(200 if is_list else 404)
        self.end_headers()
        self.wfile.write(json.dumps({"items": []} if is_list else {}).encode())

    def do_POST(self):
        """Stores nothing. A pod comes back as Pod Identity's webhook would leave it."""
        item = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        for container in item.get("spec", {}).get("containers", ()):
            container["env"] = [{"name": "AWS_CONTAINER_CREDENTIALS_FULL_URI", "value": _AGENT}]
        self.send_response(201)
        self.end_headers()
        self.wfile.write(json.dumps(item).encode())

    do_DELETE = do_GET

    def log_message(self, *_):
        pass


@functools.cache
def env():
    """With these variables, the stand-in gives its new clusters that API, which ends with this process."""
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return {"STAND_IN_ENDPOINT": f"http://127.0.0.1:{server.server_port}", **image_registries.env()}
