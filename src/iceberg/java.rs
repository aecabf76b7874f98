//! The names for which Iceberg's Java library cannot load a table, though the specification allows them.

use std::collections::BTreeSet;

use datafusion::common::{Result, plan_err};
use itertools::Itertools;

use super::metadata::TableMetadata;
use super::schema::{Field, FieldId, Schema, Type};

/// A name by which Java finds a field.
pub(super) struct JavaName {
    pub(super) text: String,
    pub(super) id: FieldId,
    /// Without the `element` or `value` before a struct's fields.
    is_short: bool,
}

impl Schema {
    pub(super) fn java_names(&self) -> Vec<JavaName> {
        fn walk(fields: &[Field], prefixes: [&str; 2], in_collection: bool, names: &mut Vec<JavaName>) {
            for field in fields {
                let [long, short] = prefixes.map(|prefix| format!("{prefix}{}", field.name));
                let is_struct = matches!(field.field_type, Type::Struct(_));
                let below = if in_collection && is_struct && field.name != "key" {
                    prefixes[1].into()
                } else {
                    format!("{short}.")
                };
                walk(field.field_type.children(), [&format!("{long}."), &below], !is_struct, names);
                names.extend((short != long).then_some(JavaName { text: short, id: field.id, is_short: true }));
                names.push(JavaName { text: long, id: field.id, is_short: false });
            }
        }
        let mut names = vec![];
        walk(&self.fields, ["", ""], false, &mut names);
        names
    }
}

impl TableMetadata {
    /// Only what is new since `before` is refused, so that a table with such a name can be mended.
    pub(super) fn check_java_can_load(&self, before: &Self) -> Result<()> {
        let known = if before.schemas.is_empty() { BTreeSet::new() } else { before.java_faults() };
        self.java_faults().difference(&known).next().map_or(Ok(()), |fault| plan_err!("{fault}"))
    }

    fn java_faults(&self) -> BTreeSet<String> {
        let names = self.schema().java_names();
        let twice = names.iter().filter(|name| !name.is_short).map(|name| &name.text).duplicates();
        let mut faults: BTreeSet<_> = twice
            .map(|name| {
                format!(
                    "two columns would have the name \"{name}\" in other engines, which join nested names with dots"
                )
            })
            .collect();
        for field in self.partition_specs.iter().flat_map(|spec| &spec.fields) {
            if field.name.is_empty() {
                faults.insert("a partition field needs a name".into());
            } else if names.iter().any(|name| name.text == field.name && name.id != field.source_id) {
                faults.insert(format!(
                    "\"{}\" is the name of a present or past partition field of another column, so other engines could not open the table; choose another name, or make a new table",
                    field.name
                ));
            }
        }
        faults
    }
}
