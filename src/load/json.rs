//! JSON lines: one object in each line.

use std::fmt;
use std::io::{BufRead, ErrorKind};
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, Field, SchemaRef};
use datafusion::arrow::json::ReaderBuilder;
use datafusion::arrow::json::reader::infer_json_schema_from_iterator;
use datafusion::common::Result;
use itertools::Itertools;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::Value;

use super::options::FileOptions;
use super::text::{NOT_UTF8, TextFile};

const QUOTED_CHARS: usize = 20;

/// Reads every line, since a key that a sample lacked would be lost without a word.
pub(super) fn infer(files: &[TextFile], options: &FileOptions) -> Result<Vec<Field>> {
    let (mut place, mut failure, mut first_keys) = ((&files[0], 1), None, None);
    let lines =
        files.iter().map(|file| Ok(lines(file)?.map_ok(move |line| (file, line)))).flatten_ok().map(Result::flatten);
    let objects = lines.map_while(|line| {
        let object = line.and_then(|(file, (number, text))| {
            place = (file, number);
            first_keys.get_or_insert_with(|| serde_json::Deserializer::from_str(&text).deserialize_map(KeysInOrder));
            parse(&text, options).map_err(|problem| file.error_in_line(number, &problem))
        });
        object.map_err(|error| failure = Some(error)).ok().map(Ok)
    });
    let schema = infer_json_schema_from_iterator(objects);
    failure.map_or(Ok(()), Err)?;
    let schema = schema.map_err(|_| {
        place.0.error_in_line(place.1, "a key holds an object or a list here, and something else in an earlier line")
    })?;
    if schema.fields().is_empty() {
        return Err(files[0].error_in_line(1, "the file is empty"));
    }
    let field = |field: &Arc<Field>| {
        let of = options.declared_type(field.name()).cloned().unwrap_or_else(|| with_text_for_null(field.data_type()));
        Field::new(field.name(), of, true)
    };
    let first_keys = first_keys.and_then(Result::ok).unwrap_or_default();
    let place = |field: &Field| first_keys.iter().position(|key| key == field.name()).unwrap_or(usize::MAX);
    Ok(schema.fields().iter().map(field).sorted_by_cached_key(place).collect())
}

/// A `Value` sorts its keys, but columns go in the order of the file.
struct KeysInOrder;

impl<'de> Visitor<'de> for KeysInOrder {
    type Value = Vec<String>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Vec<String>, A::Error> {
        std::iter::from_fn(|| object.next_entry().transpose()).map_ok(|(key, IgnoredAny)| key).collect()
    }
}

fn parse(text: &str, options: &FileOptions) -> Result<Value, String> {
    fn has_huge_integer(value: &Value, text: &str) -> bool {
        match value {
            // One past 64 bits is parsed as a double, so its digits are looked for.
            Value::Number(number) => {
                number.as_f64().is_some_and(|size| size.abs() >= i64::MAX as f64 && !number.is_i64())
                    && text.split(|c: char| !c.is_ascii_digit()).any(|digits| digits.len() >= 19)
            }
            Value::Array(items) => items.iter().any(|item| has_huge_integer(item, text)),
            Value::Object(fields) => fields.values().any(|item| has_huge_integer(item, text)),
            _ => false,
        }
    }
    let expected = "each line must hold one JSON object";
    let object = match serde_json::from_str(text) {
        Ok(Value::Object(object)) => object,
        _ if text.trim_start().starts_with('[') => {
            return Err(format!("{expected}; unwrap a list of them with jq -c '.[]'"));
        }
        Ok(_) => return Err(expected.into()),
        Err(error) if error.is_eof() => {
            return Err(format!(
                "{expected}, and this one ends early; if it goes on in the next line, join them with jq -c ."
            ));
        }
        Err(error) => {
            let rest = &text[text.floor_char_boundary(error.column().saturating_sub(1))..];
            let shown: String = rest.chars().take(QUOTED_CHARS).collect();
            let why = error.to_string().replace(" at line 1 ", " at ");
            return Err(format!("{expected}, and this one is invalid: {why}, near {shown}"));
        }
    };
    match object.iter().find(|(key, value)| options.declared_type(key).is_none() && has_huge_integer(value, text)) {
        Some((key, _)) => Err(format!("\"{key}\" is too large for a BIGINT; give (types => '\"{key}\" TEXT')")),
        None => Ok(Value::Object(object)),
    }
}

/// Iceberg has no column for a key that is always null.
fn with_text_for_null(of: &DataType) -> DataType {
    let inside =
        |field: &Arc<Field>| Arc::new(field.as_ref().clone().with_data_type(with_text_for_null(field.data_type())));
    match of {
        DataType::Null => DataType::Utf8,
        DataType::List(element) => DataType::List(inside(element)),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(inside).collect()),
        other => other.clone(),
    }
}

/// `send` says whether to go on.
pub(super) fn read(
    file: &TextFile,
    schema: &SchemaRef,
    batch_size: usize,
    send: &dyn Fn(RecordBatch) -> bool,
) -> Result<()> {
    let decode = |lines: &[(usize, String)]| {
        let builder = ReaderBuilder::new(Arc::clone(schema)).with_batch_size(lines.len());
        let mut decoder = builder.with_coerce_primitive(true).build_decoder()?;
        lines.iter().try_for_each(|(_, text)| decoder.decode(text.as_bytes()).map(drop))?;
        decoder.flush()
    };
    for lines in &lines(file)?.chunks(batch_size) {
        let lines: Vec<_> = lines.try_collect()?;
        let batch = decode(&lines).map_err(|error| {
            let culprit = lines.chunks(1).find_map(|line| Some((line[0].0, decode(line).err()?)));
            let (line, error) = culprit.unwrap_or((lines[0].0, error));
            file.error_in_line(line, &format!("{error}; give the column another type, as in (types => 'name TEXT')"))
        })?;
        if !batch.is_none_or(send) {
            break;
        }
    }
    Ok(())
}

/// Those that are not blank, each with its number.
fn lines(file: &TextFile) -> Result<impl Iterator<Item = Result<(usize, String)>>> {
    let numbered = file.open()?.lines().zip(1..).map(|(line, number)| match line {
        Ok(text) => Ok((number, text)),
        Err(error) if error.kind() == ErrorKind::InvalidData => Err(file.error_in_line(number, NOT_UTF8)),
        Err(error) => Err(file.unreadable()(error)),
    });
    Ok(numbered.filter_ok(|(_, text)| !text.trim().is_empty()))
}
