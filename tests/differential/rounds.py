"""What a seed stands for: the rows and layout of two tables, the session's settings, and statements to try on them."""

from random import Random

from schema import ALL_TYPES, COLUMNS, DUCK_TYPES, REQUIRED, VALUES, ZONES, quoted
from statements import Statement, Statements

STATEMENTS_PER_ROUND = 25
MODES = [(2, "copy-on-write"), (3, "copy-on-write"), (2, "merge-on-read"), (3, "merge-on-read")]
PARTITIONS = ["b", "bucket(2, id)", "truncate(4, j)", "year(ts)", "year(tz)", "f"]


class Round:
    """Every statement of a round starts from the same rows."""

    def __init__(self, seed: int) -> None:
        self.seed, self.random = seed, Random(seed)
        self.version, self.mode = self.random.choice(MODES)
        self.zone = self.random.choice(ZONES)
        self.has_row_groups, self.is_partitioned = self.random.random() < 0.4, self.random.random() < 0.25
        ids = list(range(-1, self.random.choice([7, 11, 17])))
        cut = self.random.choice([len(ids), len(ids), len(ids) // 2, 3])
        self.loads = [self.insert("t", part) for part in (ids[:cut], ids[cut:]) if part]
        self.loads.append(self.insert("u", self.random.sample(range(-3, 12), self.random.choice([3, 6, 9]))))
        if self.random.random() < 0.4:
            self.loads.append(f"DELETE FROM t WHERE id = {self.random.choice(ids)}")
        self.serac_setup = [*self.settings(), self.create("t", self.layout()), self.create("u", ""), *self.loads]

    def constructs(self) -> set[str]:
        layouts = {"several row groups": self.has_row_groups, "partitioned table": self.is_partitioned}
        return {f"v{self.version} {self.mode}"} | {name for name, is_used in layouts.items() if is_used}

    def statements(self) -> list[Statement]:
        return [Statements(Random(f"{self.seed} {number}")).statement() for number in range(STATEMENTS_PER_ROUND)]

    def duck_setup(self) -> list[str]:
        columns = ", ".join(f"{name} {DUCK_TYPES[kind]}" for name, kind in COLUMNS.items())
        zone = {"+09:00": "Etc/GMT-9"}.get(self.zone, self.zone)
        return [
            f"SET TimeZone = '{zone}'",
            *(f"CREATE OR REPLACE TABLE {name} ({columns})" for name in "tu"),
            *self.loads,
        ]

    def settings(self) -> list[str]:
        choices: dict[str, list[object]] = {
            "execution.time_zone": [self.zone],
            "execution.target_partitions": [1, 1, 2, 3],
            "execution.batch_size": [3, 8192, 8192],
            "optimizer.hash_join_single_partition_threshold": [0, 1 << 20, 1 << 20],
            "optimizer.hash_join_single_partition_threshold_rows": [0, 1 << 17, 1 << 17],
        }
        return [f"SET datafusion.{name} = '{self.random.choice(values)}'" for name, values in choices.items()]

    def layout(self) -> str:
        properties = {"format-version": self.version, "write.parquet.compression-codec": "uncompressed"}
        properties |= {f"write.{verb}.mode": self.mode for verb in ("delete", "update", "merge")}
        if self.has_row_groups:
            properties["write.parquet.row-group-size-bytes"] = 1
            properties["write.parquet.row-group-check-min-record-count"] = 4
        partitioning = f"PARTITIONED BY ({self.random.choice(PARTITIONS)}) " * self.is_partitioned
        return partitioning + "TBLPROPERTIES (" + ", ".join(f"'{k}' = '{v}'" for k, v in properties.items()) + ")"

    def create(self, table: str, layout: str) -> str:
        columns = [f"{name} {ALL_TYPES[kind]}{' NOT NULL' * (name in REQUIRED)}" for name, kind in COLUMNS.items()]
        return f"CREATE TABLE {table} ({', '.join(columns)}) {layout}"

    def insert(self, table: str, ids: list[int]) -> str:
        columns = [[str(own) for own in ids] if name == "id" else self.column(name, len(ids)) for name in COLUMNS]
        return f"INSERT INTO {table} VALUES " + ", ".join(f"({', '.join(row)})" for row in zip(*columns, strict=True))

    def column(self, name: str, size: int) -> list[str]:
        """Some columns are sorted or have few values, so that the bounds of files and row groups rule something out."""
        kind, nulls = COLUMNS[name], 0 if name in REQUIRED else self.random.choice([0, 0.15, 0.15, 0.3, 0.3, 0.9])
        if kind == "struct":
            values = [f"{{x: {x}, y: {y}}}" for x in (1, 2, "NULL") for y in (0, 3)]
        else:
            values = [text if kind in ("int", "bool") else quoted(text) for text in VALUES[kind]]
        if self.random.random() < 0.2:
            values = values[self.random.randrange(len(values)) :][:3]
        places = self.random.choices(range(len(values)), k=size)
        if self.random.random() < 0.3:
            places.sort()
        return ["NULL" if self.random.random() < nulls else values[place] for place in places]
