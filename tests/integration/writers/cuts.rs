//! A table's stored cuts and queries: ERASE clears them, no result rests on them, and steps keep their progress.

use datafusion_serac::SeracContext;
use itertools::Itertools;
use object_store::ObjectStoreExt;

use super::bucket::Bucket;
use super::erase::files_with;
use super::store::Fate;
use super::writer::{Writer, settle};

const TOTALS: &str = "SELECT count(*), sum(id), count(DISTINCT name) FROM t";
const CREATE: &str = "CREATE TABLE t TBLPROPERTIES ('write.target-file-size-bytes' = '2500', \
    'write.metadata.previous-versions-max' = '1') AS \
    SELECT value AS id, 'user-' || (value * 7919 % 1000 + 1000) || '-x' AS name, value * 104729 % 997 AS n FROM range(8000)";
const LEARN: &str =
    "ALTER TABLE t CLUSTER BY AUTO FROM (SELECT 'name = ''user-' || value || '-x''' FROM range(1005, 2100, 50))";

async fn property(writer: &Writer, key: &str) -> Option<String> {
    let table = writer.context().serac_table("t").await.expect("a table");
    table.properties().await.expect("its properties").get(key).cloned()
}

async fn files_for_one_name(writer: &Writer) -> usize {
    writer.run("SELECT DISTINCT _file FROM t WHERE name = 'user-1777-x'").await.split(", ").count()
}

#[tokio::test]
async fn erase_leaves_no_trace_in_the_cuts_or_the_queries() {
    for leaves_auto in [false, true] {
        let bucket = Bucket::new().after(&[CREATE, LEARN, "OPTIMIZE t", "DELETE FROM t WHERE id = 1"]).await;
        let writer = bucket.writer();
        let cuts = property(&writer, "serac.cluster.cuts").await.expect("cuts");
        let in_cuts = cuts.split('"').find(|part| part.starts_with("user-")).expect("a cut at a name");
        let id = writer.run(&format!("SELECT string_agg(id::TEXT, ',') FROM t WHERE name = '{in_cuts}'")).await;
        // No row has the second, and the condition names neither.
        let secrets = [in_cuts, "user-2055-x"];
        assert!(!files_with(&bucket, secrets[1]).await.is_empty());
        if leaves_auto {
            writer.run("ALTER TABLE t CLUSTER BY (name)").await;
        }
        writer.run(&format!("ERASE FROM t WHERE id IN ({id})")).await;
        for secret in secrets {
            assert_eq!(files_with(&bucket, secret).await, [""; 0], "{secret}");
        }
        writer.run("OPTIMIZE t FULL").await;
        assert!(files_for_one_name(&writer).await <= 2);
    }
}

#[tokio::test]
async fn erase_clears_a_constant_that_no_row_has() {
    let bucket = Bucket::new().after(&[CREATE, LEARN, "ERASE FROM t WHERE name = 'user-2055-x'"]).await;
    assert_eq!(files_with(&bucket, "user-2055-x").await, [""; 0]);
    assert_eq!(bucket.writer().run(TOTALS).await, "8000 31996000 1000");
}

#[tokio::test]
async fn missing_damaged_and_stale_cuts_change_no_result() {
    let changes = [
        ("serac.cluster.cuts", "other.key"),
        ("serac.cluster.queries", "other.key"),
        (r#"\"sides\""#, r#"\"sides"#),
        (r#"\"column\":2"#, r#"\"column\":3"#),
        (r#"\"column\":2"#, r#"\"column\":99"#),
        (r#"\"filters\":[[0"#, r#"\"filters\":[[7"#),
        ("user-1", "zzzz-9"),
    ];
    for (old, new) in changes {
        let bucket = Bucket::new().after(&[CREATE, LEARN]).await;
        let contents = bucket.contents().await;
        let (path, bytes) = contents.iter().find(|(path, _)| path.ends_with("v2.metadata.json")).expect("metadata");
        let text = String::from_utf8_lossy(bytes);
        assert!(text.contains(old), "{old}");
        bucket.files.put(&path.as_str().into(), text.replace(old, new).into()).await.expect("a changed file");
        let writer = bucket.writer();
        for statement in
            ["INSERT INTO t SELECT * FROM t", "UPDATE t SET name = name || '' WHERE n < 500", "OPTIMIZE t FULL"]
        {
            writer.run(statement).await;
        }
        assert_eq!(writer.run(TOTALS).await, "16000 63992000 1000", "{new}");
        assert_eq!(writer.run("SELECT count(*) FROM t WHERE name = 'user-1777-x'").await, "16", "{new}");
    }
}

#[tokio::test]
async fn an_interrupted_optimize_of_one_partition_keeps_its_progress() {
    let in_steps = "ALTER TABLE t SET TBLPROPERTIES ('serac.optimize.step-size-bytes' = '1')";
    for clustering in ["ALTER TABLE t CLUSTER BY (name)", LEARN] {
        let start = [CREATE, in_steps, clustering];
        let rows_written = async |writer: &Writer| {
            let counts = writer.run("OPTIMIZE t").await;
            counts.split(' ').collect_vec()[2].parse::<u64>().expect("a count")
        };
        let uninterrupted = rows_written(&Bucket::new().after(&start).await.writer()).await;
        for steps in [1, 4] {
            let bucket = Bucket::new().after(&start).await;
            let (crashing, mut lists) = (bucket.writer(), 0);
            crashing.store.follow(move |request| {
                lists += usize::from(request.writes_manifest_list());
                if lists > steps { Fate::Refused } else { Fate::Served }
            });
            crashing.attempt("OPTIMIZE t").await.expect_err("a crash");
            settle().await;
            let writer = bucket.writer();
            assert_eq!(writer.run(TOTALS).await, "8000 31996000 1000");
            assert!(rows_written(&writer).await < uninterrupted, "{clustering}, after {steps}");
            assert_eq!(writer.run(TOTALS).await, "8000 31996000 1000");
            assert!(files_for_one_name(&writer).await <= 2, "{clustering}, after {steps}");
        }
    }
}

#[tokio::test]
async fn vacuum_removes_the_metadata_files_that_have_left_the_log() {
    let bucket = Bucket::new().after(&[CREATE, LEARN, LEARN, "DELETE FROM t WHERE id = 1"]).await;
    let versions = async || bucket.contents().await.into_iter().filter(|(path, _)| path.ends_with(".json")).count();
    bucket.writer().run("VACUUM t").await;
    assert!(versions().await > 2);
    bucket.writer().run("VACUUM t RETAIN 0 HOURS").await;
    assert_eq!(versions().await, 2);
    assert_eq!(bucket.writer().run(TOTALS).await, "7999 31995999 1000");
}

#[tokio::test]
async fn erase_finds_the_metadata_files_of_an_earlier_folder() {
    let bucket = Bucket::new().after(&[CREATE, LEARN]).await;
    let contents = bucket.contents().await;
    let (path, bytes) = contents.iter().find(|(path, _)| path.ends_with("v2.metadata.json")).expect("metadata");
    let moved = path.replace("metadata/v2", "earlier/00002-a");
    bucket.files.put(&moved.as_str().into(), bytes.clone().into()).await.expect("a copy");
    bucket.writer().run("ERASE FROM t WHERE name = 'user-2055-x'").await;
    assert_eq!(files_with(&bucket, "user-2055-x").await, [""; 0]);
}
