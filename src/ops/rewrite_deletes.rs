//! Giving each data file one position delete file or deletion vector, in place of several or shared ones.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::TaskContext;
use itertools::Itertools;

use super::delete_files::DeleteWriter;
use super::operation::Target;
use crate::iceberg::{Content, DataFile, LiveFile, NewSnapshot, Predicate, Pruner, Removal, TableVersion};
use crate::scan::TableReader;
use crate::storage::NewFiles;
use crate::transaction::{Committer, FileChange};

/// What a rewrite of position deletes has done.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct RewriteDeletesReport {
    /// The delete files and deletion vectors that were removed.
    pub files_removed: u64,
    /// Those that have taken their place.
    pub files_added: u64,
    /// The size of the removed ones.
    pub bytes_removed: u64,
    /// The size of the new ones.
    pub bytes_added: u64,
}

/// A data file is left alone if it has fewer than `least_files` deletes, all its own and of the table's format.
pub(crate) async fn rewrite_position_deletes(
    target: &Target,
    least_files: usize,
    context: &Arc<TaskContext>,
) -> Result<RewriteDeletesReport> {
    let (mut committer, mut table) = (target.committer(context), Arc::clone(&target.table));
    loop {
        match rewrite(&table, &target.files, least_files, &mut committer, context).await {
            Err(error) if committer.may_rerun(&table, &error).await => table = committer.latest(&table).await?,
            outcome => return outcome,
        }
    }
}

async fn rewrite(
    table: &Arc<TableVersion>,
    wanted: &Predicate,
    least_files: usize,
    committer: &mut Committer,
    context: &Arc<TaskContext>,
) -> Result<RewriteDeletesReport> {
    let files = table.files(&Predicate::TRUE).await?;
    let (chosen, others): (Vec<_>, Vec<_>) = {
        let pruner = Pruner::new(&table.metadata);
        let is_untidy = |delete: &DataFile| {
            delete.only_target().is_none() || (table.metadata.format_version >= 3 && !delete.is_deletion_vector())
        };
        files.iter().partition(|live| {
            pruner.file(wanted, &live.file).may_be_true
                && (position_deletes(live).count() >= least_files.max(1) || position_deletes(live).any(is_untidy))
        })
    };
    // Those that apply to no file go too.
    let needed: HashSet<_> = others.into_iter().flat_map(position_deletes).map(DataFile::key).collect();
    let manifests = table.entries_where(|manifest| manifest.holds_deletes).await?;
    let all = manifests.iter().flat_map(|(_, entries)| entries.iter()).map(|entry| &entry.file);
    let removed: HashMap<_, _> = all
        .filter(|file| file.content == Content::PositionDeletes && !needed.contains(&file.key()))
        .map(|file| (file.key(), size_of(file)))
        .collect();
    if removed.is_empty() && chosen.is_empty() {
        return Ok(RewriteDeletesReport::default());
    }

    let (reader, new_files) =
        (TableReader::new(table, context, chosen.iter().copied())?, Arc::new(NewFiles::default()));
    let mut writer = DeleteWriter::new(table, &new_files, context);
    for live in chosen {
        let positions = reader.deleted_positions(live).await?;
        if !positions.is_empty() {
            writer.write(&live.file, positions).await?;
        }
    }
    let added = writer.finish().await?;
    let report = RewriteDeletesReport {
        files_removed: removed.len() as u64,
        files_added: added.len() as u64,
        bytes_removed: removed.values().sum(),
        bytes_added: added.iter().map(size_of).sum(),
    };
    let snapshot =
        NewSnapshot { keeps_rows: true, ..NewSnapshot::new(added, Removal::Files(removed.into_keys().collect())) };
    committer.commit(table, vec![FileChange::new(snapshot, new_files).into()]).await.map(|_| report)
}

fn position_deletes(live: &LiveFile) -> std::vec::IntoIter<&DataFile> {
    live.deletes
        .iter()
        .map(|delete| &*delete.file)
        .filter(|file| file.content == Content::PositionDeletes)
        .collect_vec()
        .into_iter()
}

fn size_of(file: &DataFile) -> u64 {
    file.content_size.unwrap_or(file.size)
}
