//! What the shell says on standard error while a statement runs, and after it.

use std::io::{Write, stderr};
use std::time::Duration;

use indicatif::{HumanCount, ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::ProgressReport;

/// A quicker statement shows no bar.
const PATIENCE: Duration = Duration::from_millis(500);

/// A progress bar, which is drawn only on a terminal.
pub(super) struct Status(ProgressBar);

impl Status {
    pub(super) fn new(is_quiet: bool) -> Self {
        let target = if is_quiet { ProgressDrawTarget::hidden() } else { ProgressDrawTarget::stderr() };
        Self(ProgressBar::with_draw_target(None, target))
    }

    pub(super) fn show(&self, report: &ProgressReport, elapsed: Duration) {
        if elapsed < PATIENCE || self.0.is_finished() {
            return;
        }
        let (verb, done, total) = match report.rows_to_write.max(report.rows_written) {
            0 => ("reading", report.rows_read, report.rows_to_read),
            _ => ("writing", report.rows_written, report.rows_to_write),
        };
        let template = if done <= total && total > 0 {
            "{elapsed} [{bar:30}] {percent}% {msg}"
        } else {
            "{elapsed} {spinner} {msg}"
        };
        self.0.set_style(ProgressStyle::with_template(template).expect("a valid template").progress_chars("=> "));
        self.0.update(|state| {
            state.set_len(total);
            state.set_pos(done);
        });
        self.0.set_message(if done == 0 { "working".into() } else { format!("{verb}, {} rows", HumanCount(done)) });
    }

    pub(super) fn hide(&self) {
        self.0.finish_and_clear();
    }
}

/// Unlike `eprintln!`, it does not panic when nobody listens.
pub(super) fn say(line: &str) {
    let _ = writeln!(stderr(), "{line}");
}

/// `rows` is the size of the result, if the statement has one.
pub(super) fn summary(report: &ProgressReport, rows: Option<usize>) -> String {
    let counted = |count: u64, noun: &str| format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" });
    let files = [
        (report.files_added, "added"),
        (report.files_dropped, "dropped"),
        (report.files_rewritten, "rewritten"),
        (report.files_given_deletes, "given deletes"),
    ];
    let files = files
        .into_iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, fate)| format!("{} {fate}", counted(count, "file")));
    match (report.statements, rows) {
        (0, Some(rows)) => counted(rows as u64, "row"),
        (0, None) => "Done".into(),
        _ => [format!("{} changed", counted(report.rows_changed, "row"))]
            .into_iter()
            .chain(files)
            .collect::<Vec<_>>()
            .join(", "),
    }
}
