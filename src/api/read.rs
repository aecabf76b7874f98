//! Reading a table's rows and its metadata.

use std::collections::BTreeMap;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::prelude::DataFrame;
use itertools::Itertools;

use super::macros::{awaitable, setup};
use super::table::Table;
use crate::iceberg::{AsOf, Snapshot, TAG};

/// Builds a read of a table. See [`Table::scan`].
#[derive(Debug)]
#[must_use = "it does nothing until it is awaited"]
pub struct ScanBuilder {
    table: Table,
    version: Option<AsOf>,
}

/// One committed state of a table's rows.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct SnapshotInfo {
    /// What [`AsOf::Snapshot`] takes.
    pub id: i64,
    /// The snapshot that it was made from, which may have expired.
    pub parent_id: Option<i64>,
    /// When it was made, in milliseconds since 1970.
    pub timestamp_ms: i64,
    /// `append`, `overwrite`, `delete` or `replace`, if its writer said so.
    pub operation: Option<String>,
    /// Its writer's counts, such as `added-records`.
    pub summary: BTreeMap<String, String>,
}

/// A branch or a tag: a name for a snapshot.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct ReferenceInfo {
    /// What [`AsOf::Reference`] takes. The table's own branch is `main`.
    pub name: String,
    /// Whether it is a tag, which stays where it is. A branch moves on with each commit to it.
    pub is_tag: bool,
    /// The snapshot that it names.
    pub snapshot_id: i64,
}

impl Table {
    /// The rows, as a `DataFrame` that reads the table anew each time that it is executed.
    ///
    /// ```
    #[doc = setup!()]
    /// let first = orders.current_snapshot().await?.expect("the table has rows");
    /// orders.delete().await?;
    /// assert_eq!(orders.scan().await?.count().await?, 0);
    /// assert_eq!(orders.scan().as_of(AsOf::Snapshot(first.id)).await?.count().await?, 10);
    /// # Ok(()) }
    /// ```
    pub fn scan(&self) -> ScanBuilder {
        ScanBuilder { table: self.clone(), version: None }
    }

    /// The columns, in the types that a scan gives.
    pub async fn schema(&self) -> Result<SchemaRef> {
        Ok(self.version().await?.metadata.schema().to_arrow())
    }

    /// The columns that tell rows apart, if [the table names any](crate::AlterBuilder::identify_by), each as a path of names.
    pub async fn identifier_fields(&self) -> Result<Vec<Vec<String>>> {
        let version = self.version().await?;
        let schema = version.metadata.schema();
        Ok(schema.identifier_field_ids.iter().filter_map(|id| Some(schema.path_of(*id)?.names)).collect())
    }

    /// The table properties.
    pub async fn properties(&self) -> Result<BTreeMap<String, String>> {
        Ok(self.version().await?.metadata.properties.clone())
    }

    /// The folder or URL that holds the table's files.
    pub async fn location(&self) -> Result<String> {
        Ok(self.version().await?.metadata.location.clone())
    }

    /// Iceberg's format version: 1, 2 or 3.
    pub async fn format_version(&self) -> Result<u8> {
        Ok(self.version().await?.metadata.format_version)
    }

    /// The snapshots that have not expired, oldest first.
    ///
    /// ```
    #[doc = setup!()]
    /// orders.delete().filter(col("id").lt(lit(4))).await?;
    /// let snapshots = orders.snapshots().await?;
    /// assert_eq!(snapshots[1].parent_id, Some(snapshots[0].id));
    /// assert_eq!(orders.references().await?[0].snapshot_id, snapshots[1].id);
    /// # Ok(()) }
    /// ```
    pub async fn snapshots(&self) -> Result<Vec<SnapshotInfo>> {
        let version = self.version().await?;
        let snapshots = version.metadata.snapshots.iter().sorted_by_key(|own| (own.sequence_number, own.timestamp_ms));
        Ok(snapshots.map(|own| SnapshotInfo::of(own)).collect())
    }

    /// The snapshot that a scan reads. `None` for a table that has never had rows.
    pub async fn current_snapshot(&self) -> Result<Option<SnapshotInfo>> {
        Ok(self.version().await?.metadata.snapshot().map(SnapshotInfo::of))
    }

    /// The branches and tags, in order of their names.
    pub async fn references(&self) -> Result<Vec<ReferenceInfo>> {
        let version = self.version().await?;
        let all = version.metadata.refs.iter();
        Ok(all
            .map(|(name, named)| ReferenceInfo {
                name: name.clone(),
                is_tag: named.kind == TAG,
                snapshot_id: named.snapshot_id,
            })
            .collect())
    }
}

impl SnapshotInfo {
    fn of(snapshot: &Snapshot) -> Self {
        Self {
            id: snapshot.snapshot_id,
            parent_id: snapshot.parent_snapshot_id,
            timestamp_ms: snapshot.timestamp_ms,
            operation: snapshot.operation().map(String::from),
            summary: snapshot.summary.clone(),
        }
    }
}

impl ScanBuilder {
    /// Reads a past version, with the columns that it had.
    pub fn as_of(self, version: AsOf) -> Self {
        Self { version: Some(version), ..self }
    }

    async fn run(self) -> Result<DataFrame> {
        let mut provider = self.table.provider().await?;
        if let Some(version) = &self.version {
            provider = provider.as_of(&*provider.branch_of(&provider.planned)?, version)?;
        }
        Ok(DataFrame::new(self.table.context.state(), self.table.scoped(self.table.scan_of(&provider)?.build()?)?))
    }
}

awaitable!(ScanBuilder => DataFrame);
