//! The values that the other side of a join has for one of a scan's columns.
//!
//! DataFusion tells a scan only the least and the greatest of them, and a few scattered keys lie all over a table.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, BooleanArray, BooleanBufferBuilder, RecordBatch, UInt32Array};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::{filter_record_batch, partition, sort, take};
use datafusion::arrow::datatypes::Schema;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::common::{Result, ScalarValue};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{Column, InListExpr};
use itertools::Itertools;

use crate::iceberg::{Datum, Field, Predicate, Type};

/// With more keys, nearly every bloom filter would let one pass.
const MOST_KEYS_FOR_BLOOM_FILTERS: usize = 1000;
const BITS_PER_KEY: usize = 32;
const HASH: RandomState = RandomState::with_seed(0x51e7e);

pub(crate) struct JoinKeys {
    pub(super) column: usize,
    /// Distinct and in order, without NULL.
    pub(super) values: ArrayRef,
    pub(super) predicate: Predicate,
    /// The same as a condition, for files with a bloom filter.
    pub(super) list: Option<Arc<dyn PhysicalExpr>>,
    /// Has the bit of each value's hash set.
    sieve: BooleanBuffer,
}

impl JoinKeys {
    /// `None` for a type whose bounds cannot be trusted with equality.
    pub(super) fn new(schema: &Schema, column: usize, field: &Field, values: &ArrayRef) -> Result<Option<Self>> {
        use Type::*;
        let has_bounds =
            matches!(field.field_type, Int | Long | Date | Timestamp { .. } | Decimal { .. } | String | Uuid);
        if !has_bounds || values.data_type() != schema.field(column).data_type() {
            return Ok(None);
        }
        let sorted = sort(values, None)?.slice(values.null_count(), values.len() - values.null_count());
        let runs = partition(std::slice::from_ref(&sorted))?.ranges();
        let values = take(&sorted, &UInt32Array::from_iter_values(runs.iter().map(|run| run.start as u32)), None)?;
        let datum = |row| ScalarValue::try_from_array(&values, row).map(|value| Datum::from_scalar(&value));
        let Some(datums) = (0..values.len()).map(datum).try_collect()? else { return Ok(None) };
        let own = Arc::new(Column::new(schema.field(column).name(), column));
        let list = match (1..=MOST_KEYS_FOR_BLOOM_FILTERS).contains(&values.len()) {
            true => Some(Arc::new(InListExpr::try_new_from_array(own, Arc::clone(&values), false, schema)?) as _),
            false => None,
        };
        let bits = (BITS_PER_KEY * values.len().max(1)).next_power_of_two();
        let mut sieve = BooleanBufferBuilder::new(bits);
        sieve.append_n(bits, false);
        hashes_of(&values)?.into_iter().for_each(|hash| sieve.set_bit(hash as usize & (bits - 1), true));
        Ok(Some(Self { column, values, predicate: Predicate::one_of(field.id, datums), list, sieve: sieve.finish() }))
    }

    /// Drops most rows that have none of the values, at far less than the cost of the join's own look-up.
    pub(super) fn sift(&self, rows: RecordBatch) -> Result<RecordBatch> {
        let (hashes, bytes) = (hashes_of(rows.column(self.column))?, self.sieve.values());
        let is_set = |hash: u64| bytes[(hash >> 3) as usize & (bytes.len() - 1)] >> (hash & 7) & 1;
        let eights = hashes.chunks(8).map(|eight| eight.iter().rfold(0, |byte, hash| byte << 1 | is_set(*hash)));
        let kept = BooleanBuffer::new(eights.collect_vec().into(), 0, hashes.len());
        match 2 * kept.count_set_bits() < kept.len() {
            true => Ok(filter_record_batch(&rows, &BooleanArray::new(kept, None))?),
            false => Ok(rows),
        }
    }
}

fn hashes_of(values: &ArrayRef) -> Result<Vec<u64>> {
    let mut hashes = vec![0; values.len()];
    create_hashes([values], &HASH, &mut hashes)?;
    Ok(hashes)
}
