//! The SQL functions, a file for each.

mod arguments;
mod clustering_advice;
mod clustering_report;
mod column_chunks;
mod column_statistics;
mod computed;
mod exact_cast;
mod expansion;
mod file_report;
mod gathering;
mod hilbert_cluster_key;
mod hilbert_index;
mod hilbert_point;
mod interleave_bits;
mod internal;
mod key_statistics;
mod merge_key_statistics;
mod range_bounds;
mod range_partition_id;
mod range_windows;
mod repartition_by_range;
mod row_groups;
mod source;
#[cfg(feature = "spark")]
mod spark;
mod table_changes;
mod table_health;
mod verify_statistics;

use std::sync::Arc;

use datafusion::catalog::{TableFunction, TableFunctionImpl};
use datafusion::logical_expr::{AggregateUDF, ScalarUDF, WindowUDF};

pub(crate) use self::arguments::{ANY_ARGUMENTS, on_arrays, only_for_plans};
pub use self::column_statistics::{ChunkBound, ChunkStatistics, column_statistics};
pub(crate) use self::exact_cast::exact_cast;
pub(crate) use self::expansion::{expansion_of, has_expansion};
pub(crate) use self::hilbert_cluster_key::HilbertClusterKey;
pub use self::hilbert_cluster_key::hilbert_cluster_key;
pub(crate) use self::hilbert_index::HilbertIndex;
pub use self::hilbert_index::hilbert_index;
pub use self::hilbert_point::hilbert_point;
pub use self::interleave_bits::interleave_bits;
pub(crate) use self::internal::{describe_internal, internal_function};
pub(crate) use self::key_statistics::KeyStatisticsFunction;
pub use self::key_statistics::key_statistics;
pub(crate) use self::merge_key_statistics::MergeKeyStatistics;
pub use self::merge_key_statistics::merge_key_statistics;
pub use self::range_bounds::range_bounds;
pub(crate) use self::range_partition_id::RangePartitionId;
pub use self::range_partition_id::{range_partition_id, range_partition_id_in};
pub(crate) use self::range_windows::RangeWindow;
pub(crate) use self::repartition_by_range::arranged;
pub(crate) use self::source::{branch_named, owner_of, table_in_folder};
#[cfg(feature = "spark")]
pub(crate) use self::spark::{spark_aggregates, spark_scalars};

pub(crate) fn scalar_functions() -> Vec<Arc<ScalarUDF>> {
    let functions = [
        ScalarUDF::from(hilbert_index::HilbertIndex),
        hilbert_point::HilbertPoint.into(),
        interleave_bits::InterleaveBits.into(),
        RangePartitionId::default().into(),
        HilbertClusterKey.into(),
        range_bounds::RangeBounds.into(),
    ];
    functions.map(Arc::new).into()
}

pub(crate) fn aggregate_functions() -> Vec<Arc<AggregateUDF>> {
    vec![Arc::new(KeyStatisticsFunction::default().into()), Arc::new(MergeKeyStatistics::default().into())]
}

/// They are registered so that a plan's SQL runs.
pub(crate) fn window_functions() -> Vec<Arc<WindowUDF>> {
    RangeWindow::ALL.map(|window| Arc::new(window.into())).into()
}

pub(crate) fn table_functions() -> Vec<TableFunction> {
    let reports = [&column_statistics::REPORT, &row_groups::REPORT, &column_chunks::REPORT, &verify_statistics::REPORT];
    let mut functions = reports.map(|report| TableFunction::new(report.name.into(), Arc::new(*report))).to_vec();
    let others: [(&str, Arc<dyn TableFunctionImpl>); 6] = [
        ("clustering_advice", Arc::new(clustering_advice::ClusteringAdvice)),
        ("clustering_queries", Arc::new(clustering_advice::ClusteringQueries)),
        ("clustering_report", Arc::new(clustering_report::ClusteringReport)),
        ("repartition_by_range", Arc::new(repartition_by_range::RepartitionByRange)),
        ("table_changes", Arc::new(table_changes::TableChangesFunction)),
        ("table_health", Arc::new(table_health::TableHealth)),
    ];
    functions.extend(others.map(|(name, function)| TableFunction::new(name.into(), function)));
    functions
}
