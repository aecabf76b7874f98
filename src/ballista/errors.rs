//! Bringing an executor's error to the client as the sentence that it is.
//!
//! Ballista sends an error's debug form, inside those of others.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use ballista_core::JobId;
use ballista_core::error::BallistaError;
use ballista_core::serde::protobuf::{RuntimeStatsReport, ShuffleWritePartition, TaskColumnStats, WindowStateReport};
use ballista_executor::execution_engine::{DefaultExecutionEngine, ExecutionEngine, QueryStageExecutor};
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::prelude::SessionConfig;

/// The message follows, in hexadecimal, which no layer escapes.
const MARK: &str = " [serac message ";

pub(super) fn from_cluster(error: DataFusionError, cluster: &str) -> DataFusionError {
    let text = error.message().into_owned();
    let marked = text.rsplit_once(MARK).and_then(|(_, rest)| hex::decode(rest.split_once(']')?.0).ok());
    match marked.and_then(|bytes| String::from_utf8(bytes).ok()) {
        Some(message) => DataFusionError::Execution(message),
        None if text.contains("tonic::transport::Error") => {
            exec_datafusion_err!("cannot reach the scheduler at {cluster}: {text}")
        }
        None => exec_datafusion_err!("the cluster at {cluster} could not run the statement: {text}"),
    }
}

fn for_client(error: DataFusionError) -> DataFusionError {
    let Some(message) = message_of(&error) else { return error };
    let message = message.split(DataFusionError::BACK_TRACE_SEP).next().unwrap_or_default();
    DataFusionError::Execution(format!("{message}{MARK}{}]", hex::encode(message)))
}

/// `None` for the errors after which the scheduler runs the task again.
fn message_of(error: &DataFusionError) -> Option<String> {
    match error.find_root() {
        DataFusionError::IoError(_) => None,
        DataFusionError::External(cause) if cause.is::<BallistaError>() => match cause.downcast_ref()? {
            BallistaError::DataFusionError(inner) => message_of(inner),
            BallistaError::ArrowError(inner) => Some(inner.to_string()),
            _ => None,
        },
        root @ DataFusionError::Execution(_) => Some(root.message().into_owned()),
        root => Some(root.strip_backtrace()),
    }
}

pub(super) struct ReadableErrors(Arc<dyn ExecutionEngine>);

impl ReadableErrors {
    pub(super) fn around(engine: Option<Arc<dyn ExecutionEngine>>) -> Self {
        Self(engine.unwrap_or_else(|| Arc::new(DefaultExecutionEngine::new())))
    }
}

impl ExecutionEngine for ReadableErrors {
    fn create_query_stage_exec(
        &self,
        job: JobId,
        stage: usize,
        task: usize,
        partitions: Vec<usize>,
        plan: Arc<dyn ExecutionPlan>,
        work_folder: &str,
        config: &SessionConfig,
    ) -> Result<Arc<dyn QueryStageExecutor>> {
        Ok(Arc::new(Stage(self.0.create_query_stage_exec(job, stage, task, partitions, plan, work_folder, config)?)))
    }
}

#[derive(Debug)]
struct Stage(Arc<dyn QueryStageExecutor>);

#[async_trait]
impl QueryStageExecutor for Stage {
    async fn execute_query_stage(&self, task: usize, context: Arc<TaskContext>) -> Result<Vec<ShuffleWritePartition>> {
        self.0.execute_query_stage(task, context).await.map_err(for_client)
    }

    fn collect_plan_metrics(&self) -> Vec<MetricsSet> {
        self.0.collect_plan_metrics()
    }

    fn collect_runtime_stats_reports(&self) -> Vec<RuntimeStatsReport> {
        self.0.collect_runtime_stats_reports()
    }

    fn collect_window_state_reports(&self) -> Result<Vec<WindowStateReport>> {
        self.0.collect_window_state_reports()
    }

    fn collect_column_stats(&self) -> Vec<TaskColumnStats> {
        self.0.collect_column_stats()
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}
