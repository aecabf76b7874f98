//! Text that holds JSON.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, StringArray, new_null_array};
use datafusion::arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use datafusion::arrow::json::ReaderBuilder;
use datafusion::arrow::json::writer::{EncoderOptions, make_encoder};
use datafusion::common::{Result, exec_err, plan_datafusion_err};
use datafusion::functions::expr_fn::regexp_like;
use datafusion::logical_expr::{Expr, cast, lit, when};
use datafusion::sql::sqlparser::ast::ExactNumberInfo;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use datafusion_functions_json::udfs::{json_as_text_udf, json_length_udf};
use serde::de::IgnoredAny;

use super::computed::{Computed, constant_text, exactly};
use crate::functions::expansion::Scalar;
use crate::iceberg::MAX_NESTING;

const QUOTED_CHARS: usize = 60;

pub(super) fn all() -> Vec<Scalar> {
    vec![
        Scalar::new(
            "get_json_object(json, 'path')",
            "The text at a constant path such as '$.a[0].b', or NULL.",
            |own| {
                let [json, path] = exactly(own)?;
                Some(
                    steps_of(constant_text(&path)?)
                        .map(|steps| json_as_text_udf().call([vec![cast(json, DataType::Utf8)], steps].concat())),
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
                let call = |returns| {
                    Computed { name: "from_json", returns, run: from_json }.call(vec![cast(json, DataType::Utf8View)])
                };
                Some(type_of(constant_text(&schema)?).map(call))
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

fn steps_of(path: &str) -> Result<Vec<Expr>> {
    let invalid = || plan_datafusion_err!("'{path}' is no path such as '$.a[0].b'; one with * is not supported");
    let (mut rest, mut steps) = (path.strip_prefix('$').ok_or_else(invalid)?, vec![]);
    while !rest.is_empty() {
        let step;
        (step, rest) = if let Some((name, rest)) = rest.strip_prefix("['").and_then(|rest| rest.split_once("']")) {
            (lit(name), rest)
        } else if let Some((index, rest)) = rest.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            (lit(i64::from(index.parse::<u32>().map_err(|_| invalid())?)), rest)
        } else {
            let named = rest.strip_prefix('.').ok_or_else(invalid)?;
            let (name, rest) = named.split_at(named.find(['.', '[']).unwrap_or(named.len()));
            (Some(name).filter(|name| !["", "*"].contains(name)).map(lit).ok_or_else(invalid)?, rest)
        };
        steps.push(step);
    }
    Ok(steps)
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
        ("TIMESTAMP" | "TIMESTAMP_NTZ", []) => DataType::Timestamp(TimeUnit::Microsecond, None),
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
        if let Err(error) = serde_json::from_str::<IgnoredAny>(text) {
            return exec_err!(
                "from_json cannot read '{}': {error}",
                text.chars().take(QUOTED_CHARS).collect::<String>()
            );
        }
        decoder.decode(format!("{{\"value\":{text}}}").as_bytes())?;
    }
    Ok(decoder.flush()?.map_or_else(|| new_null_array(of, 0), |batch| Arc::clone(batch.column(0))))
}

fn to_json(columns: &[ArrayRef], _: &DataType) -> Result<ArrayRef> {
    let (field, options) = (Arc::new(Field::new("", columns[0].data_type().clone(), true)), EncoderOptions::default());
    let mut encoder = make_encoder(&field, &columns[0], &options)?;
    let text = |row: usize| {
        let mut bytes = vec![];
        (!encoder.is_null(row)).then(|| encoder.encode(row, &mut bytes))?;
        String::from_utf8(bytes).ok()
    };
    Ok(Arc::new((0..columns[0].len()).map(text).collect::<StringArray>()))
}
