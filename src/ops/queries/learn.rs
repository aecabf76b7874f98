//! `ALTER TABLE … CLUSTER BY AUTO`

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::{Result, TableReference};
use datafusion::execution::{SendableRecordBatchStream, SessionState};
use itertools::Itertools;

use super::log::QueryLog;
use super::trial::Trial;
use crate::iceberg::{Alteration, FieldPath, Learned, TableMetadata};
use crate::layout::{Order, Query, Scorer, Space, fit};
use crate::ops::alter::alter;
use crate::runtime::{Progress, on_own_thread};
use crate::scan::IcebergProvider;
use crate::transaction::TransactionState;

const ROWS_PER_FILE: usize = 500;
/// The stored cuts make about so many regions at most, of some files each. Each write cuts those further.
const MOST_REGIONS: usize = 32;
const FEWEST_FILES_TO_CUT: usize = 4;

/// What a table has learned from a log of queries.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct LearningReport {
    /// The texts that have a filter on the table.
    pub texts_used: u64,
    /// The others. A note of the session's [`Progress`] says why each kind could not be used.
    pub texts_unused: u64,
    /// The columns that the table is now clustered by, the most useful first.
    pub columns: Vec<String>,
}

pub(crate) async fn learn(
    state: &SessionState,
    name: &TableReference,
    table: &IcebergProvider,
    log: SendableRecordBatchStream,
    transaction: Option<Arc<TransactionState>>,
) -> Result<LearningReport> {
    let (version, context) = (table.current().await?, state.task_ctx());
    let log = QueryLog::read(state, name, &version.metadata, log).await?;
    let (texts_used, texts_unused, remark) = (log.used, log.unused(), log.remark(name));
    let trial = Trial::of(&version, &log.columns, ROWS_PER_FILE, &context).await?;
    let (columns, alterations) = on_own_thread(move || alterations(log, &trial, &version.metadata)).await?;
    alter(table, alterations, transaction, &context).await?;
    remark.into_iter().for_each(|remark| Progress::note(&context, remark));
    Ok(LearningReport { texts_used, texts_unused, columns })
}

fn alterations(mut log: QueryLog, trial: &Trial, table: &TableMetadata) -> Result<(Vec<String>, Vec<Alteration>)> {
    let (mut expected, mut cuts, sampled) = (None, None, table.current_snapshot_id);
    if trial.rows() > 0 {
        let workload = Arc::new(table.after_buckets(log.workload.clone(), &log.columns));
        let partitions: HashSet<_> = trial.files.iter().map(|live| &live.file.partition).collect();
        let files = (trial.worth / partitions.len() as f64).ceil() as usize;
        let fitted = fit(trial.columns(), &workload, files, (files / MOST_REGIONS).max(FEWEST_FILES_TO_CUT))?;
        let all = (0..log.columns.len()).collect_vec();
        let order = |columns| Order::ForQueries {
            columns,
            workload: Arc::clone(&workload),
            cuts: fitted.cuts.clone().map(Arc::new),
        };
        if trial.worth >= FEWEST_FILES_TO_CUT as f64 {
            let scorer = Scorer::new(trial.columns(), &workload)?;
            expected = Some(trial.read_share(&scorer, &all, order, trial.rows())? as f32);
        }
        Space::new(trial.columns(), &log.workload, None)?.anchor(&mut log.workload);
        cuts = fitted.cuts.map(|cuts| Alteration::SetCuts { cuts, columns: log.columns.clone(), sampled });
        log.keep_columns(
            &all.into_iter().sorted_by(|a, b| fitted.gains[*b].total_cmp(&fitted.gains[*a])).collect_vec(),
        );
    }
    // It outlives ERASE, so no value goes into it.
    let filters = log.workload.0.iter().flat_map(Query::filters);
    let id = filters.map(|filter| (log.columns[filter.column].field.id, &filter.shares)).collect_vec();
    let id = crc32fast::hash(format!("{id:?}{:?}", log.workload.uses(log.columns.len())).as_bytes());
    let names = log.columns.iter().map(FieldPath::name).collect();
    let learned = Learned { columns: log.columns, workload: log.workload, id, expected };
    Ok((names, [Alteration::ClusterForQueries(learned.into())].into_iter().chain(cuts).collect()))
}
