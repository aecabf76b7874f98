//! The `serac` program, as a process.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::avro::Container;

const CREATE: &str = "CREATE TABLE orders AS SELECT value AS id, value * 10 AS amount FROM range(4)";
/// More than any reader waits for.
const ENDLESS: &str = "SELECT * FROM range(1000000000000)";

struct Shell(TempDir);

struct Outcome {
    status: Option<i32>,
    output: String,
    messages: String,
}

impl Shell {
    fn new() -> Self {
        Self(TempDir::new().expect("a temporary folder"))
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_serac"));
        command.args(arguments).current_dir(&self.0).env_remove("RUST_LOG");
        command.env("HOME", self.0.path()).env_remove("XDG_CONFIG_HOME").env_remove("SERAC_CONFIG");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    fn feed(&self, arguments: &[&str], input: &[u8]) -> Outcome {
        let mut child = self.command(arguments).spawn().expect("a runnable shell");
        child.stdin.take().expect("a pipe").write_all(input).expect("an open pipe");
        let ended = child.wait_with_output().expect("an exit");
        let text = |bytes| String::from_utf8(bytes).expect("UTF-8");
        Outcome { status: ended.status.code(), output: text(ended.stdout), messages: text(ended.stderr) }
    }

    fn succeed(&self, arguments: &[&str]) -> Outcome {
        let outcome = self.feed(arguments, b"");
        assert_eq!(outcome.status, Some(0), "{arguments:?}: {}", outcome.messages);
        outcome
    }

    fn print(&self, format: &str, sql: &str) -> String {
        self.succeed(&["--format", format, "-c", sql]).output
    }

    fn error(&self, arguments: &[&str]) -> String {
        let outcome = self.feed(&[&["-q"], arguments].concat(), b"");
        assert_eq!(outcome.status, Some(1), "{arguments:?}: {}", outcome.messages);
        outcome.messages
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), content).expect("a writable file");
    }
}

#[test]
fn each_format_prints_rows_and_an_empty_result() {
    let shell = Shell::new();
    let rows = "SELECT * FROM (VALUES (1, 'a,b'), (2, NULL)) AS t (n, s)";
    let table = "+---+------+\n| n | s    |\n+---+------+\n| 1 | a,b  |\n| 2 | NULL |\n+---+------+\n";
    let cases = [
        ("table", table, "+---+---+\n| n | s |\n+---+---+\n+---+---+\n"),
        ("csv", "n,s\n1,\"a,b\"\n2,\n", "n,s\n"),
        ("TSV", "n\ts\n1\ta,b\n2\t\n", "n\ts\n"),
        ("json", "[{\"n\":1,\"s\":\"a,b\"},{\"n\":2,\"s\":null}]\n", "[]\n"),
        ("nd-json", "{\"n\":1,\"s\":\"a,b\"}\n{\"n\":2,\"s\":null}\n", ""),
    ];
    for (format, full, empty) in cases {
        let script = format!("{rows}; CREATE VIEW v AS SELECT 1; {rows} WHERE n > 2");
        assert_eq!(shell.print(format, &script), [full, empty].concat());
    }
}

#[test]
fn batches_join_into_one_result() {
    let shell = Shell::new();
    let sql = "SET datafusion.execution.batch_size = 1; SELECT value AS n FROM range(3)";
    assert_eq!(shell.print("json", sql), "[{\"n\":0},{\"n\":1},{\"n\":2}]\n");
    assert_eq!(shell.print("csv", sql), "n\n0\n1\n2\n");
}

#[test]
fn nested_values_print_in_every_format() {
    let shell = Shell::new();
    let sql = "SELECT [MAP {1: 'a', 2: NULL}, NULL] AS m";
    assert_eq!(shell.print("json", sql), "[{\"m\":[{\"1\":\"a\",\"2\":null},null]}]\n");
    assert_eq!(shell.print("csv", sql), "m\n\"[{1: a, 2: NULL}, NULL]\"\n");
    let file = shell.print("nd-json", &format!("{CREATE}; SELECT * FROM \"orders$files\""));
    let file: serde_json::Value = serde_json::from_str(&file).expect("one JSON object");
    assert_eq!(file["value_counts"], serde_json::json!({"1": 4, "2": 4}));
}

#[test]
fn scripts_run_in_the_order_given_on_a_lasting_warehouse() {
    let shell = Shell::new();
    shell.write(
        "a.sql",
        "-- Not a statement;\nDELETE FROM orders WHERE id = 0;\nSELECT ';' AS s; -- Enough\nquit; SELECT 1",
    );
    let count = "SELECT count(*) AS n FROM orders";
    let outcome = shell.succeed(&["-q", "-w", "lake", "--format", "csv", "-c", CREATE, "-f", "a.sql", "-c", count]);
    assert_eq!((&*outcome.output, &*outcome.messages), ("count\n1\ns\n;\nn\n3\n", ""));
    assert_eq!(shell.feed(&["-w", "lake", "--format", "csv"], count.as_bytes()).output, "n\n3\n");
    assert!(shell.error(&["-c", count]).contains("not found"));
    shell.succeed(&["-c", CREATE]);
    assert!(shell.0.path().join("warehouse/public/orders/metadata").is_dir());
}

#[test]
fn a_script_may_be_saved_by_any_editor() {
    let shell = Shell::new();
    let script = "\u{feff}-- One\r\nSELECT 'é' AS s;\r\n\r\n";
    for content in [script.into(), script.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()] {
        shell.write("a.sql", &content);
        assert_eq!(shell.succeed(&["--format", "csv", "-f", "a.sql"]).output, "s\né\n");
        assert_eq!(shell.feed(&["--format", "csv"], &content).output, "s\né\n");
    }
    shell.write("a.sql", b"SELECT '\xe9'");
    let error = shell.error(&["-f", "a.sql"]);
    assert!(error.contains("a.sql") && error.contains("UTF-8"), "{error}");
    assert!(shell.error(&["-f", "absent.sql"]).starts_with("Error: cannot read absent.sql"));
}

#[test]
fn a_script_stops_at_its_first_error() {
    let shell = Shell::new();
    shell.write("a.sql", format!("{CREATE};\n\nSELECT id,\n  amuont\nFROM orders;\nTRUNCATE orders;"));
    let error = shell.error(&["-f", "a.sql", "-c", "TRUNCATE orders"]);
    assert!(error.contains("\n  at a.sql, line 4\n    amuont\n    ^\n"), "{error}");
    assert_eq!(shell.print("csv", "SELECT count(*) AS n FROM orders"), "n\n4\n");
}

#[test]
fn one_line_says_what_a_statement_did() {
    let steps = [
        (CREATE, "4 rows changed, 1 file added"),
        ("INSERT INTO orders VALUES (9, 90)", "1 row changed, 1 file added"),
        ("DELETE FROM orders WHERE id = 9", "1 row changed, 1 file dropped"),
        ("SET serac.row_level_mode = 'copy-on-write'", "Done"),
        ("UPDATE orders SET amount = 0 WHERE id = 1", "1 row changed, 1 file rewritten"),
        ("SET serac.row_level_mode = 'merge-on-read'", "Done"),
        ("DELETE FROM orders WHERE id = 2", "1 row changed, 1 file given deletes"),
        ("DELETE FROM orders WHERE id = 2", "0 rows changed"),
        ("SELECT * FROM orders", "3 rows"),
    ];
    let messages = Shell::new().succeed(&["-c", &steps.map(|(sql, _)| sql).join(";")]).messages;
    let lines = messages.lines().map(|line| line.strip_suffix(" s)")?.split(" (").next());
    assert_eq!(lines.collect::<Vec<_>>(), steps.map(|(_, line)| Some(line)));
}

#[test]
fn errors_point_at_the_place_and_suggest_a_name() {
    let shell = Shell::new();
    shell.succeed(&["-c", CREATE]);
    let cases = [
        ("SELECT amont FROM orders", "amont", "amount"),
        ("UPDATE orders SET amont = 1", "amont", "amount"),
        ("SELECT * FROM ordres", "ordres", "orders"),
        ("DELETE FROM ordres", "ordres", "orders"),
        ("OPTIMIZE ordres", "ordres", "orders"),
        ("SELECT hilbert_indx(1, id, id) FROM orders", "hilbert_indx", "hilbert_index"),
        ("SELCT 1", "SELCT", "SELECT"),
        ("DELETE FROM orders WHRE id = 1", "id =", "WHERE"),
    ];
    for (sql, place, meant) in cases {
        let error = shell.error(&["-c", sql]);
        let pointer = format!("\n  {sql}\n  {}^\n", " ".repeat(sql.find(place).expect("a part of the statement")));
        let suggestion = error.split_once("Did you mean ").and_then(|(_, rest)| rest.split_once('?'));
        assert!(error.contains(&pointer) && suggestion.is_some_and(|(name, _)| name.contains(meant)), "{error}");
    }
    assert!(shell.error(&["-c", "SELECT * FROM orders.csv"]).ends_with("goes in single quotes.\n"));
}

#[test]
fn an_error_does_not_repeat_a_secret() {
    let error = Shell::new().error(&["-c", "CREATE CATALOG c WITH ('token' 'hunter2')"]);
    assert!(error.starts_with("Error: ") && !error.contains("hunter2"), "{error}");
}

#[test]
fn results_stream_and_a_closed_pipe_ends_quietly() {
    let shell = Shell::new();
    for format in ["table", "csv", "nd-json"] {
        let mut child = shell.command(&["--format", format, "-c", ENDLESS]).spawn().expect("a runnable shell");
        assert_eq!(BufReader::new(child.stdout.take().expect("a pipe")).lines().take(3).count(), 3);
        let ended = child.wait_with_output().expect("an exit");
        assert_eq!((ended.status.code(), &*String::from_utf8_lossy(&ended.stderr)), (Some(0), ""));
    }
}

#[test]
fn a_closed_standard_error_changes_no_outcome() {
    let shell = Shell::new();
    for (sql, status) in [("SELECT 1", 0), ("SELCT 1", 1)] {
        let (_, closed) = std::io::pipe().expect("a pipe");
        let ended = shell.command(&["-c", sql]).stderr(closed).output().expect("an exit");
        assert_eq!(ended.status.code(), Some(status));
    }
}

#[test]
fn the_memory_limit_is_enforced() {
    let shell = Shell::new();
    let sql = "SELECT cardinality(array_agg(value)) FROM range(300000)";
    shell.succeed(&["-m", "1GiB", "-c", sql]);
    let error = shell.error(&["-m", "1M", "-c", sql]);
    assert!(error.contains("Resources exhausted") && error.contains("--memory-limit"), "{error}");
}

#[test]
fn bad_arguments_end_with_status_2() {
    let shell = Shell::new();
    for arguments in [&["--format", "xml"][..], &["-m", "lots"], &["--nope"], &["completions", "dos"]] {
        let outcome = shell.feed(arguments, b"");
        assert_eq!((outcome.status, &*outcome.output), (Some(2), ""));
        assert!(outcome.messages.contains(arguments[arguments.len() - 1]), "{}", outcome.messages);
    }
}

#[test]
fn the_program_describes_itself_and_writes_nothing() {
    let shell = Shell::new();
    assert_eq!(shell.succeed(&["--version"]).output, format!("serac {}\n", env!("CARGO_PKG_VERSION")));
    for arguments in [&["--help"][..], &["completions", "bash"], &["completions", "zsh"], &["completions", "fish"]] {
        assert!(shell.succeed(arguments).output.contains("memory-limit"), "{arguments:?}");
    }
    assert_eq!(fs::read_dir(&shell.0).expect("a folder").count(), 0);
}

#[test]
fn every_listed_topic_has_help() {
    let shell = Shell::new();
    let overview = shell.print("table", "help");
    let listed = overview.lines().filter(|line| line.starts_with(' ')).flat_map(str::split_whitespace);
    let topics: Vec<_> = listed.filter(|word| word.starts_with(char::is_lowercase)).chain(["date_trunc"]).collect();
    assert!(topics.contains(&"merge") && topics.contains(&"hilbert_index"), "{overview}");
    let script: String = topics.iter().map(|topic| format!("-- Next:\nhelp {topic}; SELECT 1 AS divider;")).collect();
    let texts = shell.print("csv", &script).to_lowercase();
    for (topic, text) in topics.iter().zip(texts.split("divider")) {
        assert!(text.contains(topic.trim_end_matches('s')), "{topic}: {text}");
    }
    assert_eq!(shell.error(&["-c", "help merg"]), "Error: there is no help on merg; try help merge\n");
}

#[test]
fn plot_draws_a_box_for_each_file_and_keeps_names_as_text() {
    let shell = Shell::new();
    let insert = |rows| format!("INSERT INTO t SELECT value, '<' || (value % 7) FROM range({rows})");
    shell.succeed(&["-c", "CREATE TABLE t (n INT, \"a&b\" TEXT) CLUSTER BY (n, \"a&b\")"]);
    shell.succeed(&["-c", &insert("50"), "-c", &insert("50, 100")]);
    shell.succeed(&["plot", "t", "-o", "t.svg"]);
    let svg = fs::read_to_string(shell.0.path().join("t.svg")).expect("a picture");
    for side in [r#"x="120.0" y="40.0" width="240.0""#, r#"x="360.0" y="40.0" width="240.0""#] {
        assert!(svg.contains(&format!("<rect {side} height=\"480.0\"")), "{svg}");
    }
    assert!(["t: 2 files", ">a&amp;b<", ">&lt;6<"].iter().all(|text| svg.contains(text)), "{svg}");
    assert!(shell.error(&["plot", "t", "--columns", "n", "-o", "t.svg"]).contains("needs two columns"));
    assert!(shell.error(&["plot", "t", "-o", "t.png"]).contains("must end in .svg"));
}

#[test]
fn plot_has_axes_that_are_even_in_rows_and_draws_the_logged_queries() {
    let shell = Shell::new();
    // Three quarters of the rows have one value of n.
    let create = "CREATE TABLE t AS SELECT 0::BIGINT AS n, value % 100 AS m FROM range(300)";
    shell.succeed(&["-c", create, "-c", "INSERT INTO t SELECT value + 1, value FROM range(100)"]);
    let queries =
        "SET serac.query_log = 'scans.jsonl'; SELECT count(*) FROM t WHERE n > 50 AND m < 25; SELECT 1 FROM t";
    shell.succeed(&["-c", queries, "-c", "ERASE FROM t WHERE n IN (SELECT n FROM t WHERE m = 777)"]);
    let log = fs::read_to_string(shell.0.path().join("scans.jsonl")).expect("a log");
    let lines = log.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).expect("JSON"));
    let lines: Vec<_> = lines.map(|line| format!("{} {}", line["table"], line["filter"])).collect();
    assert_eq!(lines, [r#""t" "n > 50 AND m < 25""#, r#""t" "true""#]);
    shell.succeed(&["plot", "t", "--columns", "n,m", "--queries", "scans.jsonl", "-o", "t.svg"]);
    let svg = fs::read_to_string(shell.0.path().join("t.svg")).expect("a picture");
    let first_file = r#"x="120.0" y="40.0" width="360.0" height="480.0" fill="hsl"#;
    let query = r#"x="540.0" y="400.0" width="60.0" height="120.0" fill="none""#;
    assert!(svg.contains(first_file) && svg.contains(query), "{svg}");
}

#[test]
fn a_table_in_a_database_outlasts_the_session() {
    let shell = Shell::new();
    shell.succeed(&["-w", "w", "-c", "CREATE DATABASE d; CREATE TABLE d.t AS SELECT 1 AS id"]);
    assert_eq!(shell.succeed(&["-w", "w", "--format", "csv", "-c", "SELECT * FROM d.t"]).output, "id\n1\n");
}

/// In a process of its own, since a failed allocation aborts.
#[test]
fn a_false_record_count_sizes_no_allocation() {
    let shell = Shell::new();
    let delete = "SET serac.row_level_mode = 'merge-on-read'; DELETE FROM orders WHERE id = 1";
    shell.succeed(&["-w", "w", "-c", CREATE, "-c", delete]);
    let query = r#"SELECT path FROM "orders$manifests" WHERE content = 0"#;
    let listing = shell.succeed(&["-w", "w", "--format", "csv", "-c", query]).output;
    let path = listing.lines().last().expect("a manifest").trim_start_matches("file://");
    let bytes = fs::read(path).expect("a readable manifest");
    for count in [i64::MAX, 1 << 50, 1 << 39] {
        let mut manifest = Container::parse(&bytes);
        manifest.replace_record_count(4, count);
        fs::write(path, manifest.encode()).expect("a writable manifest");
        for sql in [
            "SELECT * FROM orders",
            "SELECT count(*) FROM orders",
            "DELETE FROM orders",
            "UPDATE orders SET amount = 0",
            "OPTIMIZE orders FULL",
        ] {
            let error = shell.error(&["-w", "w", "-c", sql]);
            assert!(error.contains(".parquet") || error.contains(".avro"), "{count}: {sql}: {error}");
        }
    }
}

#[test]
fn test_files_each_get_an_empty_warehouse_unless_one_is_named() {
    let shell = Shell::new();
    shell.write("good.slt", format!("statement ok\n{CREATE}\n\nstatement count 2\nDELETE FROM orders WHERE id < 2\n"));
    shell.write("bad.slt", "query I\nSELECT count(*) FROM orders\n----\n3\n");
    assert_eq!(shell.succeed(&["test", "good.slt", "good.slt"]).output, "good.slt passed\ngood.slt passed\n");
    assert!(!shell.0.path().join("warehouse").exists());

    let outcome = shell.feed(&["-w", "kept", "test", "absent.slt", "good.slt", "bad.slt"], b"");
    assert_eq!((outcome.status, &*outcome.output), (Some(1), "absent.slt failed\ngood.slt passed\nbad.slt failed\n"));
    for words in ["cannot read absent.slt", "bad.slt:1", "-   3\n+   2", "2 of 3 files failed"] {
        assert!(outcome.messages.contains(words), "{}", outcome.messages);
    }
    shell.succeed(&["-c", "CREATE TABLE orders AS SELECT * FROM range(3)", "test", "bad.slt"]);
}

#[test]
fn a_script_that_ends_inside_a_transaction_is_rolled_back() {
    let shell = Shell::new();
    let message = shell.error(&["-c", CREATE, "-c", "BEGIN; DELETE FROM orders"]);
    assert!(message.contains("ended inside a transaction"), "{message}");
    assert_eq!(shell.print("csv", "SELECT count(*) AS n FROM orders"), "n\n4\n");
}

#[test]
fn it_names_an_unused_column_and_a_replayed_batch() {
    let shell = Shell::new();
    let batch = "SET serac.writer_id = 'feed'; SET serac.writer_version = 1;
        MERGE INTO orders USING (SELECT 1 AS id, 5 AS amount, 'x' AS coupon) s ON orders.id = s.id WHEN MATCHED THEN UPDATE SET *";
    let messages = shell.succeed(&["-c", CREATE, "-c", batch]).messages;
    assert!(messages.contains("coupon"), "{messages}");
    let messages = shell.succeed(&["-c", batch]).messages;
    assert!(messages.contains("nothing was changed: version 1 of writer 'feed'"), "{messages}");
}

#[test]
fn results_fit_a_width_and_a_row_cap() {
    let shell = Shell::new();
    let wide = "SELECT value AS id, repeat('語', 90) AS long, '' AS empty, NULL AS none FROM range(50)";
    let table = shell.succeed(&["--max-width", "50", "--max-rows", "3", "-c", wide]).output;
    assert!(
        table.lines().filter(|line| line.starts_with('|')).all(|line| console::measure_text_width(line) <= 50),
        "{table}"
    );
    assert_eq!(table.matches('語').count(), 3 * 90, "{table}");
    assert_eq!(table.matches("NULL").count(), 3, "{table}");
    // What a program reads is never cut.
    assert_eq!(shell.print("csv", wide).lines().count(), 51);
    let vertical = shell.print("vertical", "SELECT 1 AS id, 'a' AS name");
    assert!(vertical.contains("id   | 1\nname | a\n"), "{vertical}");
}

#[test]
fn catalogs_are_remembered_in_either_configuration() {
    let shell = Shell::new();
    shell.write(".pyiceberg.yaml", "catalog:\n  theirs:\n    uri: sqlite:///theirs.db\n    warehouse: theirs\n");
    fs::create_dir_all(shell.0.path().join(".config/serac")).expect("a folder");
    shell.write(".config/serac/catalogs.yaml", "catalog:\n  ours: {type: directory, warehouse: ours}\n");
    shell.print("csv", "CREATE SCHEMA theirs.s; CREATE TABLE theirs.s.t AS SELECT 4 AS id");
    shell.succeed(&["--catalog", "ours", "-c", "CREATE TABLE t AS SELECT id + 1 AS id FROM theirs.s.t"]);
    assert_eq!(shell.succeed(&["-w", "ours", "--format", "csv", "-c", "SELECT * FROM t"]).output, "id\n5\n");
    // A view brings the catalogs that it reads, and never takes another's table for theirs.
    shell.print("csv", "CREATE SCHEMA s; CREATE TABLE s.t AS SELECT 0 AS id; USE theirs.s; CREATE VIEW datafusion.s.v AS SELECT id FROM t");
    assert_eq!(shell.print("csv", "SELECT * FROM s.v"), "id\n4\n");
    assert!(shell.error(&["--catalog", "absent", "-c", "SELECT 1"]).contains("no catalog \"absent\""));
}

#[test]
fn a_damaged_table_does_not_hide_the_others() {
    let shell = Shell::new();
    shell.print("csv", "CREATE TABLE good (id BIGINT); CREATE TABLE bad (id BIGINT)");
    shell.write("warehouse/public/bad/metadata/v1.metadata.json", "{");
    assert!(shell.print("csv", "SHOW COLUMNS FROM good").contains("good,id,BIGINT"));
    assert_eq!(shell.print("csv", "SHOW TABLES").lines().skip(1).count(), 2);
}

#[test]
fn errors_show_no_dump_and_no_unlikely_hint() {
    let shell = Shell::new();
    for sql in [
        "DROP BRANCH b",
        "SELECT frobnicate(1)",
        "SELECT 1 FROM t AS OF",
        "SELECT regexp_like('a', '(?=a)')",
        "GRANT ALL ON t TO u",
    ] {
        let message = shell.error(&["-c", sql]);
        assert!(["Did you mean", " { ", "Syntax("].iter().all(|part| !message.contains(part)), "{message}");
    }
}

#[test]
fn a_missing_form_of_sparks_names_what_to_write() {
    let shell = Shell::new();
    for (sql, words) in [("SELECT 7 div 2", "/ divides"), ("SELECT element_at(l, 1) FROM (SELECT [1] AS l)", "list[i]")]
    {
        let message = shell.error(&["-c", sql]);
        assert!(message.contains(words), "{message}");
    }
}
