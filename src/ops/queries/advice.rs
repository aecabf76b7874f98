//! What a log's queries read of a table today, and what they would read under other layouts.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::TaskContext;
use itertools::Itertools;

use super::log::QueryLog;
use super::trial::Trial;
use crate::iceberg::{FieldPath, Pruner, TableVersion};
use crate::layout::{Curve, Key, Order, Scorer, fit};
use crate::ops::write::WriteTarget;
use crate::runtime::on_own_thread;

/// A sample's bounds are narrower than its file's. With so many rows that makes little difference.
const ROWS_PER_FILE: usize = 4000;
/// The search for a plain clustering tries the most used columns, on fewer rows.
const CANDIDATES: usize = 8;
const MOST_PLAIN_COLUMNS: usize = 4;
const SEARCH_ROWS: usize = 30_000;

pub(crate) struct Advice {
    pub(crate) layout: &'static str,
    pub(crate) columns: Vec<String>,
    /// `None` for a table without rows.
    pub(crate) read_share: Option<f64>,
    pub(crate) bytes_to_rewrite: u64,
}

pub(crate) async fn advise(
    table: Arc<TableVersion>,
    mut log: QueryLog,
    context: &Arc<TaskContext>,
) -> Result<Vec<Advice>> {
    log.workload = table.metadata.after_buckets(log.workload, &log.columns);
    let trial = Trial::of(&table, &log.columns, ROWS_PER_FILE, context).await?;
    on_own_thread(move || {
        let names = |places: &[usize]| places.iter().map(|at| log.columns[*at].name()).collect();
        let (all, bytes) = ((0..log.columns.len()).collect_vec(), trial.files.iter().map(|live| live.file.size).sum());
        let today = WriteTarget::new(&table, false)?.order.iter().map(|key| key.path.name()).collect();
        let mut rows = [
            ("current", today, 0),
            ("CLUSTER BY", names(&all[..all.len().min(MOST_PLAIN_COLUMNS)]), bytes),
            ("AUTO", names(&all), bytes),
        ]
        .map(|(layout, columns, bytes_to_rewrite)| Advice {
            layout,
            columns,
            read_share: None,
            bytes_to_rewrite,
        });
        if trial.rows() > 0 {
            let scorer = Scorer::new(trial.columns(), &log.workload)?;
            rows[0].read_share = Some(read_share_today(&table, &log.columns, &trial, &scorer)?);
            let best = best_columns(&trial, &scorer, all.len())?;
            (rows[1].columns, rows[1].read_share) =
                (names(&best), Some(trial.read_share(&scorer, &best, plain, trial.rows())?));
            let gains = fit(trial.columns(), &log.workload, trial.worth.ceil() as usize, usize::MAX)?.gains;
            rows[2].columns =
                names(&all.iter().copied().sorted_by(|a, b| gains[*b].total_cmp(&gains[*a])).collect_vec());
            let order = |columns| Order::ForQueries { columns, workload: log.workload.clone().into(), cuts: None };
            rows[2].read_share = Some(trial.read_share(&scorer, &all, order, trial.rows())?);
        }
        Ok(rows.into())
    })
    .await
}

fn read_share_today(table: &TableVersion, columns: &[FieldPath], trial: &Trial, scorer: &Scorer) -> Result<f64> {
    let (pruner, files) = (Pruner::new(&table.metadata), trial.files.iter().map(|live| &live.file));
    let bounds: Vec<_> = files.clone().map(|file| pruner.bounds(columns, file)).try_collect()?;
    let rows = files.map(|file| file.record_count as f64);
    Ok(rows.clone().zip(scorer.by_bounds(&bounds)?).map(|(rows, share)| rows * share).sum::<f64>() / rows.sum::<f64>())
}

fn plain(columns: Vec<Key>) -> Order {
    Order::clustered(Curve::default(), columns, 1)
}

/// Adds the column that helps most, for as long as one does.
fn best_columns(trial: &Trial, scorer: &Scorer, columns: usize) -> Result<Vec<usize>> {
    let (mut best, mut least, rows) = (vec![], f64::INFINITY, SEARCH_ROWS.max(100 * trial.worth as usize));
    for _ in 0..MOST_PLAIN_COLUMNS {
        let before = best.clone();
        for column in (0..columns.min(CANDIDATES)).filter(|column| !before.contains(column)) {
            let places = [&before[..], &[column]].concat();
            let share = trial.read_share(scorer, &places, plain, rows)?;
            if share < least {
                (best, least) = (places, share);
            }
        }
        if best == before {
            break;
        }
    }
    Ok(best)
}

/// A term of a query: its weight, and for each of its ranges a column and the shares of that column's values below the
/// range and up to its end.
type QueryBox = (f64, Vec<(String, [f32; 2])>);

/// Those of a log, or else of the queries that the table is clustered for.
pub(crate) async fn query_boxes(
    table: &Arc<TableVersion>,
    log: Option<QueryLog>,
    context: &Arc<TaskContext>,
) -> Result<Vec<QueryBox>> {
    let learned = || table.metadata.learned().map(|learned| (learned.columns, learned.workload));
    let Some((columns, workload)) = log.map(|log| (log.columns, log.workload)).or_else(learned) else {
        return Ok(vec![]);
    };
    let scorer = Scorer::new(Trial::of(table, &columns, 1, context).await?.columns(), &workload)?;
    let named = |ranges: Vec<(usize, _)>| ranges.into_iter().map(|(at, range)| (columns[at].name(), range)).collect();
    Ok(scorer.boxes().map(|(weight, ranges)| (weight, named(ranges))).collect())
}
