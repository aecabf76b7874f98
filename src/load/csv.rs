//! CSV and TSV.

use std::io::Read;
use std::sync::Arc;

use csv::{ReaderBuilder, StringRecord};
use datafusion::arrow::array::{
    Array, ArrayRef, FixedSizeBinaryArray, RecordBatch, RecordBatchOptions, StringArray, StringViewArray,
};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, SchemaRef};
use datafusion::common::{DataFusionError, Result};
use itertools::Itertools;
use uuid::Uuid;

use super::options::{FileOptions, Format};
use super::text::{NOT_UTF8, TextFile};
use super::values::{Kind, in_standard_form};

const SEPARATORS: [u8; 4] = *b",;\t|";
const SNIFFED_BYTES: u64 = 64 << 10;
/// Types are inferred from so many rows of each of so many files.
const SAMPLED_ROWS: usize = 10_000;
const SAMPLED_FILES: usize = 8;
const MOST_COLUMNS: usize = 10_000;
const LONGEST_QUOTE: usize = 60;
/// Follows the text, as a blank row. The parser accepts an unclosed quote, whose field then ends with this.
const END_MARK: &str = "\n\u{2029}";
const SETTLE_SHAPE: &str =
    "if a title stands above the header, give (skip_rows => 1); if the separator is another, (separator => ';')";

/// The columns, each with the kind of its values unless its type was declared.
pub(super) fn infer(files: &[TextFile], format: Format, options: &FileOptions) -> Result<Vec<(Field, Option<Kind>)>> {
    let names = Rows::open(&files[0], format, options)?.names;
    let mut kinds = vec![Kind::Null; names.len()];
    for file in files.iter().take(SAMPLED_FILES) {
        let mut rows = Rows::open(file, format, options)?;
        let (places, mut record) = (rows.places_of(&names)?, StringRecord::new());
        for _ in 0..SAMPLED_ROWS {
            if !rows.next(&mut record)? {
                break;
            }
            for (kind, place) in kinds.iter_mut().zip(&places) {
                *kind =
                    kind.or(in_standard_form(&record[*place], options).map_or(Kind::Text, |value| Kind::of(&value)));
            }
        }
    }
    let column = |(name, kind): (String, Kind)| match options.declared_type(&name) {
        Some(declared) => (Field::new(name, declared.clone(), true), None),
        None => (Field::new(name, kind.data_type(), true), Some(kind.settled())),
    };
    Ok(names.into_iter().zip(kinds).map(column).collect())
}

/// The rows of one file, after its header.
pub(super) struct Rows<'a> {
    file: &'a TextFile,
    options: &'a FileOptions,
    reader: csv::Reader<Box<dyn Read>>,
    names: Vec<String>,
    trims: bool,
    /// The first row of a file without a header.
    first: Option<StringRecord>,
}

impl<'a> Rows<'a> {
    pub(super) fn open(file: &'a TextFile, format: Format, options: &'a FileOptions) -> Result<Self> {
        let (mut text, mut start) = (file.open()?, Vec::new());
        text.by_ref().take(SNIFFED_BYTES).read_to_end(&mut start).map_err(file.unreadable())?;
        let sniffed = || csv_nose::Sniffer::new().sniff_bytes(&start).ok().map(|found| found.dialect.delimiter);
        let usual = if format == Format::Tsv { b'\t' } else { b',' };
        let separator =
            options.separator.or_else(|| sniffed().filter(|found| SEPARATORS.contains(found))).unwrap_or(usual);
        let text: Box<dyn Read> = Box::new(std::io::Cursor::new(start).chain(text).chain(END_MARK.as_bytes()));
        let reader = ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text);
        let (mut rows, mut header) =
            (Self { file, options, reader, names: vec![], trims: false, first: None }, StringRecord::new());
        if !rows.next_filled(&mut header)? {
            return Err(file.error_in_line(1, "the file is empty"));
        }
        // Spaces are part of a value, unless the first row shows them to be the file's layout.
        rows.trims = options.trim.unwrap_or_else(|| header.iter().any(|field| field != field.trim()));
        if options.header == Some(false) {
            rows.names = (1..=header.len()).map(|number| format!("column{number}")).collect();
            rows.first = Some(header);
        } else {
            rows.names = column_names(&header, options).map_err(|problem| rows.error(&header, &problem))?;
        }
        match rows.names.len() {
            ..=MOST_COLUMNS => Ok(rows),
            _ => Err(file.error_in_line(1, &format!("a file may have at most {MOST_COLUMNS} columns"))),
        }
    }

    /// Where each of `names` is in this file.
    pub(super) fn places_of(&self, names: &[String]) -> Result<Vec<usize>> {
        let places: Option<Vec<_>> = names.iter().map(|name| self.names.iter().position(|own| own == name)).collect();
        places.filter(|_| names.len() == self.names.len()).ok_or_else(|| {
            let (own, first) = (self.names.join(", "), names.join(", "));
            self.file.error_in_line(1, &format!("its columns are {own}, but the first file's are {first}"))
        })
    }

    /// `columns` give each of the schema's columns a place in the file, and its kind.
    pub(super) fn next_batch(
        &mut self,
        records: &mut [StringRecord],
        schema: &SchemaRef,
        columns: &[(usize, Option<Kind>)],
    ) -> Result<Option<RecordBatch>> {
        let mut count = 0;
        while count < records.len() && self.next(&mut records[count])? {
            count += 1;
        }
        let arrays = schema
            .fields()
            .iter()
            .zip(columns)
            .map(|(field, (place, kind))| self.column(&records[..count], field, *place, *kind));
        let options = RecordBatchOptions::new().with_row_count(Some(count));
        let batch = RecordBatch::try_new_with_options(Arc::clone(schema), arrays.try_collect()?, &options)?;
        Ok((count > 0).then_some(batch))
    }

    fn column(&self, records: &[StringRecord], field: &Field, place: usize, kind: Option<Kind>) -> Result<ArrayRef> {
        if *field.data_type() == DataType::Utf8View {
            let is_null = |value: &str| value.is_empty() || self.options.null.as_deref() == Some(value.trim());
            let values = records.iter().map(|record| &record[place]);
            let values = values.map(|value| if self.trims { value.trim() } else { value });
            let values = values.map(|value| (!is_null(value)).then_some(value));
            return Ok(Arc::new(values.collect::<StringViewArray>()));
        }
        let misfit = |record: &StringRecord| {
            let (name, value) = (field.name(), record[place].chars().take(LONGEST_QUOTE).collect::<String>());
            let why = if kind.is_some() { "as the rows before it are" } else { "as types says" };
            let is_fraction = kind == Some(Kind::Integer) && Kind::of(value.trim()) == Kind::Fraction;
            let wider = if is_fraction { "DOUBLE" } else { "TEXT" };
            let problem = format!(
                "'{value}' in column \"{name}\" is not of the type {}, {why}; give (types => '\"{name}\" {wider}'), or null, date_format or decimal_comma if one of them explains it",
                field.data_type()
            );
            self.error(record, &problem)
        };
        let standard =
            |record| match in_standard_form(StringRecord::get(record, place).unwrap_or_default(), self.options) {
                Some(value) if kind.is_none_or(|kind| kind.or(Kind::of(&value)) == kind) => {
                    Ok(Some(value).filter(|value| !value.is_empty()))
                }
                _ => Err(misfit(record)),
            };
        let texts: StringArray = records.iter().map(standard).try_collect()?;
        let values = match field.data_type() {
            DataType::FixedSizeBinary(16) => {
                let uuids = texts.iter().map(|text| Uuid::parse_str(text?).ok());
                Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(uuids, 16)?)
            }
            other => cast(&texts, other)?,
        };
        match values.null_count() > texts.null_count() {
            true => Err(misfit(
                &records[(0..texts.len()).position(|row| texts.is_valid(row) && values.is_null(row)).unwrap_or(0)],
            )),
            false => Ok(values),
        }
    }

    fn next(&mut self, record: &mut StringRecord) -> Result<bool> {
        match self.first.take() {
            Some(first) => *record = first,
            None if self.next_filled(record)? => {}
            None => return Ok(false),
        }
        let expected = self.names.len();
        if record.len() < expected || !record.iter().skip(expected).all(is_blank) {
            let fields = if record.len() == 1 { "1 field".into() } else { format!("{} fields", record.len()) };
            let problem = format!("it has {fields}, but the first row has {expected}; {SETTLE_SHAPE}");
            return Err(self.error(record, &problem));
        }
        Ok(true)
    }

    fn next_filled(&mut self, record: &mut StringRecord) -> Result<bool> {
        loop {
            match self.reader.read_record(record).map_err(csv::Error::into_kind) {
                Ok(true) if record.as_slice().ends_with(END_MARK) => {
                    return Err(self.error(record, "a quote is never closed"));
                }
                Ok(true) if is_blank(record.as_slice()) => {}
                Ok(has_more) => return Ok(has_more),
                Err(csv::ErrorKind::Io(error)) => return Err(self.file.unreadable()(error)),
                Err(_) => return Err(self.error(record, NOT_UTF8)),
            }
        }
    }

    fn error(&self, record: &StringRecord, problem: &str) -> DataFusionError {
        let line = self.file.line_at(record.position().map_or(0, csv::Position::byte));
        line.map_or_else(|error| error, |line| self.file.error_in_line(line, problem))
    }
}

fn is_blank(value: &str) -> bool {
    value.trim().is_empty()
}

fn column_names(header: &StringRecord, options: &FileOptions) -> Result<Vec<String>, String> {
    let mut names = header.iter().map(|name| name.trim().to_lowercase()).collect_vec();
    // Spreadsheets pad a row with separators, and so a title too.
    while names.iter().filter(|name| !name.is_empty()).count() > 1 && names.pop_if(|name| name.is_empty()).is_some() {}
    // pandas and R leave the column of row numbers unnamed.
    if names.len() > 1 && names[0].is_empty() && !names[1].is_empty() {
        names[0] = "column1".into();
    }
    if names.iter().any(|name| name.contains('\0')) {
        return Err(NOT_UTF8.replace("windows-1252", "utf-16le"));
    }
    if let Some(index) = names.iter().position(String::is_empty) {
        return Err(format!("column {} has no name; {SETTLE_SHAPE}", index + 1));
    }
    if options.header.is_none() && names.iter().all(|name| Kind::of(name) != Kind::Text) {
        return Err(
            "it holds values, not column names; give (header => false), or (header => true) if they are names".into()
        );
    }
    if let ([only], None) = (names.as_slice(), options.separator)
        && only.bytes().any(|byte| SEPARATORS.contains(&byte))
    {
        return Err(format!("the header is the one column \"{only}\"; {SETTLE_SHAPE}"));
    }
    match names.iter().duplicates().next() {
        Some(twice) => {
            Err(format!("two columns are named \"{twice}\"; read it with (header => false, skip_rows => 1)"))
        }
        None => Ok(names),
    }
}
