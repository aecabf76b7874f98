//! Reading a test file, with those that it includes. The library's own reader panics on text that is not UTF-8.

use std::fs::File;
use std::path::Path;

use datafusion::common::{Result, exec_datafusion_err, exec_err};
use encoding_rs_io::DecodeReaderBytesBuilder;
use glob::{Pattern, glob};
use itertools::Itertools;
use sqllogictest::{Record, parse_with_name};

use super::values::ColumnKind;

const MOST_INCLUDE_DEPTH: usize = 16;

pub(super) fn records(path: &Path) -> Result<Vec<Record<ColumnKind>>> {
    let mut all = vec![];
    read(path, 0, &mut all).map(|()| all)
}

fn read(path: &Path, depth: usize, all: &mut Vec<Record<ColumnKind>>) -> Result<()> {
    let name = path.to_string_lossy();
    if depth > MOST_INCLUDE_DEPTH {
        return exec_err!("{name} is included over {MOST_INCLUDE_DEPTH} files deep; does it include itself?");
    }
    let text = File::open(path)
        .and_then(|file| {
            std::io::read_to_string(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file))
        })
        .map_err(|error| exec_datafusion_err!("cannot read {name}: {error}"))?;
    // The parser would not know a blank line or `----` with a space after it.
    let text = text.lines().map(|line| if matches!(line.trim(), "" | "----") { line.trim() } else { line }).join("\n");
    for record in parse_with_name(&text, name.as_ref()).map_err(|error| exec_datafusion_err!("{error}"))? {
        let Record::Include { filename, loc } = record else {
            all.push(record);
            continue;
        };
        let folder = Pattern::escape(&path.parent().unwrap_or(path).to_string_lossy());
        let found = glob(&Path::new(&folder).join(&filename).to_string_lossy());
        let found: Vec<_> = found.into_iter().flatten().flatten().collect();
        if found.is_empty() {
            return exec_err!("{loc} includes {filename}, but there is no such file");
        }
        found.iter().try_for_each(|included| read(included, depth + 1, all))?;
    }
    Ok(())
}
