//! How a file stores its columns.

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::parquet::file::properties::WriterProperties;
use datafusion::parquet::schema::types::SchemaDescPtr;

/// How the files of one write store their columns, which are known by their field ids.
#[derive(Clone, Debug)]
pub(crate) struct ParquetFormat {
    pub(crate) arrow: SchemaRef,
    pub(crate) parquet: SchemaDescPtr,
    pub(crate) properties: WriterProperties,
}
