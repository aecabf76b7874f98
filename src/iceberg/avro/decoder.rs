//! Reads Avro values under the writer's schema.

use datafusion::common::{Result, exec_datafusion_err, exec_err};
use integer_encoding::VarInt;

use super::schema::AvroType;

pub(crate) struct Decoder<'a> {
    rest: &'a [u8],
}

impl<'a> Decoder<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes }
    }

    pub(super) fn rest(&self) -> &'a [u8] {
        self.rest
    }

    /// Calls `read` for each field that has an id and is not null. `read` consumes the value or
    /// [skips](Self::skip) it.
    pub(crate) fn fields(
        &mut self,
        avro_type: &AvroType,
        mut read: impl FnMut(&mut Self, i32, &AvroType) -> Result<()>,
    ) -> Result<()> {
        let AvroType::Record(fields) = avro_type else { return mismatch("a record", avro_type) };
        for (id, field_type) in fields.iter() {
            match (id, self.branch(field_type)?) {
                (_, AvroType::Null) => {}
                (Some(id), present) => read(self, *id, present)?,
                (None, _) => return exec_err!("an Avro field has no Iceberg field id"),
            }
        }
        Ok(())
    }

    pub(crate) fn list<T>(
        &mut self,
        avro_type: &AvroType,
        mut read: impl FnMut(&mut Self, &AvroType) -> Result<T>,
    ) -> Result<Vec<T>> {
        let AvroType::Array(element) = avro_type else { return mismatch("an array", avro_type) };
        let mut items = Vec::new();
        self.blocks(|decoder| {
            let present = decoder.branch(element)?;
            items.push(read(decoder, present)?);
            Ok(())
        })?;
        Ok(items)
    }

    pub(crate) fn long(&mut self, avro_type: &AvroType) -> Result<i64> {
        match avro_type {
            AvroType::Varint => self.varint(),
            other => mismatch("an integer", other),
        }
    }

    pub(crate) fn int(&mut self, avro_type: &AvroType) -> Result<i32> {
        let value = self.long(avro_type)?;
        value.try_into().map_err(|_| exec_datafusion_err!("{value} does not fit an Avro int"))
    }

    /// A count, size or offset.
    pub(crate) fn unsigned(&mut self, avro_type: &AvroType) -> Result<u64> {
        let value = self.long(avro_type)?;
        value.try_into().map_err(|_| exec_datafusion_err!("a count or size is negative: {value}"))
    }

    pub(crate) fn boolean(&mut self, avro_type: &AvroType) -> Result<bool> {
        match avro_type {
            AvroType::Boolean => Ok(self.array::<1>()? != [0]),
            other => mismatch("a boolean", other),
        }
    }

    pub(crate) fn double(&mut self, avro_type: &AvroType) -> Result<f64> {
        match avro_type {
            AvroType::Float => Ok(f32::from_le_bytes(self.array()?).into()),
            AvroType::Double => Ok(f64::from_le_bytes(self.array()?)),
            other => mismatch("a floating-point number", other),
        }
    }

    pub(crate) fn bytes(&mut self, avro_type: &AvroType) -> Result<&'a [u8]> {
        let len = match avro_type {
            AvroType::Bytes => self.unsigned(&AvroType::Varint)? as usize,
            AvroType::Fixed(len) => *len,
            other => return mismatch("bytes", other),
        };
        self.rest.split_off(..len).ok_or_else(|| exec_datafusion_err!("the Avro data is truncated"))
    }

    pub(crate) fn string(&mut self, avro_type: &AvroType) -> Result<&'a str> {
        str::from_utf8(self.bytes(avro_type)?).map_err(|error| exec_datafusion_err!("invalid Avro string: {error}"))
    }

    pub(crate) fn skip(&mut self, avro_type: &AvroType) -> Result<()> {
        match avro_type {
            AvroType::Null => Ok(()),
            AvroType::Boolean => self.boolean(avro_type).map(drop),
            AvroType::Varint => self.varint().map(drop),
            AvroType::Float | AvroType::Double => self.double(avro_type).map(drop),
            AvroType::Bytes | AvroType::Fixed(_) => self.bytes(avro_type).map(drop),
            AvroType::Array(element) => self.blocks(|decoder| decoder.skip(element)),
            AvroType::Map(value) => self.blocks(|decoder| {
                decoder.skip(&AvroType::Bytes)?;
                decoder.skip(value)
            }),
            AvroType::Union(_) => self.branch(avro_type).and_then(|present| self.skip(present)),
            AvroType::Record(fields) => fields.iter().try_for_each(|(_, field)| self.skip(field)),
        }
    }

    /// Calls `read` for each item of an array or map.
    pub(super) fn blocks(&mut self, mut read: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        loop {
            let count = self.varint()?;
            if count == 0 {
                return Ok(());
            }
            if count < 0 {
                self.varint()?;
            }
            self.repeat(count.unsigned_abs(), &mut read)?;
        }
    }

    pub(super) fn repeat(&mut self, count: u64, mut read: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        // No item of a manifest is empty, so a false count cannot keep us busy.
        if count > self.rest.len() as u64 {
            return exec_err!("the Avro data is truncated");
        }
        (0..count).try_for_each(|_| read(self))
    }

    fn branch<'t>(&mut self, avro_type: &'t AvroType) -> Result<&'t AvroType> {
        let AvroType::Union(branches) = avro_type else { return Ok(avro_type) };
        let index = self.varint()?;
        branches.get(index as usize).ok_or_else(|| exec_datafusion_err!("an Avro union has no branch {index}"))
    }

    fn varint(&mut self) -> Result<i64> {
        let Some((value, length)) = i64::decode_var(self.rest) else { return exec_err!("the Avro data is truncated") };
        self.rest = &self.rest[length..];
        Ok(value)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut array = [0; N];
        array.copy_from_slice(self.bytes(&AvroType::Fixed(N))?);
        Ok(array)
    }
}

fn mismatch<T>(expected: &str, found: &AvroType) -> Result<T> {
    exec_err!("expected {expected} in the Avro data, found {found:?}")
}
