//! `SqlTests`: which records pass, and which must not.

use std::fs;

use datafusion::common::Result;
use datafusion_serac::slt::SqlTests;

use super::inputs::assert_mentions;
use crate::support::Lake;

const SET_UP: &str =
    "statement count 0\nCREATE TABLE t (id INT)\n\nstatement count 3\nINSERT INTO t VALUES (1), (2), (3)\n\n";

async fn run(script: impl AsRef<[u8]>) -> Result<()> {
    let lake = Lake::new();
    let folder = lake.folder.path().join("tests [1]");
    fs::create_dir(&folder)?;
    fs::write(folder.join("set_up.part"), SET_UP)?;
    fs::write(folder.join("own.slt"), script)?;
    SqlTests::new(lake.context.clone()).run_file(folder.join("own.slt")).await
}

#[tokio::test]
async fn values_are_spelled_as_in_datafusions_files() -> Result<()> {
    run(r"include *.part

statement count 2
DELETE FROM t WHERE id > 1

query I
UPDATE t SET id = 7
----
1

query RRRRRR
SELECT 1.0, 1 / 3.0, CAST(0.1 AS REAL), CAST('2.50' AS DECIMAL(4, 2)), CAST('-inf' AS DOUBLE), CAST('NaN' AS DOUBLE)
----
1 0.333333333333 0.1 2.5 -Infinity NaN

query BTTDP??
SELECT true, '', chr(0), DATE '2024-02-29', TIMESTAMP '2024-02-29 01:02:03', [1.0, NULL], NULL
----
true (empty) \0 2024-02-29 2024-02-29T01:02:03 [1.0, NULL] NULL

query IT
SELECT id, 'a' || chr(10) || '  b' || chr(10) FROM t
----
7
01)a
02)--b

query error DataFusion error: Arrow error: Divide by zero
SELECT 1 / (id - 7) FROM t

skipif serac
statement ok
not SQL

halt

statement ok
not SQL
")
    .await
}

#[tokio::test]
async fn a_wrong_record_fails_with_its_line() {
    for (record, words) in [
        ("statement count 3\nDELETE FROM t WHERE id > 1", "affected 2 rows"),
        ("statement count 1\nDELETE FROM t WHERE id > 9", "affected 0 rows"),
        ("query T\nSELECT count(*) FROM t\n----\n3", "columns mismatch"),
        ("query I\nSELECT count(*) FROM t\n----\n4", "own.slt:7"),
        ("statement error\nSELECT 1", "expected to fail"),
        ("statment ok\nSELECT 1", "own.slt:7"),
        ("include own.slt", "include itself"),
        ("include absent.slt", "no such file"),
    ] {
        assert_mentions(run(format!("{SET_UP}{record}\n")).await, words);
    }
}

#[tokio::test]
async fn a_file_may_be_saved_as_on_windows() -> Result<()> {
    let text = format!("\u{feff}{SET_UP}query T\nSELECT 'é'\n----\né\n").replace('\n', " \r\n");
    run(&text).await?;
    run(text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).await?;
    assert_mentions(run(b"query T\nSELECT '\xe9'").await, "cannot read");
    Ok(())
}
