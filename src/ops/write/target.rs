//! How a table's new rows are arranged and stored.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::compute::SortOptions;
use datafusion::common::{Result, ScalarValue, plan_datafusion_err};
use itertools::Itertools;
use uuid::Uuid;

use crate::iceberg::{
    DataFile, Datum, Direction, FieldPath, FileFormat, Learned, NullOrder, Partition, TableVersion, Transform,
    column_at,
};
use crate::layout::{FileCount, Key, LayoutSpec, Order};

const ARRANGED_PREFIX: &str = "layout-";
const DIVIDED_PREFIX: &str = "divided-";

/// How a table's new rows are arranged and stored.
#[derive(Clone)]
pub(crate) struct WriteTarget {
    pub(crate) table: Arc<TableVersion>,
    pub(crate) format: Arc<FileFormat>,
    pub(crate) layout: LayoutSpec,
    /// The keys of `layout`, as the table knows them.
    pub(crate) partitioning: Vec<TableKey>,
    pub(crate) order: Vec<TableKey>,
    pub(crate) sort_order_id: Option<i32>,
    pub(crate) learned: Option<Arc<Learned>>,
    pub(crate) is_dividing: bool,
}

/// A transform of a column.
#[derive(Clone)]
pub(crate) struct TableKey {
    pub(crate) path: FieldPath,
    transform: Transform,
}

impl TableKey {
    pub(crate) fn of(path: FieldPath) -> Self {
        Self { path, transform: Transform::Identity }
    }

    pub(crate) fn evaluate(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        self.transform.apply(&column_at(batch, &self.path.indexes)?)
    }

    pub(crate) fn for_layout(&self) -> Key {
        let (own, column) = (self.clone(), self.path.name());
        let name = if self.transform == Transform::Identity { column } else { format!("{}({column})", self.transform) };
        Key { name, values: Arc::new(move |batch| own.evaluate(batch)) }
    }
}

impl WriteTarget {
    /// Rows have the table's columns, then those of row lineage if `with_lineage`.
    pub(crate) fn new(table: &Arc<TableVersion>, with_lineage: bool) -> Result<Self> {
        let (metadata, learned) = (&table.metadata, table.metadata.learned().map(Arc::new));
        let clustering = learned.as_ref().map_or_else(|| metadata.clustering(), |own| Ok(own.columns.clone()))?;
        let key = |id, transform: &Transform| {
            let missing = || {
                plan_datafusion_err!(
                    "the table is partitioned or sorted by field {id}, which is not one of its columns"
                )
            };
            metadata
                .schema()
                .path_of(id)
                .map(|path| TableKey { path, transform: transform.clone() })
                .ok_or_else(missing)
        };
        let in_use = metadata.spec().fields.iter().filter(|field| field.transform != Transform::Void);
        let partitioning: Vec<_> = in_use.map(|field| key(field.source_id, &field.transform)).try_collect()?;
        let format = Arc::new(FileFormat::for_data(metadata, with_lineage, &clustering)?);
        let sort_order_id = clustering.is_empty().then_some(metadata.default_sort_order_id);
        let order: Vec<_> = match clustering.is_empty() {
            true => metadata.sort_fields().iter().map(|field| key(field.source_id, &field.transform)).try_collect()?,
            false => clustering.into_iter().map(TableKey::of).collect(),
        };
        let (keys, own_format) = (order.iter().map(TableKey::for_layout), Arc::clone(&format));
        let options = metadata.sort_fields().iter().map(|field| {
            SortOptions::new(field.direction == Direction::Desc, field.null_order == NullOrder::NullsFirst)
        });
        let layout = LayoutSpec {
            partitioning: partitioning.iter().map(TableKey::for_layout).collect(),
            order: match (sort_order_id, &learned) {
                (Some(_), _) => Order::Sorted(keys.zip(options).collect()),
                (_, Some(learned)) => Order::ForQueries {
                    columns: keys.collect(),
                    workload: learned.workload.clone().into(),
                    cuts: metadata.cuts(&learned.columns).map(Arc::new),
                },
                _ => Order::clustered(metadata.curve()?, keys.collect(), metadata.curve_ranges()?),
            },
            files: FileCount::OfSize {
                target: metadata.target_file_size()?,
                encoded_size: Arc::new(move |rows| own_format.encoded_size(rows)),
            },
        };
        Ok(Self {
            table: Arc::clone(table),
            format,
            layout,
            partitioning,
            order,
            sort_order_id,
            learned,
            is_dividing: false,
        })
    }

    /// The columns at whose values the rows can be cut into regions without harm to their order.
    pub(crate) fn cut_columns(&self) -> Vec<FieldPath> {
        let count = if matches!(self.layout.order, Order::Sorted(_)) { 1 } else { self.order.len() };
        let keys = self.order.iter().take(count).filter(|key| key.transform == Transform::Identity);
        keys.map(|key| key.path.clone()).collect()
    }

    /// A target that only keeps the regions of the table's cuts apart, and does not order their rows.
    pub(crate) fn dividing(mut self) -> Self {
        let columns = self.cut_columns();
        if let Some(cuts) = self.table.metadata.cuts(&columns) {
            let regions = move |batch: &RecordBatch| {
                let values: Vec<_> = columns.iter().map(|path| column_at(batch, &path.indexes)).try_collect()?;
                Ok(Arc::new(cuts.regions(&values)?) as ArrayRef)
            };
            self.layout.partitioning.push(Key { name: "region".into(), values: Arc::new(regions) });
        }
        self.layout.order = Order::Sorted(vec![]);
        Self { sort_order_id: None, is_dividing: true, ..self }
    }

    /// How the names of files start if they were arranged as this target would arrange them.
    /// A run id and a dash follow, which the files of one arrangement share.
    pub(crate) fn name_prefix(&self) -> String {
        let mut ids = self.order.iter().map(|key| format!("{}({})", key.transform, key.path.field.id));
        let order = match &self.layout.order {
            Order::Sorted(keys) => ids.zip(keys).map(|(id, (_, options))| format!("{id} {options}")).join(","),
            Order::Curve { curve, .. } => format!("{curve}({})", ids.join(",")),
            Order::ForQueries { .. } => format!("auto({:?})", self.learned.as_ref().map(|learned| learned.id)),
        };
        let target = self.table.metadata.target_file_size().unwrap_or(0);
        format!("{ARRANGED_PREFIX}{:08x}-", crc32fast::hash(format!("{order};{target}").as_bytes()))
    }

    pub(crate) fn new_run(&self) -> String {
        let prefix = if self.is_dividing { DIVIDED_PREFIX.into() } else { self.name_prefix() };
        format!("{prefix}{:08x}-", Uuid::new_v4().as_fields().0)
    }

    pub(crate) fn template(&self) -> DataFile {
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

/// Whether an OPTIMIZE has put the file's rows in a region, and has yet to arrange them.
pub(crate) fn is_divided(file: &DataFile) -> bool {
    file.path.rsplit('/').next().is_some_and(|name| name.starts_with(DIVIDED_PREFIX))
}
