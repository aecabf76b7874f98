//! Which lines are rows of data, and where their fields end. Whatever is left out gets a note.

use super::Files;

#[tokio::test]
async fn titles_and_units() {
    let cases = [
        ("Report\nid,n\n1,2\n", "", "1 2", "skipped 1 row above the header"),
        ("Report,,\nname,city,land\nAnn,Oslo,NO\n", "", "Ann Oslo NO", "above the header"),
        ("Report\n\nname,city\nAnn,Oslo\n", "", "Ann Oslo", "above the header"),
        ("Sales\nland,2023,2024\nDE,1,2\n", "", "DE 1 2", "above the header"),
        ("a,b\nkg,m\n1,2\n", "", "1 2", "skipped a row of units"),
        ("a,b\nkg,m\n1,2\n", "(unit_rows => 0)", "kg m, 1 2", "the column is text"),
        ("Where,What\ncity,n\nOslo,2\n", "", "city n, Oslo 2", "(skip_rows => 1)"),
        ("a,b\nkg,m\nx,y\n", "", "kg m, x y", ""),
    ];
    Files::new().await.assert_read("a.csv", &cases).await;
}

#[tokio::test]
async fn totals() {
    let cases = [
        ("a,n\nx,5\ny,7\nTotal:,12\n", "", "x 5, y 7", "line 4: skipped a row of totals"),
        ("a,n\nx,5\ny,7\nTotal (2 items),12\n", "", "x 5, y 7", "skipped a row of totals"),
        ("a,n\nx,5\ny,7\nTotal,12\n", "(skip_footer => 0)", "x 5, y 7, Total 12", ""),
        ("a,n\nBP,5\nEni,7\nTotal,9\n", "", "BP 5, Eni 7, Total 9", "it is not the sum of the others"),
        ("a,n\nBP,5\nTotal Energies,5\n", "", "BP 5, Total Energies 5", ""),
        ("a,n\nx,5\ny,7\n,12\n", "", "x 5, y 7, NULL 12", "may be the sum of the others"),
        (
            "a,n\nx,5\nSubtotal x,5\ny,7\n",
            "",
            "x 5, Subtotal x 5, y 7",
            "line 3: this row is read as data, but may be a",
        ),
        ("a,b,n\nx,u,5\n,Zwischensumme,5\ny,v,7\n", "", "x u 5, NULL Zwischensumme 5, y v 7", "may be a subtotal"),
        ("subtotal,n\n5,1\n7,2\n", "", "5 1, 7 2", ""),
        ("a,n\nx,5\ny,7\n,9\n", "", "x 5, y 7, NULL 9", ""),
    ];
    Files::new().await.assert_read("a.csv", &cases).await;
}

#[tokio::test]
async fn comments() {
    let cases = [
        ("a,b,c\n# x, y\n1,2,3\n", "", "1 2 3", "skipped 1 comment"),
        ("# id,n\nx,NA\ny,2\n", "", "x NULL, y 2", ""),
        ("# x, y\nid,n\n1,2\n", "", "1 2", "skipped 1 row above the header"),
        ("tag,n\n#a,1\n", "", "#a 1", ""),
        ("id,n\n1,2\n# x, y\n", "", "1 2, # x  y", "(comment => '#')"),
        ("#,\"\ntag,n\n\"#a\",1\n#b,\"2\n\"c\n#d\",3\n#e", "(comment => '#')", "#a 1, c\n#d 3", "skipped 3 comments"),
    ];
    Files::new().await.assert_read("a.csv", &cases).await;
}

#[tokio::test]
async fn empty_short_and_repeated_rows() {
    let cases = [
        ("a,b\n\n1,\"x\n\ny\"\n,\n\n", "", "1 x\n\ny", "skipped 3 empty rows"),
        ("a,b\r\n\r\n1,2\r\n,\r\n3,4", "", "1 2, 3 4", "skipped 2 empty rows"),
        ("a\n1\n\"\"\n", "", "1, NULL", ""),
        ("a,b,c\n1,2\n3,4,5\n", "(null_padding => true)", "1 2 NULL, 3 4 5", ""),
        ("A,b\n1,2\nA,b\n3,4\n", "", "1 2, 3 4", "skipped 1 repeated header"),
    ];
    Files::new().await.assert_read("a.csv", &cases).await;
}

#[tokio::test]
async fn quotes() {
    let cases = [
        ("a,b\n1,\"say \\\"x, y\\\"\"\n2,\"5\\\"\"\n", "", "1 say \"x, y\", 2 5\"", ""),
        ("a,b\n1,\"C:\\\"\n2,\"x\\y\"\n", "", "1 C:\\, 2 x\\y", ""),
        ("a,b\n1,\"x\\\\y\"\n", "(escape => 'backslash')", "1 x\\y", ""),
        ("a,b\n1,\"x\" y\n", "(quote => '')", "1 \"x\" y", ""),
        ("a,b\n1,~x,y~\n", "(quote => '~')", "1 x,y", ""),
        ("a, b\n1, \"x, y\" \n", "", "1 x, y", ""),
    ];
    Files::new().await.assert_read("a.csv", &cases).await;
}
