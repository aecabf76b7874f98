"""Serves one of Spark's catalogs by Iceberg's REST protocol. Java's own handlers read each request and apply it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread
from typing import Any
from urllib.parse import unquote, urlsplit

from pyspark.sql import SparkSession

STATUSES = {"NoSuch": 404, "AlreadyExists": 409, "CommitFailed": 409}


class JavaCatalog:
    """An `InMemoryCatalog` with the schema `public`. Of Java's catalogs with views, only it needs no further jar."""

    def __init__(self, session: SparkSession, name: str):
        session.conf.set(f"spark.sql.catalog.{name}", "org.apache.iceberg.spark.SparkCatalog")
        session.conf.set(f"spark.sql.catalog.{name}.catalog-impl", "org.apache.iceberg.inmemory.InMemoryCatalog")
        session.conf.set(f"spark.sql.catalog.{name}.cache-enabled", "false")
        session.sql(f"CREATE NAMESPACE {name}.public")
        self.iceberg: Any = session._jvm.org.apache.iceberg
        self.catalog = self.iceberg.spark.Spark3Util.loadIcebergCatalog(session._jsparkSession, name)
        self.schema = self.identifier("any").namespace()

    def identifier(self, name: str) -> Any:
        return self.iceberg.catalog.TableIdentifier.parse(f"public.{name}")

    def add_table(self, folder: Path) -> None:
        """Java then reads copies of its files, from memory."""
        files = self.iceberg.inmemory.InMemoryFileIO()
        for path in filter(Path.is_file, folder.rglob("*")):
            files.addFile(str(path), path.read_bytes())
        version = (folder / "metadata/version-hint.text").read_text().strip()
        self.catalog.registerTable(self.identifier(folder.name), f"{folder}/metadata/v{version}.metadata.json")

    def answer(self, method: str, path: list[str], body: str) -> str | None:
        rest, catalog = self.iceberg.rest, self.catalog
        handlers, view_json = rest.CatalogHandlers, rest.responses.LoadViewResponseParser.toJson
        match method, path:
            case "GET", ["config"]:
                return json.dumps({"defaults": {}, "overrides": {"view-endpoints-supported": "true"}})
            case "GET", ["namespaces"]:
                return json.dumps({"namespaces": [["public"]]})
            case "GET", ["namespaces", "public"]:
                return json.dumps({"namespace": ["public"], "properties": {}})
            case "GET", ["namespaces", "public", "tables" | "views" as kind]:
                found = catalog.listTables(self.schema) if kind == "tables" else catalog.listViews(self.schema)
                return json.dumps({"identifiers": [{"namespace": ["public"], "name": own.name()} for own in found]})
            case "GET", ["namespaces", "public", "tables", name]:
                table = handlers.loadTable(catalog, self.identifier(name))
                return rest.responses.LoadTableResponseParser.toJson(table)
            case "GET", ["namespaces", "public", "views", name]:
                return view_json(handlers.loadView(catalog, self.identifier(name)))
            case "POST", ["namespaces", "public", "views"]:
                return view_json(
                    handlers.createView(catalog, self.schema, rest.requests.CreateViewRequestParser.fromJson(body))
                )
            case "POST", ["namespaces", "public", "views", name]:
                request = rest.requests.UpdateTableRequestParser.fromJson(body)
                return view_json(handlers.updateView(catalog, self.identifier(name), request))
            case "DELETE", ["namespaces", "public", "views", name]:
                return handlers.dropView(catalog, self.identifier(name))
        raise LookupError(f"NoSuchEndpoint: {method} {path}")


@contextmanager
def serving(catalog: JavaCatalog) -> Iterator[str]:
    """Gives the server's URL."""

    class Handler(BaseHTTPRequestHandler):
        def reply(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            try:
                text = catalog.answer(self.command, unquote(urlsplit(self.path).path).split("/")[2:], body) or ""
                status = 200 if text else 204
            except Exception as error:
                message = str(getattr(error, "java_exception", error))
                status = next((code for kind, code in STATUSES.items() if kind in message), 400)
                text = json.dumps({"error": {"message": message, "type": message.partition(":")[0], "code": status}})
            self.send_response(status)
            self.send_header("Content-Length", str(len(text.encode())))
            self.end_headers()
            self.wfile.write(text.encode())

        do_GET = do_POST = do_DELETE = reply

        def log_message(self, format: str, *arguments: Any) -> None:
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
