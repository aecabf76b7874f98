//! Patterns that DataFusion reads as something else: it takes `SIMILAR TO`'s for a regular expression, which may match
//! anywhere, and prints a date format such as `yyyy-MM-dd`, which is Spark's, as it stands.

use itertools::Itertools;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, StringArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, exec_err};
use datafusion::logical_expr::expr::Like;
use datafusion::logical_expr::{self as logical, Expr, Operator, binary_expr, lit};

use crate::planner::tree::{Compute, Kernel, text_of};

const BACKSLASH: char = '\\';
/// What a date format is for.
const PRINTING: char = '>';
const PARSING: char = '<';

const fn translation(name: &'static str, run: fn(&[ArrayRef]) -> Result<ArrayRef>) -> Kernel {
    Kernel { name, returns: |_| Ok(DataType::Utf8), run: Compute::OnArrays(run), may_fail: true }
}

pub(crate) const SIMILAR_PATTERN: Kernel = translation("similar_pattern", |values| translate(values, similar_as_regex));
pub(crate) const LIKE_PATTERN: Kernel = translation("like_pattern", |values| translate(values, with_backslashes));
pub(crate) const DATE_FORMAT: Kernel = translation("date_pattern", |values| translate(values, date_pattern));

pub(super) fn similar_to(Like { negated, expr, pattern, escape_char, .. }: Like) -> Expr {
    let regex = SIMILAR_PATTERN.call([*pattern, lit(escape_char.unwrap_or(BACKSLASH).to_string())]);
    binary_expr(*expr, if negated { Operator::RegexNotMatch } else { Operator::RegexMatch }, regex)
}

/// DataFusion knows no escape character but the backslash.
pub(super) fn like(like: Like) -> Expr {
    Expr::Like(match like.escape_char.filter(|escape| *escape != BACKSLASH) {
        Some(escape) => {
            let pattern = LIKE_PATTERN.call([*like.pattern, lit(escape.to_string())]).into();
            Like { pattern, escape_char: None, ..like }
        }
        None => like,
    })
}

pub(super) fn date_format(format: Expr) -> Expr {
    format_for(PRINTING, format)
}

fn format_for(purpose: char, format: Expr) -> Expr {
    if DATE_FORMAT.arguments(&format).is_some() { format } else { DATE_FORMAT.call([format, lit(purpose.to_string())]) }
}

/// For a text and its formats. What Spark assumes for the fields that a format lacks is added to both.
pub(super) fn for_parsing(arguments: &mut [Expr]) {
    if let [text, format] = &mut *arguments
        && let Some(Ok(fields)) = text_of(format).filter(|own| !own.contains('%')).map(|own| as_strftime(own, PARSING))
    {
        let (missing, values): (String, String) = assumed_fields(&fields).into_iter().unzip();
        if !missing.is_empty() {
            let whole = logical::cast(std::mem::take(text), DataType::Utf8);
            (*text, *format) =
                (binary_expr(whole, Operator::StringConcat, lit(values)), lit(fields + missing.as_str()));
        }
    }
    arguments.iter_mut().skip(1).for_each(|format| *format = format_for(PARSING, std::mem::take(format)));
}

/// The second argument is the pattern's escape character, or a date format's purpose.
fn translate(values: &[ArrayRef], rewrite: fn(&str, char) -> Result<String>) -> Result<ArrayRef> {
    let (patterns, escapes) = (cast(&values[0], &DataType::Utf8)?, cast(&values[1], &DataType::Utf8)?);
    let rows = patterns.as_string::<i32>().iter().zip(escapes.as_string::<i32>());
    let rewritten = rows.map(|(pattern, escape)| {
        pattern
            .zip(escape.and_then(|escape| escape.chars().next()))
            .map(|(pattern, escape)| rewrite(pattern, escape))
            .transpose()
    });
    Ok(Arc::new(rewritten.collect::<Result<StringArray>>()?))
}

fn similar_as_regex(pattern: &str, escape: char) -> Result<String> {
    let (mut regex, mut characters, mut depth, mut groups) = (String::from("(?s)^(?:"), pattern.chars(), 0, 0u32);
    let literally = |character: char| format!("\\x{{{:x}}}", u32::from(character));
    while let Some(character) = characters.next() {
        match character {
            _ if character == escape => match characters.next() {
                // As in PostgreSQL, these name classes of characters.
                Some(class @ ('d' | 'D' | 's' | 'S' | 'w' | 'W')) => regex.extend([BACKSLASH, class]),
                Some(next) => regex.push_str(&literally(next)),
                None => return exec_err!("the pattern '{pattern}' ends in its escape character"),
            },
            '[' => {
                depth += 1;
                regex.push(character);
            }
            ']' if depth > 0 => {
                depth -= 1;
                regex.push(character);
            }
            BACKSLASH | '&' | '~' => regex.push_str(&literally(character)),
            _ if depth > 0 => regex.push(character),
            '%' => regex.push_str(".*"),
            '_' => regex.push('.'),
            '.' | '^' | '$' | ']' => regex.push_str(&literally(character)),
            '(' => {
                groups += 1;
                regex.push_str("(?:");
            }
            ')' if groups == 0 => return exec_err!("the pattern '{pattern}' closes a group that it did not open"),
            _ => {
                groups -= u32::from(character == ')');
                regex.push(character);
            }
        }
    }
    Ok(regex + ")$")
}

fn with_backslashes(pattern: &str, escape: char) -> Result<String> {
    let (mut rewritten, mut characters) = (String::new(), pattern.chars());
    while let Some(character) = characters.next() {
        match character {
            _ if character == escape => match characters.next() {
                Some(next) => rewritten.extend([BACKSLASH, next]),
                None => return exec_err!("the pattern '{pattern}' ends in its escape character"),
            },
            BACKSLASH => rewritten.extend([BACKSLASH; 2]),
            _ => rewritten.push(character),
        }
    }
    Ok(rewritten)
}

/// Java's letters, which Spark uses, as strftime's fields.
const DATE_FIELDS: [(&str, &str); 29] = [
    ("yyyy", "%Y"),
    ("y", "%Y"),
    ("yy", "%y"),
    ("MMMM", "%B"),
    ("MMM", "%b"),
    ("MM", "%m"),
    ("M", "%-m"),
    ("dd", "%d"),
    ("d", "%-d"),
    ("DDD", "%j"),
    ("D", "%-j"),
    ("EEEE", "%A"),
    ("EEE", "%a"),
    ("EE", "%a"),
    ("E", "%a"),
    ("Q", "%q"),
    ("HH", "%H"),
    ("H", "%-H"),
    ("hh", "%I"),
    ("h", "%-I"),
    ("mm", "%M"),
    ("m", "%-M"),
    ("ss", "%S"),
    ("s", "%-S"),
    ("SSS", "%3f"),
    ("SSSSSS", "%6f"),
    ("a", "%p"),
    ("Z", "%z"),
    ("xxx", "%:z"),
];

/// `%Y` would take a year of two digits, and only `%#z` takes `Z` for an offset.
const PARSED_FIELDS: [(&str, &str); 3] = [("yyyy", "%C%y"), ("X", "%#z"), ("XXX", "%#z")];

/// A format without `%` is Spark's.
fn date_pattern(format: &str, purpose: char) -> Result<String> {
    if format.contains('%') {
        return Ok(format.into());
    }
    let fields = as_strftime(format, purpose)?;
    if purpose == PARSING && !assumed_fields(&fields).is_empty() {
        return exec_err!("the date format '{format}' leaves fields out, and so must be a constant and the only one");
    }
    Ok(fields)
}

/// Spark's pattern for dates, with the fields of `strftime`.
pub(crate) fn strftime_pattern(format: &str) -> Result<String> {
    date_pattern(format, PRINTING)
}

fn as_strftime(format: &str, purpose: char) -> Result<String> {
    let (mut fields, last) = (String::new(), format.matches('\'').count());
    for (at, part) in format.split('\'').enumerate() {
        if part.is_empty() && at > 0 && at < last {
            fields.push('\'');
        }
        if at % 2 == 1 {
            fields += part;
            continue;
        }
        for (count, letter) in part.chars().dedup_with_count() {
            let run = letter.to_string().repeat(count);
            let mut known = PARSED_FIELDS.iter().filter(|_| purpose == PARSING).chain(&DATE_FIELDS);
            match known.find(|(theirs, _)| *theirs == run) {
                Some((_, field)) => fields += field,
                None if !letter.is_ascii_alphabetic() && !"[]".contains(letter) => fields += &run,
                None => {
                    return exec_err!(
                        "the date format '{format}' has {run}, which is not supported; write one such as 'yyyy-MM-dd HH:mm:ss' or '%Y-%m-%d'"
                    );
                }
            }
        }
    }
    match has_any(&fields, "M") && !has_any(&fields, "HIS") && has_any(&fields, "Yyd") {
        true => exec_err!("in the date format '{format}', mm is the minute; write MM for the month"),
        false => Ok(fields),
    }
}

fn has_any(fields: &str, letters: &str) -> bool {
    letters.chars().any(|letter| fields.contains(&format!("%{letter}")) || fields.contains(&format!("%-{letter}")))
}

/// With their values. DataFusion would drop a time that is not whole, and put two digits of a year in another century.
fn assumed_fields(fields: &str) -> Vec<(&'static str, &'static str)> {
    let has = |letters: &str| has_any(fields, letters);
    let assumed = [
        (!has("Yy"), (" %Y", " 1970")),
        (has("y") && !has("CY"), (" %C", " 20")),
        (!has("mbBj"), (" %m", " 01")),
        (!has("dj"), (" %d", " 01")),
        (has("MS") && !has("HI"), (" %H", " 00")),
        (has("HIS") && !has("M"), (" %M", " 00")),
        (has("I") && !has("pH"), (" %p", " AM")),
    ];
    assumed.into_iter().filter(|(is_missing, _)| *is_missing).map(|(_, field)| field).collect()
}

#[test]
fn datafusion_still_needs_it() {
    super::still_wrong::still_wrong("SELECT 'keep_tmp' SIMILAR TO 'tmp'", "false");
    super::still_wrong::still_wrong("SELECT 'a%' LIKE 'a!%' ESCAPE '!'", "true");
    super::still_wrong::still_wrong("SELECT date_format(DATE '2024-03-01', 'yyyy-MM-dd')", "2024-03-01");
}
