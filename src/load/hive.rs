//! The columns that files get from the names of their folders, and from their own.

use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, ScalarValue, plan_err};
use itertools::Itertools;

use crate::storage::{Found, Object, folder_values};

const FILE_NAME: &str = "filename";

#[derive(Clone, Debug)]
pub(super) struct FolderColumns {
    /// Each name, with a value for each file.
    columns: Vec<(String, Vec<Option<String>>)>,
    files: usize,
    /// For the column `filename`, if that is wanted.
    file_names: Option<Vec<String>>,
}

/// The columns, and each file's values.
pub(super) type Typed = (Vec<FieldRef>, Vec<Vec<ScalarValue>>);

impl FolderColumns {
    /// Only the folders below the one that was searched count.
    pub(super) fn of(found: &Found) -> Self {
        let values_of =
            |(file, _): &(Object, _)| found.folder.as_ref().map(|start| folder_values(&file.path, &start.path));
        let by_file = found.files.iter().map(|file| values_of(file).unwrap_or_default()).collect_vec();
        let column = |name: &String| {
            let values =
                by_file.iter().map(|own| own.iter().rfind(|(key, _)| key.eq_ignore_ascii_case(name))?.1.clone());
            (name.clone(), values.collect())
        };
        let names = by_file.iter().flatten().map(|(key, _)| key).unique_by(|key| key.to_ascii_lowercase());
        Self { columns: names.map(column).collect(), files: by_file.len(), file_names: None }
    }

    pub(super) fn with_file_names(self, file_names: Option<Vec<String>>) -> Self {
        Self { file_names, ..self }
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.columns.iter().any(|(own, _)| own.eq_ignore_ascii_case(name))
    }

    /// Without the columns that the files have themselves. `types` are those that the user has chosen.
    pub(super) fn typed(&self, stored: &[FieldRef], types: &[(String, DataType)]) -> Result<Typed> {
        let (mut fields, mut by_file) = (vec![], vec![vec![]; self.files]);
        for (name, texts) in
            self.columns.iter().filter(|(name, _)| !stored.iter().any(|own| own.name().eq_ignore_ascii_case(name)))
        {
            let chosen = types.iter().find(|(own, _)| own.eq_ignore_ascii_case(name));
            let of = chosen.map_or_else(|| type_of(texts), |(_, of)| of.clone());
            for (values, text) in by_file.iter_mut().zip(texts) {
                values.push(ScalarValue::Utf8(text.clone()).cast_to(&of)?);
            }
            fields.push(Field::new(name, of, true).into());
        }
        if let Some(names) = &self.file_names {
            if stored.iter().chain(&fields).any(|field: &FieldRef| field.name().eq_ignore_ascii_case(FILE_NAME)) {
                return plan_err!(
                    "the files have a column named {FILE_NAME}, so the option {FILE_NAME} cannot add one"
                );
            }
            by_file
                .iter_mut()
                .zip(names)
                .for_each(|(values, name)| values.push(ScalarValue::Utf8View(Some(name.clone()))));
            fields.push(Field::new(FILE_NAME, DataType::Utf8View, true).into());
        }
        Ok((fields, by_file))
    }
}

/// A type that would not give a value's text back, as with `007`, is not its type.
fn type_of(texts: &[Option<String>]) -> DataType {
    let all = |is_such: fn(&str) -> bool| {
        texts.iter().any(Option::is_some) && texts.iter().flatten().all(|text| is_such(text))
    };
    match () {
        () if all(|text| text.parse::<i64>().is_ok_and(|number| number.to_string() == text)) => DataType::Int64,
        () if all(|text| text.parse::<chrono::NaiveDate>().is_ok_and(|date| date.to_string() == text)) => {
            DataType::Date32
        }
        () => DataType::Utf8View,
    }
}
