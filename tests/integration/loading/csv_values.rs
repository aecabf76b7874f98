//! The type that a column gets from its values.

use super::Files;

/// Each case is a column's values, and the type and values that it must get, separated by `|`.
async fn assert_columns(options: &str, cases: &[(&str, &str)]) {
    let files = Files::new().await;
    for (values, expected) in cases {
        let path = files.write("a.csv", format!("v\n{}\n", values.replace('|', "\n")));
        let table = files.table(&format!("{path} (separator => ';'{options})")).await;
        assert_eq!(table.replace('\n', "|"), format!("v {expected}"));
    }
}

#[tokio::test]
async fn plain_numbers_and_iso_times_get_their_types() {
    let cases = [
        ("0|-12|9223372036854775807", "Int64|0|-12|9223372036854775807"),
        ("1|0.5|-.25|1.5e3|2E-2", "Float64|1.0|0.5|-0.25|1500.0|0.02"),
        ("0.30000000000000004", "Float64|0.30000000000000004"),
        ("2024-02-29", "Date32|2024-02-29"),
        ("2024-03-01|2024-03-01 08:00:00.000001", "Timestamp(µs)|2024-03-01T00:00:00|2024-03-01T08:00:00.000001"),
        (
            "2024-03-01T09:00:00+09:00|9999-12-31T00:00:00Z",
            "Timestamp(µs, \"UTC\")|2024-03-01T00:00:00Z|9999-12-31T00:00:00Z",
        ),
        ("2024-03-01 08:00:00 UTC", "Timestamp(µs, \"UTC\")|2024-03-01T08:00:00Z"),
        ("2024-03-01 08:30", "Timestamp(µs)|2024-03-01T08:30:00"),
    ];
    assert_columns("", &cases).await;
}

#[tokio::test]
async fn other_spellings_are_read_where_the_column_allows_only_one_reading() {
    let cases = [
        ("1,234|1,5", "Float64|1.234|1.5"),
        ("1,234|1.5", "Float64|1234.0|1.5"),
        ("1.234|1.234.567", "Int64|1234|1234567"),
        ("1'234.5|1,23,456|1\u{a0}000", "Float64|1234.5|123456.0|1000.0"),
        ("(7.5)|7.5-|−7.5|+7.5|７.５", "Float64|-7.5|-7.5|-7.5|7.5|7.5"),
        ("€5|6,50 €", "Float64|5.0|6.5"),
        ("1|NA|#N/A|\\N", "Int64|1|NULL|NULL|NULL"),
        ("1.5|NaN", "Float64|1.5|NaN"),
        ("true|FALSE", "Boolean|true|false"),
        ("01.02.2024|2024/2/2|3 Feb 2024|February 4, 2024", "Date32|2024-02-01|2024-02-02|2024-02-03|2024-02-04"),
        ("1/2/2024 12:00 AM|1/15/2024 3:04 PM", "Timestamp(µs)|2024-01-02T00:00:00|2024-01-15T15:04:00"),
        ("Mon, 15 Jan 2024 10:00:00 GMT", "Timestamp(µs, \"UTC\")|2024-01-15T10:00:00Z"),
    ];
    assert_columns("", &cases).await;
}

#[tokio::test]
async fn two_readings_are_refused() {
    let files = Files::new().await;
    let cases = [
        ("a;b\n1,234;x\n", "decimal_comma"),
        ("a;b\n1.234;x\n", "decimal_comma"),
        // The second column may hold lists.
        ("a,b\n1.234,\"1,2\"\n", "decimal_comma"),
        ("a,b\n01/02/2024,x\n", "date_format"),
    ];
    for (content, option) in cases {
        files.assert_refused(&files.write("a.csv", content), &["a.csv, line 2", option]).await;
    }
}

#[tokio::test]
async fn other_columns_settle_a_reading_and_doubts_get_a_note() {
    let cases = [
        ("a,b\n1.234,x\n", "", "1.234 x", ""),
        ("a;b\n1.234;2,5\n", "", "1234 2.5", ""),
        ("a;b\n1.234;2.5\n", "", "1.234 2.5", ""),
        ("a,b\n01/02/2024,13/02/2024\n", "", "2024-02-01 2024-02-13", ""),
        ("a,b\n1.234,\"1,2\"\n", "(types => 'b TEXT')", "1.234 1,2", ""),
        ("a,b\nx,\"1,2\"\n", "", "x 1.2", "is read with decimal commas"),
        ("a;b\n612 345 678;2,5\n", "", "612 345 678 2.5", "may be a code"),
        ("a;b\n612 345 678;2,5\n", "(types => 'a BIGINT')", "612345678 2.5", ""),
        ("a\n1\n-\n", "", "1, -", "(null => '-')"),
        ("a\n5 kg\n", "", "5 kg", "has a unit"),
        ("a\n13/02/24\n", "", "13/02/24", "date_format"),
        ("day\n45306\n", "", "45306", "date_format => 'serial'"),
        ("day\n45306\n", "(types => 'day DATE', date_format => 'serial')", "2024-01-15", ""),
    ];
    Files::new().await.assert_read("a.csv", &cases).await;
}

#[tokio::test]
async fn a_reading_is_not_assumed_from_rows_that_do_not_show_it() {
    let files = Files::new().await;
    let path = files.write("a.csv", format!("n;m\n{}1,234;1\n", "1;1\n".repeat(10_000)));
    files.assert_refused(&path, &["line 10002: '1,234'", "decimal_comma"]).await;
    let path = files.write("a.csv", format!("day\n{}02/01/2024\n13/01/2024\n", "01/01/2024\n".repeat(10_000)));
    assert_eq!(files.0.run(&format!("SELECT * FROM {path} OFFSET 10000")).await, "2024-01-02, 2024-01-13");
}

#[tokio::test]
async fn anything_in_doubt_stays_text() {
    let columns = [
        "10115|01067",
        "+4930123",
        "12E3",
        "1,2|1,2,3",
        "1.5|2,5",
        "10.100.200.201",
        "123 456 789",
        "(555)",
        "12-",
        "$5|€6",
        "NA|US",
        "1.2.3",
        "12-3-4567",
        "9223372036854775808",
        "9007199254740993|0.5",
        "0.123456789012345678",
        "1.0e999",
        "13/02/2024|02/13/2024",
        "2023-02-29",
        "2024-03-01T00:00:00.000000001",
        "2024-03-01T00:00:00|2024-03-01T00:00:00Z",
        "2024-03-01 09:00:00 Asia/Tokyo",
    ];
    for values in columns {
        assert_columns("", &[(values, &format!("Utf8View|{values}"))]).await;
    }
}

#[tokio::test]
async fn decimal_comma() {
    let cases = [
        ("1,5|-1.234,25|1.000.000|7", "Float64|1.5|-1234.25|1000000.0|7.0"),
        ("1.234", "Int64|1234"),
        ("1\u{a0}234,5|1 000", "Float64|1234.5|1000.0"),
        ("1.5", "Utf8View|1.5"),
        (".123", "Utf8View|.123"),
        ("Ng, Ann", "Utf8View|Ng, Ann"),
        ("2024-03-01 08:00:00.5", "Timestamp(µs)|2024-03-01T08:00:00.500"),
    ];
    assert_columns(", decimal_comma => true", &cases).await;
}

#[tokio::test]
async fn date_format() {
    let cases = [("01/02/2024", "Date32|2024-02-01"), ("02/13/2024", "Utf8View|02/13/2024")];
    assert_columns(", date_format => '%d/%m/%Y'", &cases).await;
    assert_columns(", date_format => '%m/%d/%Y %H:%M'", &[("1/2/2024 8:30", "Timestamp(µs)|2024-01-02T08:30:00")])
        .await;
    let zoned = ("01.02.2024 09:00 +0900", "Timestamp(µs, \"UTC\")|2024-02-01T00:00:00Z");
    assert_columns(", date_format => '%d.%m.%Y %H:%M %z'", &[zoned]).await;
}

#[tokio::test]
async fn null_marker() {
    let cases = [("1|NA", "Int64|1|NULL"), ("NA|NAME", "Utf8View|NULL|NAME"), ("NA", "Utf8View|NULL")];
    assert_columns(", null => 'NA'", &cases).await;
}

#[tokio::test]
async fn a_text_column_of_a_table_gets_the_values_as_they_are_written() {
    let files = Files::new().await;
    let csv = files.write("a.csv", "id,a,b,c\n1,1.10,01/02/2024,TRUE\n");
    let json = files.write("a.json", r#"{"id": 2, "a": "1.10", "b": "1.2.2024", "c": "2024-01-02T03:04:05.000Z"}"#);
    files.0.run("CREATE TABLE t (id INT, a STRING, b STRING, c STRING)").await;
    files.0.run(&format!("INSERT INTO t SELECT * FROM {csv}")).await;
    files.0.run(&format!("MERGE INTO t USING {json} s ON t.id = s.id WHEN NOT MATCHED THEN INSERT *")).await;
    let rows = files.0.run("SELECT * FROM t ORDER BY id").await;
    assert_eq!(rows, "1 1.10 01/02/2024 TRUE, 2 1.10 1.2.2024 2024-01-02T03:04:05.000Z");
}

#[tokio::test]
async fn declared_types() {
    assert_columns(", types => 'v TEXT'", &[("1.10", "Utf8View|1.10")]).await;
    assert_columns(", types => 'V INT'", &[("007|+1|12.0", "Int32|7|1|12")]).await;
    assert_columns(", types => 'v BOOLEAN'", &[("TRUE|no|1", "Boolean|true|false|true")]).await;
    assert_columns(", types => 'v DOUBLE'", &[("NaN|-inf", "Float64|NaN|-inf")]).await;
    let uuid = ("f79c3e09-677c-4bbd-a479-3f349cb785e7", "FixedSizeBinary(16)|f79c3e09677c4bbda4793f349cb785e7");
    assert_columns(", types => 'v UUID'", &[uuid]).await;
    let wide = ("123456789012345678,25", "Decimal128(20, 2)|123456789012345678.25");
    assert_columns(", types => 'v DECIMAL(20, 2)', decimal_comma => true", &[wide]).await;
}
