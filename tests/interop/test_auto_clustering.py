"""Other engines read a table that is clustered for its queries, and skip its files."""

from engines import COW, properties

ROWS = "SELECT value AS id, value * 7919 % 1000 AS a, 'n' || (value * 31 % 53) AS name FROM range(12000)"
LOG = "SELECT 'a = ' || value * 45, 1 FROM range(20) UNION ALL SELECT 'name = ''n' || value || '''', 2 FROM range(10)"
SMALL = "'write.target-file-size-bytes' = '3000', 'serac.optimize.step-size-bytes' = '1'"


def test_other_engines_read_it_and_skip_files(lake):
    lake.run(f"CREATE TABLE t {properties(2, COW)} AS {ROWS}", f"ALTER TABLE t SET TBLPROPERTIES ({SMALL})")
    lake.run(f"ALTER TABLE t CLUSTER BY AUTO FROM ({LOG})", "OPTIMIZE t")
    lake.expect(lake.duck.sql(ROWS.replace("range(12000)", "range(12000) r(value)")).to_arrow_table().to_pylist())
    table = lake.table()
    for condition in ("a = 501", "name = 'n7'"):
        assert 0 < len(list(table.scan(condition).plan_files())) <= len(lake.files()) / 2, condition
