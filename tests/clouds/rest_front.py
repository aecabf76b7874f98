"""A REST catalog with one schema, whose habits a test chooses. PyIceberg applies its commits.

It keeps its tables in moto's S3 Tables, which has no REST endpoint of its own, or else in memory.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from threading import Lock
from typing import Any
from uuid import uuid4

from aws import Aws
from proxy import Reply, Request, as_json
from pyiceberg.exceptions import CommitFailedException
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import CommitTableRequest
from pyiceberg.table.metadata import TableMetadata, TableMetadataV2, new_table_metadata
from pyiceberg.table.sorting import UNSORTED_SORT_ORDER
from pyiceberg.table.update import update_table_metadata
from pyiceberg.view.metadata import ViewMetadata

SCHEMA = "public"
VIEWS = "/v1/{prefix}/namespaces/{namespace}/views"
VIEW_ENDPOINTS = [f"GET {VIEWS}", f"POST {VIEWS}", *(f"{verb} {VIEWS}/{{view}}" for verb in ("GET", "POST", "DELETE"))]


def error(status: int, message: str) -> Reply:
    return as_json(status, {"error": {"message": message, "type": "TestException", "code": status}})


@dataclass
class RestFront:
    # Where tables go unless their request says. `None` wants each request to say.
    root: str | None
    schema_properties: dict[str, str] = field(default_factory=dict)
    stages: bool = True
    refuses_offers: bool = False
    # The only value of `purgeRequested` that it takes.
    purge: str = "false"
    has_renewal_endpoint: bool = False
    has_views: bool = False
    # What to add to a loaded table.
    delegation: Callable[[], dict[str, Any]] = dict
    tables: dict[str, TableMetadata] = field(default_factory=dict)
    views: dict[str, ViewMetadata] = field(default_factory=dict)
    lock: Lock = field(default_factory=Lock)

    def answer(self, request: Request) -> Reply:
        with self.lock:
            match request.method, request.path.split("/")[2:]:
                case "GET", ["config"]:
                    renewal = "GET /v1/{prefix}/namespaces/{namespace}/tables/{table}/credentials"
                    listed = [renewal] * self.has_renewal_endpoint + VIEW_ENDPOINTS * self.has_views
                    endpoints = {"endpoints": listed} if listed else {}
                    return as_json(200, {"defaults": {}, "overrides": {"prefix": "p"}} | endpoints)
                case "GET", ["p", "namespaces"]:
                    return as_json(200, {"namespaces": [] if "parent" in request.query else [[SCHEMA]]})
                case "GET", ["p", "namespaces", _]:
                    return as_json(200, {"namespace": [SCHEMA], "properties": self.schema_properties})
                case "POST", ["p", "namespaces", _, "tables"]:
                    return self.refusal_of_offer(request) or self.create(request.json())
                case "POST", ["p", "namespaces", _, "tables", name]:
                    return self.commit(name, request.json())
                case "GET", ["p", "namespaces", _, "tables", name] if name in self.tables:
                    return self.refusal_of_offer(request) or self.loaded(self.tables[name], self.pointer(name))
                case "GET", ["p", "namespaces", _, "tables", name, "credentials"] if name in self.tables:
                    return as_json(200, self.delegation())
                case "DELETE", ["p", "namespaces", _, "tables", name] if name in self.tables:
                    if request.query["purgeRequested"] != self.purge:
                        return error(400, f"purgeRequested must be {self.purge}")
                    self.drop(name)
                    return Reply(204)
                case "GET", ["p", "namespaces", _, ("tables" | "views") as kind]:
                    names = self.tables if kind == "tables" else self.views
                    return as_json(200, {"identifiers": [{"namespace": [SCHEMA], "name": name} for name in names]})
                case "POST", ["p", "namespaces", _, "views"]:
                    body = request.json()
                    if body["name"] in self.views:
                        return error(409, "the view exists")
                    return self.put_view(body["name"], body["schema"], body["view-version"], body["properties"])
                case "POST", ["p", "namespaces", _, "views", name] if name in self.views:
                    return self.replace_view(name, request.json())
                case "GET", ["p", "namespaces", _, "views", name] if name in self.views:
                    return self.loaded_view(name)
                case "DELETE", ["p", "namespaces", _, "views", name] if name in self.views:
                    del self.views[name]
                    return Reply(204)
            return error(404, "no such thing")

    def put_view(self, name: str, schema: dict[str, Any], version: dict[str, Any], properties: dict[str, str]) -> Reply:
        """Keeps only the newest version. PyIceberg checks its form."""
        identity = {"view-uuid": f"{uuid4()}", "format-version": 1, "location": f"{self.root}/{name}"}
        version = version | {"version-id": 1, "schema-id": schema["schema-id"]}
        content = {"schemas": [schema], "versions": [version], "version-log": [], "properties": properties}
        self.views[name] = ViewMetadata.model_validate(identity | content | {"current-version-id": 1})
        return self.loaded_view(name)

    def replace_view(self, name: str, body: dict[str, Any]) -> Reply:
        if body["requirements"] != [{"type": "assert-view-uuid", "uuid": self.views[name].view_uuid}]:
            return error(409, "it is another view")
        updates = {update["action"]: update for update in body["updates"]}
        schema, version = updates["add-schema"]["schema"], updates["add-view-version"]["view-version"]
        return self.put_view(name, schema, version, updates["set-properties"]["updates"])

    def loaded_view(self, name: str) -> Reply:
        view = self.views[name]
        pointer = f"{view.location}/metadata/1.metadata.json"
        return as_json(200, {"metadata": json.loads(view.model_dump_json()), "metadata-location": pointer})

    def refusal_of_offer(self, request: Request) -> Reply | None:
        is_offered = "vended-credentials" in request.headers.get("x-iceberg-access-delegation", "")
        return error(400, "no credentials are available") if is_offered and self.refuses_offers else None

    def loaded(self, metadata: TableMetadata, pointer: str | None) -> Reply:
        table = {"metadata": json.loads(metadata.model_dump_json()), "metadata-location": pointer}
        return as_json(200, table | self.delegation())

    def create(self, body: dict[str, Any]) -> Reply:
        if body["stage-create"] and not self.stages:
            return error(400, "stage-create is not supported")
        if body["name"] in self.tables:
            return error(409, "the table exists")
        if not (location := body.get("location") or self.new_location(body["name"])):
            return error(400, "Location information cannot be null")
        schema, spec = Schema.model_validate(body["schema"]), PartitionSpec.model_validate(body["partition-spec"])
        metadata = new_table_metadata(schema, spec, UNSORTED_SORT_ORDER, location, body["properties"])
        if body["stage-create"]:
            return self.loaded(metadata, None)
        self.store(body["name"], metadata)
        return self.loaded(metadata, self.pointer(body["name"]))

    def commit(self, name: str, body: dict[str, Any]) -> Reply:
        request, base = CommitTableRequest.model_validate(body), self.tables.get(name)
        try:
            for requirement in request.requirements:
                requirement.validate(base)
        except CommitFailedException as failure:
            return error(409, str(failure))
        if base is None:
            nothing: dict[str, Any] = {"schemas": [], "partition_specs": [], "sort_orders": [], "location": ""}
            ids = dict.fromkeys(["last_column_id", "current_schema_id", "default_spec_id", "default_sort_order_id"], -1)
            nothing.update(ids)
            base = TableMetadataV2.model_construct(**nothing)
        self.store(name, update_table_metadata(base, request.updates, enforce_validation=True))
        return self.loaded(self.tables[name], self.pointer(name))

    def new_location(self, name: str) -> str | None:
        return self.root and f"{self.root}/{name}"

    def pointer(self, name: str) -> str:
        return f"{self.tables[name].location}/metadata/{self.tables[name].last_updated_ms}.metadata.json"

    def store(self, name: str, metadata: TableMetadata) -> None:
        self.tables[name] = metadata

    def drop(self, name: str) -> None:
        del self.tables[name]


class S3Tables(RestFront):
    """Each table gets a bucket of its own from moto, which refuses to list it."""

    def __init__(self, aws: Aws) -> None:
        super().__init__(root=None, stages=False, purge="true")
        self.service, self.s3 = aws.client("s3tables"), aws.client("s3")
        self.arn = self.service.create_table_bucket(name=aws.bucket)["arn"]
        self.service.create_namespace(tableBucketARN=self.arn, namespace=[SCHEMA])

    def call(self, action: str, name: str, **more: str) -> Any:
        return getattr(self.service, action)(tableBucketARN=self.arn, namespace=SCHEMA, name=name, **more)

    def new_location(self, name: str) -> str:
        self.call("create_table", name, format="ICEBERG")
        return str(self.call("get_table_metadata_location", name)["warehouseLocation"])

    def pointer(self, name: str) -> str:
        return str(self.call("get_table_metadata_location", name)["metadataLocation"])

    def store(self, name: str, metadata: TableMetadata) -> None:
        key, version = f"metadata/{uuid4()}.metadata.json", self.call("get_table_metadata_location", name)
        self.s3.put_object(Bucket=metadata.location.removeprefix("s3://"), Key=key, Body=metadata.model_dump_json())
        file = f"{metadata.location}/{key}"
        self.call("update_table_metadata_location", name, versionToken=version["versionToken"], metadataLocation=file)
        super().store(name, metadata)

    def drop(self, name: str) -> None:
        self.call("delete_table", name)
        super().drop(name)
