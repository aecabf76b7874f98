//! Daily files, which change over time and may be empty.

use std::sync::Arc;

use datafusion::arrow::array::{Int32Array, Int64Array, StringArray};

use super::{Files, parquet};

#[tokio::test]
async fn later_files_may_add_a_column_or_widen_a_type() {
    let files = Files::new().await;
    let contents = [
        ("csv/1.csv", "v\n1\n"),
        ("csv/2.csv", "w;v\nx;2.5\n"),
        ("csv/3.csv", ""),
        ("json/1.json", r#"{"v": 1}"#),
        ("json/2.json", r#"{"w": "x", "v": 2.5}"#),
        ("json/3.json", "[]"),
    ];
    for (name, content) in contents {
        files.write(name, content);
    }
    for format in ["csv", "json"] {
        let source = format!("read_{format}({}, filename => true)", files.path(format));
        let rows = files.0.run(&format!("SELECT v, w, split_part(filename, '/', -1) FROM {source} ORDER BY v")).await;
        assert_eq!(rows, format!("1.0 NULL 1.{format}, 2.5 x 2.{format}"));
    }
    files.write("p/1.parquet", parquet("v", Arc::new(Int32Array::from(vec![1]))));
    files.write("p/2.parquet", parquet("v", Arc::new(Int64Array::from(vec![1 << 40]))));
    files.write("p/3.parquet", parquet("w", Arc::new(StringArray::from(vec!["x"]))));
    let source = format!("read_parquet({})", files.path("p"));
    assert_eq!(files.0.run(&format!("SELECT * FROM {source} ORDER BY v")).await, "1 NULL, 1099511627776 NULL, NULL x");
    files.write("p/4.parquet", parquet("w", Arc::new(Int32Array::from(vec![1]))));
    files.assert_refused(&source, &["column \"w\"", "read them apart"]).await;
}

#[tokio::test]
async fn one_file_does_not_settle_the_numbers_of_one_with_another_separator() {
    let files = Files::new().await;
    files.write("in/1.csv", "id;v\n1;2,5\n");
    files.write("in/2.csv", "id,v\n2,1.234\n");
    files.assert_refused(&files.path("in"), &["2.csv, line 2: '1.234'"]).await;
}

#[tokio::test]
async fn an_empty_file_adds_no_rows_and_takes_none_away() {
    let files = Files::new().await;
    files.0.run("CREATE TABLE t AS SELECT 1 AS id, 'a' AS v").await;
    for (name, content) in [("a.csv", ""), ("b.csv", "\n\n"), ("a.json", "[]"), ("a.jsonl", "null\n")] {
        let path = files.write(name, content);
        let merge = format!("MERGE INTO t USING {path} s ON t.id = s.id");
        for sql in
            [format!("INSERT INTO t SELECT * FROM {path}"), format!("{merge} WHEN MATCHED AND s.op = 'd' THEN DELETE")]
        {
            assert_eq!(files.0.run(&sql).await, "0");
        }
        for sql in [
            format!("INSERT OVERWRITE t SELECT * FROM {path}"),
            format!("CREATE OR REPLACE TABLE t AS SELECT * FROM {path}"),
            format!("{merge} WHEN NOT MATCHED BY SOURCE THEN DELETE"),
        ] {
            let error = files.0.rows(&sql).await.expect_err(&sql).to_string();
            assert!(error.contains("the file is empty"), "{error}");
        }
    }
    assert_eq!(files.0.run("SELECT * FROM t").await, "1 a");
}
