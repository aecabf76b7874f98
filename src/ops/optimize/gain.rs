//! In a table that is clustered for its queries: which files those queries would gain enough from rewriting.

use std::sync::Arc;

use datafusion::arrow::array::UInt32Array;
use datafusion::arrow::compute::take_arrays;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use itertools::Itertools;

use crate::iceberg::{Learned, LiveFile};
use crate::layout::{Scorer, planned_files};
use crate::ops::sample::{Sample, files_worth};
use crate::ops::write::{WriteTarget, run_of};
use crate::runtime::on_own_thread;

/// Rewriting a row pays if it saves this share of what queries read of an average row.
const PRICE: f64 = 0.1;
/// A smaller share of all that they read may be only the chance of the sample.
const LEAST_PROFIT: f64 = 0.02;
/// A run is merged with smaller ones once it is at most this many times as large as they are together.
const MOST_IMBALANCE: f64 = 2.0;
const ROWS_PER_FILE: f64 = 500.0;
const SAMPLE_ROWS: (usize, usize) = (30_000, 400_000);

/// The files of one partition that were not arranged for the table's log, and runs of like size that were.
pub(super) fn candidates(target: &WriteTarget, files: &[LiveFile]) -> Result<Vec<usize>> {
    let prefix = target.name_prefix();
    let run = |file: &usize| run_of(&files[*file].file).filter(|run| run.starts_with(&prefix));
    let rows = |members: &[usize]| members.iter().map(|file| files[*file].file.record_count).sum::<u64>() as f64;
    let mut runs = (0..files.len()).into_group_map_by(run);
    let (mut taken, mut waiting) = (runs.remove(&None).unwrap_or_default(), vec![]);
    for members in runs.into_values().sorted_by_key(|members| (rows(members) as u64, members[0])) {
        let is_alike = rows(&members) <= MOST_IMBALANCE * (rows(&taken) + rows(&waiting));
        waiting.extend(members);
        if is_alike {
            taken.append(&mut waiting);
        }
    }
    let chosen = taken.iter().map(|file| files[*file].clone()).collect_vec();
    Ok(if files_worth(&target.table, &chosen)? > 1.2 { taken.into_iter().sorted().collect() } else { vec![] })
}

/// Tries the rewrite on a sample: of all the candidates, and of only those that gain.
pub(super) async fn paying(
    target: &WriteTarget,
    learned: &Arc<Learned>,
    files: &[LiveFile],
    context: &Arc<TaskContext>,
) -> Result<Vec<usize>> {
    let places = candidates(target, files)?;
    if places.is_empty() {
        return Ok(places);
    }
    let chosen = places.iter().map(|file| files[*file].clone()).collect_vec();
    let worth = files_worth(&target.table, &chosen)?;
    let rows = ((worth.max(chosen.len() as f64) * ROWS_PER_FILE) as usize).clamp(SAMPLE_ROWS.0, SAMPLE_ROWS.1);
    let sample = Sample::of(&target.table, &chosen, &target.order, rows, context).await?;
    let (order, learned) = (target.layout.order.clone(), Arc::clone(learned));
    on_own_thread(move || {
        let (count, scorer) = (sample.files.len(), Scorer::of_likely(&sample.columns, &learned.workload)?);
        let now = scorer.by_rows(&sample.columns, &sample.files)?;
        let price = PRICE * now.iter().sum::<f64>() / count as f64;
        // What each of these files would save beyond its price, if they were rewritten together.
        let profits = |files: &[usize]| -> Result<Vec<f64>> {
            let is_in = |row: &u32| files.binary_search(&(sample.files[*row as usize] as usize)).is_ok();
            let (rows, mut profits) =
                (UInt32Array::from_iter_values((0..count as u32).filter(is_in)), vec![0.0; places.len()]);
            if !rows.is_empty() {
                let columns = take_arrays(&sample.columns, &rows, None)?;
                let planned = planned_files(&order, &columns, worth * rows.len() as f64 / count as f64)?;
                for (row, after) in rows.values().iter().zip(scorer.by_rows(&columns, &planned)?) {
                    profits[sample.files[*row as usize] as usize] += now[*row as usize] - after - price;
                }
            }
            Ok(profits)
        };
        let all = (0..places.len()).collect_vec();
        let of_all = profits(&all)?;
        let gaining = of_all.iter().positions(|profit| *profit > 0.0).collect_vec();
        let of_gaining = if gaining.len() < all.len() { profits(&gaining)?.iter().sum() } else { f64::MIN };
        let plans =
            [(of_gaining, gaining), (of_all.iter().sum(), all), (LEAST_PROFIT * now.iter().sum::<f64>(), vec![])];
        let best = plans.into_iter().max_by(|a: &(f64, _), b| a.0.total_cmp(&b.0));
        Ok(best.into_iter().flat_map(|(_, files)| files).map(|file| places[file]).collect())
    })
    .await
}
