//! What an executor does around each task of Serac's jobs.
//!
//! When Ballista 55 loses an executor and runs a stage again, or a task of the last stage, it can pass
//! on the rows of both runs. So such a task fails its job, and the client submits the job anew.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use ballista_core::JobId;
use ballista_core::config::BALLISTA_JOB_NAME;
use ballista_core::execution_plans::ShuffleWriterExec;
use ballista_core::extension::SessionConfigExt;
use ballista_core::serde::protobuf::{RuntimeStatsReport, ShuffleWritePartition, TaskColumnStats, WindowStateReport};
use ballista_executor::execution_engine::{DefaultExecutionEngine, ExecutionEngine, QueryStageExecutor};
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::prelude::SessionConfig;

use super::errors::for_client;
use crate::runtime::ErrorKind;

pub(super) const JOB_NAME: &str = "serac";
pub(super) const WORK_LOST: &str = "the cluster lost an executor with finished work";

pub(super) struct Engine(Arc<dyn ExecutionEngine>);

impl Engine {
    pub(super) fn around(engine: Option<Arc<dyn ExecutionEngine>>) -> Self {
        Self(engine.unwrap_or_else(|| Arc::new(DefaultExecutionEngine::new())))
    }
}

impl ExecutionEngine for Engine {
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
        // Tasks are numbered as they start, and each has one partition, so only a repeat puts them out of step.
        let is_out_of_step = plan.is::<ShuffleWriterExec>() && partitions.first() != Some(&task);
        let is_ours = config.ballista_config().settings().get(BALLISTA_JOB_NAME).is_some_and(|name| name == JOB_NAME);
        let first_attempt = format!("TID {job}/{stage}.0/");
        let inner = self.0.create_query_stage_exec(job, stage, task, partitions, plan, work_folder, config)?;
        Ok(if is_ours { Arc::new(Stage { inner, first_attempt, is_out_of_step }) } else { inner })
    }
}

#[derive(Debug)]
struct Stage {
    inner: Arc<dyn QueryStageExecutor>,
    /// How a task's name starts unless its stage was begun again. An executor is told in no other way.
    first_attempt: String,
    is_out_of_step: bool,
}

#[async_trait]
impl QueryStageExecutor for Stage {
    async fn execute_query_stage(&self, task: usize, context: Arc<TaskContext>) -> Result<Vec<ShuffleWritePartition>> {
        if self.is_out_of_step || !context.task_id().is_some_and(|name| name.starts_with(&self.first_attempt)) {
            return Err(for_client(ErrorKind::Unavailable.error(WORK_LOST)));
        }
        self.inner.execute_query_stage(task, context).await.map_err(for_client)
    }

    fn collect_plan_metrics(&self) -> Vec<MetricsSet> {
        self.inner.collect_plan_metrics()
    }

    fn collect_runtime_stats_reports(&self) -> Vec<RuntimeStatsReport> {
        self.inner.collect_runtime_stats_reports()
    }

    fn collect_window_state_reports(&self) -> Result<Vec<WindowStateReport>> {
        self.inner.collect_window_state_reports()
    }

    fn collect_column_stats(&self) -> Vec<TaskColumnStats> {
        self.inner.collect_column_stats()
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(&self.inner, f)
    }
}
