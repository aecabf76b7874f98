//! What a table's metadata says of its need for upkeep.

use std::sync::Arc;

use datafusion::arrow::array::new_empty_array;
use datafusion::common::{Result, ScalarValue};
use itertools::Itertools;

use super::gain::candidates;
use super::selection::{Criteria, SMALL_FILE, has_many_manifests, misplaced, partitions, select};
use crate::iceberg::{Expiry, Learned, LiveFile, Predicate, Pruner, TableVersion, now_ms};
use crate::layout::Scorer;
use crate::ops::write::WriteTarget;

/// Queries may read this much more than they could, before a table that is clustered for them needs OPTIMIZE.
const MOST_EXCESS: f64 = 1.25;
/// What they are taken to need, where the table had no rows to learn from.
const USUAL_SHARE: f32 = 0.5;

pub(crate) struct Health {
    pub(crate) files: usize,
    pub(crate) small_files: usize,
    pub(crate) deleted_share: f64,
    /// The share of the bytes that are out of the table's order, if it has one.
    pub(crate) overlap: Option<f64>,
    pub(crate) snapshots: usize,
    pub(crate) manifests: usize,
    pub(crate) needs_optimize: bool,
    pub(crate) needs_vacuum: bool,
}

impl Health {
    pub(crate) async fn of(table: &Arc<TableVersion>) -> Result<Self> {
        let (metadata, whole) = (&table.metadata, &table.whole().metadata);
        metadata.check_readable()?;
        let (target, files) = (WriteTarget::new(table, false)?, table.files(&Predicate::TRUE).await?);
        let is_behind = target.learned.as_ref().map(|learned| is_behind(table, learned, &files)).transpose()?;
        let (mut misplaced_bytes, mut needs_optimize) = (0, has_many_manifests(table).await?);
        for files in partitions(metadata, files.clone())? {
            let misplaced = match is_behind {
                Some(true) => candidates(&target, &files)?,
                Some(false) => vec![],
                None => misplaced(&target, &files),
            };
            misplaced_bytes += misplaced.iter().map(|at| files[*at].file.size).sum::<u64>();
            needs_optimize |= !select(&target, &Criteria::default(), &files, &misplaced)?.is_empty();
        }
        let share = |part: u64, of: fn(&LiveFile) -> u64| part as f64 / files.iter().map(of).sum::<u64>().max(1) as f64;
        let small = SMALL_FILE * metadata.target_file_size()? as f64;
        Ok(Self {
            files: files.len(),
            small_files: files.iter().filter(|live| (live.file.size as f64) < small).count(),
            deleted_share: share(files.iter().map(LiveFile::known_deleted_rows).sum(), |live| live.file.record_count),
            overlap: (!target.order.is_empty()).then(|| share(misplaced_bytes, |live| live.file.size)),
            snapshots: whole.snapshots.len(),
            manifests: table.manifests().await?.len(),
            needs_optimize,
            needs_vacuum: whole.check_owns_files().is_ok()
                && whole.expired(&Expiry::default(), now_ms())?.snapshots.len() < whole.snapshots.len(),
        })
    }
}

/// The files' bounds stand in for a sample.
fn is_behind(table: &TableVersion, learned: &Learned, files: &[LiveFile]) -> Result<bool> {
    let pruner = Pruner::new(&table.metadata);
    let bounds: Vec<_> = files.iter().map(|live| pruner.bounds(&learned.columns, &live.file)).try_collect()?;
    let column = |at: usize| match bounds.iter().flat_map(|own| &own[at].0).map(|edge| edge.value.clone()).collect_vec()
    {
        none if none.is_empty() => Ok(new_empty_array(learned.columns[at].field.to_arrow().data_type())),
        values => ScalarValue::iter_to_array(values),
    };
    let columns: Vec<_> = (0..learned.columns.len()).map(column).try_collect()?;
    let shares = Scorer::new(&columns, &learned.workload)?.by_bounds(&bounds)?;
    let most = MOST_EXCESS * f64::from(learned.expected.unwrap_or(USUAL_SHARE));
    Ok(files.iter().zip(shares).map(|(live, share)| live.file.record_count as f64 * (share - most)).sum::<f64>() > 0.0)
}
