//! How a table's new rows are arranged and stored.

use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::{Result, ScalarValue, plan_datafusion_err, plan_err};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use itertools::Itertools;
use uuid::Uuid;

use super::exec::{Input, Write};
use crate::iceberg::{
    DataFile, Datum, Direction, FieldPath, FileFormat, NullOrder, Partition, TableVersion, Transform,
};
use crate::layout::{FileCount, Key, LayoutSpec, Order, RangeRepartitionExec};
use crate::ops::one_shot::OneShot;
use crate::runtime::writer_count;

const ARRANGED_PREFIX: &str = "layout-";

/// How a table's new rows are arranged and stored.
#[derive(Clone, Debug)]
pub(crate) struct WriteTarget {
    pub(crate) table: Arc<TableVersion>,
    pub(crate) format: Arc<FileFormat>,
    pub(crate) layout: LayoutSpec,
    pub(crate) sort_order_id: Option<i32>,
}

impl WriteTarget {
    /// Rows have the table's columns, then those of row lineage if `with_lineage`.
    pub(crate) fn new(table: &Arc<TableVersion>, with_lineage: bool, clustering: Vec<FieldPath>) -> Result<Self> {
        let metadata = &table.metadata;
        let key = |id, transform: &Transform| {
            let missing = || {
                plan_datafusion_err!(
                    "the table is partitioned or sorted by field {id}, which is not one of its columns"
                )
            };
            metadata.schema().path_of(id).map(|path| Key::Field(path.into(), transform.clone())).ok_or_else(missing)
        };
        let in_use = metadata.spec().fields.iter().filter(|field| field.transform != Transform::Void);
        let partitioning = in_use.map(|field| key(field.source_id, &field.transform)).try_collect()?;
        let format = Arc::new(FileFormat::for_data(metadata, with_lineage, &clustering)?);
        let sort_order_id = clustering.is_empty().then_some(metadata.default_sort_order_id);
        let order = if clustering.is_empty() {
            let sorted = metadata.sort_fields().iter().map(|field| {
                let options =
                    SortOptions::new(field.direction == Direction::Desc, field.null_order == NullOrder::NullsFirst);
                key(field.source_id, &field.transform).map(|key| (key, options))
            });
            Order::Sorted(sorted.try_collect()?)
        } else {
            let columns = clustering.into_iter().map(|path| Key::Field(path.into(), Transform::Identity)).collect();
            Order::clustered(metadata.curve()?, columns, metadata.curve_ranges()?)
        };
        let files = FileCount::OfSize { target: metadata.target_file_size()?, format: Arc::clone(&format) };
        Ok(Self { table: Arc::clone(table), format, layout: LayoutSpec { partitioning, order, files }, sort_order_id })
    }

    /// A plan that writes the rows of `input`, and gives the files' descriptions.
    pub(crate) fn plan(&self, input: Arc<dyn ExecutionPlan>, context: &TaskContext) -> Result<Arc<dyn ExecutionPlan>> {
        if input.properties().boundedness.is_unbounded() {
            return plan_err!("a write commits when its input ends, so it cannot take an unbounded one");
        }
        if !self.layout.partitioning.is_empty() || !self.layout.order.keys().is_empty() {
            return self.plan_arranged(input, self.table.metadata.shuffles_writes()?.then(|| writer_count(context)));
        }
        let properties = input.properties();
        let order = properties.output_ordering().filter(|_| properties.partitioning.partition_count() == 1).cloned();
        Ok(Write { target: self.clone(), input: Input::AsItComes(order) }.over(vec![input]))
    }

    /// Without a number of writers, each input partition is arranged by itself.
    pub(crate) fn plan_arranged(
        &self,
        input: Arc<dyn ExecutionPlan>,
        writers: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let file = Field::new("file", DataType::UInt32, false);
        let arranged = RangeRepartitionExec::into_files(input, self.layout.clone(), file.into(), writers)?;
        Ok(Write { target: self.clone(), input: Input::Arranged { is_shuffled: writers.is_some() } }
            .over(vec![Arc::new(arranged)]))
    }

    /// How the names of files start if they were arranged as this target would arrange them.
    /// A run id and a dash follow, which the files of one arrangement share.
    pub(crate) fn name_prefix(&self) -> String {
        let id = |key: &Key| match key {
            Key::Field(path, transform) => format!("{transform}({})", path.field.id),
            Key::Expr(expr) => expr.to_string(),
        };
        let order = match &self.layout.order {
            Order::Sorted(keys) => keys.iter().map(|(key, options)| format!("{} {options}", id(key))).join(","),
            Order::Curve { curve, columns, .. } => format!("{curve}({})", columns.iter().map(id).join(",")),
        };
        let target = self.table.metadata.target_file_size().unwrap_or(0);
        format!("{ARRANGED_PREFIX}{:08x}-", crc32fast::hash(format!("{order};{target}").as_bytes()))
    }

    pub(crate) fn new_run(&self) -> String {
        format!("{}{:08x}-", self.name_prefix(), Uuid::new_v4().as_fields().0)
    }

    pub(super) fn template(&self) -> DataFile {
        DataFile {
            spec_id: self.table.metadata.default_spec_id,
            sort_order_id: self.sort_order_id,
            ..DataFile::default()
        }
    }

    /// A value for each field of the spec, given those of the fields that are not void.
    pub(super) fn partition_at(&self, values: &[ArrayRef], row: usize) -> Result<Partition> {
        let mut values = values.iter();
        let fields = self.table.metadata.spec().fields.iter();
        let column_of = fields.map(|field| (field.transform != Transform::Void).then(|| values.next()).flatten());
        column_of
            .map(|column| {
                column.map_or(Ok(None), |column| Ok(Datum::from_scalar(&ScalarValue::try_from_array(column, row)?)))
            })
            .collect()
    }
}

/// The part of an arranged file's name that the other files of its run share.
pub(crate) fn run_of(file: &DataFile) -> Option<&str> {
    let name = file.path.rsplit('/').next().filter(|name| name.starts_with(ARRANGED_PREFIX))?;
    name.match_indices('-').nth(2).map(|(end, _)| &name[..=end])
}
