//! The fields that tell one row from another. They are a promise of the table's writers, which nobody checks.

use datafusion::common::{Result, plan_err};
use itertools::Itertools;

use super::schema::Schema;

impl Schema {
    pub(super) fn identified_by(&self, columns: &[Vec<String>]) -> Result<Self> {
        let mut ids = vec![];
        for names in columns {
            let (path, name) = (self.find_key(names)?, names.join("."));
            if path.field.field_type.is_floating() {
                return plan_err!("column \"{name}\" cannot identify rows: it is a {}", path.field.field_type);
            }
            if !(1..=names.len()).all(|depth| self.find(&names[..depth]).is_ok_and(|field| field.required)) {
                return plan_err!("column \"{name}\" cannot identify rows: it may be NULL");
            }
            ids.push(path.field.id);
        }
        Ok(Self { identifier_field_ids: ids.into_iter().unique().collect(), ..self.clone() })
    }

    pub(super) fn not_identified_by(&self, columns: &[Vec<String>]) -> Result<Self> {
        let mut schema = self.clone();
        for names in columns {
            let id = self.find(names)?.id;
            if !self.identifier_field_ids.contains(&id) {
                return plan_err!("column \"{}\" is not an identifier field", names.join("."));
            }
            schema.identifier_field_ids.retain(|own| *own != id);
        }
        Ok(schema)
    }
}
