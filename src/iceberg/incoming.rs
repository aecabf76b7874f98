//! Schema evolution on write: how a table must change to hold the columns of incoming rows.

use super::schema::Schema;
use datafusion::arrow::datatypes::FieldRef;
use datafusion::common::Result;
use itertools::Itertools;

use super::evolution::Alteration;
use super::metadata::TableMetadata;
use super::schema::{Field, Type};

/// The item of a name, or else the only one of that name in another letter case.
pub(crate) fn same_name<'a, T>(items: &'a [T], name_of: fn(&T) -> &str, name: &str) -> Option<&'a T> {
    let similar = || items.iter().filter(|item| name_of(item).eq_ignore_ascii_case(name)).exactly_one().ok();
    items.iter().find(|item| name_of(item) == name).or_else(similar)
}

impl Schema {
    /// Gives each name the letter case that its column has, where only one column can be meant.
    pub(crate) fn respell(&self, names: &mut [String]) {
        let mut fields = self.fields.as_slice();
        for name in names {
            let Some(field) = same_name(fields, |field| &field.name, name) else { return };
            name.clone_from(&field.name);
            fields = field.field_type.children();
        }
    }
}

impl Alteration {
    /// See [`Schema::respell`]. `DROP COLUMN IF EXISTS` takes its name as it is.
    pub(crate) fn respell(&mut self, schema: &Schema) {
        let columns: Vec<&mut Vec<String>> = match self {
            Self::ClusterBy(columns) | Self::SetIdentifierFields(columns) | Self::DropIdentifierFields(columns) => {
                columns.iter_mut().collect()
            }
            Self::OrderBy(keys) => keys.iter_mut().map(|key| &mut key.term.column).collect(),
            Self::AddPartitionField(term, _) | Self::DropPartitionField(term) => vec![&mut term.column],
            Self::AddColumn { parent: names, .. }
            | Self::DropColumn { names, if_exists: false }
            | Self::RenameColumn(names, _)
            | Self::MoveColumn(names, _)
            | Self::SetType(names, _)
            | Self::SetComment(names, _)
            | Self::DropNotNull(names) => vec![names],
            _ => vec![],
        };
        columns.into_iter().for_each(|names| schema.respell(names));
    }
}

impl TableMetadata {
    /// Adds the columns and struct fields that the table lacks, and widens those that are too narrow.
    pub(crate) fn alterations_for(&self, incoming: &[FieldRef]) -> Result<Vec<Alteration>> {
        let (mut metadata, mut all) = (self.clone(), vec![]);
        for column in incoming {
            let (of, mut own) = (Type::from_arrow(column.name(), column.data_type(), self.format_version), vec![]);
            match same_name(&metadata.schema().fields, |field| &field.name, column.name()) {
                // A type that Iceberg lacks may still be cast to the column's.
                Some(field) => of.iter().for_each(|of| grow(vec![field.name.clone()], &field.field_type, of, &mut own)),
                None => own.push(addition(vec![], Field::optional(0, column.name(), of?))),
            }
            if !own.is_empty() {
                metadata = metadata.altered(&own)?;
                all.extend(own);
            }
        }
        Ok(all)
    }
}

fn grow(path: Vec<String>, old: &Type, new: &Type, alterations: &mut Vec<Alteration>) {
    let below = |field: &Field| [&path[..], std::slice::from_ref(&field.name)].concat();
    match (old, new) {
        (Type::Struct(old), Type::Struct(new)) => {
            for field in new {
                match same_name(old, |own| &own.name, &field.name) {
                    Some(own) => grow(below(own), &own.field_type, &field.field_type, alterations),
                    None => alterations.push(addition(path.clone(), field.clone())),
                }
            }
        }
        (Type::List(old), Type::List(new)) => grow(below(old), &old.field_type, &new.field_type, alterations),
        (Type::Map(old), Type::Map(new)) => grow(below(&old[1]), &old[1].field_type, &new[1].field_type, alterations),
        _ if old != new && old.widens_to(new) => alterations.push(Alteration::SetType(path, new.clone())),
        _ => {}
    }
}

fn addition(parent: Vec<String>, field: Field) -> Alteration {
    Alteration::AddColumn { parent, field, position: None, if_not_exists: false }
}
