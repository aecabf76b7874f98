"""A proxy that checks SigV4 signatures with botocore, since SeaweedFS's catalog lets wrong ones pass."""

import http.client
import os
import re
from contextlib import contextmanager
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import urlsplit

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

SERVICE, REGION = "glue", "eu-west-1"


class Gate(BaseHTTPRequestHandler):
    def is_signed(self, body):
        claim = re.search(r"SignedHeaders=([^,]+), ?Signature=(\w+)", self.headers.get("authorization", ""))
        if not claim or self.headers["x-amz-content-sha256"] != sha256(body).hexdigest():
            return False
        headers = {name: self.headers[name] for name in claim[1].split(";")}
        request = AWSRequest(self.command, f"http://{self.headers['host']}{self.path}", headers, body)
        request.context["timestamp"] = self.headers["x-amz-date"]
        keys = Credentials(os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"])
        signer = SigV4Auth(keys, SERVICE, REGION)
        return signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request) == claim[2]

    def relay(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        status, content = 403, b'{"message": "the signature is wrong"}'
        if self.is_signed(body):
            catalog = http.client.HTTPConnection(urlsplit(os.environ["TEST_REST_URI"]).netloc)
            catalog.request(self.command, self.path, body, {"content-type": "application/json"})
            reply = catalog.getresponse()
            status, content = reply.status, reply.read()
            catalog.close()
        self.send_response(status)
        self.send_header("content-length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_DELETE = relay


@contextmanager
def signature_gate():
    """Gives the proxy's URL."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Gate) as server:
        Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
