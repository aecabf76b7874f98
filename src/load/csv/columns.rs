//! From the rows of CSV files to typed columns.

use std::sync::Arc;

use csv::StringRecord;
use datafusion::arrow::array::{ArrayRef, StringViewArray, new_null_array};
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::Result;
use itertools::Itertools;

use super::footer::{footer_of, may_be_subtotal};
use super::layout::Layout;
use super::rows::{Rows, line_of};
use crate::load::column::Column;
use crate::load::delivery::Delivery;
use crate::load::guess::Guess;
use crate::load::options::{FileOptions, Format};
use crate::load::text::{TextFile, quoted};

/// Types are inferred from so many rows of the first files, and of each of the others.
const SAMPLED_ROWS: (usize, usize) = (10_000, 500);
const FIRST_FILES: usize = 8;

/// The columns of all the files, and each file's layout.
pub(in crate::load) fn infer(
    files: &[TextFile],
    format: Format,
    options: &FileOptions,
    notes: &mut Vec<String>,
) -> Result<(Vec<Column>, Vec<Layout>)> {
    let layouts: Vec<_> = files.iter().map(|file| Layout::of(file, format, options, notes)).try_collect()?;
    let with_rows = layouts.iter().filter(|layout| !layout.names.is_empty());
    let separators = with_rows.map(|layout| layout.dialect.separator).unique().collect_vec();
    let names = layouts.iter().flat_map(|layout| &layout.names).unique();
    let mut guesses = names.map(|name| Guess::new(name.clone(), &separators, options)).collect_vec();
    let first = layouts.iter().map(|layout| &layout.names).find(|names| !names.is_empty());
    let (mut padded, mut lacking) = (None, None);
    for (at, (file, layout)) in files.iter().zip(&layouts).enumerate().filter(|(_, (_, own))| !own.names.is_empty()) {
        if let Some(first) = first.filter(|first| !first.iter().any(|name| layout.names.contains(name))) {
            let problem =
                format!("its columns are {}, but the first file's are {}", layout.names.join(", "), first.join(", "));
            return Err(file.error_in_line(1, &problem));
        }
        let places = guesses.iter().map(|guess| layout.names.iter().position(|name| *name == guess.name)).collect_vec();
        if let (Some(column), None) = (places.iter().position(Option::is_none), &lacking) {
            lacking =
                Some(format!("{} has no column \"{}\", so that is NULL in its rows", file.name, guesses[column].name));
        }
        let (mut rows, mut row) = (Rows::open(file, layout, options, footer_of(options))?, StringRecord::new());
        let (sampled, mut count) = (if at < FIRST_FILES { SAMPLED_ROWS.0 } else { SAMPLED_ROWS.1 }, 0);
        // A file in the order of its dates may start with many that could be read in both ways.
        while (count < sampled || guesses.iter().any(|guess| guess.is_in_doubt(options))) && rows.next(&mut row)? {
            count += 1;
            if let Some(problem) = rows.misshapen(&row) {
                Delivery::new(file, options.rejects, &|_| true).reject(line_of(&row), problem, String::new)?;
                continue;
            }
            for (guess, value) in
                guesses.iter_mut().zip(&places).filter_map(|(guess, place)| Some((guess, row.get((*place)?)?)))
            {
                guess.add(value, file, line_of(&row), options);
                if padded.is_none()
                    && !layout.dialect.trims
                    && options.trim.is_none()
                    && value.starts_with(' ')
                    && value.ends_with(' ')
                {
                    padded = Some((guess.name.clone(), format!("{}: {}", file.place(line_of(&row)), quoted(value))));
                }
            }
        }
    }
    notes.extend(lacking);
    let mut columns = vec![];
    for guess in &guesses {
        let column = guess.column(&guesses, options, notes)?;
        if let (Some((_, place)), None) = (padded.as_ref().filter(|(name, _)| *name == guess.name), &column) {
            notes.push(format!("{place} in column \"{}\" keeps its spaces; (trim => true) takes them off", guess.name));
        }
        columns.push(column.unwrap_or_else(|| Column::plain(Field::new(&guess.name, DataType::Utf8View, true))));
    }
    Ok((columns, layouts))
}

/// Gives notes on what it has left out.
pub(in crate::load) fn read(
    file: &TextFile,
    layout: &Layout,
    columns: &[&Column],
    options: &FileOptions,
    batch_size: usize,
    mut delivery: Delivery,
) -> Result<Vec<String>> {
    let schema = Arc::new(Schema::new(columns.iter().map(|column| column.field.clone()).collect_vec()));
    let places =
        columns.iter().map(|column| layout.names.iter().position(|name| name == column.field.name())).collect_vec();
    let (mut rows, mut records) =
        (Rows::open(file, layout, options, footer_of(options))?, vec![StringRecord::new(); batch_size]);
    let (mut count, mut subtotal) = (batch_size, None);
    while count == batch_size && delivery.is_wanted {
        count = 0;
        while count < batch_size && rows.next(&mut records[count])? {
            match rows.misshapen(&records[count]) {
                Some(problem) => {
                    delivery.reject(line_of(&records[count]), problem, || rows.text_of(&records[count]))?
                }
                None => count += 1,
            }
        }
        subtotal = subtotal.or_else(|| records[..count].iter().find(|row| may_be_subtotal(row)).map(line_of));
        let (mut arrays, mut misfits) = (vec![], vec![]);
        for (column, place) in columns.iter().zip(&places) {
            let value = |row: usize| place.and_then(|place| records[row].get(place)).unwrap_or_default();
            arrays.push(match column.field.data_type() {
                of if place.is_none() => new_null_array(of, count),
                DataType::Utf8View => texts((0..count).map(value), layout, options),
                _ => {
                    let (array, rows) = column.convert((0..count).map(value), options)?;
                    misfits.extend(rows.into_iter().map(|row| (row, column.misfit(value(row)))));
                    array
                }
            });
        }
        let mut rejected = vec![];
        for (row, problem) in misfits.into_iter().sorted_by_key(|(row, _)| *row).dedup_by(|one, other| one.0 == other.0)
        {
            delivery.reject(line_of(&records[row]), problem, || rows.text_of(&records[row]))?;
            rejected.push(row);
        }
        delivery.deliver(&schema, arrays, count, &rejected)?;
    }
    let subtotal = subtotal.map(|line| {
        format!("{}: this row is read as data, but may be a subtotal; WHERE can leave such rows out", file.place(line))
    });
    Ok(delivery.finish(&rows.skipped())?.into_iter().chain(subtotal).chain(rows.note).collect())
}

fn texts<'a>(values: impl Iterator<Item = &'a str>, layout: &Layout, options: &FileOptions) -> ArrayRef {
    let is_null = |value: &str| value.is_empty() || options.null.as_deref() == Some(value.trim());
    let values = values.map(|value| if layout.dialect.trims { value.trim() } else { value });
    Arc::new(values.map(|value| (!is_null(value)).then_some(value)).collect::<StringViewArray>())
}
