//! From what ALTER TABLE says to metadata.

use std::collections::BTreeMap;

use datafusion::common::{Result, plan_err};

use super::properties::COLUMN_PREFIXES;
use super::schema::{Schema, assign_ids};
use super::*;
use crate::layout::Cut;

/// Columns are named by their paths.
#[derive(Clone, Debug)]
pub(crate) enum Alteration {
    SetProperties(BTreeMap<String, String>),
    UnsetProperties(Vec<String>),
    ClusterBy(Vec<Vec<String>>),
    ClusterForQueries(Box<Learned>),
    /// With the snapshot that they were sampled from. If that has gone, ERASE may have taken rows with their values.
    SetCuts {
        cuts: Cut,
        columns: Vec<FieldPath>,
        sampled: Option<i64>,
    },
    OrderBy(Vec<SortKey>),
    AddColumn {
        parent: Vec<String>,
        field: Field,
        position: Option<ColumnPosition>,
        if_not_exists: bool,
    },
    DropColumn {
        names: Vec<String>,
        if_exists: bool,
    },
    RenameColumn(Vec<String>, String),
    MoveColumn(Vec<String>, ColumnPosition),
    SetType(Vec<String>, Type),
    SetComment(Vec<String>, String),
    DropNotNull(Vec<String>),
    SetIdentifierFields(Vec<Vec<String>>),
    DropIdentifierFields(Vec<Vec<String>>),
    AddPartitionField(Term, Option<String>),
    DropPartitionField(Term),
    CreateReference(NewReference),
    DropReference {
        kind: &'static str,
        name: String,
        if_exists: bool,
    },
    FastForward {
        branch: String,
        to: String,
    },
    RollBack(AsOf),
    SetCurrent(AsOf),
    Restore {
        version: AsOf,
        spec_of_files: Option<i32>,
    },
}

#[derive(Clone, Debug)]
pub(crate) enum ColumnPosition {
    First,
    After(String),
}

impl Alteration {
    pub(crate) fn is_about_references(&self) -> bool {
        use Alteration::*;
        matches!(
            self,
            CreateReference(_)
                | DropReference { .. }
                | FastForward { .. }
                | RollBack(_)
                | SetCurrent(_)
                | Restore { .. }
        )
    }
}

impl TableMetadata {
    pub(crate) fn altered(&self, alterations: &[Alteration]) -> Result<Self> {
        let mut metadata = self.clone();
        alterations.iter().try_for_each(|alteration| metadata.alter(alteration.clone()))?;
        metadata.validate_properties()?;
        metadata.check_java_can_load(self)?;
        Ok(metadata)
    }

    fn alter(&mut self, alteration: Alteration) -> Result<()> {
        match alteration {
            Alteration::SetProperties(properties) => self.set_properties(properties),
            Alteration::UnsetProperties(keys) => {
                self.properties.retain(|key, _| !keys.contains(key) || key == properties::HAD_VALUES);
                Ok(())
            }
            Alteration::ClusterBy(columns) => self.set_clustering(&columns),
            Alteration::ClusterForQueries(learned) => self.set_learned(&learned),
            Alteration::SetCuts { cuts, columns, sampled } => {
                if sampled.is_some_and(|id| self.snapshot_by_id(id).is_some()) {
                    self.set_cuts(&cuts, &columns);
                }
                Ok(())
            }
            Alteration::OrderBy(keys) => self.set_sort_order(&keys),
            Alteration::AddColumn { parent, field, if_not_exists: true, .. }
                if self.schema().find(&[&parent[..], std::slice::from_ref(&field.name)].concat()).is_ok() =>
            {
                Ok(())
            }
            Alteration::AddColumn { parent, field, position, .. } => self.add_column(&parent, field, position),
            Alteration::DropColumn { names, if_exists: true } if self.schema().find(&names).is_err() => Ok(()),
            Alteration::DropColumn { names, .. } => self.drop_column(&names),
            Alteration::RenameColumn(names, name) => {
                self.move_column_properties(&names, Some(&name));
                self.edit_struct(&names, |siblings, index| {
                    siblings[index].name = name;
                    Ok(())
                })
            }
            Alteration::MoveColumn(names, position) => self.edit_struct(&names, |siblings, index| {
                let field = siblings.remove(index);
                insert(siblings, field, Some(position))
            }),
            Alteration::SetType(names, wider) => self.set_type(&names, wider),
            Alteration::SetComment(names, text) => {
                self.edit_column(&names, |field| field.doc = Some(text).filter(|text| !text.is_empty()))
            }
            Alteration::DropNotNull(names) => {
                let field = self.schema().find(&names)?;
                if field.with_descendants().iter().any(|field| self.schema().identifier_field_ids.contains(&field.id)) {
                    return plan_err!("column \"{}\" identifies rows, so it must stay NOT NULL", names.join("."));
                }
                self.edit_column(&names, |field| field.required = false)
            }
            Alteration::SetIdentifierFields(columns) => self.set_schema(self.schema().identified_by(&columns)?),
            Alteration::DropIdentifierFields(columns) => self.set_schema(self.schema().not_identified_by(&columns)?),
            Alteration::AddPartitionField(term, name) => {
                let mut fields = self.spec().fields.clone();
                fields.push(self.partition_field(&term, name, &fields)?);
                self.set_spec(fields);
                Ok(())
            }
            Alteration::DropPartitionField(term) => self.drop_partition_field(&term),
            Alteration::CreateReference(new) => self.create_reference(&new),
            Alteration::DropReference { kind, name, if_exists } => self.drop_reference(kind, &name, if_exists),
            Alteration::FastForward { branch, to } => self.fast_forward(&branch, &to),
            Alteration::RollBack(version) => self.roll_back(&version),
            Alteration::SetCurrent(version) => self.set_current(&version),
            Alteration::Restore { version, spec_of_files } => self.restore(&version, spec_of_files),
        }
    }

    fn add_column(&mut self, parent: &[String], mut field: Field, position: Option<ColumnPosition>) -> Result<()> {
        if field.required && field.initial_default.is_none() {
            return plan_err!(
                "column \"{}\" cannot be added as NOT NULL without a DEFAULT for the existing rows",
                field.name
            );
        }
        assign_ids(std::slice::from_mut(&mut field), &mut self.last_column_id);
        let mut schema = self.schema().clone();
        insert(struct_at(&mut schema, parent)?, field, position)?;
        self.set_schema(schema)
    }

    fn drop_column(&mut self, names: &[String]) -> Result<()> {
        let ids: Vec<_> = self.schema().find(names)?.with_descendants().iter().map(|field| field.id).collect();
        let uses = [
            ("partitioned", self.spec().fields.iter().any(|field| ids.contains(&field.source_id))),
            ("sorted", self.sort_fields().iter().any(|field| ids.contains(&field.source_id))),
            ("clustered", !self.has_learned() && self.clustering()?.iter().any(|path| ids.contains(&path.field.id))),
            ("identified", self.schema().identifier_field_ids.iter().any(|id| ids.contains(id))),
        ];
        if let Some((how, _)) = uses.iter().find(|(_, is_used)| *is_used) {
            return plan_err!("column \"{}\" cannot be dropped: the table's rows are {how} by it", names.join("."));
        }
        self.move_column_properties(names, None);
        self.edit_struct(names, |siblings, index| match siblings.len() {
            1 => plan_err!("column \"{}\" cannot be dropped: it is the only one", names.join(".")),
            _ => {
                siblings.remove(index);
                Ok(())
            }
        })
    }

    fn set_type(&mut self, names: &[String], wider: Type) -> Result<()> {
        let field = self.schema().find(names)?;
        if matches!((&field.field_type, &wider), (Type::Date, Type::Timestamp { .. })) {
            return plan_err!(
                "column \"{}\" cannot change from date to timestamp: Iceberg's Java library would misread its files, and delete the wrong rows; add a new column and fill it with UPDATE",
                names.join(".")
            );
        }
        if !field.field_type.widens_to(&wider) {
            return plan_err!(
                "column \"{}\" cannot change from {} to {wider}: Iceberg only widens int to long, float to double and a decimal's precision",
                names.join("."),
                field.field_type
            );
        }
        self.edit_column(names, |field| field.field_type = wider)
    }

    fn drop_partition_field(&mut self, term: &Term) -> Result<()> {
        let source_id = self.schema().find(&term.column).ok().map(|field| field.id);
        let mut fields = self.spec().fields.clone();
        let by_term =
            fields.iter().position(|field| Some(field.source_id) == source_id && field.transform == term.transform);
        let by_name = || {
            fields.iter().position(|field| term.transform == Transform::Identity && field.name == term.column.join("."))
        };
        match by_term.or_else(by_name) {
            None => {
                return plan_err!(
                    "the table is not partitioned by {} of \"{}\"",
                    term.transform,
                    term.column.join(".")
                );
            }
            // Format v1 knows partition fields by their places.
            Some(index) if self.format_version == 1 => {
                let field = &mut fields[index];
                (field.name, field.transform) = (format!("{}_{}", field.name, field.field_id), Transform::Void);
            }
            Some(index) => drop(fields.remove(index)),
        }
        self.set_spec(fields);
        Ok(())
    }

    fn move_column_properties(&mut self, names: &[String], new_name: Option<&String>) {
        let new_path = new_name.map(|name| [&names[..names.len() - 1], std::slice::from_ref(name)].concat().join("."));
        for prefix in COLUMN_PREFIXES {
            let old = format!("{prefix}{}", names.join("."));
            let is_own = |key: &String| {
                key.strip_prefix(&old).is_some_and(|fields| fields.is_empty() || fields.starts_with('.'))
            };
            let own: Vec<_> = self.properties.extract_if(.., |key, _| is_own(key)).collect();
            let moved = |(key, value): (String, _)| {
                Some((format!("{prefix}{}{}", new_path.as_ref()?, &key[old.len()..]), value))
            };
            self.properties.extend(own.into_iter().filter_map(moved));
        }
    }

    fn edit_column(&mut self, names: &[String], edit: impl FnOnce(&mut Field)) -> Result<()> {
        let mut schema = self.schema().clone();
        edit(field_at(&mut schema, names)?);
        self.set_schema(schema)
    }

    /// Edits the struct that holds a column, given the column's index in it.
    fn edit_struct(&mut self, names: &[String], edit: impl FnOnce(&mut Vec<Field>, usize) -> Result<()>) -> Result<()> {
        let mut schema = self.schema().clone();
        let id = schema.find(names)?.id;
        let siblings = struct_at(&mut schema, &names[..names.len() - 1])?;
        let index = siblings.iter().take_while(|field| field.id != id).count();
        edit(siblings, index)?;
        self.set_schema(schema)
    }
}

fn field_at<'a>(schema: &'a mut Schema, names: &[String]) -> Result<&'a mut Field> {
    schema.find(names)?;
    let index_in = |fields: &[Field], name: &String| fields.iter().take_while(|field| field.name != *name).count();
    let first = index_in(&schema.fields, &names[0]);
    names[1..].iter().try_fold(&mut schema.fields[first], |parent, name| {
        match index_in(parent.field_type.children(), name) {
            0 if matches!(parent.field_type, Type::Map(_)) => plan_err!("the key of a map cannot be changed"),
            index => Ok(&mut parent.field_type.children_mut()[index]),
        }
    })
}

fn struct_at<'a>(schema: &'a mut Schema, names: &[String]) -> Result<&'a mut Vec<Field>> {
    if names.is_empty() {
        return Ok(&mut schema.fields);
    }
    match &mut field_at(schema, names)?.field_type {
        Type::Struct(fields) => Ok(fields),
        other => plan_err!("column \"{}\" is a {other}, not a struct", names.join(".")),
    }
}

fn insert(siblings: &mut Vec<Field>, field: Field, position: Option<ColumnPosition>) -> Result<()> {
    let index = match position {
        None => siblings.len(),
        Some(ColumnPosition::First) => 0,
        Some(ColumnPosition::After(name)) => match siblings.iter().position(|sibling| sibling.name == name) {
            Some(index) => index + 1,
            None => return plan_err!("there is no column \"{name}\" to put \"{}\" after", field.name),
        },
    };
    siblings.insert(index, field);
    Ok(())
}
