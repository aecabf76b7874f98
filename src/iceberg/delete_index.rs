//! Which delete files apply to which data file.

use std::collections::HashMap;

use datafusion::common::Result;

use super::data_file::{Content, DataFile, ManifestEntry, Partition};
use super::metadata::TableMetadata;
use super::reserved;
use crate::runtime::ErrorKind;

#[derive(Default)]
pub(super) struct DeleteIndex<'a> {
    by_target: HashMap<&'a str, Vec<&'a ManifestEntry>>,
    by_partition: HashMap<(i32, &'a Partition), Vec<&'a ManifestEntry>>,
    global: Vec<&'a ManifestEntry>,
}

impl<'a> DeleteIndex<'a> {
    pub(super) fn new(metadata: &TableMetadata, deletes: impl IntoIterator<Item = &'a ManifestEntry>) -> Result<Self> {
        let mut index = Self::default();
        for delete in deletes {
            let file = &delete.file;
            if let Some(target) = file.only_target() {
                index.by_target.entry(target).or_default().push(delete);
            } else if file.content == Content::EqualityDeletes && metadata.spec_by_id(file.spec_id)?.is_unpartitioned()
            {
                index.global.push(delete);
            } else {
                index.by_partition.entry((file.spec_id, &file.partition)).or_default().push(delete);
            }
        }
        Ok(index)
    }

    pub(super) fn deletes_of(&self, data: &ManifestEntry) -> Result<Vec<ManifestEntry>> {
        let targeted = self.by_target.get(data.file.path.as_str());
        let in_partition = self.by_partition.get(&(data.file.spec_id, &data.file.partition));
        let applies = |delete: &&ManifestEntry| match delete.file.content {
            Content::EqualityDeletes => data.sequence_number < delete.sequence_number,
            _ => data.sequence_number <= delete.sequence_number && may_name(&delete.file, &data.file.path),
        };
        let candidates = targeted.into_iter().chain(in_partition).flatten().chain(&self.global);
        let mut deletes: Vec<_> = candidates.copied().filter(applies).cloned().collect();
        match deletes.iter().filter(|delete| delete.file.is_deletion_vector()).count() {
            0 => {}
            1 => deletes
                .retain(|delete| delete.file.is_deletion_vector() || delete.file.content == Content::EqualityDeletes),
            _ => {
                return ErrorKind::Corrupt
                    .fail(format!("the table is corrupt: {} has more than one deletion vector", data.file.path));
            }
        }
        Ok(deletes)
    }
}

fn may_name(delete: &DataFile, path: &str) -> bool {
    let Some(paths) = delete.metrics.get(&reserved::DELETE_FILE_PATH) else { return true };
    paths.lower.as_deref().is_none_or(|lower| lower <= path.as_bytes())
        && paths.upper.as_deref().is_none_or(|upper| path.as_bytes() <= upper)
}
