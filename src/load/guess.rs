//! Finding the types of columns from their values, and how to read those. It does not guess between two readings.

use datafusion::arrow::datatypes::Field;
use datafusion::common::{Result, exec_err};
use itertools::Itertools;

use super::column::Column;
use super::options::{FileOptions, SERIAL};
use super::spellings::{READINGS, Reading, in_standard_form};
use super::text::{TextFile, quoted};
use super::values::Kind;

/// So many values that are text, and more than the others, settle it.
const ENOUGH_TEXT: usize = 100;
/// The years 1954 to 2119, as a spreadsheet counts days.
const LIKELY_SERIALS: std::ops::Range<f64> = 20_000.0..80_000.0;
/// In the names of columns that may hold those.
const DATE_WORDS: &str =
    "day at on time timestamp born birthday dob created updated modified due start end datum fecha";

#[derive(Clone)]
struct Example<'a> {
    file: &'a TextFile,
    line: usize,
    value: String,
}

/// What one reading makes of the values so far.
#[derive(Clone)]
struct Tally<'a> {
    kind: Kind,
    fits: usize,
    misfits: usize,
    codes: usize,
    currency: Option<char>,
    first_misfit: Option<Example<'a>>,
}

#[derive(Clone)]
pub(super) struct Guess<'a> {
    pub(super) name: String,
    /// Those of its files, if they are CSV.
    separators: &'a [u8],
    is_text: bool,
    tallies: [Tally<'a>; 2],
    first: Option<Example<'a>>,
    /// The first value that both readings take, each for another.
    doubtful: Option<Example<'a>>,
    /// Whether all values are such that a note should say so.
    have_units: bool,
    are_like_dates: bool,
    are_serials: bool,
}

impl<'a> Guess<'a> {
    pub(super) fn new(name: String, separators: &'a [u8], options: &FileOptions) -> Self {
        let tally = Tally { kind: Kind::Null, fits: 0, misfits: 0, codes: 0, currency: None, first_misfit: None };
        let words = name.to_lowercase();
        let are_serials = words
            .split(|letter: char| !letter.is_alphabetic())
            .any(|word| word.ends_with("date") || DATE_WORDS.split(' ').contains(&word));
        Self {
            is_text: options.is_text(&name),
            name,
            separators,
            tallies: [tally.clone(), tally],
            first: None,
            doubtful: None,
            have_units: true,
            are_like_dates: true,
            are_serials,
        }
    }

    pub(super) fn add(&mut self, value: &str, file: &'a TextFile, line: usize, options: &FileOptions) {
        let (value, example) = (value.trim(), || Some(Example { file, line, value: value.trim().into() }));
        if self.is_text || value.is_empty() || self.tallies.iter().all(|own| own.misfits >= ENOUGH_TEXT.max(own.fits)) {
            return;
        }
        let american = in_standard_form(value, Reading::American, options);
        if american.as_ref().is_some_and(|own| own.kind == Kind::Null) {
            return;
        }
        let is_alike = american
            .as_ref()
            .is_some_and(|own| own.text == value && own.kind != Kind::Text && own.kind != Kind::Fraction);
        let european = if is_alike { None } else { in_standard_form(value, Reading::European, options) };
        let both = [american.as_ref(), if is_alike { american.as_ref() } else { european.as_ref() }];
        for (tally, own) in self.tallies.iter_mut().zip(both) {
            let is_same_money =
                |currency: Option<char>| currency.zip(tally.currency).is_none_or(|(one, other)| one == other);
            match own.filter(|own| tally.kind.or(own.kind) != Kind::Text && is_same_money(own.currency)) {
                Some(own) => {
                    (tally.kind, tally.currency) = (tally.kind.or(own.kind), tally.currency.or(own.currency));
                    (tally.fits, tally.codes) = (tally.fits + 1, tally.codes + usize::from(own.may_be_code));
                }
                None => {
                    (tally.misfits, tally.first_misfit) =
                        (tally.misfits + 1, tally.first_misfit.take().or_else(example))
                }
            }
        }
        if let ([Some(one), Some(other)], None) = (both, &self.doubtful)
            && one.text != other.text
            && one.kind != Kind::Text
            && other.kind != Kind::Text
        {
            self.doubtful = example();
        }
        self.first = self.first.take().or_else(example);
        self.have_units = self.have_units && has_unit(value);
        self.are_like_dates = self.are_like_dates && is_like_date(value);
        self.are_serials = self.are_serials && value.parse().is_ok_and(|days| LIKELY_SERIALS.contains(&days));
    }

    /// The readings that take the values. Where rows may be rejected, most values are enough.
    fn readings(&self, options: &FileOptions) -> Vec<(Reading, &Tally<'a>)> {
        let fewest = self.tallies.iter().map(|own| own.misfits).min().unwrap_or(0);
        let is_lenient = options.rejects.is_some() || options.declared_type(&self.name).is_some();
        let takes =
            |(_, own): &(_, &Tally)| own.misfits == fewest && (fewest == 0 || (is_lenient && own.fits > fewest));
        READINGS.into_iter().zip(&self.tallies).filter(takes).collect()
    }

    /// Whether more rows could still settle how its dates or numbers are read.
    pub(super) fn is_in_doubt(&self, options: &FileOptions) -> bool {
        // 01/01/2024 is the same in both, but the next day is not.
        let starts_alike = |own: &Example| {
            let mut parts = own.value.split(['/', '-']);
            options.date_format.is_none() && self.tallies[0].kind.is_time() && parts.next() == parts.next()
        };
        (self.doubt().is_some() || self.first.as_ref().is_some_and(starts_alike)) && self.readings(options).len() == 2
    }

    /// `1.234` means what it does in SQL, except among semicolons, which go with decimal commas.
    fn doubt(&self) -> Option<&Example<'a>> {
        self.doubtful.as_ref().filter(|own| self.separators.contains(&b';') || Kind::of(&own.value) == Kind::Text)
    }

    pub(super) fn is_of(&self, test: fn(Kind) -> bool, options: &FileOptions) -> bool {
        self.readings(options).iter().any(|(_, own)| test(own.kind))
    }

    /// The reading that only this column's values allow, for dates or else for numbers.
    fn evidence(&self, for_times: bool, options: &FileOptions) -> Option<Reading> {
        let [(reading, own)] = self.readings(options)[..] else { return None };
        (own.kind.is_time() == for_times && own.codes < own.fits).then_some(reading)
    }

    fn note(&self, example: &Example, problem: &str) -> String {
        let Example { file, line, value } = example;
        format!("{}: {} in column \"{}\" {problem}", file.place(*line), quoted(value), self.name)
    }

    /// Why a column that looks like numbers or dates is text.
    fn why_text(&self) -> Option<String> {
        let (name, best) = (&self.name, self.tallies.iter().min_by_key(|own| own.misfits)?);
        let (example, problem) = match (&best.first_misfit, self.first.as_ref()?) {
            (None, first) => (first, "may be a code, so the column is text; if it is a number, say so in types"),
            (_, first) if self.have_units => {
                (first, "has a unit, so the column is text; take the unit off in the query")
            }
            (_, first) if self.are_like_dates && best.fits == 0 => {
                (first, "may be a date, but the column is text; give types, or (date_format => '%d/%m/%y') or the like")
            }
            // Codes with a leading zero are no slip.
            (Some(misfit), first)
                if best.fits >= best.misfits && !misfit.value.bytes().all(|byte| byte.is_ascii_digit()) =>
            {
                let cause = match misfit.value.as_bytes() {
                    [b'#', b' ', ..] => "(comment => '#')".into(),
                    [b'1'..=b'9', ..] | [b'0', b'1'..=b'9', ..] if best.kind.is_time() => "date_format".into(),
                    _ if misfit.line == first.line && best.misfits == 1 => format!(
                        "(skip_rows => 1) if this line is the header, (unit_rows => 1) if it is part of it, or else (null => {})",
                        quoted(&misfit.value)
                    ),
                    _ => format!("(null => {})", quoted(&misfit.value)),
                };
                let remedy = format!("{cause}, (rejects => 'skip') or (types => '\"{name}\" TEXT')");
                return Some(
                    self.note(misfit, &format!("is unlike the other values, so the column is text; give {remedy}")),
                );
            }
            _ => return None,
        };
        Some(self.note(example, problem))
    }

    /// `None` for a column of text. `all` are the file's columns, which may show how it is to be read.
    pub(super) fn column(
        &self,
        all: &[Self],
        options: &FileOptions,
        notes: &mut Vec<String>,
    ) -> Result<Option<Column>> {
        let (declared, readings) = (options.declared_type(&self.name), self.readings(options));
        if self.is_text {
            return Ok(None);
        }
        let is_time = readings.iter().any(|(_, own)| own.kind.is_time());
        let elsewhere = all.iter().filter_map(|other| other.evidence(is_time, options)).all_equal_value().ok();
        let (is_open, has_commas) = (readings.len() == 2, self.separators.contains(&b','));
        let chosen = readings.iter().find(|(own, _)| !is_open || elsewhere.is_none_or(|reading| *own == reading));
        let has_decimal_comma = !is_time && chosen.is_some_and(|(own, _)| *own == Reading::European);
        // Among commas, "1,2" may be a list; and files with other separators come from other programs.
        let is_hearsay = has_decimal_comma && has_commas && (is_open || self.separators.len() > 1);
        let doubt = self.doubt().filter(|_| is_open && elsewhere.is_none());
        if let Some(example) = doubt.or(self.doubtful.as_ref().filter(|_| is_hearsay)) {
            let problem = match is_time {
                true => "has the day or the month first; give (date_format => '%d/%m/%Y') or the like",
                false => "has a decimal mark or a thousands separator; give (decimal_comma => true) or false",
            };
            return exec_err!("{}, or (types => '\"{}\" TEXT')", self.note(example, problem), self.name);
        }
        let chosen = chosen.filter(|(_, own)| own.fits > own.codes || (own.fits > 0 && declared.is_some()));
        if has_decimal_comma && has_commas && !is_open && chosen.is_some() && declared.is_none() {
            let name = &self.name;
            notes.push(format!(
                "column \"{name}\" is read with decimal commas; (types => '\"{name}\" TEXT') keeps it as it is"
            ));
        }
        let reading = chosen.map(|(reading, _)| *reading).filter(|_| !is_open || elsewhere.is_some());
        let currency = chosen.and_then(|(_, own)| own.currency);
        let (of, kind) = match (declared, chosen.map(|(_, own)| own.kind)) {
            (Some(declared), _) => (declared.clone(), None),
            (None, Some(kind)) => (kind.data_type(), Some(kind.settled())),
            (None, None) => {
                notes.extend(self.why_text());
                return Ok(None);
            }
        };
        if let (Some(first), true) = (&self.first, self.are_serials && declared.is_none()) {
            let remedy = format!("(types => '\"{}\" DATE', date_format => '{SERIAL}')", self.name);
            notes.push(self.note(first, &format!("is read as a number; if it is a spreadsheet's date, give {remedy}")));
        }
        Ok(Some(Column { field: Field::new(&self.name, of, true), kind, reading, currency }))
    }
}

/// As in `5%`, `12 kg` or `USD 5`.
fn has_unit(value: &str) -> bool {
    let is_number = |text: &str| {
        text.starts_with(|first: char| first.is_ascii_digit() || first == '-')
            && text.replace(',', "").parse::<f64>().is_ok()
    };
    let is_unit = |text: &str| text.chars().count() <= 4 && !text.contains(char::is_numeric);
    value.strip_suffix('%').is_some_and(is_number)
        || value.split_once(' ').is_some_and(|(first, second)| {
            (is_number(first) && is_unit(second))
                || (first.len() == 3 && first.bytes().all(|byte| byte.is_ascii_uppercase()) && is_number(second))
        })
}

/// One with a year of two digits, or with a time that no type takes.
fn is_like_date(value: &str) -> bool {
    if let Some((date, time)) = value.split_at_checked("2000-01-31".len())
        && Kind::of(date) == Kind::Date
    {
        return time.get(3..4) == Some(":");
    }
    let date = value.split(' ').next().unwrap_or_default();
    let parts = date.split(['/', '.', '-']).collect_vec();
    matches!(parts[..], [day, month, year] if year.len() == 2 && day.len() <= 2 && month.len() <= 3 && day.parse::<u8>().is_ok() && year.parse::<u8>().is_ok())
}
