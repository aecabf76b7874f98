//! Text by Java's rules. The crate's `format_string` rounds halves otherwise, and its `parse_url` normalizes the URL.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{Array, ArrayRef, AsArray, StringArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use datafusion::logical_expr::{Expr, cast};
use itertools::Itertools;
use regex::{Captures, Regex};

use super::computed::Computed;
use crate::functions::expansion::Scalar;

static FIELD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"%([-+,0]*)([0-9]{0,4})(?:\.([0-9]{1,3}))?(.?)").expect("a valid pattern"));
static URL: LazyLock<Regex> = LazyLock::new(|| {
    let server = r"(?:(?<USERINFO>[^/?#@]*)@)?(?<HOST>[A-Za-z0-9.-]+|\[[0-9A-Fa-f:.]+\])(?::[0-9]*)?";
    let rest = r"(?<FILE>(?<PATH>(?:/[^?#]*)?)(?:\?(?<QUERY>[^#]*))?)(?:#(?<REF>[^#]*))?";
    let whole = format!(r"^(?:(?<PROTOCOL>[A-Za-z][A-Za-z0-9+.-]*):)?//(?<AUTHORITY>{server}|[^/?#]+)?{rest}$");
    Regex::new(&whole).expect("a valid pattern")
});
static RELATIVE_URL: LazyLock<Regex> = LazyLock::new(|| {
    let rest = r"(?<FILE>(?<PATH>[^:/?#]*(?:/[^?#]*)?)(?:\?(?<QUERY>[^#]*))?)(?:#(?<REF>[^#]*))?";
    Regex::new(&format!(r"^(?:(?<PROTOCOL>[A-Za-z][A-Za-z0-9+.-]*):.*|{rest})$")).expect("a valid pattern")
});

pub(super) fn all() -> Vec<Scalar> {
    fn formatted(mut arguments: Vec<Expr>) -> Option<Result<Expr>> {
        let format = arguments.first_mut()?;
        *format = cast(std::mem::take(format), DataType::Utf8View);
        Some(Ok(Computed { name: "format_string", returns: DataType::Utf8, run: format_string }.call(arguments)))
    }
    vec![
        Scalar::new("format_string(format, value, ...)", "The values in the places of %s, %d and %f.", formatted),
        Scalar::new("printf(format, value, ...)", "As format_string.", formatted),
        Scalar::new("parse_url(url, part [, key])", "A part such as HOST, PATH or QUERY, or NULL.", |own| {
            let texts = own.into_iter().map(|text| cast(text, DataType::Utf8View)).collect_vec();
            let function = Computed { name: "parse_url", returns: DataType::Utf8, run: parse_url };
            matches!(texts.len(), 2 | 3).then(|| Ok(function.call(texts)))
        }),
    ]
}

fn format_string(columns: &[ArrayRef], _: &DataType) -> Result<ArrayRef> {
    let fill = |format: &str, row: usize| -> Result<String> {
        let (mut text, mut values) = (String::new(), columns[1..].iter());
        for (plain, field) in FIELD.split(format).zip(FIELD.captures_iter(format).map(Some).chain([None])) {
            text += plain;
            match field {
                Some(field) if &field[0] == "%%" => text.push('%'),
                Some(field) => {
                    let value = values.next().ok_or_else(|| exec_datafusion_err!("'{format}' needs more values"))?;
                    text += &filled(&field, value, row)?;
                }
                None => {}
            }
        }
        Ok(text)
    };
    let rows = columns[0].as_string_view().iter().enumerate();
    let texts = rows.map(|(row, format)| format.map(|format| fill(format, row)).transpose());
    Ok(Arc::new(texts.collect::<Result<StringArray>>()?))
}

fn filled(field: &Captures, column: &ArrayRef, row: usize) -> Result<String> {
    let (of, flags, width) = (column.data_type(), &field[1], field[2].parse::<usize>().unwrap_or(0));
    let precision = field.get(3).and_then(|digits| digits.as_str().parse::<usize>().ok());
    let cut = |text: &str| text.chars().take(precision.unwrap_or(usize::MAX)).collect::<String>();
    let value = array_value_to_string(column, row)?;
    let text = match &field[4] {
        "s" | "d" | "f" if of.is_null() || column.is_null(row) => cut("null"),
        "s" if of.is_floating() => cut(&java_number(value.parse().unwrap_or(f64::NAN))),
        "s" if of.is_string() || of.is_numeric() || *of == DataType::Boolean => cut(&value),
        "d" if of.is_integer() && precision.is_none() => number(&value, 0, flags, width),
        "f" if of.is_decimal() => number(&value, precision.unwrap_or(6), flags, width),
        "f" if of.is_floating() => match value.parse::<f64>().unwrap_or(f64::NAN) {
            finite if finite.is_finite() => number(&finite.to_string(), precision.unwrap_or(6), flags, width),
            other => java_number(other),
        },
        _ => return exec_err!("format_string cannot put a value of the type {of} in the place of {}", &field[0]),
    };
    Ok(if flags.contains('-') { format!("{text:<width$}") } else { format!("{text:>width$}") })
}

/// Java rounds the decimal digits, and halves away from zero.
fn number(value: &str, places: usize, flags: &str, width: usize) -> String {
    let plus = if flags.contains('+') { "+" } else { "" };
    let (sign, value) = value.strip_prefix('-').map_or((plus, value), |rest| ("-", rest));
    let (whole, fraction) = value.split_once('.').unwrap_or((value, ""));
    let mut digits = format!("0{whole}{fraction:0<places$.places$}").into_bytes();
    if fraction.as_bytes().get(places).is_some_and(|next| *next >= b'5') {
        let last = digits.iter().rposition(|digit| *digit != b'9').unwrap_or(0);
        digits[last] += 1;
        digits[last + 1..].fill(b'0');
    }
    let digits = String::from_utf8_lossy(digits.strip_prefix(b"0").unwrap_or(&digits));
    let (whole, fraction) = digits.split_at(digits.len() - places);
    let groups = whole.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    let whole = groups.collect_vec().join(if flags.contains(',') { "," } else { "" });
    let text = if places == 0 { whole } else { format!("{whole}.{fraction}") };
    let width = if flags.contains('0') { width.saturating_sub(sign.len()) } else { 0 };
    format!("{sign}{text:0>width$}")
}

/// As Java prints a double.
pub(super) fn java_number(value: f64) -> String {
    if value.is_infinite() {
        value.to_string().replace("inf", "Infinity")
    } else if value.is_nan() || value == 0.0 || (1e-3..1e7).contains(&value.abs()) {
        format!("{value:?}")
    } else {
        let text = format!("{value:E}");
        if text.contains('.') { text } else { text.replace('E', ".0E") }
    }
}

fn parse_url(columns: &[ArrayRef], _: &DataType) -> Result<ArrayRef> {
    let part = |row: usize| -> Option<String> {
        let text = |at: usize| columns[at].is_valid(row).then(|| columns[at].as_string_view().value(row));
        let url =
            text(0).filter(|url| !url.contains(|own: char| own.is_whitespace() || "\"<>\\^`{|}".contains(own)))?;
        let part = URL.captures(url).or_else(|| RELATIVE_URL.captures(url))?.name(text(1)?)?.as_str();
        if columns.len() == 2 {
            return Some(part.into());
        }
        let key = text(2).filter(|_| text(1) == Some("QUERY"))?;
        part.split('&').find_map(|pair| pair.strip_prefix(key)?.strip_prefix('=')).map(String::from)
    };
    Ok(Arc::new((0..columns[0].len()).map(part).collect::<StringArray>()))
}
