//! How results are shown: the format, and on a terminal the width, the number of rows and the pager.

use std::io::{IsTerminal, Write, stdin, stdout};
use std::process::{Command, Stdio};

use clap::ValueEnum;
use console::Term;
use datafusion::arrow::array::RecordBatch;
use datafusion::common::{Result, plan_datafusion_err, plan_err};
use datafusion::execution::SendableRecordBatchStream;
use futures::TryStreamExt;

use super::help::bare_command;
use super::output::Format;
use super::status::Status;
use super::table::Cells;

const ROWS_ON_TERMINAL: usize = 1000;
/// A longer result is printed as several tables, so that it need not fit in memory.
const ROWS_PER_TABLE: usize = 10_000;
const USUAL_PAGER: &str = "less";

#[derive(Clone, Copy)]
pub(super) struct Display {
    pub(super) format: Format,
    /// 0 means no limit. Without one, a terminal has its own.
    pub(super) most_rows: Option<usize>,
    pub(super) most_width: Option<usize>,
    pub(super) has_pager: bool,
}

/// What was shown of a result.
#[derive(Default)]
pub(super) struct Shown {
    pub(super) rows: usize,
    pub(super) has_more: bool,
    /// What is left for [`page`], once the statement has ended.
    pub(super) page: Option<String>,
}

impl Display {
    pub(super) fn is_set_by(line: &str) -> bool {
        ["\\x", "\\format", "\\rows", "\\pager"]
            .contains(&bare_command(line).split_whitespace().next().unwrap_or_default())
    }

    pub(super) fn set_by(&mut self, line: &str) -> Result<()> {
        match bare_command(line).split_whitespace().collect::<Vec<_>>()[..] {
            ["\\x"] => {
                self.format = if matches!(self.format, Format::Vertical) { Format::Table } else { Format::Vertical }
            }
            ["\\format", name] => {
                self.format = Format::from_str(name, true)
                    .map_err(|_| plan_datafusion_err!("the formats are table, vertical, csv, tsv, json and nd-json"))?;
            }
            ["\\rows", count] if let Ok(count) = count.parse() => self.most_rows = Some(count),
            ["\\pager", state @ ("on" | "off")] => self.has_pager = state == "on",
            _ => return plan_err!("expected \\x, \\format NAME, \\rows NUMBER, or \\pager on or off"),
        }
        Ok(())
    }

    /// `None` if the statement has no result.
    pub(super) async fn print(self, mut batches: SendableRecordBatchStream, status: &Status) -> Result<Option<Shown>> {
        let (schema, is_for_people) = (batches.schema(), matches!(self.format, Format::Table | Format::Vertical));
        let screen = Term::stdout().size_checked().filter(|_| is_for_people && stdout().is_terminal());
        let limit = |own: Option<usize>, usual| own.or(usual).filter(|limit| *limit > 0).unwrap_or(usize::MAX);
        let most_rows = limit(self.most_rows, screen.map(|_| ROWS_ON_TERMINAL));
        let most_width = limit(self.most_width, screen.map(|(_, columns)| columns.into()));
        let (mut shown, mut waiting) = (Shown::default(), Vec::<RecordBatch>::new());
        loop {
            let batch = batches.try_next().await?;
            let mut rows: usize = waiting.iter().map(RecordBatch::num_rows).sum();
            let room = most_rows - shown.rows - rows;
            shown.has_more = batch.as_ref().is_some_and(|batch| batch.num_rows() > room);
            let is_last = batch.is_none() || shown.has_more;
            waiting.extend(
                batch.map(|batch| batch.slice(0, batch.num_rows().min(room))).inspect(|batch| rows += batch.num_rows()),
            );
            if (is_last || rows >= if is_for_people { ROWS_PER_TABLE } else { 1 }) && !schema.fields().is_empty() {
                status.hide();
                let (all, is_first) = (
                    [vec![RecordBatch::new_empty(schema.clone())], std::mem::take(&mut waiting)].concat(),
                    shown.rows == 0,
                );
                let cells = || Cells::of(&all, stdout().is_terminal());
                let text = match self.format {
                    Format::Table | Format::Vertical if rows == 0 && !is_first => vec![],
                    Format::Table => cells()?.as_table(most_width, shown.rows).into(),
                    Format::Vertical => cells()?.as_records(most_width, shown.rows).into(),
                    other => other.render(&all, is_first, is_last)?,
                };
                let is_tall = screen.is_some_and(|(lines, _)| text.split(|byte| *byte == b'\n').count() > lines.into());
                if is_first && is_last && is_tall && self.has_pager && stdin().is_terminal() {
                    shown.page = Some(String::from_utf8_lossy(&text).into());
                } else {
                    stdout().write_all(&text)?;
                }
                shown.rows += rows;
            }
            if is_last {
                stdout().flush()?;
                return Ok((!schema.fields().is_empty()).then_some(shown));
            }
        }
    }
}

/// Without a pager that works, the text is printed.
pub(super) fn page(text: &str) -> Result<()> {
    let pager = ["SERAC_PAGER", "PAGER"]
        .into_iter()
        .find_map(|name| std::env::var(name).ok())
        .unwrap_or_else(|| USUAL_PAGER.into());
    let words = pager.split_whitespace();
    let start = |program| {
        Command::new(program)
            .args(words.clone().skip(1))
            .env("LESS", std::env::var("LESS").unwrap_or("FRX".into()))
            .stdin(Stdio::piped())
            .spawn()
            .ok()
    };
    let Some(mut pager) = words.clone().next().and_then(start) else { return Ok(stdout().write_all(text.as_bytes())?) };
    // The reader may leave before the end.
    let _ = pager.stdin.take().map(|mut input| input.write_all(text.as_bytes()));
    // Without a code, a signal has ended it.
    let has_failed = pager.wait()?.code().is_some_and(|code| code != 0);
    if has_failed { Ok(stdout().write_all(text.as_bytes())?) } else { Ok(()) }
}
