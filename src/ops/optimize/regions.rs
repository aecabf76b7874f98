//! Dividing a partition that is too large for one step into regions, each of which is a step.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::TaskContext;
use itertools::Itertools;

use crate::iceberg::{FieldPath, LiveFile, Pruner, TableVersion};
use crate::layout::{Cut, Workload, fit};
use crate::ops::sample::Sample;
use crate::ops::write::{TableKey, WriteTarget, is_divided};
use crate::runtime::on_own_thread;

const SAMPLE_ROWS: usize = 100_000;

pub(super) struct Regions {
    pub(super) cuts: Cut,
    pub(super) columns: Vec<FieldPath>,
    /// Whether the table's own cuts would not do, so that these should take their place.
    pub(super) is_new: bool,
}

impl Regions {
    /// About `count` of them. `None` if the rows cannot be cut.
    pub(super) async fn of(
        target: &WriteTarget,
        files: &[LiveFile],
        count: f64,
        context: &Arc<TaskContext>,
    ) -> Result<Option<Self>> {
        let columns = target.cut_columns();
        if columns.is_empty() {
            return Ok(None);
        }
        let keys = columns.iter().cloned().map(TableKey::of).collect_vec();
        let sample = Sample::of(&target.table, files, &keys, SAMPLE_ROWS, context).await?;
        let most = (sample.files.len() as f64 / count) as usize;
        if let Some(stored) = target.table.metadata.cuts(&columns) {
            let regions = stored.regions(&sample.columns)?;
            let largest = regions.values().iter().counts().into_values().max().unwrap_or(0);
            // The divided files of an interrupted run follow the stored cuts.
            if largest <= 2 * most || files.iter().any(|live| is_divided(&live.file)) {
                return Ok(stored.pruned(regions.values(), most).map(|cuts| Self { cuts, columns, is_new: false }));
            }
        }
        let workload = target.learned.as_ref().map_or_else(Workload::default, |learned| learned.workload.clone());
        let fitted = on_own_thread(move || fit(&sample.columns, &workload, count.ceil() as usize, 2)).await?;
        // As the table would store them, since long values are cut short.
        let mut stored = target.table.metadata.as_ref().clone();
        fitted.cuts.iter().for_each(|cuts| stored.set_cuts(cuts, &columns));
        Ok(fitted.cuts.and(stored.cuts(&columns)).map(|cuts| Self { cuts, columns, is_new: true }))
    }

    /// The files of each region, and those that lie in several.
    pub(super) fn sort(
        &self,
        table: &TableVersion,
        files: Vec<LiveFile>,
    ) -> Result<(Vec<Vec<LiveFile>>, Vec<LiveFile>)> {
        let (pruner, mut inside, mut across) = (Pruner::new(&table.metadata), vec![], vec![]);
        for live in files {
            match self.cuts.regions_of_corners(&pruner.bounds(&self.columns, &live.file)?) {
                // A file's bounds may be wider than its rows.
                [first, last] if first == last || is_divided(&live.file) => inside.push((first.reverse_bits(), live)),
                _ => across.push(live),
            }
        }
        let regions = inside.into_iter().into_group_map().into_iter().sorted_by_key(|(region, _)| *region);
        Ok((regions.map(|(_, files)| files).collect(), across))
    }
}
