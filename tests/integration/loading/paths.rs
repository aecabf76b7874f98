//! Folders, globs and odd names.

use super::Files;

#[tokio::test]
async fn files_of_a_folder_are_matched_by_column_name() {
    let files = Files::new().await;
    files.write("in/a.csv", "id,v\n1,1\n");
    files.write("in/b.CSV", "V;ID\r\n0.5;2\r\n");
    files.write("in/deeper/c.csv", "id\tv\n3\t\n");
    for ignored in ["in/_SUCCESS", "in/.a.csv", "in/_temporary/d.csv", "in/README.txt"] {
        files.write(ignored, "not a table");
    }
    files.write("in/empty.csv", "");
    let table = files.table(&format!("{} ORDER BY id", files.path("in"))).await;
    assert_eq!(table, "id Int64|v Float64\n1|1.0\n2|0.5\n3|NULL");
}

#[tokio::test]
async fn a_glob_chooses_among_files() {
    let files = Files::new().await;
    for (name, content) in [("a1.csv", "n\n1\n"), ("a2.csv", "n\n2\n"), ("b.csv", "m\n3\n"), ("c.json", "{\"n\": 4}")] {
        files.write(&format!("in/{name}"), content);
    }
    assert_eq!(files.0.run(&format!("SELECT sum(n) FROM {}", files.path("in/a?.csv"))).await, "3");
    assert_eq!(files.0.run(&format!("SELECT n FROM {}", files.path("in/*.json"))).await, "4");
    files.assert_refused(&files.path("in"), &["holds files of several formats", "glob"]).await;
    files
        .assert_refused(&files.path("in/*.csv"), &["b.csv, line 1: its columns are m, but the first file's are n"])
        .await;
    files.assert_refused(&files.path("in/z*.csv"), &["there is no Parquet, CSV or JSON file"]).await;
}

#[tokio::test]
async fn a_name_that_exists_is_taken_literally() {
    let files = Files::new().await;
    files.0.run(&format!("COPY (SELECT 1 AS n) TO {}", files.path("a.parquet"))).await;
    let parquet = std::fs::read(files.0.folder.path().join("a.parquet")).expect("a written file");
    for name in ["my files (2)/größe", "a[1]", "50% #1?", "v1.2"] {
        for (extension, content) in [("csv", &b"n\n1\n"[..]), ("PARQUET", &parquet)] {
            let path = files.write(&format!("{name}.{extension}"), content);
            assert_eq!(files.table(&path).await, "n Int64\n1");
        }
    }
}

#[tokio::test]
async fn a_file_that_is_not_parquet_is_named() {
    let files = Files::new().await;
    files.assert_refused(&files.write("a.parquet", "id,name\n1,Ann\n"), &["cannot read", "a.parquet"]).await;
    files.assert_refused(&files.write("empty.parquet", ""), &["cannot read", "empty.parquet"]).await;
}
