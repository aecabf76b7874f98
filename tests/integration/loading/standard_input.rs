//! `FROM '-'` in the shell.

use std::fs::File;
use std::process::Command;

use super::Files;

#[tokio::test]
async fn its_start_gives_the_format_and_notes_go_to_standard_error() {
    let files = Files::new().await;
    for (content, note) in
        [("a;b\n\n1;x\n", "skipped 1 empty row"), ("\u{feff}[{\"a\": 1}, null]", "skipped 1 null row")]
    {
        files.write("input", content);
        let output = Command::new(env!("CARGO_BIN_EXE_serac"))
            .current_dir(files.0.folder.path())
            .args(["-w", "lake", "-q", "--format", "csv", "-c", "SELECT a, filename FROM '-' (filename => true)"])
            .stdin(File::open(files.0.folder.path().join("input")).expect("a file"))
            .output()
            .expect("the shell");
        let notes = String::from_utf8_lossy(&output.stderr);
        assert_eq!(String::from_utf8_lossy(&output.stdout), "a,filename\n1,standard input\n", "{notes}");
        assert!(notes.contains(note), "{notes}");
    }
}
