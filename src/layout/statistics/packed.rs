//! Unfinished key statistics as bytes, on their way from one step of an aggregate to the next.
//!
//! The first byte says whether they are a sketch. Each entry follows as its key's length, the encoded key and its
//! weight, in no order. No table or file keeps this form.

use datafusion::common::{Result, internal_datafusion_err};
use integer_encoding::VarInt;

pub(crate) fn pack<'a>(is_sketch: bool, entries: impl IntoIterator<Item = (&'a [u8], u64)>, packed: &mut Vec<u8>) {
    let push = |packed: &mut Vec<u8>, number: u64| match number {
        ..0x80 => packed.push(number as u8),
        _ => packed.extend(number.encode_var_vec()),
    };
    packed.push(is_sketch.into());
    for (key, weight) in entries {
        push(packed, key.len() as u64);
        packed.extend_from_slice(key);
        push(packed, weight);
    }
}

/// Whether they are a sketch, and the entries.
#[inline]
pub(crate) fn unpack(packed: &[u8]) -> (bool, impl Iterator<Item = Result<(&[u8], u64)>>) {
    let mut rest = packed.get(1..).unwrap_or_default();
    let cut_short = || internal_datafusion_err!("unfinished key statistics were cut short");
    let entries = std::iter::from_fn(move || (!rest.is_empty()).then(|| next_entry(&mut rest).ok_or_else(cut_short)));
    (packed.first() == Some(&1), entries)
}

#[inline]
fn next_entry<'a>(rest: &mut &'a [u8]) -> Option<(&'a [u8], u64)> {
    let (length, at) = usize::decode_var(rest)?;
    let (key, after) = rest[at..].split_at_checked(length)?;
    let (weight, at) = u64::decode_var(after)?;
    *rest = &after[at..];
    Some((key, weight))
}
