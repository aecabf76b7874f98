//! Finding the types of columns from their values, and how to read those. It does not guess between two readings.

use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::{Result, exec_err};
use itertools::Itertools;

use super::column::Column;
use super::options::FileOptions;
use super::spellings::{Reading, SERIAL, in_standard_form};
use super::text::{TextFile, quoted};
use super::values::Kind;

const READINGS: [Reading; 2] = [Reading::American, Reading::European];
/// So many values that are text, and more than the others, settle it.
const ENOUGH_TEXT: usize = 100;
/// The years 1954 to 2119, as a spreadsheet counts days.
const LIKELY_SERIALS: std::ops::Range<f64> = 20_000.0..80_000.0;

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
    tallies: [Tally<'a>; 2],
    first: Option<Example<'a>>,
    /// The first value that both readings take, each for another.
    doubtful: Option<Example<'a>>,
    /// Whether all values are such that a note should say so.
    have_units: bool,
    have_short_years: bool,
    are_serials: bool,
}

impl<'a> Guess<'a> {
    pub(super) fn new(name: String) -> Self {
        let tally = Tally { kind: Kind::Null, fits: 0, misfits: 0, codes: 0, currency: None, first_misfit: None };
        let words = name.to_lowercase();
        let are_serials = words
            .split(|letter: char| !letter.is_alphabetic())
            .any(|word| word.ends_with("date") || ["day", "at", "time", "timestamp"].contains(&word));
        Self {
            name,
            tallies: [tally.clone(), tally],
            first: None,
            doubtful: None,
            have_units: true,
            have_short_years: true,
            are_serials,
        }
    }

    pub(super) fn add(&mut self, value: &str, file: &'a TextFile, line: usize, options: &FileOptions) {
        let (value, example) = (value.trim(), || Some(Example { file, line, value: value.trim().into() }));
        if value.is_empty() || self.tallies.iter().all(|own| own.misfits >= ENOUGH_TEXT.max(own.fits)) {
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
        self.have_short_years = self.have_short_years && has_short_year(value);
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
        self.doubtful.as_ref().is_some_and(|own| Kind::of(&own.value) == Kind::Text)
            && self.readings(options).len() == 2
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
            (None, first) => (first, "may be a code, so the column is text; if it is a number, give decimal_comma"),
            (_, first) if self.have_units => {
                (first, "has a unit, so the column is text; take the unit off in the query")
            }
            (_, first) if self.have_short_years => {
                (first, "may be a date, but the column is text; give (date_format => '%d/%m/%y') or the like")
            }
            // Codes with a leading zero are no slip.
            (Some(misfit), _)
                if best.fits >= best.misfits && !misfit.value.bytes().all(|byte| byte.is_ascii_digit()) =>
            {
                let remedy =
                    format!("(null => {}), (rejects => 'skip') or (types => '\"{name}\" TEXT')", quoted(&misfit.value));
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
        if declared.is_some_and(DataType::is_string) {
            return Ok(None);
        }
        let is_time = readings.iter().any(|(_, own)| own.kind.is_time());
        let elsewhere = all.iter().filter_map(|other| other.evidence(is_time, options)).all_equal_value().ok();
        let chosen = match (readings.as_slice(), &self.doubtful, elsewhere) {
            ([_, _], Some(_), Some(reading)) => readings.iter().find(|(own, _)| *own == reading),
            // 1.234 means what it does in SQL.
            ([_, _], Some(example), None) if Kind::of(&example.value) == Kind::Text => {
                let remedy = match is_time {
                    true => "has the day or the month first; give (date_format => '%d/%m/%Y'), or the like",
                    false => "has a decimal comma or a thousands separator; give (decimal_comma => true), or false",
                };
                return exec_err!("{}", self.note(example, remedy));
            }
            _ => readings.first(),
        };
        let is_told = options.decimal_comma.is_some() || declared.is_some() || elsewhere == Some(Reading::European);
        let chosen = chosen.filter(|(_, own)| own.fits > own.codes || (own.fits > 0 && is_told));
        let (reading, currency) = chosen.map_or((Reading::American, None), |(reading, own)| (*reading, own.currency));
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

fn has_short_year(value: &str) -> bool {
    let date = value.split(' ').next().unwrap_or_default();
    let parts = date.split(['/', '.', '-']).collect_vec();
    matches!(parts[..], [day, month, year] if year.len() == 2 && day.len() <= 2 && month.len() <= 3 && day.parse::<u8>().is_ok() && year.parse::<u8>().is_ok())
}
