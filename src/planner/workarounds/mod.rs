//! What DataFusion 55 gets wrong, and what a Serac statement gets in its place.
//!
//! Each file says what the fault is, and has a test that fails once DataFusion has mended it.

mod aggregates;
mod casts;
mod choices;
mod conditions;
mod false_keys;
pub(super) mod floats;
pub(super) mod fractions;
pub(super) mod guards;
pub(crate) mod ignored_clauses;
mod in_turn;
mod logical_rules;
pub(super) mod misread;
pub(super) mod null_safe_joins;
pub(super) mod nullability;
mod overflow;
mod patterns;
mod physical_rules;
mod reductions;
mod repeats;
pub(super) mod row_values;
mod set_operations;
mod simplify;
mod sliding;
mod spellings;
mod times;
mod types;
mod zones;

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{LogicalPlan, TableScan};

pub(crate) use self::choices::lenient_coalesce;
pub(crate) use self::false_keys::WithoutInferredKeys;
pub(crate) use self::fractions::{is_long_number, long_number};
#[cfg(feature = "ballista")]
pub(crate) use self::in_turn::{Form, InTurn};
pub(crate) use self::logical_rules::mend_logical_rules;
pub(crate) use self::misread::{MOST_DEPTH, Place, refuse_lost_outer_joins, refuse_misbound_names};
pub(crate) use self::physical_rules::mend_physical_rules;
#[cfg(feature = "ballista")]
pub(crate) use self::physical_rules::window_calls;
#[cfg(feature = "ballista")]
pub(crate) use self::reductions::Reduction;
pub(super) use self::set_operations::mend_set_operations;
pub(super) use self::simplify::Simplifier;
pub(crate) use self::spellings::kernel_spellings;
pub(super) use self::spellings::without_spellings;
pub(crate) use self::times::CHOSEN_UTC;
pub(super) use self::types::settle_types;
use super::statement::provider_of;
use super::tree::map_nodes;
use crate::load::ParquetFiles;

/// Gives the host's Parquet tables the guards that `FROM 'file'` has.
pub(super) fn guard_parquet_sources(plan: LogicalPlan) -> Result<LogicalPlan> {
    map_nodes(plan, |node| {
        Ok(match (provider_of(&node).as_ref().and_then(ParquetFiles::guarding), node) {
            (Some(files), LogicalPlan::TableScan(scan)) => {
                LogicalPlan::TableScan(TableScan { source: provider_as_source(Arc::new(files)), ..scan })
            }
            (_, other) => other,
        })
    })
}

/// The functions that a name describes.
#[cfg(feature = "ballista")]
pub(crate) fn kernels() -> impl Iterator<Item = datafusion::logical_expr::ScalarUDF> {
    use {casts::*, nullability::*, overflow::*, patterns::*, repeats::*, zones::*};
    let own = [CAST, TRY_CAST, NULLABLE, NULLS_INSIDE, ADD, SUBTRACT, MULTIPLY, DIVIDE, NEGATE, SIMILAR_PATTERN];
    let more = [LIKE_PATTERN, DATE_FORMAT, FIRST_NOT_NULL, IS_BETWEEN, IS_ONE_OF, TO_LOCAL, TO_INSTANT, NOW, TRUNCATE];
    let others = [floats::CANONICAL, null_safe_joins::IDENTITY, fractions::LONG_NUMBER, super::subqueries::ONLY_ROW];
    own.into_iter().chain(more).chain(others).map(Into::into)
}

/// Fails if plain DataFusion gives `right` as the query's one value. `t` has the rows (1, 1), (2, 1), (3, 2) and (4, NULL).
#[cfg(test)]
fn still_wrong(query: &str, right: &str) {
    use datafusion::arrow::util::display::array_value_to_string;
    use datafusion::prelude::{SessionConfig, SessionContext};
    let answer = tokio::runtime::Runtime::new().expect("a runtime").block_on(async {
        let context = SessionContext::new_with_config(SessionConfig::new().with_target_partitions(2));
        context.sql("CREATE TABLE t (id BIGINT, a BIGINT) AS VALUES (1, 1), (2, 1), (3, 2), (4, NULL)").await?;
        context.sql(query).await?.collect().await
    });
    let answer = match answer {
        Ok(batches) => batches
            .iter()
            .find(|batch| batch.num_rows() > 0)
            .map_or("no row".into(), |batch| array_value_to_string(batch.column(0), 0).expect("a value")),
        Err(datafusion::common::DataFusionError::SQL(error, _)) => panic!("{query} does not parse: {error}"),
        Err(_) => "an error".to_owned(),
    };
    assert_ne!(answer, right, "DataFusion now gets this right, so its workaround may go: {query}");
}
