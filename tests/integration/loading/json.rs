//! JSON, as lines or as a list.

use super::Files;

const CLEAN: &str = "{\"id\": 1, \"name\": \"Zoë\"}\n{\"id\": 2, \"name\": null}\n";
const TABLE: &str = "id Int64|name Utf8\n1|Zoë\n2|NULL";

#[tokio::test]
async fn every_form_gives_the_clean_table() {
    let files = Files::new().await;
    let marked = format!("\u{feff}{CLEAN}");
    let forms: [(&str, Vec<u8>); _] = [
        ("a.json", CLEAN.into()),
        ("a.ndjson", CLEAN.trim_end().into()),
        ("UPPER.JSONL", CLEAN.into()),
        ("crlf.jsonl", CLEAN.replace('\n', "\r\n").into()),
        ("empty-lines.jsonl", CLEAN.replace('\n', "\n\n  \n").into()),
        ("absent-key.jsonl", CLEAN.replace(", \"name\": null", "").into()),
        ("list.json", format!("[{}]", CLEAN.replacen('\n', ",", 1)).into()),
        ("indented.json", format!("[\n{}]", CLEAN.replace(", ", ",\n  ").replace("}\n", "},\n")).into()),
        ("objects-over-lines.json", CLEAN.replace(", ", ",\n  ").into()),
        ("null-line.jsonl", format!("null\n{CLEAN}").into()),
        ("comments.jsonl", format!("// orders\n# more\n{}", CLEAN.replace('}', ",}")).into()),
        ("utf-8-mark.jsonl", marked.clone().into()),
        ("utf-16.jsonl", marked.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("a.jsonl.zst", zstd::encode_all(CLEAN.as_bytes(), 1).expect("room in memory")),
    ];
    for (name, content) in forms {
        assert_eq!(files.table(&files.write(name, content)).await, TABLE, "{name}");
    }
}

#[tokio::test]
async fn another_encoding_is_named() {
    let files = Files::new().await;
    let path = files.write("a.jsonl", encoding_rs::WINDOWS_1252.encode(CLEAN).0);
    files.assert_refused(&path, &["a.jsonl, line 1", "(encoding => 'windows-1252')"]).await;
    assert_eq!(files.table(&format!("{path} (encoding => 'windows-1252')")).await, TABLE);
}

#[tokio::test]
async fn every_line_counts_for_the_types() {
    let files = Files::new().await;
    let early = "{\"a\": 1, \"b\": 1}\n".repeat(10_001);
    let path = files.write("a.jsonl", early + r#"{"a": 0.5, "b": "x", "late": true, "never": null}"#);
    let table = files.table(&format!("{path} OFFSET 10000")).await;
    assert_eq!(table, "a Float64|b Utf8|late Boolean|never Null\n1.0|1|NULL|NULL\n0.5|x|true|NULL");
    assert_eq!(files.0.run(&format!("SELECT count(*) FROM {path}")).await, "10002");
}

#[tokio::test]
async fn columns_are_in_the_order_of_the_first_object() {
    let files = Files::new().await;
    let path = files.write("a.jsonl", "{\"z\": 1, \"Name\": 2, \"b\": 3}\n{\"a\": 4, \"b\": 5}\n");
    assert_eq!(files.table(&path).await, "z Int64|Name Int64|b Int64|a Int64\n1|2|3|NULL\nNULL|NULL|5|4");
}

#[tokio::test]
async fn objects_and_lists_become_nested_columns() {
    let files = Files::new().await;
    let path = files.write("a.jsonl", "{\"at\": {\"x\": 1, \"y\": null}, \"none\": [], \"tags\": [\"a\"]}\n{}\n");
    files.0.run(&format!("CREATE TABLE t AS SELECT * FROM {path}")).await;
    assert_eq!(files.0.run("SELECT * FROM t").await, "{x: 1, y: NULL} [] [a], NULL NULL NULL");
}

#[tokio::test]
async fn values_keep_their_meaning() {
    let cases = [
        (r#"{"a": NaN} {"a": 1}"#, "", "NaN, 1.0", ""),
        (r#"{"a": "NaN // ,}"}"#, "", "NaN // ,}", ""),
        (r#"{"a": [{"x": 1}, null]}"#, "", "[{x: 1}, NULL]", ""),
        (r#"{"a": "31.01.2024"}"#, "", "2024-01-31", ""),
        (r#"{"a": "1.50"}"#, "", "1.50", "numbers in quotes"),
        (r#"{"a": 1} {"a": "n/a"}"#, "", "1, n/a", "values of several types"),
        (r#"{"a": 1} {"a": "n/a"}"#, "(types => 'a INT')", "1, NULL", ""),
        (r#"{"a": {"n": 9007199254740993, "x": 0.5}}"#, "", "{n: 9007199254740993, x: 0.5}", ""),
        (r#"{"a": [0.5, 9007199254740993]}"#, "(types => 'a ARRAY<DECIMAL(20, 1)>')", "[0.5, 9007199254740993.0]", ""),
        (
            r#"{"a": 19.989999999999998} {"a": -1.235} {"a": 1.5e3}"#,
            "(types => 'a DECIMAL(9, 2)')",
            "19.99, -1.24, 1500.00",
            "",
        ),
        (
            r#"{"a": {"b": [1.239, 1.2349]}}"#,
            "(types => 'a STRUCT<b: ARRAY<DECIMAL(38, 2)>>')",
            "{b: [1.24, 1.23]}",
            "",
        ),
        (r#"{"a": {"b": 0.5}}"#, "(types => 'a MAP<STRING, DECIMAL(3, 0)>')", "{b: 1}", ""),
        (r#"[{"a": 1}, null]"#, "", "1", "skipped 1 null row"),
    ];
    Files::new().await.assert_read("a.json", &cases).await;
}

#[tokio::test]
async fn a_key_that_is_always_null_may_be_a_struct() {
    let files = Files::new().await;
    let path = files.write("a.jsonl", r#"{"id": 1, "after": null}"#);
    assert_eq!(files.0.run(&format!("SELECT after.id FROM {path}")).await, "NULL");
    files.0.run("CREATE TABLE t (id INT, after STRUCT<id: INT>)").await;
    assert_eq!(files.0.run(&format!("INSERT INTO t SELECT * FROM {path}")).await, "1");
}

#[tokio::test]
async fn a_huge_integer_is_not_rounded() {
    let files = Files::new().await;
    let path = files.write("a.jsonl", "{\"n\": 1}\n{\"n\": 123456789012345678901}\n");
    let option = "(types => '\"n\" TEXT')";
    files.assert_refused(&path, &["a.jsonl, line 2", option]).await;
    assert_eq!(files.table(&format!("{path} {option}")).await, "n Utf8View\n1\n123456789012345678901");
}

#[tokio::test]
async fn errors_name_the_line() {
    let files = Files::new().await;
    let cases = [
        ("{\"a\": 1}\n\n{\"a\": }\n", "", "line 3: the object is invalid: expected value, near }"),
        ("{\"a\": 1\n{\"a\": 2}\n", "", "line 1: the object ends early"),
        ("[{\"a\": 1},\n", "", "line 2: the file ends inside its list"),
        ("[1, 2]\n", "", "line 1: each row must be a JSON object"),
        ("{\"a\": 1}\n{\"a\": {\"b\": 2}}\n", "", "line 2: \"a\" holds an object here, and a plain value"),
        ("{\"a\": {\"b\": 1}}\n{\"a\": {\"b\": {}}}\n", "", "line 2: a key holds an object or a list here"),
        ("{\"a\": 0.5}\n{\"a\": 9007199254740993}\n", "", "line 2: \"a\" has fractions, and an integer"),
        ("{\"a\": [0.5, 9007199254740993]}\n", "", "line 1: \"a\" has fractions, and an integer"),
        ("{\"a\": [{\"b\": 0.5}]}\n{\"a\": [{\"b\": -9007199254740993}]}\n", "", "line 2: \"a.b\" has fractions"),
        ("{\"a\": [1.0]}\n{\"a\": [1.5]}\n", "(types => 'a ARRAY<INT>')", "line 2: 1.5 in \"a\" is not a whole"),
        ("{\"a\": {\"b\": \"1.5\"}}\n", "(types => 'a STRUCT<b: INT>')", "line 1: \"1.5\" in \"a\" is not a whole"),
        ("{\"a\": {\"b\": 1.5}}\n", "(types => 'a MAP<STRING, INT>')", "line 1: 1.5 in \"a\" is not a whole"),
        ("{\"a\": 9.94}\n{\"a\": 9.95}\n", "(types => 'a DECIMAL(2, 1)')", "line 2: "),
        ("{\"a\": 1.0}\n{\"a\": 1.5}\n", "(types => 'a INT')", "line 2: '1.5'"),
        ("{\"a\": \"2024-03-01\"}\n{\"a\": \"soon\"}\n", "(types => 'a DATE')", "line 2: "),
    ];
    for (content, options, problem) in cases {
        let path = files.write("a.jsonl", content);
        files.assert_refused(&format!("{path} {options}"), &[&format!("a.jsonl, {problem}")]).await;
    }
}
