//! All of them: those that the two crates have, and ours.

use std::sync::Arc;

use datafusion::logical_expr::{AggregateUDF, ScalarUDF};
use datafusion_functions_json::udfs as json_crate;

use super::{aggregates, dates, json, regexes, shorthands, texts};

/// Those that give Spark's results, and whose names DataFusion does not use.
const TAKEN: &str = "array base64 bin bit_count bit_get bitwise_not crc32 csc elt expm1 hex hypot luhn_check \
    make_dt_interval make_interval map_from_arrays map_from_entries rint sec sha1 sha2 slice soundex str_to_map \
    try_url_decode unbase64 unhex url_decode url_encode width_bucket";

pub(crate) fn spark_scalars() -> Vec<Arc<ScalarUDF>> {
    let mut all = datafusion_spark::all_default_scalar_functions();
    all.retain(|function| TAKEN.split_whitespace().any(|name| name == function.name()));
    all.extend([
        json_crate::json_as_text_udf(),
        json_crate::json_contains_udf(),
        json_crate::json_get_bool_udf(),
        json_crate::json_get_float_udf(),
        json_crate::json_get_int_udf(),
        json_crate::json_get_json_udf(),
        json_crate::json_get_str_udf(),
        json_crate::json_length_udf(),
        json_crate::json_object_keys_udf(),
    ]);
    let own = [shorthands::all(), dates::all(), regexes::all(), json::all(), texts::all()].into_iter().flatten();
    all.into_iter().chain(own.map(|function| Arc::new(function.into()))).collect()
}

pub(crate) fn spark_aggregates() -> Vec<Arc<AggregateUDF>> {
    let taken =
        [datafusion_spark::function::aggregate::collect_list(), datafusion_spark::function::aggregate::collect_set()];
    taken.into_iter().chain(aggregates::all().into_iter().map(|function| Arc::new(function.into()))).collect()
}
