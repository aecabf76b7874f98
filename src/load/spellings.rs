//! The ways in which people write numbers and dates, each turned into the standard one.

use std::borrow::Cow;

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta};

use super::options::FileOptions;
use super::values::Kind;

/// In a column of numbers, dates or booleans, these mean NULL.
const MISSING: [&str; 9] = ["NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "\\N", "NaT"];
const CURRENCIES: [char; 8] = ['$', '€', '£', '¥', '₹', '₩', '₽', '₺'];
const NO_BREAK_SPACES: [char; 3] = ['\u{a0}', '\u{202f}', '\u{2009}'];
const DATES: [&str; 8] =
    ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d %B %Y", "%d-%B-%Y", "%B %d, %Y", "%B %d %Y"];
const TIMES: [&str; 4] = ["%I:%M:%S%.f %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"];

/// How `1,234` and `01/02/2024` are read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Reading {
    /// A decimal point; the month first.
    American,
    /// A decimal comma; the day first.
    European,
}

pub(super) const READINGS: [Reading; 2] = [Reading::American, Reading::European];

pub(super) struct Standard<'a> {
    pub(super) text: Cow<'a, str>,
    pub(super) kind: Kind,
    pub(super) currency: Option<char>,
    /// Whether it may as well be a code, as `123 456 789` and `10.100.200.201` may.
    pub(super) may_be_code: bool,
}

impl<'a> Standard<'a> {
    fn of(text: impl Into<Cow<'a, str>>) -> Self {
        let text = text.into();
        Self { kind: Kind::of(&text), text, currency: None, may_be_code: false }
    }
}

/// NULL is empty. `None` if the reading rules out what the value looks like.
pub(super) fn in_standard_form<'a>(value: &'a str, reading: Reading, options: &FileOptions) -> Option<Standard<'a>> {
    let value = value.trim();
    if options.null.as_deref() == Some(value) {
        return Some(Standard::of(""));
    }
    if let Some(time) = options.date_format.as_ref().and_then(|format| time_in(value, format)) {
        return Some(Standard::of(time));
    }
    let has_comma = options.decimal_comma.unwrap_or(reading == Reading::European);
    let plain = Standard::of(value);
    let is_ruled_out = has_comma && value.contains('.') && !plain.kind.is_time();
    if plain.kind != Kind::Text && !is_ruled_out {
        return Some(plain);
    }
    if MISSING.contains(&value) {
        return Some(Standard::of(""));
    }
    // A `date_format` leaves no other order of day and month.
    let order = options.date_format.is_none().then_some(reading);
    let respelled =
        value.contains(char::is_numeric).then(|| number(value, has_comma).or_else(|| time(value, order))).flatten();
    respelled.or((!is_ruled_out).then_some(plain))
}

/// For a column whose reading is not known. `None` if the two differ, but `1.234` means what it does in SQL.
pub(super) fn in_only_form<'a>(value: &'a str, options: &FileOptions) -> Option<Standard<'a>> {
    let american = in_standard_form(value, Reading::American, options);
    if american.as_ref().is_some_and(|own| own.kind != Kind::Text && matches!(own.text, Cow::Borrowed(_))) {
        return american;
    }
    match (american, in_standard_form(value, Reading::European, options).filter(|own| own.kind != Kind::Text)) {
        (Some(one), Some(other)) if one.kind != Kind::Text => (one.text == other.text).then_some(one),
        (one, other) => other.or(one),
    }
}

fn time_in(value: &str, format: &str) -> Option<String> {
    let zoned = DateTime::parse_from_str(value, format).map(|time| time.to_rfc3339());
    let time = || NaiveDateTime::parse_from_str(value, format).map(|time| time.to_string());
    zoned.or_else(|_| time()).or_else(|_| NaiveDate::parse_from_str(value, format).map(|date| date.to_string())).ok()
}

/// To the second. The first two months of 1900 are left out, where spreadsheets count a day that never was.
pub(super) fn serial_time(days: &str) -> Option<String> {
    let days = days.parse::<f64>().ok().filter(|days| (61.0..3e6).contains(days))?;
    let start = NaiveDate::from_ymd_opt(1899, 12, 30)?.and_time(NaiveTime::MIN);
    Some((start + TimeDelta::seconds((days * 86_400.0).round() as i64)).to_string())
}

fn time(value: &str, order: Option<Reading>) -> Option<Standard<'static>> {
    let by_order: &[&str] = match order {
        Some(Reading::American) => &["%m/%d/%Y", "%m-%d-%Y"],
        Some(Reading::European) => &["%d/%m/%Y", "%d-%m-%Y"],
        None => &[],
    };
    if let Some(time) = value.contains(',').then(|| DateTime::parse_from_rfc2822(value).ok()).flatten() {
        return Some(Standard::of(time.to_rfc3339()));
    }
    // A year of two digits could be of any century, and `12-3-4567` is a code. 9999 stands for no end.
    let is_likely = |(date, _): &(NaiveDate, &str)| matches!(date.year(), 1600..=2200 | 9999);
    let date = |format: &&str| NaiveDate::parse_and_remainder(value, format).ok().filter(is_likely);
    let (date, rest) = DATES.iter().chain(by_order).find_map(date)?;
    let text = match rest.trim_start_matches([',', ' ', 'T']) {
        "" => date.to_string(),
        rest => {
            let (time, zone) = TIMES.iter().find_map(|format| NaiveTime::parse_and_remainder(rest, format).ok())?;
            format!("{date} {time}{zone}")
        }
    };
    Some(Standard::of(text)).filter(|own| own.kind.is_time())
}

fn number(value: &str, has_comma: bool) -> Option<Standard<'static>> {
    let narrow = |letter: char| match letter {
        '！'..='～' => char::from_u32(u32::from(letter) - 0xfee0).unwrap_or(letter),
        '−' => '-',
        other => other,
    };
    let value: String = value.chars().map(narrow).collect();
    // Without a fraction, a plus marks a telephone number.
    let unsigned = value.strip_prefix('+').filter(|rest| rest.contains(if has_comma { ',' } else { '.' }));
    let (mut rest, mut currency, mut is_in_brackets) = (unsigned.unwrap_or(&value), None, false);
    let mut signs = 0;
    loop {
        rest = rest.trim();
        if let Some(inner) = rest.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')) {
            (rest, signs, is_in_brackets) = (inner, signs + 1, true);
        } else if let Some(inner) = rest.strip_prefix('-').or(rest.strip_suffix('-')) {
            (rest, signs) = (inner, signs + 1);
        } else if let (Some(inner), None) = (rest.strip_prefix(CURRENCIES).or(rest.strip_suffix(CURRENCIES)), currency)
        {
            (currency, rest) = (rest.chars().find(|letter| CURRENCIES.contains(letter)), inner);
        } else {
            break;
        }
    }
    let (mark, other_mark) = if has_comma { (',', '.') } else { ('.', ',') };
    let (whole, fraction) = rest.split_once(mark).map_or((rest, None), |(whole, fraction)| (whole, Some(fraction)));
    let gap =
        whole.chars().find(|letter| [other_mark, ' ', '\'', '’'].contains(letter) || NO_BREAK_SPACES.contains(letter));
    if let Some(gap) = gap {
        let lengths: Vec<_> = whole.split(gap).map(str::len).collect();
        let (first, middle, last) = (lengths[0], &lengths[1..lengths.len() - 1], lengths[lengths.len() - 1]);
        // India groups by two above the thousands.
        let is_even = middle.iter().all(|length| *length == 3)
            || (gap == ',' && first <= 2 && middle.iter().all(|length| *length == 2));
        ((1..=3).contains(&first) && last == 3 && is_even && !whole.starts_with('0')).then_some(())?;
    }
    let digits = whole.replace(|letter| Some(letter) == gap, "");
    let text = format!(
        "{}{digits}{}{}",
        if signs == 1 { "-" } else { "" },
        fraction.map_or("", |_| "."),
        fraction.unwrap_or("")
    );
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let is_number = signs <= 1
        && !digits.is_empty()
        && is_digits(&digits)
        && fraction.is_none_or(|own| {
            own.starts_with(|first: char| first.is_ascii_digit()) && own.parse::<f64>().is_ok() && !own.contains('.')
        });
    let is_address = whole.len() >= "123.456.789".len() && gap == Some('.');
    let may_be_code = fraction.is_none()
        && currency.is_none()
        && (is_in_brackets || value.ends_with('-') || gap == Some(' ') || is_address);
    is_number.then(|| Standard { currency, may_be_code, ..Standard::of(text) })
}
