//! Which files VACUUM deletes.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use datafusion::common::Result;
use serde_json::json;

use super::bucket::{Bucket, COPY_ON_WRITE, DELETION_VECTORS, METADATA, files_below, version_path};
use crate::support::Lake;

const ERASE: &str = "VACUUM t RETAIN 0 HOURS ORPHANS OLDER THAN 0 MINUTES";

fn plant(path: &Path, hours_ago: u64) -> Result<()> {
    fs::create_dir_all(path.parent().expect("a folder"))?;
    Ok(File::create(path)?.set_modified(SystemTime::now() - Duration::from_secs(hours_ago * 3600))?)
}

/// A table of one row on local disk, and its folder.
async fn local_table() -> Result<(Lake, PathBuf)> {
    let lake = Lake::new();
    lake.run("CREATE TABLE t AS SELECT 1 AS id").await;
    let folder = lake.folder.path().canonicalize()?.join("public/t");
    Ok((lake, folder))
}

async fn write_data_to(lake: &Lake, folder: &str) {
    lake.run(&format!("ALTER TABLE t SET TBLPROPERTIES ('write.data.path' = '{folder}')")).await;
}

#[tokio::test]
async fn an_orphan_goes_after_three_days_whatever_is_retained() -> Result<()> {
    let (lake, folder) = local_table().await?;
    for file in files_below(folder.clone()) {
        File::open(file)?.set_modified(SystemTime::UNIX_EPOCH)?;
    }
    let old = ["data/old.parquet", "data/p=1/old.parquet", "metadata/old-m0.avro"].map(|name| folder.join(name));
    let young = folder.join("data/young.parquet");
    old.iter().try_for_each(|file| plant(file, 73))?;
    plant(&young, 71)?;

    assert_eq!(lake.run("VACUUM t RETAIN 0 HOURS ORPHANS OLDER THAN 4 DAYS").await, "0 0 0");
    assert_eq!(lake.run("VACUUM t RETAIN 100 DAYS").await, "0 3 0");
    assert!(!old.iter().any(|file| file.exists()));
    assert_eq!(lake.run("VACUUM t RETAIN 0 HOURS").await, "0 0 0");
    assert_eq!(lake.run("VACUUM t ORPHANS OLDER THAN 70 HOURS").await, "0 1 0");
    assert!(!young.exists());
    assert_eq!(lake.run("SELECT id FROM t").await, "1");
    Ok(())
}

#[tokio::test]
async fn it_deletes_what_the_dry_run_lists_and_counts_it() {
    let statements = ["DELETE FROM t WHERE id = 1", "UPDATE t SET n = 1 WHERE id = 3", "OPTIMIZE t FULL"];
    let bucket = Bucket::with_table(DELETION_VECTORS).await.after(&statements).await;
    bucket.write("public/t/data/stray.parquet", "stray").await;
    let (writer, before) = (bucket.writer(), bucket.contents().await);
    let listed = writer.run(&format!("{ERASE} DRY RUN")).await;
    assert_eq!(bucket.contents().await, before);
    let counts = writer.run(ERASE).await;

    let after = bucket.paths().await;
    let gone: Vec<_> = before.iter().filter(|(path, _)| !after.contains(*path)).collect();
    let as_listed = gone.iter().map(|(path, bytes)| format!("{}/{path} {}", bucket.url, bytes.len()));
    assert!(as_listed.eq(listed.split(", ").filter_map(|row| Some(row.rsplit_once(' ')?.0))), "{listed}");
    assert_eq!(counts, format!("3 {} {}", gone.len(), gone.iter().map(|(_, bytes)| bytes.len()).sum::<usize>()));

    let named = writer.run(r#"SELECT file_path FROM "t$files""#).await;
    let data = after.iter().filter(|path| path.contains("/data/")).map(|path| format!("{}/{path}", bucket.url));
    assert_eq!(data.collect::<BTreeSet<_>>(), named.split(", ").map(String::from).collect());
    assert_eq!(bucket.rows().await, "2:0 3:1 4:0");
}

#[tokio::test]
async fn branches_and_tags_keep_their_files() {
    const NAME: &str = "refs_and_rollback";
    let bucket = Bucket::with_fixture(NAME).await;
    let digests = async || {
        let (reader, mut all) = (bucket.writer_of(NAME).await, vec![]);
        for name in ["first", "before_rollback", "audit"] {
            all.push(reader.run(&format!("SELECT count(*), sum(id) FROM t VERSION AS OF '{name}'")).await);
        }
        all
    };
    let (writer, before) = (bucket.writer_of(NAME).await, digests().await);
    writer.run("TRUNCATE t").await;
    assert!(writer.run(ERASE).await.starts_with("3 "));
    assert_eq!(digests().await, before);
}

#[tokio::test]
async fn statistics_files_last_as_long_as_their_snapshots() {
    let bucket = Bucket::with_table(COPY_ON_WRITE).await.after(&["DELETE FROM t WHERE id = 1"]).await;
    let (mut metadata, path) = (bucket.metadata(2).await, |key, age| format!("{METADATA}/{age}.{key}"));
    let keys = ["statistics", "partition-statistics"];
    for key in keys {
        let entry = |(index, age): (usize, _)| {
            let location = format!("{}/{}", bucket.url, path(key, age));
            json!({"snapshot-id": metadata["snapshots"][index]["snapshot-id"], "statistics-path": location})
        };
        metadata[key] = [(0, "old"), (1, "new")].map(entry).into();
        bucket.write(&path(key, "old"), "statistics").await;
        bucket.write(&path(key, "new"), "statistics").await;
    }
    bucket.write(&version_path(2), metadata.to_string()).await;
    for (sql, keeps_old) in
        [("VACUUM t ORPHANS OLDER THAN 0 MINUTES", true), ("VACUUM t RETAIN 0 HOURS", false), (ERASE, false)]
    {
        bucket.writer().run(sql).await;
        let paths = bucket.paths().await;
        for key in keys {
            assert_eq!(
                (paths.contains(&path(key, "old")), paths.contains(&path(key, "new"))),
                (keeps_old, true),
                "{sql}"
            );
        }
    }
    assert_eq!(bucket.metadata(3).await["statistics"], json!([metadata["statistics"][1]]));
}

#[cfg(unix)]
#[tokio::test]
async fn two_spellings_of_a_local_path_are_one_file() -> Result<()> {
    let (lake, folder) = local_table().await?;
    let (link, shown) = (lake.folder.path().join("link"), folder.display());
    std::os::unix::fs::symlink(&folder, &link)?;
    let spellings = [
        format!("file:{shown}/data"),
        format!("file://{shown}/data"),
        format!("{shown}//data/"),
        format!("{shown}/./data"),
        format!("{}/data", link.display()),
    ];
    for spelling in &spellings {
        write_data_to(&lake, spelling).await;
        lake.run("INSERT INTO t VALUES (1)").await;
    }
    lake.run(ERASE).await;
    assert_eq!((files_below(folder.join("data")).len(), lake.run("SELECT sum(id) FROM t").await), (6, "6".into()));

    // They are too young to go as orphans, so each must be known as a file of an expired snapshot.
    lake.run("TRUNCATE t").await;
    lake.run("VACUUM t RETAIN 0 HOURS").await;
    assert_eq!(files_below(folder.join("data")), [] as [PathBuf; 0]);
    Ok(())
}

#[tokio::test]
async fn s3a_and_s3_name_one_file() {
    let (create, append) = ("CREATE TABLE t (id INT, n INT) TBLPROPERTIES", "INSERT INTO t VALUES (1, 0)");
    let folders =
        "'write.data.path' = 's3a://lake/public/t/data', 'write.metadata.path' = 's3n://lake/public/t/metadata'";
    let bucket = Bucket { url: "s3://lake", ..Bucket::new() };
    let bucket = bucket.after(&[&format!("{create} ({folders})"), append, append, ERASE]).await;
    assert_eq!(bucket.rows().await, "1:0 1:0");
    let bucket = bucket.after(&["TRUNCATE t", "VACUUM t RETAIN 0 HOURS"]).await;
    assert_eq!(bucket.paths().await.iter().find(|path| path.contains("/data/")), None);
}

#[cfg(unix)]
#[tokio::test]
async fn nothing_outside_the_location_is_deleted() -> Result<()> {
    let (lake, folder) = local_table().await?;
    let (neighbour, linked) = (folder.with_file_name("t2"), folder.with_file_name("linked"));
    plant(&neighbour.join("data/orphan.parquet"), 1000)?;
    plant(&linked.join("orphan.parquet"), 1000)?;
    std::os::unix::fs::symlink(&linked, folder.join("data/link"))?;
    for outside in [neighbour.join("data"), folder.join("data/link")] {
        write_data_to(&lake, &outside.to_string_lossy()).await;
        lake.run("INSERT INTO t VALUES (2)").await;
    }
    let outside = || [&neighbour, &linked].map(|folder| files_below(folder.clone()).len());
    assert_eq!(outside(), [2, 2]);
    for sql in ["TRUNCATE t", ERASE, "DROP TABLE t PURGE"] {
        lake.run(sql).await;
        assert_eq!(outside(), [2, 2], "{sql}");
    }
    Ok(())
}

#[tokio::test]
async fn a_table_whose_name_starts_the_same_is_outside() {
    let bucket = Bucket::with_table(COPY_ON_WRITE).await;
    let bucket = bucket.after(&["CREATE TABLE t2 AS SELECT * FROM t", "TRUNCATE t", ERASE, "DROP TABLE t"]).await;
    assert_eq!(bucket.writer().rows("t2").await, "1:0 2:0 3:0 4:0");
}

#[tokio::test]
async fn no_orphan_is_taken_from_a_folder_that_holds_another_table() {
    let bucket = Bucket::with_table(COPY_ON_WRITE).await;
    let inner = "CREATE CATALOG inside WITH ('type' = 'directory', 'warehouse' = 'pretend://lake/public/t/data')";
    let bucket = bucket.after(&[inner, "CREATE TABLE inside.public.u AS SELECT 1 AS id"]).await;
    let before = bucket.paths().await;
    assert_eq!(bucket.writer().run(ERASE).await, "0 0 0");
    assert_eq!(bucket.paths().await, before);
}
