//! All of them: those that the two crates have, and ours.

use std::sync::Arc;

use datafusion::logical_expr::{AggregateUDF, ScalarUDF};
use datafusion_functions_json::udfs as json_crate;
use datafusion_spark::function::{aggregate, array, bitwise, datetime, hash, map, math, string, url};

use super::{aggregates, dates, json, regexes, shorthands, texts};

/// Those that give Spark's results, and whose names DataFusion does not use. Asking for the crate's whole list would
/// link all the others, and slow each start.
fn taken() -> Vec<Arc<ScalarUDF>> {
    vec![
        array::array(),
        array::slice(),
        bitwise::bit_count(),
        bitwise::bit_get(),
        bitwise::bitwise_not(),
        datetime::make_dt_interval(),
        datetime::make_interval(),
        hash::crc32(),
        hash::sha1(),
        hash::sha2(),
        map::map_from_arrays(),
        map::map_from_entries(),
        map::str_to_map(),
        math::bin(),
        math::csc(),
        math::expm1(),
        math::hex(),
        math::hypot(),
        math::rint(),
        math::sec(),
        math::unhex(),
        math::width_bucket(),
        string::base64(),
        string::elt(),
        string::luhn_check(),
        string::soundex(),
        string::unbase64(),
        url::try_url_decode(),
        url::url_decode(),
        url::url_encode(),
    ]
}

pub(crate) fn spark_scalars() -> Vec<Arc<ScalarUDF>> {
    let mut all = taken();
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
    let taken = [aggregate::collect_list(), aggregate::collect_set()];
    taken.into_iter().chain(aggregates::all().into_iter().map(|function| Arc::new(function.into()))).collect()
}
