"""The statements that are timed on each data set. The table is always `t`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import common
from common import MIB

REPEATS = 3
# In the order in which they run on one table, each with how often.
UPSERTS = {"tiny": REPEATS, "hundredth": REPEATS, "half": 1}


def commit_count() -> int:
    return 50 if common.latency() else 500


@dataclass(frozen=True)
class Job:
    source: Path
    keys: Sequence[str]
    file_size: int
    scan: str
    # An expression that is spread over every file, and the width of its range that holds 1% of the rows.
    spread: str
    width: int
    row_key: Sequence[str]
    changed: str
    changed_text: str
    # A condition with a place for k, which about 90 scattered rows meet.
    few: str

    def hundredth(self, k: int, count: int = 1) -> str:
        """The predicate for `count` hundredths of the rows, from the k-th."""
        return f"{self.spread} > {self.width * k} AND {self.spread} <= {self.width * (k + count)}"

    def delete(self, k: int) -> str:
        return f"DELETE FROM t WHERE {self.hundredth(k)}"

    def update(self, k: int) -> str:
        return f"UPDATE t SET {self.changed} = {self.changed} + 1 WHERE {self.hundredth(k)}"

    def merge_rows(self, table: str, k: int) -> str:
        """A query for a merge's source, with changed values so that a merge that does nothing is caught."""
        return f"SELECT * REPLACE ({self.changed} + 2 AS {self.changed}) FROM {table} WHERE {self.hundredth(k)}"

    @property
    def merge_condition(self) -> str:
        return " AND ".join(f"t.{column} = s.{column}" for column in self.row_key)

    def merge(self, source: Path) -> str:
        action = f"WHEN MATCHED THEN UPDATE SET {self.changed} = s.{self.changed}"
        return f"MERGE INTO t USING '{source}' AS s ON {self.merge_condition} {action}"

    def upsert_rows(self, table: str, size: str, k: int) -> str:
        """A query for whole rows: some with two changed values, and a quarter as many again with new keys."""
        key, step = self.row_key[0], list(UPSERTS).index(size) * REPEATS + k + 1
        chosen = {"tiny": self.few.format(k=k), "hundredth": f"{key} // 32 % 100 = {k}", "half": f"{key} // 32 % 2 = 0"}
        values = f"{self.changed} + {step} AS {self.changed}, chr({96 + step}) AS {self.changed_text}"
        matched = f"SELECT * REPLACE ({values}) FROM {table} WHERE {chosen[size]}"
        new = f"SELECT * REPLACE ({key} + {step * 10**8} AS {key}) FROM ({matched})"
        return f"{matched} UNION ALL {new} WHERE hash({', '.join(self.row_key)}) % 4 = 0"

    @property
    def one_row(self) -> str:
        return f"SELECT * FROM '{common.parts_in(self.source)[0]}' ORDER BY {', '.join(self.row_key)} LIMIT 1"

    def upsert(self, source: Path) -> str:
        clauses = "WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
        return f"MERGE INTO t USING '{source}' AS s ON {self.merge_condition} {clauses}"

    def start_clustering(self) -> list[str]:
        return [
            f"ALTER TABLE t CLUSTER BY ({', '.join(self.keys)})",
            f"ALTER TABLE t SET TBLPROPERTIES ('write.target-file-size-bytes' = '{self.file_size}')",
        ]


def flights_job(_scale: float) -> Job:
    return Job(
        source=common.flights(),
        keys=common.FLIGHTS_KEYS,
        file_size=MIB // 2,
        scan="SELECT sum(distance * air_time), max(tailnum), sum(dep_delay) FROM t",
        spread="id % 100",
        width=1,
        row_key=["id"],
        changed="arr_delay",
        changed_text="origin",
        few="id % 3700 = {k}",
    )


def lineitem_job(scale: float) -> Job:
    return Job(
        source=common.lineitem(scale),
        keys=common.LINEITEM_KEYS,
        file_size=12 * MIB,
        scan=common.LINEITEM_SCAN,
        spread="l_partkey",
        width=max(1, round(2000 * scale)),
        row_key=["l_orderkey", "l_linenumber"],
        changed="l_suppkey",
        changed_text="l_linestatus",
        few="l_partkey BETWEEN 1 + 3 * {k} AND 3 + 3 * {k}",
    )


JOBS: dict[str, Callable[[float], Job]] = {"flights": flights_job, "lineitem": lineitem_job}
