//! Deletion vectors, and the Puffin files that hold them.

use datafusion::common::{Result, exec_datafusion_err, exec_err};
use roaring::RoaringTreemap;
use serde_json::{Value, json};

use super::data_file::{Content, DataFile};
use super::reserved;

const PUFFIN_MAGIC: &[u8] = b"PFA1";
const VECTOR_MAGIC: &[u8] = &[0xd1, 0xd3, 0x39, 0x64];

pub(crate) fn decode_deletion_vector(blob: &[u8]) -> Result<RoaringTreemap> {
    let corrupt = || exec_datafusion_err!("a deletion vector is corrupt");
    let (length, rest) = blob.split_first_chunk().ok_or_else(corrupt)?;
    let (body, checksum) = rest.split_last_chunk().ok_or_else(corrupt)?;
    if u32::from_be_bytes(*length) as usize != body.len() || u32::from_be_bytes(*checksum) != crc32fast::hash(body) {
        return exec_err!("a deletion vector fails its checksum");
    }
    RoaringTreemap::deserialize_from(body.strip_prefix(VECTOR_MAGIC).ok_or_else(corrupt)?).map_err(|_| corrupt())
}

/// Builds one Puffin file of deletion vectors in memory.
pub(crate) struct PuffinWriter {
    bytes: Vec<u8>,
    blobs: Vec<Value>,
    files: Vec<DataFile>,
}

impl PuffinWriter {
    pub(crate) fn new() -> Self {
        Self { bytes: PUFFIN_MAGIC.into(), blobs: vec![], files: vec![] }
    }

    pub(crate) fn size(&self) -> usize {
        self.bytes.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    pub(crate) fn add(&mut self, target: &DataFile, mut positions: RoaringTreemap) -> Result<()> {
        positions.optimize();
        let mut body = VECTOR_MAGIC.to_vec();
        positions.serialize_into(&mut body)?;
        let offset = self.bytes.len();
        self.bytes.extend((body.len() as u32).to_be_bytes());
        self.bytes.extend(&body);
        self.bytes.extend(crc32fast::hash(&body).to_be_bytes());
        let length = self.bytes.len() - offset;
        self.blobs.push(json!({
            "type": "deletion-vector-v1", "fields": [reserved::POSITION],
            "snapshot-id": -1, "sequence-number": -1, "offset": offset, "length": length,
            "properties": {"referenced-data-file": target.path, "cardinality": positions.len().to_string()},
        }));
        self.files.push(DataFile {
            content: Content::PositionDeletes,
            format: DataFile::PUFFIN.into(),
            spec_id: target.spec_id,
            partition: target.partition.clone(),
            record_count: positions.len(),
            referenced_data_file: Some(target.path.clone()),
            content_offset: Some(offset as u64),
            content_size: Some(length as u64),
            ..DataFile::default()
        });
        Ok(())
    }

    /// The bytes to store at `path`, and a description of each vector.
    pub(crate) fn finish(mut self, path: &str) -> (Vec<u8>, Vec<DataFile>) {
        let footer =
            json!({"blobs": self.blobs, "properties": {"created-by": super::metadata::CREATED_BY}}).to_string();
        let (length, flags) = ((footer.len() as u32).to_le_bytes(), [0; 4]);
        self.bytes.extend([PUFFIN_MAGIC, footer.as_bytes(), &length, &flags, PUFFIN_MAGIC].concat());
        for file in &mut self.files {
            (file.path, file.size) = (path.into(), self.bytes.len() as u64);
        }
        (self.bytes, self.files)
    }
}
