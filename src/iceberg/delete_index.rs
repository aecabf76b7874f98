//! Which delete files apply to which data file.

use std::collections::HashMap;

use datafusion::common::Result;

use super::data_file::{Content, DataFile, ManifestEntry, Partition};
use super::metadata::TableMetadata;
use super::pruner::Pruner;
use super::reserved;
use super::schema::FieldId;
use super::value_range::ValueRange;
use crate::runtime::ErrorKind;

pub(super) struct DeleteIndex<'a> {
    pruner: Pruner<'a>,
    by_target: HashMap<&'a str, Vec<Indexed<'a>>>,
    by_partition: HashMap<(i32, &'a Partition), Vec<Indexed<'a>>>,
    global: Vec<Indexed<'a>>,
}

/// A delete file, with the range of each column that it compares.
type Indexed<'a> = (&'a ManifestEntry, Vec<(FieldId, ValueRange)>);

impl<'a> DeleteIndex<'a> {
    pub(super) fn new(
        metadata: &'a TableMetadata,
        deletes: impl IntoIterator<Item = &'a ManifestEntry>,
    ) -> Result<Self> {
        let (by_target, by_partition, global) = Default::default();
        let mut index = Self { pruner: Pruner::new(metadata), by_target, by_partition, global };
        for delete in deletes {
            let (file, is_by_key) = (&delete.file, delete.file.content == Content::EqualityDeletes);
            // Writers differ on where -0.0 and NaN lie in bounds.
            let has_order = |id: &&FieldId| is_by_key && metadata.type_of(**id).is_some_and(|of| !of.is_floating());
            let keys = file.equality_ids.iter().flatten().filter(has_order);
            let delete = (delete, keys.map(|id| (*id, index.pruner.range_in_file(*id, file))).collect());
            if let Some(target) = file.only_target() {
                index.by_target.entry(target).or_default().push(delete);
            } else if is_by_key && metadata.spec_by_id(file.spec_id)?.is_unpartitioned() {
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
        let mut ranges = HashMap::new();
        let mut may_match = |(id, deleted): &(FieldId, ValueRange)| {
            deleted.may_share_value(ranges.entry(*id).or_insert_with(|| self.pruner.range_in_file(*id, &data.file)))
        };
        let applies = |(delete, keys): &&Indexed| match delete.file.content {
            Content::EqualityDeletes => {
                data.sequence_number < delete.sequence_number && keys.iter().all(&mut may_match)
            }
            _ => data.sequence_number <= delete.sequence_number && may_name(&delete.file, &data.file.path),
        };
        let candidates = targeted.into_iter().chain(in_partition).flatten().chain(&self.global);
        let mut deletes: Vec<_> = candidates.filter(applies).map(|(delete, _)| ManifestEntry::clone(delete)).collect();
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
