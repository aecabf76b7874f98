"""A table that Serac and Spark both change, beside a model of its rows."""

import itertools
import json
import math
import operator
import os
import re
import subprocess
from collections.abc import Callable, Iterable, Iterator
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from random import Random
from typing import Any
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession
from samples import Column, Row, sample_rows

COW, MOR, AUTO = "copy-on-write", "merge-on-read", "auto"
SMALL_PAGES = {"write.parquet.page-row-limit": 40, "write.parquet.row-group-size-bytes": 25_000}
COMPARISONS = {"=": operator.eq, "<=": operator.le, ">=": operator.ge, "<": operator.lt}

Engine = Callable[[str], list[Row]]
# A condition in Spark's SQL, and the ids that pass it.
Filter = tuple[str, list[int]]


class Refusal(Exception):
    """Serac reported an error, and did not crash."""


def comparable(value: Any) -> Any:
    """A form that is the same whichever engine gave the value. It leaves out the fields that are NULL."""
    match value:
        case dict():
            return {name: comparable(field) for name, field in value.items() if field is not None}
        case list() | tuple():
            return [comparable(item) for item in value]
        case float():
            return repr(value)
        case datetime():
            return value.replace(tzinfo=None)
        case UUID():
            return value.bytes
        case str() if re.fullmatch(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", value):
            return UUID(value).bytes
    return value


def assert_same_rows(found: Iterable[Row], expected: Iterable[Row], reader: str) -> None:
    found, expected = (sorted(rows, key=lambda row: row["id"]) for rows in (found, expected))
    assert [row["id"] for row in found] == [row["id"] for row in expected], f"the ids in {reader}"
    for found_row, expected_row in zip(found, expected, strict=True):
        assert comparable(found_row) == comparable(expected_row), f"row {found_row['id']} in {reader}"


def spark_literal(value: Any) -> str:
    match value:
        case str():
            return f"CAST({spark_literal(value.encode())} AS STRING)"
        case bytes():
            return f"X'{value.hex()}'"
        case datetime():
            return f"{'TIMESTAMP' if value.tzinfo else 'TIMESTAMP_NTZ'} '{value.isoformat()}'"
        case date():
            return f"DATE '{value}'"
        case Decimal():
            return f"{value:f}BD"
        case float():
            return f"CAST('{value!r}' AS DOUBLE)"
    return str(value)


def value_at(row: Row, path: str) -> Any:
    """A path is a column's name, or else names joined by dots."""
    value: Any = row
    for name in [path] if path in row else path.split("."):
        value = None if value is None else value.get(name)
    return value


class SharedTable:
    """In a statement, `$t` is the table. Its rows have a unique `id`."""

    def __init__(self, name: str, session: SparkSession, warehouse: Path, scratch: Path):
        self.name, self.session, self.warehouse = name, session, warehouse
        self.folder = warehouse / "public" / name
        self.scratch_files = (scratch / f"{number}.parquet" for number in itertools.count())
        self.columns: dict[str, Column] = {}
        self.model: dict[int, Row] = {}

    def serac(self, sql: str) -> list[Row]:
        """Runs one or more statements, and gives the last rows, as JSON has them."""
        command = [os.environ["SERAC"], "--quiet", "--warehouse", str(self.warehouse), "--format", "json"]
        done = subprocess.run(command, input=sql.replace("$t", self.name), capture_output=True, text=True, timeout=600)
        assert done.returncode in (0, 1) and "panicked" not in done.stderr, f"{sql}: {done.stderr}"
        if done.returncode:
            raise Refusal(done.stderr)
        return json.loads(done.stdout.splitlines()[-1]) if done.stdout.strip() else []

    def spark(self, sql: str) -> list[Row]:
        return [row.asDict(recursive=True) for row in self.session.sql(sql.replace("$t", self.name)).collect()]

    def call(self, procedure: str, *arguments: str) -> list[Row]:
        listed = ", ".join(["table => 'public.$t'", *arguments])
        return self.spark(f"CALL system.{procedure}({listed})")

    def serac_values(self, query: str, set_up: str = "") -> list[Row]:
        """A query's rows in their own types."""
        path = next(self.scratch_files)
        self.serac(f"{set_up}COPY ({query}) TO '{path}'")
        return pq.read_table(path).to_pylist() if path.exists() else []

    def spark_values(self, query: str | DataFrame) -> list[Row]:
        path = next(self.scratch_files)
        frame = self.session.sql(query.replace("$t", self.name)) if isinstance(query, str) else query
        frame.coalesce(1).write.parquet(str(path))
        return pq.read_table(path).to_pylist()

    @property
    def iceberg(self) -> Any:
        """Java's package `org.apache.iceberg`."""
        return self.session._jvm.org.apache.iceberg

    def java_table(self) -> Any:
        return self.iceberg.hadoop.HadoopTables().load(str(self.folder))

    def create(
        self, columns: dict[str, Column], version: int, mode: str, clauses: str = "", properties: Row | None = None
    ) -> None:
        """The table has `id`, a counter `n`, and these columns. A mode other than `auto` also binds Spark."""
        self.columns = dict(columns)
        modes = {f"write.{statement}.mode": mode for statement in ("delete", "update", "merge") if mode != AUTO}
        settings = {"format-version": version, **modes, **(properties or {})}
        definitions = ["id BIGINT NOT NULL", "n INT", *(f'"{name}" {column.sql}' for name, column in columns.items())]
        pairs = ", ".join(f"'{key}' = '{value}'" for key, value in settings.items())
        self.serac(f"CREATE TABLE $t ({', '.join(definitions)}) {clauses} TBLPROPERTIES ({pairs})")

    def source(self, engine: Engine, rows: pa.Table) -> str:
        """What that engine calls a file of these rows."""
        path = next(self.scratch_files)
        pq.write_table(rows, path)
        if engine == self.serac:
            return f"'{path}'"
        self.session.read.parquet(str(path)).createOrReplaceTempView("source")
        return "source"

    def insert(self, engine: Engine, ids: Iterable[int], overwrite: bool = False) -> None:
        rows = sample_rows(self.columns, ids)
        engine(f"INSERT {'OVERWRITE' if overwrite else 'INTO'} $t SELECT * FROM {self.source(engine, rows)}")
        self.model = ({} if overwrite else self.model) | {row["id"]: row for row in rows.to_pylist()}

    def delete(self, engine: Engine, every: int) -> None:
        engine(f"DELETE FROM $t WHERE id % {every} = 1")
        self.model = {id: row for id, row in self.model.items() if id % every != 1}

    def update(self, engine: Engine, every: int) -> None:
        engine(f"UPDATE $t SET n = n + 1 WHERE id % {every} = 2")
        self.model |= {id: row | {"n": row["n"] + 1} for id, row in self.model.items() if id % every == 2}

    def merge(self, engine: Engine, ids: Iterable[int], shift: int) -> None:
        """Deletes a few of these rows. The others get new values, and may so move to another partition."""
        rows = sample_rows(self.columns, ids, shift)
        engine(
            f"MERGE INTO $t AS t USING {self.source(engine, rows)} AS s ON t.id = s.id"
            " WHEN MATCHED AND s.id % 4 = 0 THEN DELETE WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
        )
        for row in rows.to_pylist():
            if self.model.pop(row["id"], None) is None or row["id"] % 4:
                self.model[row["id"]] = row

    def check(self) -> None:
        """Both engines must read the model's rows."""
        assert_same_rows(self.serac_values("SELECT * FROM $t"), self.model.values(), "Serac")
        frame = self.session.table(self.name)
        assert_same_rows(self.spark_values(frame), self.model.values(), "Spark")
        # Java reads in batches, with other code, when it is asked for no nested column.
        nested = [name for name, of in frame.dtypes if "<" in of]
        if nested:
            flat = [row | dict.fromkeys(nested) for row in self.model.values()]
            assert_same_rows(self.spark_values(frame.drop(*nested)), flat, "Spark's batches")

    def filters(self, path: str) -> Iterator[Filter]:
        """Conditions at both ends of a column's values, and in their midst."""
        values = {id: value_at(row, path) for id, row in self.model.items()}
        column = f"`{path}`" if path in self.columns else path
        yield f"{column} IS NULL", [id for id, value in values.items() if value is None]
        values = {id: value for id, value in values.items() if value is not None}
        yield f"{column} IS NOT NULL", list(values)
        guard, constants = "", set(values.values())
        if any(isinstance(value, float) for value in constants):
            # Java's pruning and Spark's filter order NaN and the two zeros differently.
            values = {id: value for id, value in values.items() if not math.isnan(value)}
            guard, constants = f" AND NOT isnan({column})", set(values.values()) - {0.0}
        if not constants:
            return
        middle = Random(path).choice(sorted(constants))
        for symbol, constant in ("<=", min(constants)), (">=", max(constants)), ("=", middle), ("<", middle):
            passing = [id for id, value in values.items() if COMPARISONS[symbol](value, constant)]
            yield f"{column} {symbol} {spark_literal(constant)}{guard}", passing
        if isinstance(middle, str) and re.fullmatch(r"[^%_\\']+", prefix := middle[:3]):
            yield f"{column} LIKE '{prefix}%'", [id for id, value in values.items() if value.startswith(prefix)]

    def check_filters(self, paths: Iterable[str], source: str = "$t") -> None:
        """Spark must lose no row when it skips by Serac's partitions, bounds, indexes and bloom filters."""
        # Java cannot compare a UUID with Spark's text.
        for path in (path for path in paths if path != "uid"):
            filters = list(self.filters(path))
            scans = (f"SELECT {index} AS f, id FROM {source} WHERE {text}" for index, (text, _) in enumerate(filters))
            found = self.spark(f"SELECT f, collect_list(id) AS ids FROM ({' UNION ALL '.join(scans)}) GROUP BY f")
            ids = {row["f"]: sorted(row["ids"]) for row in found}
            for index, (text, expected) in enumerate(filters):
                assert ids.get(index, []) == sorted(expected), text

    def check_aggregates(self, names: Iterable[str]) -> None:
        """Without delete files, Spark answers these from the manifests."""
        for name in names:
            values = [row[name] for row in self.model.values() if row[name] is not None]
            found = self.spark_values(f"SELECT min({name}) AS lo, max({name}) AS hi, count({name}) AS n FROM $t")
            assert found == [{"lo": min(values), "hi": max(values), "n": len(values)}], name

    def check_metadata_tables(self) -> None:
        for table in ("all_entries", "all_files", "all_manifests", "metadata_log_entries", "partitions"):
            self.session.table(f"public.{self.name}.{table}").write.format("noop").mode("append").save()
        for table, columns in (
            ("files", "file_path, file_size_in_bytes, record_count, content"),
            ("history", "snapshot_id, is_current_ancestor"),
            ("refs", "name, snapshot_id, type"),
            ("snapshots", "snapshot_id, operation, parent_id"),
        ):
            ours = self.serac(f'SELECT {columns} FROM "{self.name}${table}"')
            theirs = self.spark(f"SELECT {columns} FROM public.$t.{table}")
            assert sorted(comparable(theirs), key=str) == sorted(comparable(ours), key=str), table
