//! What may follow a path in `FROM 'path' (name => value, …)`.

use chrono::format::StrftimeItems;
use std::fmt;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, plan_datafusion_err, plan_err};
use encoding_rs::Encoding;

use crate::runtime::choose;

/// The `date_format` of a spreadsheet's days since 1900.
pub(super) const SERIAL: &str = "serial";

const NAMES: [&str; 20] = [
    "format",
    "filename",
    "skip_rows",
    "encoding",
    "types",
    "date_format",
    "rejects",
    "separator",
    "quote",
    "escape",
    "header",
    "decimal_comma",
    "null",
    "trim",
    "comment",
    "null_padding",
    "unit_rows",
    "skip_footer",
    "columns",
    "all_text",
];
/// Each format takes so many of the first names.
const PARQUET_OPTIONS: usize = 2;
const JSON_OPTIONS: usize = 7;
/// They are held until the file ends.
const MOST_FOOTER_ROWS: usize = 1000;

/// What becomes of the rows that cannot be read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Rejected {
    AreSkipped,
    /// They are the table, each with its reason.
    AreShown,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Format {
    Parquet,
    Csv,
    Tsv,
    Json,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct FileOptions {
    pub(super) format: Option<Format>,
    pub(super) separator: Option<u8>,
    /// One ASCII character, or empty for none.
    pub(super) quote: Option<String>,
    pub(super) escape: Option<String>,
    pub(super) skip_rows: Option<usize>,
    pub(super) unit_rows: Option<usize>,
    pub(super) skip_footer: Option<usize>,
    pub(super) comment: Option<String>,
    pub(super) null_padding: bool,
    pub(super) rejects: Option<Rejected>,
    pub(super) filename: bool,
    pub(super) header: Option<bool>,
    pub(super) encoding: Option<&'static Encoding>,
    pub(super) date_format: Option<String>,
    pub(super) decimal_comma: Option<bool>,
    /// The text that stands for NULL, as an empty field does.
    pub(super) null: Option<String>,
    pub(super) trim: Option<bool>,
    pub(crate) types: Vec<(String, DataType)>,
    /// Whether a column that `types` does not name is text.
    all_text: bool,
    /// The columns that a file without any is taken to have, if the statement can do with one.
    pub(crate) columns_if_empty: Option<Vec<String>>,
    /// The columns that the statement stores as text, whose values must stay as they are written.
    pub(crate) stored_as_text: Vec<String>,
    given: Vec<&'static str>,
}

impl FileOptions {
    /// The value of `types` and of `columns` is SQL, which the caller parses.
    pub(crate) fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let name = choose("file option", name, &NAMES)?;
        if self.given.contains(&name) {
            return plan_err!("the file option {name} is given twice");
        }
        self.given.push(name);
        let invalid = |expected: &str| plan_datafusion_err!("{name} takes {expected}, not '{value}'");
        match name {
            "format" => {
                self.format = Some(choose(name, value, &[Format::Parquet, Format::Csv, Format::Tsv, Format::Json])?);
            }
            "separator" => {
                self.separator = Some(match value.as_bytes() {
                    b"\\t" | b"tab" => b'\t',
                    [byte] if !b"\"\r\n".contains(byte) => *byte,
                    _ => return Err(invalid("one ASCII character, or 'tab'")),
                });
            }
            "quote" | "escape" => {
                let own = if value == "backslash" { "\\" } else { value };
                if own.len() > 1 || own.contains(['\r', '\n']) {
                    return Err(invalid("one ASCII character, 'backslash', or '' for none"));
                }
                *(if name == "quote" { &mut self.quote } else { &mut self.escape }) = Some(own.into());
            }
            "skip_rows" => self.skip_rows = Some(value.parse().map_err(|_| invalid("a number of lines"))?),
            "unit_rows" => self.unit_rows = Some(value.parse().map_err(|_| invalid("a number of rows"))?),
            "skip_footer" => {
                let rows = value.parse().ok().filter(|rows| *rows <= MOST_FOOTER_ROWS);
                self.skip_footer =
                    Some(rows.ok_or_else(|| invalid(&format!("a number of rows up to {MOST_FOOTER_ROWS}")))?);
            }
            "comment" => self.comment = Some(value.into()),
            "null_padding" => self.null_padding = choose(name, value, &[true, false])?,
            "all_text" => self.all_text = choose(name, value, &[true, false])?,
            "types" | "columns" if !self.types.is_empty() => return plan_err!("give types or columns, not both"),
            "filename" => self.filename = choose(name, value, &[true, false])?,
            "rejects" => {
                let is_shown = choose(name, value, &["skip", "only"])? == "only";
                self.rejects = Some(if is_shown { Rejected::AreShown } else { Rejected::AreSkipped });
            }
            "header" => self.header = Some(choose(name, value, &[true, false])?),
            "encoding" => {
                let encoding = Encoding::for_label_no_replacement(value.as_bytes());
                self.encoding = Some(encoding.ok_or_else(|| invalid("a name such as 'windows-1252' or 'utf-16le'"))?);
            }
            "date_format" => {
                let is_valid = value == SERIAL || (value.contains('%') && StrftimeItems::new(value).parse().is_ok());
                self.date_format =
                    Some(is_valid.then(|| value.into()).ok_or_else(|| invalid("a pattern such as '%d/%m/%Y'"))?);
            }
            "decimal_comma" => self.decimal_comma = Some(choose(name, value, &[true, false])?),
            "trim" => self.trim = Some(choose(name, value, &[true, false])?),
            "null" => self.null = Some(value.into()),
            _ => {}
        }
        Ok(())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.given.is_empty()
    }

    pub(super) fn check_for(&self, format: Format) -> Result<()> {
        let known: &[_] = match format {
            Format::Parquet => &NAMES[..PARQUET_OPTIONS],
            Format::Json => &NAMES[..JSON_OPTIONS],
            Format::Csv | Format::Tsv => &NAMES,
        };
        if self.date_format.as_deref() == Some(SERIAL) && !self.types.iter().any(|(_, of)| of.is_temporal()) {
            return plan_err!("date_format => '{SERIAL}' needs types to say which columns are dates");
        }
        match self.given.iter().find(|name| !known.contains(name)) {
            Some(name) => plan_err!("the option {name} does not apply to a {format} file"),
            None => Ok(()),
        }
    }

    pub(super) fn is_text(&self, column: &str) -> bool {
        let is_stored = || self.stored_as_text.iter().any(|name| name.to_lowercase() == column.to_lowercase());
        self.declared_type(column).map_or_else(|| self.all_text || is_stored(), DataType::is_string)
    }

    /// Those that `columns` gives to the fields of a row, by their places.
    pub(super) fn column_names(&self) -> Option<Vec<String>> {
        self.given.contains(&"columns").then(|| self.types.iter().map(|(name, _)| name.clone()).collect())
    }

    pub(super) fn declared_type(&self, column: &str) -> Option<&DataType> {
        self.types.iter().find(|(name, _)| name.to_lowercase() == column.to_lowercase()).map(|(_, of)| of)
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_ascii_lowercase())
    }
}
