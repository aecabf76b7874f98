"""moto behind a proxy that adds what it lacks: checks of signatures, and Glue's lock."""

from threading import Lock
from typing import Any
from uuid import uuid4

import boto3
from keys import KeyRing
from lake import REGION
from proxy import Answer, Reply, Request, as_json


class Aws:
    def __init__(self, moto: str) -> None:
        self.moto, self.url, self.ring, self.lock = moto, "", KeyRing(), Lock()
        self.key, self.bucket = self.ring.issue(), f"b{uuid4().hex[:12]}"
        self.stale_commits = 0
        # A test puts its own in here, which may call `serve`.
        self.answer: Answer = self.serve
        self.client("s3").create_bucket(Bucket=self.bucket)

    def client(self, service: str) -> Any:
        keys = {"aws_access_key_id": self.key.id, "aws_secret_access_key": self.key.secret}
        return boto3.client(service, REGION, endpoint_url=self.moto, **keys)

    def s3_properties(self) -> dict[str, str]:
        return {"s3.endpoint": self.url, "s3.region": REGION} | self.key.properties()

    def objects(self, prefix: str = "") -> list[str]:
        pages = self.client("s3").get_paginator("list_objects_v2").paginate(Bucket=self.bucket, Prefix=prefix)
        return [entry["Key"] for page in pages for entry in page.get("Contents", [])]

    def serve(self, request: Request) -> Reply:
        return self.ring.refusal(request) or self.pass_on(request)

    def pass_on(self, request: Request) -> Reply:
        if not request.action and "if-none-match" not in request.headers:
            return request.send_to(self.moto)
        # moto's own checks are not atomic.
        with self.lock:
            if request.action == "UpdateTable" and request.json().get("VersionId") != self.version_before(request):
                self.stale_commits += 1
                return as_json(400, {"__type": "ConcurrentModificationException", "Message": "It has changed."})
            return request.send_to(self.moto)

    def version_before(self, update: Request) -> str:
        name = {"DatabaseName": update.json()["DatabaseName"], "Name": update.json()["TableInput"]["Name"]}
        headers = update.headers | {"x-amz-target": "AWSGlue.GetTable"}
        reply = Request("POST", "/", headers, as_json(200, name).body).send_to(self.moto)
        return str(Request("", "", {}, reply.body).json().get("Table", {}).get("VersionId", "none"))
