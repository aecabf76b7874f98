//! Which files an OPTIMIZE without FULL rewrites.

use std::fmt;

use datafusion::common::Result;
use itertools::Itertools;

use crate::iceberg::{Axis, DataFile, LiveFile, Pruner, TableMetadata, TableVersion};
use crate::layout::Order;
use crate::ops::write::{TableKey, WriteTarget, is_divided, run_of};

/// Shares of the target size.
pub(super) const SMALL_FILE: f64 = 0.5;
const TINY_FILE: f64 = 0.3;
const OVERSIZED_FILE: f64 = 1.8;
const MOST_DELETED_SHARE: f64 = 0.1;
/// Runs are merged when others of a like extent cover this much of each. A lower figure keeps the
/// layout better and rewrites more.
const MOST_OVERLAP: f64 = 0.4;
/// A file that was not clustered by Serac may be this much wider than a cube of its volume.
const MOST_ELONGATION: f64 = 1.4;
const MOST_SPARE_MANIFESTS: usize = 10;

/// What a caller has chosen in place of the figures above.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Criteria {
    pub(crate) small_bytes: Option<u64>,
    pub(crate) oversized_bytes: Option<u64>,
    pub(crate) deleted_share: Option<f64>,
    /// A file with this many delete files is rewritten.
    pub(crate) delete_files: Option<usize>,
    /// Fewer small files are not packed for their own sake.
    pub(crate) small_files: Option<usize>,
}

/// Why a file is rewritten.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum RewriteReason {
    /// `FULL` was asked for.
    Full,
    /// It overlaps others, or queries would skip more after a rewrite.
    Layout,
    /// Many of its rows are deleted, or its deletes are costly to apply.
    Deletes,
    /// It is far above the target size.
    Oversized,
    /// It can be packed with others.
    Small,
}

impl fmt::Display for RewriteReason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// Small files of older specs are packed across their partitions, into today's.
pub(super) fn partitions(table: &TableMetadata, files: Vec<LiveFile>) -> Result<Vec<Vec<LiveFile>>> {
    let (spec, size) = (table.spec(), table.target_file_size()?);
    let partitions = files.into_iter().into_group_map_by(|LiveFile { file, .. }| {
        match file.spec_id != spec.spec_id && (file.size as f64) < SMALL_FILE * size as f64 {
            true => spec.is_unpartitioned().then(|| (spec.spec_id, vec![None; spec.fields.len()])),
            false => Some((file.spec_id, file.partition.clone())),
        }
    });
    Ok(partitions.into_values().sorted_by_key(|files| files[0].id).collect())
}

fn runs<'a>(target: &WriteTarget, files: &'a [LiveFile]) -> Vec<Option<&'a str>> {
    let prefix = target.name_prefix();
    files.iter().map(|file| run_of(&file.file).filter(|run| run.starts_with(&prefix))).collect()
}

/// The places of the files of one partition that are out of the table's order or curve.
pub(super) fn misplaced(target: &WriteTarget, files: &[LiveFile]) -> Vec<usize> {
    let (runs, boxes) = (runs(target, files), Boxes::new(target, files));
    let overlapping = boxes.overlapping(&runs);
    (0..files.len()).filter(|file| overlapping[*file] || (runs[*file].is_none() && boxes.is_elongated(*file))).collect()
}

/// The files of one partition that are worth rewriting together with the `misplaced` ones.
pub(super) fn select(
    target: &WriteTarget,
    criteria: &Criteria,
    files: &[LiveFile],
    misplaced: &[usize],
) -> Result<Vec<(LiveFile, RewriteReason)>> {
    let (target_size, runs) = (target.table.metadata.target_file_size()?, runs(target, files));
    let share = |bytes: Option<u64>, usual: f64| bytes.map_or(usual, |bytes| bytes as f64 / target_size as f64);
    let (small_file, oversized_file) =
        (share(criteria.small_bytes, SMALL_FILE), share(criteria.oversized_bytes, OVERSIZED_FILE));
    let size = |index: usize| files[index].file.size as f64 / target_size as f64;
    let reason = |(index, file): (usize, &LiveFile)| {
        let has_costly_deletes = file.deletes.iter().any(|delete| delete.file.only_target().is_none())
            || file.known_deleted_rows() as f64
                >= criteria.deleted_share.unwrap_or(MOST_DELETED_SHARE) * file.file.record_count as f64
            || criteria.delete_files.is_some_and(|count| file.deletes.len() >= count)
            || (size(index) < small_file && !file.deletes.is_empty());
        match () {
            () if has_costly_deletes => Some(RewriteReason::Deletes),
            () if runs[index].is_none() && size(index) > oversized_file => Some(RewriteReason::Oversized),
            () if misplaced.binary_search(&index).is_ok() || is_divided(&file.file) => Some(RewriteReason::Layout),
            () => None,
        }
    };
    let mut reasons = files.iter().enumerate().map(reason).collect_vec();

    // The files of one run were sized together, so packing them again would give the same files.
    let small = (0..files.len()).filter(|index| size(*index) < small_file).collect_vec();
    let is_one_run = small.iter().map(|index| runs[*index]).all_equal_value().is_ok_and(|run| run.is_some());
    let are_tiny = small.iter().map(|index| size(*index)).sum::<f64>() < TINY_FILE * small.len() as f64;
    if reasons.iter().any(Option::is_some)
        || (small.len() >= criteria.small_files.unwrap_or(0).max(2) && (!is_one_run || are_tiny))
    {
        small.iter().for_each(|index| _ = reasons[*index].get_or_insert(RewriteReason::Small));
    }
    Ok(files.iter().zip(reasons).filter_map(|(file, reason)| Some((file.clone(), reason?))).collect())
}

/// Whether the table has so many manifests that OPTIMIZE merges them.
pub(super) async fn has_many_manifests(table: &TableVersion) -> Result<bool> {
    let groups = table.worth_rewriting(table.manifests().await?, table.metadata.default_spec_id)?;
    let spare = groups.iter().map(|(manifests, needed)| manifests.len().saturating_sub(*needed));
    Ok(table.metadata.manifest_merging()?.0.is_some() && spare.sum::<usize>() >= MOST_SPARE_MANIFESTS)
}

/// The files' bounding boxes, in rank space.
struct Boxes {
    axes: Vec<Axis>,
    row_shares: Vec<f64>,
}

impl Boxes {
    fn new(target: &WriteTarget, files: &[LiveFile]) -> Self {
        let keys = &target.order;
        let dimensions = if matches!(target.layout.order, Order::Sorted(_)) { 1 } else { keys.len() };
        let (pruner, files): (_, Vec<&DataFile>) =
            (Pruner::new(&target.table.metadata), files.iter().map(|file| &*file.file).collect());
        let axis = |key: &TableKey| Axis::new(&pruner, key.path.field.id, &files);
        let rows = files.iter().map(|file| file.record_count).sum::<u64>() as f64;
        Self {
            axes: keys.iter().take(dimensions).map(axis).collect(),
            row_shares: files.iter().map(|file| file.record_count as f64 / rows).collect(),
        }
    }

    fn widths(&self, file: usize) -> impl Iterator<Item = f64> {
        self.axes.iter().map(move |axis| axis.share(axis.spans[file].clone()))
    }

    fn is_elongated(&self, file: usize) -> bool {
        let dimensions = self.axes.len() as f64;
        dimensions > 1.0
            && self.widths(file).sum::<f64>() / dimensions
                > MOST_ELONGATION * self.row_shares[file].powf(1.0 / dimensions)
    }

    /// The files of the largest set of runs in which each is overlapped enough by the others. A file
    /// without a run counts as one.
    ///
    /// An overlap counts as a share of the larger box, and less if the other file has fewer rows. So
    /// a few wide new files are merged with each other, and with the many narrow old ones only once
    /// they have grown to their like. Runs are taken whole: a part of one has a ragged edge, whose new
    /// files would overlap their neighbours and never settle.
    fn overlapping(&self, runs: &[Option<&str>]) -> Vec<bool> {
        let count = runs.len();
        let Some(first_axis) = self.axes.first() else { return vec![false; count] };
        let volumes = (0..count).map(|file| self.widths(file).product::<f64>()).collect_vec();
        let overlap = |a: usize, b: usize| {
            if first_axis.spans[a].end <= first_axis.spans[b].start {
                return 0.0;
            }
            let shared = self.axes.iter().map(|axis| {
                let (a, b) = (&axis.spans[a], &axis.spans[b]);
                axis.share(a.start.max(b.start)..a.end.min(b.end))
            });
            let weight = (self.row_shares[b] / self.row_shares[a]).min(1.0);
            weight * shared.product::<f64>() / volumes[a].max(volumes[b]).max(f64::MIN_POSITIVE)
        };
        let by_run = (0..count).into_group_map_by(|file| runs[*file].ok_or(*file));
        let members = by_run.into_values().sorted().collect_vec();
        let row_shares =
            members.iter().map(|files| files.iter().map(|file| self.row_shares[*file]).sum::<f64>()).collect_vec();
        // The mean over the rows of run `a`.
        let cover = |a: usize, b: usize| {
            let pairs = members[a].iter().filter(|_| a != b).cartesian_product(&members[b]);
            pairs.map(|(own, other)| self.row_shares[*own] * overlap(*own, *other)).sum::<f64>() / row_shares[a]
        };
        let all = 0..members.len();
        let mut depths = all.clone().map(|a| all.clone().map(|b| cover(a, b)).sum::<f64>()).collect_vec();
        let mut is_in = depths.iter().map(|depth| *depth >= MOST_OVERLAP).collect_vec();
        let mut leaving = is_in.iter().positions(|is_in| !is_in).collect_vec();
        while let Some(gone) = leaving.pop() {
            for run in all.clone() {
                if is_in[run] {
                    depths[run] -= cover(run, gone);
                    is_in[run] = depths[run] >= MOST_OVERLAP;
                    leaving.extend((!is_in[run]).then_some(run));
                }
            }
        }
        let mut picked = vec![false; count];
        members.iter().zip(is_in).for_each(|(files, is_in)| files.iter().for_each(|file| picked[*file] = is_in));
        picked
    }
}
