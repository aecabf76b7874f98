//! Name mappings, which give field ids to the columns of files that have none.

use datafusion::common::Result;
use serde::{Deserialize, Serialize};

use super::metadata::TableMetadata;
use super::properties;
use super::schema::{Field, FieldId};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct MappedField {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) field_id: Option<FieldId>,
    pub(crate) names: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) fields: Vec<MappedField>,
}

impl TableMetadata {
    pub(crate) fn name_mapping(&self) -> Result<Option<Vec<MappedField>>> {
        self.json_property(properties::NAME_MAPPING)
    }

    /// With a mapping that knows the current columns.
    pub(crate) fn with_name_mapping(&self) -> Result<Self> {
        let mut metadata = self.clone();
        metadata.properties.entry(properties::NAME_MAPPING.into()).or_insert("[]".into());
        metadata.extend_name_mapping().map(|()| metadata)
    }

    /// Teaches the mapping the current schema's names, for files that are imported later.
    pub(super) fn extend_name_mapping(&mut self) -> Result<()> {
        if let Some(mut mapping) = self.name_mapping()? {
            extend(&mut mapping, &self.schema().fields);
            self.properties.insert(properties::NAME_MAPPING.into(), serde_json::json!(mapping).to_string());
        }
        Ok(())
    }
}

/// A name that is taken stays with its field: files that were imported earlier rely on it.
fn extend(mapping: &mut Vec<MappedField>, fields: &[Field]) {
    for field in fields {
        let is_taken = mapping.iter().any(|mapped| mapped.names.contains(&field.name));
        let index = match mapping.iter().position(|mapped| mapped.field_id == Some(field.id)) {
            Some(index) => index,
            None if is_taken => continue,
            None => {
                mapping.push(MappedField { field_id: Some(field.id), names: vec![], fields: vec![] });
                mapping.len() - 1
            }
        };
        if !is_taken {
            mapping[index].names.push(field.name.clone());
        }
        extend(&mut mapping[index].fields, field.field_type.children());
    }
}
