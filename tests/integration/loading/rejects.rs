//! Rows that cannot be read are an error, or left out, or shown with their reasons.

use super::Files;

#[tokio::test]
async fn each_row_is_either_read_or_shown() {
    let files = Files::new().await;
    let csv = [
        "3 it has 1 field, but the first row has 2 2",
        "4 'x' in column \"n\" is not of the type BIGINT, as the other rows are x,b",
        "5 text follows a closing quote 4,cd",
    ];
    let json = [
        "2 each row must be a JSON object nope",
        "3 in 's': expected string got [1] {\"n\":3,\"s\":[1]}",
        "4 the object ends early {\"n\":4",
    ];
    let cases = [
        ("a.csv", "n,s\n1,a\n2\nx,b\n4,\"c\"d\n5,e\n", csv),
        ("a.json", "{\"n\":1,\"s\":\"a\"}\nnope\n{\"n\":3,\"s\":[1]}\n{\"n\":4\n{\"n\":5,\"s\":\"e\"}\n", json),
    ];
    for (name, content, reasons) in cases {
        let path = files.write(name, content);
        files.assert_refused(&path, &[name, "(rejects => 'skip')"]).await;
        files.assert_read(name, &[(content, "(rejects => 'skip')", "1 a, 5 e", "skipped 3 rejected rows")]).await;
        // Also where the column that is wrong is not asked for.
        assert_eq!(files.0.run(&format!("SELECT count(*) FROM {path} (rejects => 'skip')")).await, "2");
        let shown = files.0.run(&format!("SELECT line, reason, text FROM {path} (rejects => 'only')")).await;
        assert_eq!(shown, reasons.join(", "));
        files.1.take_notes();
    }
}
