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
async fn anything_in_doubt_stays_text() {
    let columns = [
        "10115|01067",
        "+4930123",
        "12E3",
        "1,5",
        "1,234.5",
        "1|NA",
        "1.5|NaN",
        "true|false",
        "9223372036854775808",
        "9007199254740993|0.5",
        "0.123456789012345678",
        "1.0e999",
        "01/02/2024",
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
        ("1\u{a0}234,5|1 000", "Utf8View|1\u{a0}234,5|1 000"),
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
async fn declared_types() {
    assert_columns(", types => 'v TEXT'", &[("1.10", "Utf8View|1.10")]).await;
    assert_columns(", types => 'V INT'", &[("007|+1", "Int32|7|1")]).await;
    assert_columns(", types => 'v BOOLEAN'", &[("TRUE|no|1", "Boolean|true|false|true")]).await;
    assert_columns(", types => 'v DOUBLE'", &[("NaN|-inf", "Float64|NaN|-inf")]).await;
    let uuid = ("f79c3e09-677c-4bbd-a479-3f349cb785e7", "FixedSizeBinary(16)|f79c3e09677c4bbda4793f349cb785e7");
    assert_columns(", types => 'v UUID'", &[uuid]).await;
    let wide = ("123456789012345678,25", "Decimal128(20, 2)|123456789012345678.25");
    assert_columns(", types => 'v DECIMAL(20, 2)', decimal_comma => true", &[wide]).await;
}
