"""Just enough of S3 for the benchmarks, with a delay before each reply. Its one bucket is a local folder.

Usage: slow_store.py FOLDER SECONDS. It listens on loopback, prints its address, and checks no signature. A real
server would take the cores that the engines are being timed on.
"""

import os
import re
import shutil
import sys
import tempfile
import time
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import formatdate
from hashlib import md5
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, unquote
from xml.sax.saxutils import escape, unescape

SMALL_BYTES = 1024
STEP_BYTES = 1 << 20


def tag_of(file: Path) -> str:
    """S3's is the MD5, which for a large file would take too long."""
    status = file.stat()
    content = file.read_bytes() if status.st_size <= SMALL_BYTES else f"{status.st_mtime_ns} {status.st_size}".encode()
    return f'"{md5(content).hexdigest()}"'


class Handler(BaseHTTPRequestHandler):
    root: Path
    drafts: Path
    delay: float
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self) -> None:
        path, _, query = self.path.partition("?")
        self.query = dict(parse_qsl(query, keep_blank_values=True))
        self.file = self.root / unquote(path).lstrip("/").partition("/")[2]
        time.sleep(self.delay)
        with suppress(ConnectionError):
            getattr(self, self.command.lower())()

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve

    def start_reply(self, status: int, length: int, headers: dict[str, str]) -> None:
        self.send_response_only(status)
        for name, value in (headers | {"Content-Length": str(length)}).items():
            self.send_header(name, value)
        self.end_headers()

    def reply(self, status: int, text: str = "", **headers: str) -> None:
        self.start_reply(status, len(text.encode()), headers)
        self.wfile.write(b"" if self.command == "HEAD" else text.encode())

    def get(self) -> None:
        if "list-type" in self.query:
            return self.list_keys()
        if not self.file.is_file():
            return self.reply(404, "<Error><Code>NoSuchKey</Code></Error>")
        status = self.file.stat()
        headers = {"ETag": tag_of(self.file), "Last-Modified": formatdate(status.st_mtime, usegmt=True)}
        start, end = 0, status.st_size
        if wanted := re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers.get("Range", "")):
            start = int(wanted[1]) if wanted[1] else max(end - int(wanted[2]), 0)
            end = min(end, int(wanted[2]) + 1) if wanted[1] and wanted[2] else end
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{status.st_size}"
        self.start_reply(206 if wanted else 200, end - start, headers)
        if self.command == "GET" and end > start:
            with self.file.open("rb") as content:
                self.connection.sendfile(content, start, end - start)

    head = get

    def list_keys(self) -> None:
        prefix, entries = self.query.get("prefix", ""), []
        for file in sorted((self.root / prefix.rpartition("/")[0]).glob("*" if "delimiter" in self.query else "**/*")):
            key = str(file.relative_to(self.root))
            if not key.startswith(prefix) or key <= self.query.get("start-after", ""):
                continue
            if file.is_file():
                time_text = datetime.fromtimestamp(file.stat().st_mtime, UTC).isoformat(timespec="milliseconds")
                details = f"<LastModified>{time_text}</LastModified><ETag>{tag_of(file)}</ETag>"
                entries.append(
                    f"<Contents><Key>{escape(key)}</Key>{details}<Size>{file.stat().st_size}</Size></Contents>"
                )
            elif "delimiter" in self.query:
                entries.append(f"<CommonPrefixes><Prefix>{escape(key)}/</Prefix></CommonPrefixes>")
        self.reply(200, f"<ListBucketResult>{''.join(entries)}</ListBucketResult>")

    def receive(self) -> Path:
        left, step = int(self.headers["Content-Length"]), memoryview(bytearray(STEP_BYTES))
        with tempfile.NamedTemporaryFile(dir=self.drafts, delete=False, buffering=0) as draft:
            while left > 0:
                if not (count := self.rfile.readinto(step[:left])):
                    raise ConnectionError("the request is cut short")
                left -= draft.write(step[:count])
        return Path(draft.name)

    def put(self) -> None:
        draft, is_there = self.receive(), self.file.exists()
        if "uploadId" in self.query:
            self.file = self.drafts / self.query["uploadId"] / self.query["partNumber"]
        elif (is_there and "If-None-Match" in self.headers) or (
            "If-Match" in self.headers and not (is_there and self.headers["If-Match"] == tag_of(self.file))
        ):
            draft.unlink()
            return self.reply(412)
        self.store(draft)
        self.reply(200, ETag=tag_of(self.file))

    def store(self, draft: Path) -> None:
        self.file.parent.mkdir(parents=True, exist_ok=True)
        draft.rename(self.file)

    def post(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        if "delete" in self.query:
            keys = re.findall("<Key>(.*?)</Key>", body)
            for key in keys:
                (self.root / unescape(key)).unlink(missing_ok=True)
            self.reply(
                200, f"<DeleteResult>{''.join(f'<Deleted><Key>{key}</Key></Deleted>' for key in keys)}</DeleteResult>"
            )
        elif "uploads" in self.query:
            upload = Path(tempfile.mkdtemp(dir=self.drafts)).name
            self.reply(
                200, f"<InitiateMultipartUploadResult><UploadId>{upload}</UploadId></InitiateMultipartUploadResult>"
            )
        else:
            folder = self.drafts / self.query["uploadId"]
            first, *others = sorted(folder.iterdir(), key=lambda part: int(part.name))
            with first.open("r+b", buffering=0) as whole:
                whole.seek(0, os.SEEK_END)
                for part in others:
                    with part.open("rb") as content:
                        os.sendfile(whole.fileno(), content.fileno(), 0, part.stat().st_size)
            self.store(first)
            shutil.rmtree(folder)
            self.reply(
                200, f"<CompleteMultipartUploadResult><ETag>{tag_of(self.file)}</ETag></CompleteMultipartUploadResult>"
            )

    def delete(self) -> None:
        self.file.unlink(missing_ok=True)
        self.reply(204)


class Server(ThreadingHTTPServer):
    request_queue_size = 512


def main() -> None:
    Handler.root, Handler.delay = Path(sys.argv[1]), float(sys.argv[2])
    with tempfile.TemporaryDirectory(dir=Handler.root) as drafts, Server(("127.0.0.1", 0), Handler) as server:
        Handler.drafts = Path(drafts)
        print(f"http://127.0.0.1:{server.server_port}", flush=True)
        with suppress(KeyboardInterrupt):
            server.serve_forever()


if __name__ == "__main__":
    main()
