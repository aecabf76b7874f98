//! Maps as JSON objects. Arrow's writer refuses keys that are not text.

use std::io::Write;

use datafusion::arrow::array::{Array, AsArray, MapArray};
use datafusion::arrow::datatypes::FieldRef;
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::json::writer::{Encoder, EncoderFactory, EncoderOptions, NullableEncoder, make_encoder};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};

/// Writes each key as a table shows it.
#[derive(Debug)]
pub(super) struct TextKeys;

impl EncoderFactory for TextKeys {
    fn make_default_encoder<'a>(
        &self,
        field: &'a FieldRef,
        array: &'a dyn Array,
        options: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        let Some(map) = array.as_map_opt() else { return Ok(None) };
        let keys = ArrayFormatter::try_new(map.keys(), &FormatOptions::new())?;
        let values = make_encoder(field, map.values(), options)?;
        Ok(Some(NullableEncoder::new(Box::new(MapEncoder { map, keys, values }), map.nulls().cloned())))
    }
}

struct MapEncoder<'a> {
    map: &'a MapArray,
    keys: ArrayFormatter<'a>,
    values: NullableEncoder<'a>,
}

impl Encoder for MapEncoder<'_> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        let [start, end] = [row, row + 1].map(|index| self.map.value_offsets()[index] as usize);
        out.push(b'{');
        for entry in start..end {
            let comma = if entry == start { "" } else { "," };
            let key = serde_json::Value::String(self.keys.value(entry).to_string());
            write!(out, "{comma}{key}:").expect("writing to memory cannot fail");
            if self.values.is_null(entry) {
                out.extend(b"null");
            } else {
                self.values.encode(entry, out);
            }
        }
        out.push(b'}');
    }
}
