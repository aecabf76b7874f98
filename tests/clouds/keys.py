"""AWS credentials that expire, and a check of signatures by botocore. moto lets any request pass."""

import re
import secrets
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from hashlib import sha256

from botocore.auth import S3SigV4Auth, SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from proxy import Reply, Request, as_json, s3_error

SIGNATURE = re.compile(r"Credential=([^/]+)/\d+/([^/]+)/([^/]+)/.*SignedHeaders=([^,]+), ?Signature=(\w+)")


@dataclass(frozen=True)
class Key:
    id: str
    secret: str
    token: str | None
    expires: float

    @property
    def expiration(self) -> str:
        return datetime.fromtimestamp(self.expires, UTC).isoformat().replace("+00:00", "Z")

    def properties(self, group: str = "s3") -> dict[str, str]:
        parts = {"access-key-id": self.id, "secret-access-key": self.secret, "session-token": self.token}
        return {f"{group}.{name}": value for name, value in parts.items() if value}

    def variables(self) -> dict[str, str]:
        parts = {"AWS_ACCESS_KEY_ID": self.id, "AWS_SECRET_ACCESS_KEY": self.secret, "AWS_SESSION_TOKEN": self.token}
        return {name: value for name, value in parts.items() if value}

    def profile(self) -> str:
        return "".join(f"{name.lower()} = {value}\n" for name, value in self.variables().items())


def new_key(seconds: float | None = None) -> Key:
    token = secrets.token_urlsafe(24) if seconds else None
    return Key(f"AKIA{secrets.token_hex(8).upper()}", secrets.token_urlsafe(24), token, time.time() + (seconds or 1e6))


class KeyRing:
    def __init__(self) -> None:
        self.keys: dict[str, Key] = {}
        # Those of the requests that have passed.
        self.used: set[Key] = set()
        self.refusals = 0

    def issue(self, seconds: float | None = None) -> Key:
        key = new_key(seconds)
        self.keys[key.id] = key
        return key

    def refusal(self, request: Request) -> Reply | None:
        """As the service would give it. S3's quotes the token."""
        if not (code := self.fault(request)):
            return None
        self.refusals += 1
        status = 400 if code == "ExpiredToken" else 403
        if request.action:
            return as_json(400, {"__type": "ExpiredTokenException" if status == 400 else "AccessDeniedException"})
        return s3_error(status, code, f"<Token-0>{request.headers.get('x-amz-security-token')}</Token-0>")

    def fault(self, request: Request) -> str | None:
        claim = SIGNATURE.search(request.headers.get("authorization", ""))
        if not claim or not (key := self.keys.get(claim[1])):
            return "InvalidAccessKeyId"
        headers = {name: request.headers[name] for name in claim[4].split(";")}
        signed = AWSRequest(request.method, f"http://{request.headers['host']}{request.target}", headers, request.body)
        signed.context["timestamp"] = request.headers["x-amz-date"]
        signer = (S3SigV4Auth if claim[3] == "s3" else SigV4Auth)(Credentials(key.id, key.secret), claim[3], claim[2])
        signature = signer.signature(signer.string_to_sign(signed, signer.canonical_request(signed)), signed)
        hashes = (None, "UNSIGNED-PAYLOAD", sha256(request.body).hexdigest())
        if signature != claim[5] or request.headers.get("x-amz-content-sha256") not in hashes:
            return "SignatureDoesNotMatch"
        if request.headers.get("x-amz-security-token") != key.token:
            return "InvalidToken"
        if key.expires < time.time():
            return "ExpiredToken"
        self.used.add(key)
        return None


def region_of(request: Request) -> str | None:
    claim = SIGNATURE.search(request.headers.get("authorization", ""))
    return claim[2] if claim else None
