//! Patterns that DataFusion reads as something else: it takes `SIMILAR TO`'s for a regular expression, which may match
//! anywhere, and prints a date format such as `yyyy-MM-dd`, which is Spark's, as it stands.

use itertools::Itertools;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, StringArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, exec_err};
use datafusion::logical_expr::expr::Like;
use datafusion::logical_expr::{Expr, Operator, binary_expr, lit};

use crate::planner::tree::{Compute, Kernel};

const BACKSLASH: char = '\\';

const fn translation(name: &'static str, run: fn(&[ArrayRef]) -> Result<ArrayRef>) -> Kernel {
    Kernel { name, returns: |_| Ok(DataType::Utf8), run: Compute::OnArrays(run), may_fail: true }
}

pub(crate) const SIMILAR_PATTERN: Kernel = translation("similar_pattern", |values| translate(values, similar_as_regex));
pub(crate) const LIKE_PATTERN: Kernel = translation("like_pattern", |values| translate(values, with_backslashes));
pub(crate) const DATE_FORMAT: Kernel = translation("date_pattern", |values| translate(values, as_strftime));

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
    if DATE_FORMAT.arguments(&format).is_some() { format } else { DATE_FORMAT.call([format, lit("%")]) }
}

/// The second argument is the pattern's escape character.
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
const DATE_FIELDS: [(&str, &str); 27] = [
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
    ("E", "%a"),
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

/// A format without `%` is Spark's.
fn as_strftime(format: &str, escape: char) -> Result<String> {
    if format.contains(escape) {
        return Ok(format.into());
    }
    let mut fields = String::new();
    for (at, part) in format.split('\'').enumerate() {
        if at % 2 == 1 {
            fields += if part.is_empty() { "'" } else { part };
            continue;
        }
        for (count, letter) in part.chars().dedup_with_count() {
            let run = letter.to_string().repeat(count);
            match DATE_FIELDS.iter().find(|(theirs, _)| *theirs == run) {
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
    let has = |letters: &str| {
        letters.chars().any(|letter| fields.contains(&format!("%{letter}")) || fields.contains(&format!("%-{letter}")))
    };
    match has("M") && !has("HIS") && has("Yyd") {
        true => exec_err!("in the date format '{format}', mm is the minute; write MM for the month"),
        false => Ok(fields),
    }
}

#[test]
fn datafusion_still_needs_it() {
    super::still_wrong::still_wrong("SELECT 'keep_tmp' SIMILAR TO 'tmp'", "false");
    super::still_wrong::still_wrong("SELECT 'a%' LIKE 'a!%' ESCAPE '!'", "true");
    super::still_wrong::still_wrong("SELECT date_format(DATE '2024-03-01', 'yyyy-MM-dd')", "2024-03-01");
}
