"""A query that names no Serac table keeps its plan. SQL_PIPE is the path of the example `sql_pipe`."""

import json
import os
import subprocess

from engines import connect_duckdb

TABLES = ("region", "nation", "supplier", "customer", "part", "partsupp", "orders", "lineitem")


def test_tpch_on_plain_parquet_has_the_same_plans_with_and_without_serac(tmp_path):
    duck = connect_duckdb(("tpch",))
    duck.execute("CALL dbgen(sf = 0.01)")
    # So that tables this small are divided and joined as large ones are.
    script = ["SET datafusion.optimizer.repartition_file_min_size = 1000"]
    script.append("SET datafusion.optimizer.hash_join_single_partition_threshold_rows = 1000")
    for table in TABLES:
        duck.execute(f"COPY {table} TO '{tmp_path}/{table}.parquet'")
        script.append(f"CREATE EXTERNAL TABLE {table} STORED AS PARQUET LOCATION '{table}.parquet'")
    queries = [query.strip().rstrip(";") for (query,) in duck.execute("SELECT query FROM tpch_queries()").fetchall()]
    script += [f"EXPLAIN FORMAT indent {query}" for query in queries]

    def plans(door):
        program = [os.environ["SQL_PIPE"], "warehouse", door]
        done = subprocess.run(program, input=";\n".join(script), cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return [dict(json.loads(line)["rows"]) for line in done.stdout.splitlines()[-len(queries) :]]

    expected = plans("datafusion")
    assert len(expected) == 22 and all(set(plan) == {"logical_plan", "physical_plan"} for plan in expected)
    for door in ("sql", "serac_sql"):
        for number, (actual, wanted) in enumerate(zip(plans(door), expected, strict=True), 1):
            assert actual == wanted, f"query {number} through {door}"
