//! Text that holds JSON.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{Array, ArrayRef, AsArray, StringArray, new_null_array};
use datafusion::arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use datafusion::arrow::json::ReaderBuilder;
use datafusion::arrow::json::writer::{EncoderOptions, make_encoder};
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::common::{Result, exec_datafusion_err, exec_err, not_impl_err, plan_datafusion_err};
use datafusion::functions::expr_fn::regexp_like;
use datafusion::logical_expr::{cast, lit, when};
use datafusion::sql::sqlparser::ast::ExactNumberInfo;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use datafusion_functions_json::udfs::json_length_udf;
use regex::{Captures, Regex};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Deserializer, Value};

use super::computed::{Computed, constant_text, exactly};
use super::texts::java_number;
use crate::functions::expansion::Scalar;
use crate::iceberg::{MAX_NESTING, UTC};

const QUOTED_CHARS: usize = 60;

pub(super) fn all() -> Vec<Scalar> {
    vec![
        Scalar::new(
            "get_json_object(json, 'path')",
            "The text at a constant path such as '$.a[0].b', or NULL.",
            |own| {
                let [json, path] = exactly(own)?;
                let function = Computed { name: "get_json_object", returns: DataType::Utf8, run: get_json_object };
                let checked = steps_of(constant_text(&path)?).map(drop);
                Some(
                    checked
                        .map(|()| function.call(vec![cast(json, DataType::Utf8View), cast(path, DataType::Utf8View)])),
                )
            },
        ),
        Scalar::new("json_array_length(json)", "The number of items in a JSON list, or NULL.", |own| {
            let [json] = exactly(own).filter(|[json]| !json.is_volatile())?;
            let json = cast(json, DataType::Utf8);
            let is_list = regexp_like(json.clone(), lit(r"^\s*\["), None);
            Some(when(is_list, cast(json_length_udf().call(vec![json]), DataType::Int32)).end())
        }),
        Scalar::new(
            "from_json(json, 'schema')",
            "A value of a type such as 'a INT, b ARRAY<STRING>'. What does not fit is an error.",
            |own| {
                let [json, schema] = exactly(own)?;
                let returns = type_of(constant_text(&schema)?);
                // DataFusion takes two calls with the same name and arguments for one, so the schema stays among them.
                let arguments = vec![cast(json, DataType::Utf8View), schema];
                Some(returns.map(|returns| Computed { name: "from_json", returns, run: from_json }.call(arguments)))
            },
        ),
        Scalar::new("to_json(value)", "A struct, list or map as JSON, without the fields that are NULL.", |own| {
            exactly(own).map(|[value]| {
                Ok(Computed { name: "to_json", returns: DataType::Utf8, run: to_json }.call(vec![value]))
            })
        })
        .taking(DataType::is_nested),
    ]
}

enum Step<'a> {
    Name(&'a str),
    Index(usize),
}

fn steps_of(path: &str) -> Result<Vec<Step<'_>>> {
    let invalid = || plan_datafusion_err!("'{path}' is no path such as '$.a[0].b'; one with * is not supported");
    let (mut rest, mut steps) = (path.strip_prefix('$').ok_or_else(invalid)?, vec![]);
    while !rest.is_empty() {
        let step;
        (step, rest) = if let Some((name, rest)) = rest.strip_prefix("['").and_then(|rest| rest.split_once("']")) {
            (Step::Name(name), rest)
        } else if let Some((index, rest)) = rest.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            (Step::Index(index.parse().map_err(|_| invalid())?), rest)
        } else {
            let named = rest.strip_prefix('.').ok_or_else(invalid)?;
            let (name, rest) = named.split_at(named.find(['.', '[']).unwrap_or(named.len()));
            (Some(name).filter(|name| !["", "*"].contains(name)).map(Step::Name).ok_or_else(invalid)?, rest)
        };
        steps.push(step);
    }
    Ok(steps)
}

/// The crate's `json_as_text` finds values in JSON that is cut short, and keeps the spaces in objects.
fn get_json_object(columns: &[ArrayRef], _: &DataType) -> Result<ArrayRef> {
    let steps = steps_of(columns[1].as_string_view().iter().flatten().next().unwrap_or("$"))?;
    let find = |text: &str| -> Option<String> {
        let mut json = <&RawValue>::deserialize(&mut Deserializer::from_str(text)).ok()?.get();
        for step in &steps {
            let inner: &RawValue = match step {
                Step::Name(name) => members(json)?.remove(*name).filter(|inner| inner.get() != "null")?,
                Step::Index(index) => items(json)?.get(*index).copied()?,
            };
            json = inner.get();
        }
        if json.starts_with('"') { serde_json::from_str(json).ok() } else { Some(compact(json)) }
    };
    Ok(Arc::new(columns[0].as_string_view().iter().map(|text| find(text?)).collect::<StringArray>()))
}

fn members(json: &str) -> Option<HashMap<String, &RawValue>> {
    serde_json::from_str(json).ok()
}

fn items(json: &str) -> Option<Vec<&RawValue>> {
    serde_json::from_str(json).ok()
}

/// Valid JSON, as Spark writes it out again.
fn compact(json: &str) -> String {
    static TOKEN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"("(?:[^"\\]|\\.)*")|(-?[0-9]+[.eE][0-9.eE+-]+)|\s+"#).expect("a valid pattern"));
    let respelled = |token: &Captures| match (token.get(1), token.get(2)) {
        (Some(_), _) => {
            serde_json::from_str::<Value>(&token[0]).map_or_else(|_| token[0].to_owned(), |text| text.to_string())
        }
        (_, Some(_)) => java_number(token[0].parse().unwrap_or(f64::NAN)),
        _ => String::new(),
    };
    TOKEN.replace_all(json, respelled).into_owned()
}

/// A type, or a list of columns for a struct.
fn type_of(schema: &str) -> Result<DataType> {
    let parse = |text: &str| {
        let mut parser = Parser::new(&GenericDialect).try_with_sql(&text.replace(':', " ").replace('>', "> ")).ok()?;
        let of = type_at(&mut parser, 0)?;
        (parser.peek_token().token == Token::EOF).then_some(of)
    };
    parse(schema).or_else(|| parse(&format!("STRUCT<{schema}>"))).filter(DataType::is_nested).ok_or_else(|| {
        plan_datafusion_err!("'{schema}' is no schema such as 'a INT, b ARRAY<STRING>' or 'MAP<STRING, INT>'")
    })
}

fn type_at(parser: &mut Parser, depth: usize) -> Option<DataType> {
    let name = parser.parse_identifier().ok().filter(|_| depth < MAX_NESTING)?.value.to_ascii_uppercase();
    let mut fields = vec![];
    if parser.consume_token(&Token::Lt) {
        while fields.is_empty() || parser.consume_token(&Token::Comma) {
            let field = if name == "STRUCT" { parser.parse_identifier().ok()?.value } else { String::new() };
            fields.push(Field::new(field, type_at(parser, depth + 1)?, true));
        }
        parser.expect_token(&Token::Gt).ok()?;
    }
    Some(match (name.as_str(), fields.as_slice()) {
        ("STRUCT", [_, ..]) => DataType::Struct(fields.into()),
        ("ARRAY", [item]) => DataType::new_list(item.data_type().clone(), true),
        ("MAP", [key, value]) => {
            let (key, value) = (key.clone().with_name("key").with_nullable(false), value.clone().with_name("value"));
            Field::new_map("", "entries", key, value, false, true).data_type().clone()
        }
        ("STRING", []) => DataType::Utf8,
        ("BOOLEAN", []) => DataType::Boolean,
        ("INT" | "INTEGER", []) => DataType::Int32,
        ("BIGINT" | "LONG", []) => DataType::Int64,
        ("FLOAT", []) => DataType::Float32,
        ("DOUBLE", []) => DataType::Float64,
        ("DATE", []) => DataType::Date32,
        ("TIMESTAMP", []) => DataType::Timestamp(TimeUnit::Microsecond, Some(UTC.into())),
        ("TIMESTAMP_NTZ", []) => DataType::Timestamp(TimeUnit::Microsecond, None),
        ("DECIMAL", []) => match parser.parse_exact_number_optional_precision_scale().ok()? {
            ExactNumberInfo::PrecisionAndScale(digits @ 1..=38, scale @ 0..=38) => {
                DataType::Decimal128(digits as u8, scale as i8)
            }
            _ => return None,
        },
        _ => return None,
    })
}

/// Spark makes NULL of what does not fit, and so loses it without a word.
fn from_json(columns: &[ArrayRef], of: &DataType) -> Result<ArrayRef> {
    let texts = columns[0].as_string_view();
    let schema = Arc::new(Schema::new(vec![Field::new("value", of.clone(), true)]));
    let mut decoder =
        ReaderBuilder::new(schema).with_batch_size(texts.len().max(1)).with_coerce_primitive(true).build_decoder()?;
    for text in texts.iter().map(|text| text.filter(|text| !text.trim().is_empty()).unwrap_or("null")) {
        let quoted = || text.chars().take(QUOTED_CHARS).collect::<String>();
        let json: &RawValue = serde_json::from_str(text)
            .map_err(|error| exec_datafusion_err!("from_json cannot read '{}': {error}", quoted()))?;
        if loses_digits(json.get(), of) {
            return exec_err!("from_json cannot read '{}': a number has more places than its type", quoted());
        }
        decoder.decode(format!("{{\"value\":{text}}}").as_bytes())?;
    }
    Ok(decoder.flush()?.map_or_else(|| new_null_array(of, 0), |batch| Arc::clone(batch.column(0))))
}

/// Arrow cuts them off without a word.
fn loses_digits(json: &str, of: &DataType) -> bool {
    let has_more_places = |places: usize| {
        let number = json.trim_matches('"');
        let (digits, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
        let own = digits.split_once('.').map_or(0, |(_, fraction)| fraction.trim_end_matches('0').len());
        exponent.parse::<i32>().is_ok_and(|exponent| own as i64 - i64::from(exponent) > places as i64)
    };
    match of {
        DataType::Struct(fields) => members(json).is_some_and(|members| {
            let loses =
                |field: &Field| members.get(field.name()).is_some_and(|own| loses_digits(own.get(), field.data_type()));
            fields.iter().any(|field| loses(field))
        }),
        DataType::List(item) => items(json).iter().flatten().any(|own| loses_digits(own.get(), item.data_type())),
        DataType::Map(entry, _) => matches!(entry.data_type(), DataType::Struct(pair)
            if members(json).iter().flatten().any(|(_, own)| loses_digits(own.get(), pair[1].data_type()))),
        DataType::Decimal128(_, scale) => has_more_places(scale.unsigned_abs().into()),
        _ => of.is_integer() && has_more_places(0),
    }
}

fn to_json(columns: &[ArrayRef], _: &DataType) -> Result<ArrayRef> {
    let options = EncoderOptions::default()
        .with_timestamp_format("%Y-%m-%dT%H:%M:%S%.3f".into())
        .with_timestamp_tz_format("%Y-%m-%dT%H:%M:%S%.3f%:z".into());
    let texts = (0..columns[0].len()).map(|row| json_at(&columns[0], row, &options));
    Ok(Arc::new(texts.collect::<Result<StringArray>>()?))
}

/// Arrow's own encoder would drop the NULLs of a map too, and spells doubles and bytes otherwise.
fn json_at(column: &ArrayRef, row: usize, options: &EncoderOptions) -> Result<Option<String>> {
    let of = column.data_type();
    if of.is_null() || column.is_null(row) {
        return Ok(None);
    }
    let or_null =
        |values: &ArrayRef, at: usize| json_at(values, at, options).map(|json| json.unwrap_or_else(|| "null".into()));
    let member = |name: &str, json: String| format!("{}:{json}", Value::from(name));
    let mut parts: Vec<String> = vec![];
    Ok(Some(match of {
        DataType::Struct(fields) => {
            for (field, values) in fields.iter().zip(column.as_struct().columns()) {
                parts.extend(json_at(values, row, options)?.map(|json| member(field.name(), json)));
            }
            format!("{{{}}}", parts.join(","))
        }
        DataType::Map(..) => {
            let entries = column.as_map().value(row);
            for at in 0..entries.len() {
                parts.push(member(&array_value_to_string(entries.column(0), at)?, or_null(entries.column(1), at)?));
            }
            format!("{{{}}}", parts.join(","))
        }
        DataType::List(_) => {
            let items = column.as_list::<i32>().value(row);
            for at in 0..items.len() {
                parts.push(or_null(&items, at)?);
            }
            format!("[{}]", parts.join(","))
        }
        DataType::Float32 | DataType::Float64 => {
            let number = array_value_to_string(column, row)?.parse::<f64>().unwrap_or(f64::NAN);
            if number.is_finite() { java_number(number) } else { format!("\"{}\"", java_number(number)) }
        }
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView | DataType::FixedSizeBinary(_) => {
            return not_impl_err!("to_json takes no binary value; put base64() around it");
        }
        _ => {
            let (field, mut bytes) = (Arc::new(Field::new("", of.clone(), true)), vec![]);
            make_encoder(&field, column, options)?.encode(row, &mut bytes);
            let json = String::from_utf8_lossy(&bytes);
            if of.is_temporal() { json.replace("+00:00", "Z") } else { json.into_owned() }
        }
    }))
}
