//! Which files a glob or a folder stands for.

use super::Files;

async fn tree() -> Files {
    let files = Files::new().await;
    files.write_named(&["d/a.parquet", "d/k=1/b.parquet", "d/x/c.parquet", "d/x/y/d.parquet", "d/z/e.parquet"]);
    files
}

#[tokio::test]
async fn a_star_is_one_level_and_two_are_any_number() {
    let files = tree().await;
    for (glob, names) in [
        ("d/**/*.parquet", "d/a.parquet, d/k=1/b.parquet, d/x/c.parquet, d/x/y/d.parquet, d/z/e.parquet"),
        ("d/**", "d/a.parquet, d/k=1/b.parquet, d/x/c.parquet, d/x/y/d.parquet, d/z/e.parquet"),
        ("d/*/*.parquet", "d/k=1/b.parquet, d/x/c.parquet, d/z/e.parquet"),
        ("d/*/*/*.parquet", "d/x/y/d.parquet"),
        ("d/*.parquet", "d/a.parquet"),
        ("d/k=*/*.parquet", "d/k=1/b.parquet"),
        ("d/[xz]/?.parquet", "d/x/c.parquet, d/z/e.parquet"),
        ("d/*/c.parquet", "d/x/c.parquet"),
        ("d/**/y/*.parquet", "d/x/y/d.parquet"),
        ("?/x/**/*.parquet", "d/x/c.parquet, d/x/y/d.parquet"),
    ] {
        assert_eq!(files.names(glob).await, names, "{glob}");
    }
}

#[tokio::test]
async fn text_files_and_table_functions_take_the_same_globs() {
    let files = tree().await;
    let query = format!("SELECT count(*) FROM row_groups({})", files.path("d/**/*.parquet"));
    assert_eq!(files.0.run(&query).await, "5");
    files.write("d/a.csv", "name\ntop\n");
    files.write("d/x/y/b.csv", "name\nbelow\n");
    assert_eq!(files.names("d/**/*.csv").await, "below, top");
}

/// Spark writes `name.parquet` as a folder.
#[tokio::test]
async fn a_folder_that_matches_is_read_whole() {
    let files = Files::new().await;
    files.write_named(&["d/a.parquet", "d/b.parquet/part-0.parquet", "d/c/other.parquet"]);
    assert_eq!(files.names("d/*.parquet").await, "d/a.parquet, d/b.parquet/part-0.parquet");
    assert_eq!(files.names("d/*").await, "d/a.parquet, d/b.parquet/part-0.parquet, d/c/other.parquet");
}

#[tokio::test]
async fn a_glob_leaves_out_hidden_files_unless_it_spells_them() {
    let files = Files::new().await;
    files.write_named(&["d/a.parquet", "d/_k=1/b.parquet", "d/_temporary/0/a.parquet", "d/.a.parquet", "d/_c.parquet"]);
    files.write("d/_SUCCESS", "{}");
    files.write("d/.a.parquet.crc", "crc");
    for glob in ["d", "d/*", "d/**/*.parquet"] {
        assert_eq!(files.names(glob).await, "d/_k=1/b.parquet, d/a.parquet", "{glob}");
    }
    assert_eq!(files.names("d/_c*.parquet").await, "d/_c.parquet");
    assert_eq!(files.names("d/_temporary/*/*.parquet").await, "d/_temporary/0/a.parquet");
}

#[tokio::test]
async fn a_folder_that_exists_is_no_pattern() {
    let files = Files::new().await;
    files.write_named(&["d[1]/a.parquet", "d1/b.parquet"]);
    assert_eq!(files.names("d[1]/*.parquet").await, "d[1]/a.parquet");
}

#[tokio::test]
async fn a_glob_sees_the_files_of_the_moment() {
    let files = Files::new().await;
    files.write_named(&["d/a.parquet"]);
    assert_eq!(files.names("d/*.parquet").await, "d/a.parquet");
    files.write_named(&["d/b.parquet"]);
    assert_eq!(files.names("d/*.parquet").await, "d/a.parquet, d/b.parquet");
}

/// Hive and Trino name their files so.
#[tokio::test]
async fn parquet_is_known_without_its_ending() {
    let files = Files::new().await;
    files.write_named(&["d/000000_0", "d/a.parquet", "d/k=1/b.parq", "hive/000000_0", "hive/000001_0"]);
    files.write("d/README.txt", "not a table");
    for path in ["d", "d/**"] {
        assert_eq!(files.names(path).await, "d/000000_0, d/a.parquet, d/k=1/b.parq", "{path}");
    }
    assert_eq!(files.names("hive").await, "hive/000000_0, hive/000001_0");
}

#[tokio::test]
async fn another_file_without_an_ending_is_not_passed_over() {
    for name in ["000000_0", "000000_0.gz"] {
        let files = Files::new().await;
        files.write("d/a.csv", "n\n1\n");
        files.write(&format!("d/{name}"), "n\n2\n");
        for path in ["d", "d/*"] {
            files.assert_refused(&files.path(path), &[name, "format"]).await;
        }
        assert_eq!(files.0.run(&format!("SELECT n FROM {}", files.path("d/*.csv"))).await, "1");
    }
}

#[tokio::test]
async fn a_given_format_holds_for_every_file() {
    let files = Files::new().await;
    files.write("d/a.csv", "n\n1\n");
    files.write("d/000000_0", "n\n2\n");
    assert_eq!(files.0.run(&format!("SELECT sum(n) FROM {} (format => 'csv')", files.path("d"))).await, "3");
}
