"""Just enough of Iceberg's REST catalog for DuckDB to change one table, `public.t`, in a local folder.

Usage: rest_catalog.py TABLE_FOLDER. It listens on loopback and prints its address. Its only state is the
folder's metadata files and version hint, and it is for one client at a time.
"""

import json
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
from common import HINT, address, latency
from pyiceberg.catalog import Catalog
from pyiceberg.partitioning import UNPARTITIONED_PARTITION_SPEC
from pyiceberg.table import CommitTableRequest
from pyiceberg.table.metadata import TableMetadata, TableMetadataUtil, new_table_metadata
from pyiceberg.table.sorting import UNSORTED_SORT_ORDER
from pyiceberg.table.update import update_table_metadata

IDENTIFIER = {"namespace": ["public"], "name": "t"}
TABLE_PATH = "/v1/namespaces/public/tables/t"
FIXED_REPLIES = {
    "/v1/config": {"defaults": {}, "overrides": {}},
    "/v1/namespaces": {"namespaces": [["public"]]},
    "/v1/namespaces/public": {"namespace": ["public"], "properties": {}},
    "/v1/namespaces/public/tables": {"identifiers": [IDENTIFIER]},
}


class Table:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def create(self, like: Path, properties: dict[str, str]) -> None:
        """Makes an empty table with the columns of a Parquet file."""
        schema = Catalog._convert_schema_if_needed(pq.read_schema(like))
        for name in ("data", "metadata"):
            (self.folder / name).mkdir(parents=True)
        layout = UNPARTITIONED_PARTITION_SPEC, UNSORTED_SORT_ORDER
        self.store(1, new_table_metadata(schema, *layout, address(self.folder), properties))

    def version(self) -> int:
        return int((self.folder / HINT).read_text())

    def file(self, version: int) -> Path:
        return self.folder / f"metadata/v{version}.metadata.json"

    def store(self, version: int, metadata: TableMetadata) -> None:
        self.file(version).write_text(metadata.model_dump_json())
        (self.folder / HINT).write_text(str(version))

    def load(self) -> dict[str, Any]:
        file = self.file(self.version())
        return {"metadata-location": address(file), "metadata": json.loads(file.read_text()), "config": {}}

    def commit(self, change: dict[str, Any]) -> None:
        request, version = CommitTableRequest.model_validate(change | {"identifier": IDENTIFIER}), self.version()
        base = TableMetadataUtil.parse_raw(self.file(version).read_text())
        for requirement in request.requirements:
            requirement.validate(base)
        self.store(
            version + 1, update_table_metadata(base, request.updates, metadata_location=address(self.file(version)))
        )


class Handler(BaseHTTPRequestHandler):
    table: Table
    protocol_version = "HTTP/1.1"
    # Otherwise each reply could add 40 ms to DuckDB's time.
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        if path == TABLE_PATH:
            self.reply(200, self.table.load())
        elif path in FIXED_REPLIES:
            self.reply(200, FIXED_REPLIES[path])
        else:
            self.reply(404, {"error": {"message": path, "type": "NoSuchTableException", "code": 404}})

    do_HEAD = do_GET

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path == TABLE_PATH:
            self.table.commit(request)
            self.reply(200, self.table.load())
        elif self.path == "/v1/transactions/commit":
            [change] = request["table-changes"]
            self.table.commit(change)
            self.reply(204, None)
        else:
            self.send_error(404)

    def reply(self, status: int, content: object) -> None:
        body = b"" if content is None or self.command == "HEAD" else json.dumps(content).encode()
        time.sleep(latency())
        self.send_response_only(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def main() -> None:
    Handler.table = Table(Path(sys.argv[1]))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        print(f"http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
