//! What fails to parse names its file and line.

use super::Files;

#[tokio::test]
async fn a_broken_shape_is_refused() {
    let files = Files::new().await;
    let cases = [
        ("a,b\n1,2\n3\n", "line 3: it has 1 field, but the first row has 2"),
        ("a,b\n1,2\n3,4,5\n", "line 3: it has 3 fields"),
        ("a,b\r\n\r\n1,\"x\r\ny\"\r\n\r\n3\r\n", "line 6: it has 1 field"),
        ("a,b\n1,x\n2,\"y\n3,z\n", "line 3: a quote is never closed"),
        ("a,b\n1,\"x\n2,\"y\"\n3,z\n", "line 2: a quote is never closed"),
        ("a,b\n1,\"x", "line 2: a quote is never closed"),
        ("a,b\n1,\"x\" y\n", "line 2: text follows a closing quote"),
        ("a,b\n1,2\n(1 row)\n", "line 3: it has 1 field, but the first row has 2; if it is a footer"),
        // A row with a field too many is no header below a title.
        ("name,note\nAnn,big, late\nBo,5\n", "line 2: it has 3 fields"),
        ("1,Ann,2024-01-01\n2,Bo,2024-01-02\n", "line 1: it holds values, not column names"),
        ("Ann,,5\nBo,x,6\n", "line 1: it holds values, not column names"),
        ("a,,c\n1,2,3\n", "line 1: column 2 has no name"),
        ("a,A\n1,2\n", "line 1: two columns are named \"a\""),
    ];
    for (content, problem) in cases {
        files.assert_refused(&files.write("a.csv", content), &[&format!("a.csv, {problem}")]).await;
    }
}

#[tokio::test]
async fn skipped_rows_count_as_lines() {
    let files = Files::new().await;
    let path = files.write("a.csv", "Title\n\na,b\n1,2\n3\n");
    files.assert_refused(&format!("{path} (skip_rows => 2)"), &["a.csv, line 5"]).await;
}

#[tokio::test]
async fn a_type_that_changes_late_is_refused_and_nothing_is_loaded() {
    let files = Files::new().await;
    for (late, wider) in [("007", "TEXT"), ("1.5", "DOUBLE")] {
        let path = files.write("a.csv", format!("code\n{}{late}\n", "1\n".repeat(10_000)));
        let option = format!("(types => '\"code\" {wider}')");
        let error = files.0.rows(&format!("CREATE TABLE t AS SELECT * FROM {path}")).await.expect_err(late).to_string();
        assert!(error.contains(&format!("a.csv, line 10002: '{late}'")) && error.contains(&option), "{error}");
        files.assert_refused("t", &["not found"]).await;
        assert_eq!(files.0.run(&format!("SELECT code FROM {path} {option} OFFSET 10000")).await, late);
    }
}

#[tokio::test]
async fn a_value_must_fit_its_declared_type() {
    let files = Files::new().await;
    for (value, declared) in
        [("1.5", "INT"), ("x", "UUID"), ("3000000000", "INT"), ("1000", "DECIMAL(4, 2)"), ("01/02/2024", "DATE")]
    {
        let path = files.write("a.csv", format!("n,v\n1,\n2,{value}\n"));
        let place = format!("a.csv, line 3: '{value}' in column \"v\"");
        files.assert_refused(&format!("{path} (types => 'v {declared}')"), &[&place]).await;
    }
}

#[tokio::test]
async fn a_damaged_archive_is_refused() {
    let files = Files::new().await;
    let whole = zstd::encode_all(&b"a,b\n1,2\n"[..], 1).expect("room in memory");
    files.assert_refused(&files.write("cut.csv.zst", &whole[..whole.len() - 2]), &["cannot read", "cut.csv.zst"]).await;
    files.assert_refused(&files.write("plain.csv.gz", "a,b\n1,2\n3,4\n"), &["cannot read", "plain.csv.gz"]).await;
}
