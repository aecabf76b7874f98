//! Cutting text by a regular expression.

use std::iter::successors;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanBuilder, ListBuilder, StringBuilder};
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use datafusion::logical_expr::{Expr, cast, lit};
use regex::{Match, Regex, RegexBuilder};

use super::computed::{Computed, constant_text, exactly, or_last};
use crate::functions::expansion::Scalar;

pub(super) fn all() -> Vec<Scalar> {
    fn list() -> DataType {
        DataType::new_list(DataType::Utf8, true)
    }
    vec![
        Scalar::new(
            "split(text, regex [, limit])",
            "The parts between the matches, at most so many if limit is positive.",
            |own| call(Computed { name: "split", returns: list(), run: split }, own, -1),
        ),
        Scalar::new(
            "regexp_extract(text, regex [, group])",
            "A group of the first match, by default the first, or else ''.",
            |own| call(Computed { name: "regexp_extract", returns: DataType::Utf8, run: extract }, own, 1),
        ),
        Scalar::new("regexp_extract_all(text, regex [, group])", "That group of every match.", |own| {
            call(Computed { name: "regexp_extract_all", returns: list(), run: extract_all }, own, 1)
        }),
        Scalar::new("rlike(text, regex)", "Whether it matches anywhere.", |own| {
            call(Computed { name: "rlike", returns: DataType::Boolean, run: rlike }, exactly::<2>(own)?.into(), 0)
        }),
    ]
}

fn call(function: Computed, arguments: Vec<Expr>, usual_number: i64) -> Option<Result<Expr>> {
    let [text, regex, number] = or_last(arguments, lit(usual_number))?;
    let regex = constant_text(&regex).and_then(unescaped).map_or(regex, lit);
    Some(Ok(function.call(vec![
        cast(text, DataType::Utf8View),
        cast(regex, DataType::Utf8View),
        cast(number, DataType::Int64),
    ])))
}

/// Spark's literals double every backslash. Read as it stands, `\\d` would match nothing, and nobody would be told.
fn unescaped(pattern: &str) -> Option<String> {
    let is_doubled = !pattern.split(r"\\").any(|part| part.contains('\\'));
    let single = pattern.replace(r"\\", r"\");
    (is_doubled && single != pattern && compiled(&single).is_ok()).then_some(single)
}

/// `visit` gets `None` for a row that has a NULL.
fn each_row(columns: &[ArrayRef], mut visit: impl FnMut(Option<(&str, &Regex, i64)>) -> Result<()>) -> Result<()> {
    let (texts, patterns, numbers) =
        (columns[0].as_string_view(), columns[1].as_string_view(), columns[2].as_primitive::<Int64Type>());
    let mut last: Option<(&str, Regex)> = None;
    for row in 0..texts.len() {
        if columns.iter().any(|column| column.is_null(row)) {
            visit(None)?;
            continue;
        }
        let pattern = patterns.value(row);
        let known = last.take().filter(|(own, _)| *own == pattern);
        let (_, regex) = last.insert(known.map_or_else(|| compiled(pattern).map(|regex| (pattern, regex)), Ok)?);
        visit(Some((texts.value(row), regex, numbers.value(row))))?;
    }
    Ok(())
}

/// In Java, these have only ASCII.
const CLASSES: [(&str, &str); 13] = [
    ("d", "digit"),
    ("D", "^digit"),
    ("w", "word"),
    ("W", "^word"),
    ("s", "space"),
    ("S", "^space"),
    ("p{Alnum}", "alnum"),
    ("p{Alpha}", "alpha"),
    ("p{Digit}", "digit"),
    ("p{Lower}", "lower"),
    ("p{Punct}", "punct"),
    ("p{Space}", "space"),
    ("p{Upper}", "upper"),
];

fn compiled(pattern: &str) -> Result<Regex> {
    let narrow = |part: &str| {
        let part = CLASSES
            .iter()
            .fold(part.to_owned(), |part, (name, class)| part.replace(&format!("\\{name}"), &format!("[[:{class}:]]")));
        // In Java these are no ends of words.
        part.replace(r"\<", r"\x3c").replace(r"\>", r"\x3e")
    };
    let own = pattern.split("\\\\").map(narrow).collect::<Vec<_>>().join("\\\\");
    RegexBuilder::new(&own).crlf(true).build().map_err(|error| {
        exec_datafusion_err!(
            "'{pattern}' is no regular expression that Serac has: {}",
            error.to_string().lines().last().unwrap_or_default()
        )
    })
}

/// Unlike the crate, Java finds an empty match right after another match.
fn matches<'a>(text: &'a str, regex: &Regex) -> impl Iterator<Item = Match<'a>> {
    successors(regex.find(text), move |last| {
        let skipped = if last.is_empty() { text[last.end()..].chars().next()?.len_utf8() } else { 0 };
        regex.find_at(text, last.end() + skipped)
    })
}

fn rlike(columns: &[ArrayRef], _: &DataType) -> Result<ArrayRef> {
    let mut answers = BooleanBuilder::new();
    each_row(columns, |row| {
        answers.append_option(row.map(|(text, regex, _)| regex.is_match(text)));
        Ok(())
    })?;
    Ok(Arc::new(answers.finish()))
}

fn split(columns: &[ArrayRef], _: &DataType) -> Result<ArrayRef> {
    let mut lists = ListBuilder::new(StringBuilder::new());
    each_row(columns, |row| {
        if let Some((text, regex, limit)) = row {
            // An empty match at either end makes no part, except that Java keeps the last for a pattern that is not empty.
            let is_cut = |found: &Match| found.end() > 0 && !(regex.as_str().is_empty() && found.start() == text.len());
            let cuts =
                matches(text, regex).filter(is_cut).take(usize::try_from(limit.max(0) - 1).unwrap_or(usize::MAX));
            let rest = cuts.fold(0, |start, found| {
                lists.values().append_value(&text[start..found.start()]);
                found.end()
            });
            lists.values().append_value(&text[rest..]);
        }
        lists.append(row.is_some());
        Ok(())
    })?;
    Ok(Arc::new(lists.finish()))
}

fn groups<'a>(text: &'a str, regex: &Regex, group: i64) -> Result<impl Iterator<Item = &'a str>> {
    let Some(group) = usize::try_from(group).ok().filter(|group| *group < regex.captures_len()) else {
        return exec_err!("the regular expression has {} groups, and so no group {group}", regex.captures_len() - 1);
    };
    let group_of = move |found: Match<'a>| regex.captures_at(text, found.start())?.get(group);
    Ok(matches(text, regex).map(move |found| group_of(found).map_or("", |own| own.as_str())))
}

fn extract(columns: &[ArrayRef], _: &DataType) -> Result<ArrayRef> {
    let mut texts = StringBuilder::new();
    each_row(columns, |row| {
        let first =
            row.map(|(text, regex, group)| groups(text, regex, group).map(|mut all| all.next().unwrap_or_default()));
        first.transpose().map(|first| texts.append_option(first))
    })?;
    Ok(Arc::new(texts.finish()))
}

fn extract_all(columns: &[ArrayRef], _: &DataType) -> Result<ArrayRef> {
    let mut lists = ListBuilder::new(StringBuilder::new());
    each_row(columns, |row| {
        let all = row.map(|(text, regex, group)| groups(text, regex, group)).transpose()?;
        lists.append_option(all.map(|all| all.map(Some)));
        Ok(())
    })?;
    Ok(Arc::new(lists.finish()))
}
