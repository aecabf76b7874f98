//! Tables, values and rows as bytes for another process.

use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::arrow::ipc::CompressionType;
use datafusion::arrow::ipc::reader::StreamReader;
use datafusion::arrow::ipc::writer::{IpcWriteOptions, StreamWriter};
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::TaskContext;
use itertools::Itertools;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::iceberg::{Snapshot, TableMetadata, TableVersion};
use crate::ops::WriteTarget;
use crate::runtime::{ErrorKind, compact};
use crate::storage::Storage;

/// The table properties that reading and writing files depend on. Others may hold secrets.
const SHIPPED_PROPERTIES: [&str; 7] = [
    "schema.name-mapping.",
    "serac.",
    "write.data.path",
    "write.distribution-mode",
    "write.metadata.metrics.",
    "write.parquet.",
    "write.target-file-size-bytes",
];

/// As much of a table as it takes to read its current snapshot and to write files for it.
pub(super) fn shipped_metadata(metadata: &TableMetadata) -> Box<TableMetadata> {
    let current = metadata.snapshot().map(|snapshot| Snapshot {
        snapshot_id: snapshot.snapshot_id,
        manifest_list: snapshot.manifest_list.clone(),
        ..Snapshot::default()
    });
    let is_shipped = |key: &String| SHIPPED_PROPERTIES.iter().any(|prefix| key.starts_with(prefix));
    Box::new(TableMetadata {
        format_version: metadata.format_version,
        location: metadata.location.clone(),
        current_schema_id: metadata.current_schema_id,
        schemas: metadata.schemas.clone(),
        default_spec_id: metadata.default_spec_id,
        partition_specs: metadata.partition_specs.clone(),
        default_sort_order_id: metadata.default_sort_order_id,
        sort_orders: metadata.sort_orders.clone(),
        properties: metadata.properties.clone().into_iter().filter(|(key, _)| is_shipped(key)).collect(),
        current_snapshot_id: metadata.current_snapshot_id,
        snapshots: current.into_iter().map(Into::into).collect(),
        ..TableMetadata::default()
    })
}

/// Its files are reached with the executor's own credentials.
pub(super) fn arrived_table(metadata: TableMetadata, context: &TaskContext) -> Arc<TableVersion> {
    Arc::new(TableVersion::new(metadata, None, Storage::of(&context.runtime_env())))
}

#[derive(Serialize, Deserialize)]
pub(super) struct ShippedTarget {
    table: Box<TableMetadata>,
    with_lineage: bool,
    is_dividing: bool,
}

impl ShippedTarget {
    pub(super) fn of(target: &WriteTarget) -> Self {
        Self {
            table: shipped_metadata(&target.table.metadata),
            with_lineage: target.format.schema.fields.len() > target.table.metadata.schema().fields.len(),
            is_dividing: target.is_dividing,
        }
    }

    pub(super) fn arrived(self, context: &TaskContext) -> Result<WriteTarget> {
        let target = WriteTarget::new(&arrived_table(*self.table, context), self.with_lineage)?;
        Ok(if self.is_dividing { target.dividing() } else { target })
    }
}

pub(super) fn pack(value: &impl Serialize) -> Result<Vec<u8>> {
    let json = serde_json::to_vec(value).map_err(|error| internal_datafusion_err!("{error}"))?;
    Ok(zstd::bulk::compress(&json, 1)?)
}

pub(super) fn unpack<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(&zstd::decode_all(bytes)?)
        .map_err(|error| ErrorKind::Other.error(format!("a message from the cluster does not parse: {error}")))
}

pub(super) fn pack_rows(schema: &Schema, batches: &[RecordBatch]) -> Result<Vec<u8>> {
    let options = IpcWriteOptions::default().try_with_compression(Some(CompressionType::LZ4_FRAME))?;
    let mut writer = StreamWriter::try_new_with_options(Vec::new(), schema, options)?;
    for batch in batches {
        writer.write(&compact(batch)?)?;
    }
    Ok(writer.into_inner()?)
}

pub(super) fn unpack_rows(bytes: &[u8], schema: &SchemaRef) -> Result<Vec<RecordBatch>> {
    StreamReader::try_new(bytes, None)?.map(|batch| with_schema(batch?, schema)).try_collect()
}

/// Field metadata and nullability can change on the way, and Arrow Flight unpacks dictionaries.
pub(super) fn with_schema(batch: RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let (options, strict) = (
        RecordBatchOptions::new().with_row_count(Some(batch.num_rows())),
        CastOptions { safe: false, ..CastOptions::default() },
    );
    let columns = batch
        .columns()
        .iter()
        .zip(schema.fields())
        .map(|(column, field)| cast_with_options(column, field.data_type(), &strict));
    Ok(RecordBatch::try_new_with_options(Arc::clone(schema), columns.try_collect()?, &options)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shipped_table_has_no_secret() -> Result<()> {
        let json = r#"{"format-version": 2, "location": "s3://b/t", "last-updated-ms": 0, "last-column-id": 1,
            "schema": {"type": "struct", "fields": [{"id": 1, "name": "token", "required": false, "type": "int"}]},
            "partition-spec": [], "current-snapshot-id": 7, "vendor": {"password": "hidden"},
            "properties": {"s3.secret-access-key": "hidden", "write.parquet.stats-enabled.column.token": "false"},
            "snapshots": [{"snapshot-id": 7, "timestamp-ms": 0, "manifest-list": "s3://b/t/list", "summary": {"url": "hidden"}}]}"#;
        let shipped = serde_json::json!(shipped_metadata(&TableMetadata::parse(json.as_bytes())?)).to_string();
        assert!(!shipped.contains("hidden"), "{shipped}");
        assert!(shipped.contains("column.token") && shipped.contains("s3://b/t/list"), "{shipped}");
        Ok(())
    }
}
