//! The fast paths, and the evidence that a statement took one. A path that no statement takes is not tested.

use std::fs::File;
use std::path::Path;

use datafusion_serac::datafusion::parquet::basic::Compression;
use datafusion_serac::datafusion::parquet::file::metadata::ParquetMetaDataReader;
use datafusion_serac::datafusion::physical_plan::metrics::MetricValue;
use datafusion_serac::datafusion::physical_plan::{ExecutionPlan, displayable};

const SCAN: &str = "IcebergScanExec";
const ROW_LEVEL: &str = "RowLevelExec";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum FastPath {
    FileDropped,
    FileRewritten,
    ChunksCopied,
    PositionDeletes,
    DeletionVectors,
    OwnEncoder,
    LibraryEncoder,
    SeveralRowGroups,
    FileDroppedUnopened,
    ScatteredRows,
    CarriedColumns,
    FilesPruned,
    FilesPrunedByMergeSource,
    RowGroupsPruned,
    RowGroupsPrunedByBloomFilter,
    PagesPruned,
    ChangesSpilled,
    ArrangedRowsSpilled,
    SetColumnCopied,
    PackedByCopying,
    JoinInRounds,
    PrunedByJoinKeys,
}

use FastPath::*;

impl FastPath {
    /// The evidence for the others stays on a cluster's executors.
    pub(super) fn required(is_on_cluster: bool) -> Vec<Self> {
        let mut paths = vec![FileDropped, FileRewritten, ChunksCopied, PositionDeletes, DeletionVectors];
        paths.extend([OwnEncoder, LibraryEncoder, SeveralRowGroups]);
        if !is_on_cluster {
            paths.extend([FileDroppedUnopened, ScatteredRows, CarriedColumns, ChangesSpilled, ArrangedRowsSpilled]);
            paths.extend([FilesPruned, FilesPrunedByMergeSource, SetColumnCopied, PackedByCopying, JoinInRounds]);
            paths.extend([RowGroupsPruned, RowGroupsPrunedByBloomFilter, PagesPruned, PrunedByJoinKeys]);
        }
        paths
    }

    /// By the metrics of a plan that has run.
    pub(super) fn in_plan(plan: &dyn ExecutionPlan, sql: &str) -> Vec<Self> {
        let has = |operator, name| total(plan, operator, name) > 0;
        let text = displayable(plan).indent(false).to_string();
        let evidence = [
            (FileDropped, has(ROW_LEVEL, "files_dropped")),
            (FileRewritten, has(ROW_LEVEL, "files_rewritten")),
            (ChunksCopied, has(ROW_LEVEL, "column_chunks_copied")),
            // Without a filter there would be nothing to prove from the file's bounds.
            (
                FileDroppedUnopened,
                sql.contains(" WHERE ")
                    && has(SCAN, "output_rows")
                    && total(plan, ROW_LEVEL, "files_dropped") > total(plan, SCAN, "files_opened"),
            ),
            (ScatteredRows, has(ROW_LEVEL, "scattered_reads")),
            // Only an update by merge-on-read uses the carried values.
            (
                CarriedColumns,
                sql.starts_with("UPDATE") && has(ROW_LEVEL, "columns_carried") && has(ROW_LEVEL, "files_given_deletes"),
            ),
            (FilesPruned, text.split(" files_pruned=").skip(1).any(|count| !count.starts_with('0'))),
            (FilesPrunedByMergeSource, sql.starts_with("MERGE") && has(SCAN, "files_pruned_dynamically")),
            (RowGroupsPruned, has(SCAN, "row_groups_pruned_statistics")),
            (RowGroupsPrunedByBloomFilter, has(SCAN, "row_groups_pruned_bloom_filter")),
            (PagesPruned, has(SCAN, "page_index_rows_pruned")),
            (SetColumnCopied, has(ROW_LEVEL, "chunks_found_unchanged")),
            (PackedByCopying, has("OptimizeExec", "column_chunks_copied")),
            (JoinInRounds, has("SpillingJoinExec", "rounds")),
            (PrunedByJoinKeys, has(SCAN, "rows_pruned_by_join_keys")),
            (ChangesSpilled, has(ROW_LEVEL, "spilled_rows")),
            (ArrangedRowsSpilled, has("RangeRepartitionExec", "spilled_rows")),
        ];
        evidence.into_iter().filter_map(|(path, is_taken)| is_taken.then_some(path)).collect()
    }

    /// By the contents of a file that a statement has written to the table's data folder.
    pub(super) fn in_file(path: &Path) -> Vec<Self> {
        if path.extension().is_some_and(|extension| extension == "puffin") {
            return vec![DeletionVectors];
        }
        let file = File::open(path).expect("a file of the table");
        let footer = ParquetMetaDataReader::new().parse_and_finish(&file).expect("a Parquet footer");
        if footer.file_metadata().schema_descr().column(0).name() == "file_path" {
            return vec![PositionDeletes];
        }
        // Beside the statistics of an optional column, the `parquet` crate writes a histogram of its definition
        // levels, and Serac's encoder does not. Serac's encoder writes only zstd.
        let chunks = footer.row_groups().iter().flat_map(|group| group.columns());
        let chunks = chunks.filter(|chunk| chunk.column_descr().max_def_level() > 0 && chunk.statistics().is_some());
        let encoders = chunks.filter_map(|chunk| match (chunk.definition_level_histogram(), chunk.compression()) {
            (Some(_), _) => Some(LibraryEncoder),
            (None, Compression::ZSTD(_)) => Some(OwnEncoder),
            (None, _) => None,
        });
        encoders.chain((footer.num_row_groups() > 1).then_some(SeveralRowGroups)).collect()
    }
}

/// The sum of a metric over the operators of one name.
fn total(plan: &dyn ExecutionPlan, operator: &str, name: &str) -> usize {
    let metrics = plan.metrics().filter(|_| plan.name() == operator).unwrap_or_default();
    let values = metrics.iter().map(|metric| metric.value()).filter(|value| value.name() == name);
    let own = values.map(|value| match value {
        MetricValue::PruningMetrics { pruning_metrics, .. } => pruning_metrics.pruned(),
        other => other.as_usize(),
    });
    own.chain(plan.children().into_iter().map(|child| total(child.as_ref(), operator, name))).sum()
}
