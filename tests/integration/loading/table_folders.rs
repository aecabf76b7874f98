//! The Parquet files of a table hold its deleted rows too, so they are not loaded as plain files.

use super::Files;

#[tokio::test]
async fn delta_and_hudi_tables_are_refused_by_name() {
    for (marker, kind) in [("_delta_log/00000000000000000000.json", "Delta"), (".hoodie/hoodie.properties", "Hudi")] {
        let files = Files::new().await;
        files.write_named(&["d/t/part-0.parquet", "d/t/k=1/part-1.parquet", "d/plain/a.parquet"]);
        files.write(&format!("d/t/{marker}"), "{\"n\": 1}\n");
        for path in ["d/t", "d/t/", "d/t/*.parquet", "d/t/**/*.parquet", "d/t/k=1", "d/t/k=1/*", "d", "d/*/*.parquet"] {
            files.assert_refused(&files.path(path), &[kind]).await;
        }
        files.assert_refused(&format!("{} (format => 'parquet')", files.path("d/t")), &[kind]).await;

        assert_eq!(files.names("d/t/part-0.parquet").await, "d/t/part-0.parquet");
        assert_eq!(files.names("d/*/a.parquet").await, "d/plain/a.parquet");
        assert_eq!(files.0.run(&format!("SELECT count(*) FROM row_groups({})", files.path("d/t"))).await, "2");
    }
}

#[tokio::test]
async fn a_delta_log_is_plain_json() {
    let files = Files::new().await;
    files.write("t/_delta_log/00000000000000000000.json", "{\"name\": \"first\"}\n");
    assert_eq!(files.names("t/_delta_log/*.json").await, "first");
}

#[tokio::test]
async fn an_iceberg_table_is_read_only_as_a_table() {
    let files = Files::new().await;
    files.0.run("CREATE TABLE t AS SELECT * FROM (VALUES ('kept'), ('gone')) AS v (name)").await;
    files.0.run("DELETE FROM t WHERE name = 'gone'").await;
    for path in ["public/t", "public/t/"] {
        assert_eq!(files.names(path).await, "kept", "{path}");
    }
    for path in ["public/t/data", "public/t/data/*.parquet", "public/t/**/*.parquet", "public", "**/*.parquet"] {
        files.assert_refused(&files.path(path), &["Iceberg", "public/t"]).await;
    }
    files.assert_refused(&format!("{} (format => 'parquet')", files.path("public/t")), &["Iceberg"]).await;
}

#[tokio::test]
async fn folders_with_the_same_names_are_no_table() {
    let files = Files::new().await;
    files.write_named(&["d/data/a.parquet"]);
    files.write("d/metadata/notes.txt", "not a table");
    for path in ["d", "d/data"] {
        assert_eq!(files.names(path).await, "d/data/a.parquet", "{path}");
    }
}
