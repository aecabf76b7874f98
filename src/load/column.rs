//! A column of a text file: its type, and how its values are read.

use std::borrow::Cow;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, FixedSizeBinaryArray, StringArray, new_null_array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::Result;
use uuid::Uuid;

use super::options::{FileOptions, SERIAL};
use super::spellings::{Reading, in_only_form, in_standard_form, serial_time};
use super::text::quoted;
use super::values::Kind;
use crate::iceberg::Type;

#[derive(Clone, Debug)]
pub(super) struct Column {
    pub(super) field: Field,
    /// That of its values, unless the type was declared.
    pub(super) kind: Option<Kind>,
    /// `None` if no value has shown it. Then one that could be read in both ways does not fit.
    pub(super) reading: Option<Reading>,
    /// The sign that its amounts have, if they have one.
    pub(super) currency: Option<char>,
}

impl Column {
    /// One whose values need no reading.
    pub(super) fn plain(field: Field) -> Self {
        Self { field, kind: None, reading: None, currency: None }
    }

    fn standard<'a>(&self, value: &'a str, options: &FileOptions) -> Option<Cow<'a, str>> {
        let own = match self.reading {
            Some(reading) => in_standard_form(value, reading, options)?,
            None => in_only_form(value, options)?,
        };
        if own.kind.is_number() && self.field.data_type().is_temporal() {
            let time = serial_time(&own.text).filter(|_| options.date_format.as_deref() == Some(SERIAL))?;
            let loses_time = *self.field.data_type() == DataType::Date32 && !time.ends_with("00:00:00");
            return (!loses_time).then_some(time.into());
        }
        let fits = self.kind.is_none_or(|kind| kind.or(own.kind) == kind)
            && own.currency.is_none_or(|own| Some(own) == self.currency);
        // pandas writes 12.0 in a column that has NULLs.
        if fits && own.kind == Kind::Fraction && self.field.data_type().is_integer() {
            return Some(own.text.trim_end_matches('0').strip_suffix('.')?.to_owned().into());
        }
        fits.then_some(own.text)
    }

    /// Also gives the rows whose values do not fit, which are NULL in the array.
    pub(super) fn convert<'a>(
        &self,
        values: impl Iterator<Item = &'a str>,
        options: &FileOptions,
    ) -> Result<(ArrayRef, Vec<usize>)> {
        let mut misfits = vec![];
        let standard = |(row, value)| {
            let own = self.standard(value, options);
            misfits.extend(own.is_none().then_some(row));
            own.filter(|own| !own.is_empty())
        };
        let texts: StringArray = values.enumerate().map(standard).collect();
        let array = match self.field.data_type() {
            DataType::FixedSizeBinary(16) => {
                let uuids = texts.iter().map(|text| Uuid::parse_str(text?).ok());
                Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(uuids, 16)?)
            }
            of if texts.null_count() == texts.len() => new_null_array(of, texts.len()),
            of => cast(&texts, of)?,
        };
        if array.null_count() > texts.null_count() {
            misfits.extend((0..texts.len()).filter(|row| texts.is_valid(*row) && array.is_null(*row)));
            misfits.sort_unstable();
        }
        Ok((array, misfits))
    }

    /// What is wrong with a value that does not fit, and what would mend it.
    pub(super) fn misfit(&self, value: &str) -> (String, String) {
        let (name, why) =
            (self.field.name(), if self.kind.is_some() { "as the other rows are" } else { "as types says" });
        let of = Type::from_arrow(name, self.field.data_type(), 3).map_or_else(|_| String::new(), |of| of.to_sql());
        let is_fraction = self.kind == Some(Kind::Integer) && Kind::of(value.trim()) == Kind::Fraction;
        let wider = if is_fraction { "DOUBLE" } else { "TEXT" };
        (
            format!("{} in column \"{name}\" is not of the type {of}, {why}", quoted(value)),
            format!(
                "give (types => '\"{name}\" {wider}'), or null, date_format or decimal_comma if one of them explains it"
            ),
        )
    }
}
