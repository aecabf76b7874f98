//! Other ways to save one table.

use std::io::Write;

use flate2::write::GzEncoder;

use super::Files;

const CLEAN: &str = "id,name,zip,amount,day\n1,Zoë,01067,1234.5,2024-03-01\n2,Ann Ng,,-7,2024-03-13\n";
const TABLE: &str = "id Int64|name Utf8View|zip Utf8View|amount Float64|day Date32
1|Zoë|01067|1234.5|2024-03-01
2|Ann Ng|NULL|-7.0|2024-03-13";

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).expect("room in memory");
    encoder.finish().expect("room in memory")
}

#[tokio::test]
async fn every_form_gives_the_clean_table() {
    let files = Files::new().await;
    let (header, rows) = CLEAN.split_once('\n').expect("a header");
    let marked = format!("\u{feff}{CLEAN}");
    let quoted = CLEAN.lines().map(|line| format!("\"{}\"\n", line.replace(',', "\",\"")));
    let forms: [(&str, Vec<u8>); _] = [
        ("clean.csv", CLEAN.into()),
        ("UPPER.CSV", CLEAN.into()),
        ("semicolons.csv", CLEAN.replace(',', ";").into()),
        ("pipes.csv", CLEAN.replace(',', "|").into()),
        ("tabs.csv", CLEAN.replace(',', "\t").into()),
        ("tabs.tsv", CLEAN.replace(',', "\t").into()),
        ("crlf.csv", CLEAN.replace('\n', "\r\n").into()),
        ("cr.csv", CLEAN.replace('\n', "\r").into()),
        ("no-last-line-end.csv", CLEAN.trim_end().into()),
        ("utf-8-mark.csv", marked.clone().into()),
        ("utf-16le.csv", marked.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("utf-16be.csv", marked.encode_utf16().flat_map(u16::to_be_bytes).collect()),
        ("empty-rows.csv", format!("\n{}", CLEAN.replace('\n', "\n\n  \n,,,,\n")).into()),
        ("empty-last-column.csv", CLEAN.replace('\n', ",\n").into()),
        ("upper-header.csv", format!("{}\n{rows}", header.to_uppercase()).into()),
        ("padded-header.csv", format!(" {} \n{rows}", header.replace(',', " , ")).into()),
        ("padded-values.csv", CLEAN.replace(',', ", ").into()),
        ("all-quoted.csv", quoted.collect::<String>().into()),
        ("title.csv", format!("Orders\n{CLEAN}").into()),
        ("padded-title.csv", format!("Orders,,,,\n,,,,\n{CLEAN}").into()),
        ("details.csv", format!("Exported by,Ann,,,\nOn,2024-03-14\n{CLEAN}").into()),
        ("group-names.csv", format!("Who,,,What,\n{CLEAN}").into()),
        ("excel.csv", format!("sep=;\n{}", CLEAN.replace(',', ";")).into()),
        ("comments.csv", format!("# a, b, c, d, e\n{header}\n# more\n{rows}").into()),
        ("code-fence.csv", format!("```csv\n{CLEAN}```\n").into()),
        ("units.csv", format!("{header}\n,,,(EUR),\n{rows}").into()),
        ("totals.csv", format!("{CLEAN}Total,,,1227.5,\n").into()),
        ("decimal-comma.csv", CLEAN.replace(',', ";").replace("1234.5", "1.234,5").into()),
        ("thousands.csv", CLEAN.replace("1234.5", "\"$1,234.50\"").replace("-7", "($7)").into()),
        ("day-first.csv", CLEAN.replace("2024-03-01", "1/3/2024").replace("2024-03-13", "13/3/2024").into()),
        ("month-first.csv", CLEAN.replace("2024-03-01", "3/1/2024").replace("2024-03-13", "3/13/2024").into()),
        ("a.csv.gz", gzip(CLEAN)),
        ("B.CSV.GZ", gzip(&marked)),
        ("two-members.csv.gz", [gzip(&format!("{header}\n")), gzip(rows)].concat()),
        ("a.csv.zst", zstd::encode_all(CLEAN.as_bytes(), 1).expect("room in memory")),
    ];
    for (name, content) in forms {
        assert_eq!(files.table(&files.write(name, content)).await, TABLE, "{name}");
    }
}

#[tokio::test]
async fn the_option_that_a_message_names_settles_it() {
    let files = Files::new().await;
    let windows = encoding_rs::WINDOWS_1252.encode(CLEAN).0.into_owned();
    let unmarked = CLEAN.replace('ë', "e").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let forms: [(&str, Vec<u8>, &str, &str); _] = [
        ("long-title.csv", format!("a,b,c,d\n{CLEAN}").into(), "line 2", "(skip_rows => 1)"),
        ("footer.csv", format!("{CLEAN}(2 rows)\n").into(), "line 4", "(skip_footer => 1)"),
        ("dates.csv", CLEAN.replace("2024-03-01", "01/03/2024").into(), "line 2", "(date_format => '%d/%m/%Y')"),
        ("windows.csv", windows, "line 2", "(encoding => 'windows-1252')"),
        ("unmarked.csv", unmarked, "line 1", "(encoding => 'utf-16le')"),
        ("orders.txt", CLEAN.into(), "cannot tell the format", "(format => 'csv')"),
    ];
    for (name, content, place, option) in forms {
        let path = files.write(name, content);
        files.assert_refused(&path, &[name, place, option]).await;
        assert_eq!(files.table(&format!("{path} {option}")).await.replace("Zoe", "Zoë"), TABLE, "{name}");
    }
}

#[tokio::test]
async fn a_rare_separator_can_be_given() {
    let files = Files::new().await;
    let path = files.write("a.csv", CLEAN.replace(',', "~"));
    assert_eq!(files.table(&format!("{path} (separator => '~')")).await, TABLE);
}

#[tokio::test]
async fn separators_inside_values_do_not_mislead() {
    let files = Files::new().await;
    let cases = [
        ("a.csv", "id;price\n1;1,5\n2;2,5\n", "id Int64|price Float64\n1|1.5\n2|2.5"),
        ("b.csv", "id,tags\n1,a;b;c\n2,d;e;f\n", "id Int64|tags Utf8View\n1|a;b;c\n2|d;e;f"),
        ("c.tsv", "id\tname\n1\tNg, Ann\n2\tLi, Bo\n", "id Int64|name Utf8View\n1|Ng, Ann\n2|Li, Bo"),
        ("d.csv", "full name\nAnn Ng\nBo Li\n", "full name Utf8View\nAnn Ng\nBo Li"),
        ("e.csv", "id,note\n1,\"a \"\"b\"\",\nc\"\n2,5\" nail\n", "id Int64|note Utf8View\n1|a \"b\",\nc\n2|5\" nail"),
        (
            "f.csv",
            "first name;home town\nAnn Marie;New York\n",
            "first name Utf8View|home town Utf8View\nAnn Marie|New York",
        ),
    ];
    for (name, content, table) in cases {
        assert_eq!(files.table(&files.write(name, content)).await, table);
    }
}

#[tokio::test]
async fn headers_may_be_absent_partial_or_alone() {
    let files = Files::new().await;
    let values = files.write("values.csv", "2023,2024\n1,2\n");
    files.assert_refused(&values, &["values.csv, line 1", "(header => false)", "(header => true)"]).await;
    assert_eq!(
        files.table(&format!("{values} (header => false)")).await,
        "column1 Int64|column2 Int64\n2023|2024\n1|2"
    );
    assert_eq!(files.table(&format!("{values} (header => true)")).await, "2023 Int64|2024 Int64\n1|2");
    assert_eq!(files.table(&files.write("years.csv", "land,2024\nDE,5\n")).await, "land Utf8View|2024 Int64\nDE|5");
    assert_eq!(files.table(&files.write("pandas.csv", ",n\n0,5\n")).await, "column1 Int64|n Int64\n0|5");
    assert_eq!(files.table(&files.write("alone.csv", "a,b\n")).await, "a Utf8View|b Utf8View");
}

#[tokio::test]
async fn text_keeps_its_spaces_unless_the_header_is_padded_too() {
    let files = Files::new().await;
    let path = files.write("a.csv", "n,text\n 1, a \n2,\" \"\n");
    assert_eq!(files.table(&path).await, "n Int64|text Utf8View\n1| a \n2| ");
    assert_eq!(files.table(&format!("{path} (trim => true)")).await, "n Int64|text Utf8View\n1|a\n2|NULL");
    let path = files.write("b.csv", "n, text\n1, a\n");
    assert_eq!(files.table(&path).await, "n Int64|text Utf8View\n1|a");
    assert_eq!(files.table(&format!("{path} (trim => false)")).await, "n Int64|text Utf8View\n1| a");
}
