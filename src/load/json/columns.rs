//! From JSON objects to typed columns.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::json::ReaderBuilder;
use datafusion::arrow::json::reader::infer_json_schema_from_iterator;
use datafusion::common::{Result, exec_err};
use itertools::Itertools;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::Value;

use super::numbers::{LongIntegers, cut_fraction, has_huge_integer, with_spare_place};
use super::objects::{Object, Objects};
use crate::load::column::Column;
use crate::load::delivery::Delivery;
use crate::load::guess::Guess;
use crate::load::options::FileOptions;
use crate::load::text::TextFile;
use crate::load::values::Kind;

const QUOTED_CHARS: usize = 20;

/// What the objects so far have shown.
struct Survey<'a> {
    options: &'a FileOptions,
    files: std::slice::Iter<'a, TextFile>,
    current: Option<(&'a TextFile, Objects<'a>)>,
    line: usize,
    first_keys: Option<Vec<String>>,
    /// For each key that has had only strings.
    guesses: BTreeMap<String, Option<Guess<'a>>>,
    /// What each key held first.
    shapes: HashMap<String, &'static str>,
    long_integers: LongIntegers,
}

impl Survey<'_> {
    fn next(&mut self) -> Result<Option<Value>> {
        loop {
            let next = self
                .current
                .as_mut()
                .map(|(file, objects)| objects.next().map(|next| next.map(|object| (*file, object))));
            let Some((file, object)) = next.transpose()?.flatten() else {
                let Some(file) = self.files.next() else { return Ok(None) };
                self.current = Some((file, Objects::open(file)?));
                continue;
            };
            self.line = object.line;
            let mut value = match parse(&object, self.options).and_then(|value| self.in_shape(value)) {
                Ok(value) => value,
                Err(problem) => {
                    Delivery::new(file, self.options.rejects, &|_| true).reject(object.line, problem, String::new)?;
                    continue;
                }
            };
            let keys =
                || serde_json::Deserializer::from_str(&object.text).deserialize_map(KeysInOrder).unwrap_or_default();
            self.first_keys.get_or_insert_with(keys);
            prepare_for_inference(&mut value, object.has_non_finite);
            self.long_integers.note(&value, &mut vec![], &|| file.place(object.line));
            for (key, value) in value.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
                match (self.guesses.get_mut(key), value.as_str()) {
                    (Some(Some(guess)), Some(text)) => guess.add(text, file, object.line, self.options),
                    (Some(guess), _) => *guess = None,
                    (None, text) => {
                        let mut guess = text.map(|_| Guess::new(key.clone(), &[], self.options));
                        guess
                            .iter_mut()
                            .zip(text)
                            .for_each(|(guess, text)| guess.add(text, file, object.line, self.options));
                        self.guesses.insert(key.clone(), guess);
                    }
                }
            }
            let entries = value.as_object_mut().into_iter().flatten();
            let has_types = !self.options.types.is_empty();
            for (_, value) in entries.filter(|(key, _)| has_types && self.options.declared_type(key).is_some()) {
                *value = Value::Null;
            }
            return Ok(Some(value));
        }
    }

    /// The error is a problem and its remedy.
    fn in_shape(&mut self, object: Value) -> Result<Value, (String, String)> {
        for (key, value) in object.as_object().into_iter().flatten() {
            let shape = match value {
                Value::Null => continue,
                Value::Object(_) => "an object",
                Value::Array(_) => "a list",
                _ => "a plain value",
            };
            match self.shapes.get(key) {
                None => self.shapes.extend([(key.clone(), shape)]),
                Some(first) if *first == shape || self.options.declared_type(key).is_some() => {}
                Some(first) => {
                    return Err((
                        format!("\"{key}\" holds {shape} here, and {first} in an earlier line"),
                        String::new(),
                    ));
                }
            }
        }
        Ok(object)
    }
}

/// Reads every object, since a key that a sample lacked would be lost without a word.
pub(in crate::load) fn infer(
    files: &[TextFile],
    options: &FileOptions,
    notes: &mut Vec<String>,
) -> Result<Vec<Column>> {
    let (guesses, shapes, long_integers) = Default::default();
    let mut survey = Survey {
        options,
        files: files.iter(),
        current: None,
        line: 1,
        first_keys: None,
        guesses,
        shapes,
        long_integers,
    };
    let mut failure = None;
    let objects = std::iter::from_fn(|| survey.next().map_err(|error| failure = Some(error)).ok().flatten().map(Ok));
    let schema = infer_json_schema_from_iterator(objects);
    failure.map_or(Ok(()), Err)?;
    let schema = schema.map_err(|_| {
        let file = survey.current.as_ref().map_or(&files[0], |(file, _)| file);
        file.error_in_line(survey.line, "a key holds an object or a list here, and something else in an earlier line")
    })?;
    if let Some((keys, place)) = survey.long_integers.rounded_in(&DataType::Struct(schema.fields().clone())) {
        return exec_err!(
            "{place}: \"{}\" has fractions, and an integer that a DOUBLE would round; make it TEXT or a DECIMAL with the option types",
            keys.join(".")
        );
    }
    let with_others =
        survey.guesses.iter().filter(|(_, guess)| guess.is_none()).map(|(key, _)| key.clone()).collect_vec();
    let (first_keys, guesses) =
        (survey.first_keys.unwrap_or_default(), survey.guesses.into_values().flatten().collect_vec());
    let place = |field: &&Arc<Field>| first_keys.iter().position(|key| key == field.name()).unwrap_or(usize::MAX);
    let mut columns = vec![];
    for field in schema.fields().iter().sorted_by_cached_key(place) {
        let (name, declared) = (field.name(), options.declared_type(field.name()));
        if field.data_type().is_string() && with_others.contains(name) && !options.is_text(name) {
            notes.push(format!(
                "\"{name}\" has values of several types, so it is text; give (types => '\"{name}\" DOUBLE') or the like"
            ));
        }
        let guess = guesses.iter().find(|guess| guess.name == *name);
        // JSON has no dates, but it has numbers. So one in quotes is meant as text.
        let is_time =
            declared.map_or(guess.is_some_and(|guess| guess.is_of(Kind::is_time, options)), DataType::is_temporal);
        if declared.is_none() && guess.is_some_and(|guess| guess.is_of(Kind::is_number, options)) {
            notes.push(format!(
                "\"{name}\" has numbers in quotes, so it is text; give (types => '\"{name}\" DOUBLE') or the like"
            ));
        }
        let time = guess.filter(|_| is_time).map(|guess| guess.column(&guesses, options, notes)).transpose()?.flatten();
        columns.push(
            time.unwrap_or_else(|| {
                Column::plain(Field::new(name, declared.unwrap_or(field.data_type()).clone(), true))
            }),
        );
    }
    Ok(columns)
}

/// `NaN` counts as a number. Arrow finds no type for a list of objects with a `null` in it.
fn prepare_for_inference(value: &mut Value, has_non_finite: bool) {
    match value {
        Value::String(text) if has_non_finite && ["NaN", "Infinity", "-Infinity"].contains(&text.as_str()) => {
            *value = 0.5.into()
        }
        Value::Array(items) => {
            items.retain(|item| !item.is_null());
            items.iter_mut().for_each(|item| prepare_for_inference(item, has_non_finite))
        }
        Value::Object(fields) => fields.values_mut().for_each(|item| prepare_for_inference(item, has_non_finite)),
        _ => {}
    }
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

/// The error is a problem and its remedy.
fn parse(Object { text, problem, .. }: &Object, options: &FileOptions) -> Result<Value, (String, String)> {
    let value: Value = match (problem, serde_json::from_str(text)) {
        (Some(problem), _) => return Err(((*problem).into(), String::new())),
        (None, Ok(value)) => value,
        (None, Err(error)) => {
            let rest = &text[text.floor_char_boundary(error.column().saturating_sub(1))..];
            let (shown, why) = (rest.chars().take(QUOTED_CHARS).collect::<String>(), error.to_string());
            let why = why.split(" at line ").next().unwrap_or_default();
            return Err((format!("the object is invalid: {why}, near {shown}"), String::new()));
        }
    };
    for (key, value) in value.as_object().into_iter().flatten() {
        match options.declared_type(key) {
            None if has_huge_integer(value, text) => {
                return Err((
                    format!("\"{key}\" is too large for a BIGINT"),
                    format!("give (types => '\"{key}\" TEXT')"),
                ));
            }
            // A plain column is checked as it is converted.
            Some(of) if let Some(number) = cut_fraction(value, of).filter(|_| of.is_nested()) => {
                return Err((
                    format!("{number} in \"{key}\" is not a whole number, as types says"),
                    "give it DOUBLE there".into(),
                ));
            }
            _ => {}
        }
    }
    Ok(value)
}

/// Gives a note on what it has left out.
pub(in crate::load) fn read(
    file: &TextFile,
    columns: &[&Column],
    options: &FileOptions,
    batch_size: usize,
    mut delivery: Delivery,
) -> Result<Vec<String>> {
    // The decoder knows no other spellings of dates, and cuts off fractions.
    let is_converted = |column: &Column| {
        let of = column.field.data_type();
        of.is_temporal() || (of.is_integer() && options.declared_type(column.field.name()).is_some())
    };
    let as_decoded = |column: &&Column| {
        if is_converted(column) { column.field.clone().with_data_type(DataType::Utf8) } else { column.field.clone() }
    };
    let wanted = columns.iter().map(as_decoded).collect_vec();
    let decoded = Arc::new(Schema::new(wanted.iter().map(with_spare_place).collect_vec()));
    let schema = Arc::new(Schema::new(columns.iter().map(|column| column.field.clone()).collect_vec()));
    let decode = |objects: &[Object]| -> Result<Vec<ArrayRef>, ArrowError> {
        let builder = ReaderBuilder::new(Arc::clone(&decoded)).with_batch_size(objects.len().max(1));
        let mut decoder = builder.with_coerce_primitive(true).build_decoder()?;
        objects.iter().try_for_each(|object| decoder.decode(object.text.as_bytes()).map(drop))?;
        let Some(batch) = decoder.flush()? else { return Ok(vec![]) };
        let strictly = CastOptions { safe: false, ..CastOptions::default() };
        let round = |(array, field): (&ArrayRef, &Field)| cast_with_options(array, field.data_type(), &strictly);
        batch.columns().iter().zip(&wanted).map(round).collect()
    };
    let (mut objects, mut has_more) = (Objects::open(file)?, true);
    while has_more && delivery.is_wanted {
        let mut some = vec![];
        while has_more && some.len() < batch_size {
            let next = objects.next()?;
            has_more = next.is_some();
            // Without rejects, the types were found from objects that all parse.
            let is_checked = |object: &&Object| options.rejects.is_some() || object.problem.is_some();
            match (next.as_ref().filter(is_checked).and_then(|object| parse(object, options).err()), next) {
                (Some(problem), Some(object)) => delivery.reject(object.line, problem, || object.text)?,
                (_, next) => some.extend(next),
            }
        }
        let mut batch = decode(&some);
        if batch.is_err() {
            for object in std::mem::take(&mut some) {
                match decode(std::slice::from_ref(&object)) {
                    Ok(_) => some.push(object),
                    Err(error) => {
                        let problem =
                            error.to_string().replace("Json error: ", "").replace("whilst decoding field", "in");
                        delivery.reject(
                            object.line,
                            (problem, "give the column another type with the option types".into()),
                            || object.text,
                        )?
                    }
                }
            }
            batch = decode(&some);
        }
        let (mut arrays, mut rejected) = (batch?, vec![]);
        for (column, array) in columns.iter().zip(&mut arrays).filter(|(column, _)| is_converted(column)) {
            let texts = array.as_string::<i32>().clone();
            let misfits;
            (*array, misfits) = column.convert(texts.iter().map(Option::unwrap_or_default), options)?;
            for row in misfits.into_iter().filter(|row| !rejected.contains(row)).collect_vec() {
                delivery.reject(some[row].line, column.misfit(texts.value(row)), || some[row].text.clone())?;
                rejected.push(row);
            }
        }
        delivery.deliver(&schema, arrays, some.len(), &rejected)?;
    }
    Ok(Vec::from_iter(delivery.finish(&[(objects.nulls, "null row")])?))
}
