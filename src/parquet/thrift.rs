//! Thrift's compact protocol, read into a tree that takes no field on trust.

use datafusion::common::{Result, exec_datafusion_err, exec_err};
use integer_encoding::VarInt;

const MAX_NESTING: usize = 32;

#[derive(Debug)]
pub(super) enum Value<'a> {
    Absent,
    Bool(bool),
    Int(i64),
    Bytes(&'a [u8]),
    List(Vec<Value<'a>>),
    Struct(Vec<(i64, Value<'a>)>),
}

impl<'a> Value<'a> {
    pub(super) fn parse_struct(mut bytes: &'a [u8]) -> Result<Self> {
        Self::take_struct(&mut bytes)
    }

    pub(super) fn take_struct(bytes: &mut &'a [u8]) -> Result<Self> {
        read(bytes, 12, 0)
    }

    pub(super) fn field(&self, id: i64) -> &Self {
        self.fields().iter().find(|(own, _)| *own == id).map_or(&Self::Absent, |(_, value)| value)
    }

    pub(super) fn fields(&self) -> &[(i64, Self)] {
        if let Self::Struct(fields) = self { fields } else { &[] }
    }

    pub(super) fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { &[] }
    }

    pub(super) fn int(&self) -> Option<i64> {
        if let Self::Int(value) = self { Some(*value) } else { None }
    }

    pub(super) fn flag(&self) -> Option<bool> {
        if let Self::Bool(value) = self { Some(*value) } else { None }
    }

    pub(super) fn bytes(&self) -> Option<&'a [u8]> {
        if let Self::Bytes(bytes) = self { Some(bytes) } else { None }
    }
}

fn read<'a>(input: &mut &'a [u8], kind: u8, depth: usize) -> Result<Value<'a>> {
    if depth > MAX_NESTING {
        return exec_err!("its footer nests too deep");
    }
    Ok(match kind {
        1 | 2 => Value::Bool(take(input, 1)?[0] == 1),
        3 => Value::Int((take(input, 1)?[0] as i8).into()),
        4..=6 => Value::Int(varint(input)?),
        7 => Value::Bytes(take(input, 8)?),
        8 => Value::Bytes(varint(input).and_then(|length| take(input, length))?),
        9 | 10 => {
            let header = take(input, 1)?[0];
            let length: u64 = if header >> 4 == 15 { varint(input)? } else { (header >> 4).into() };
            Value::List((0..length).map(|_| read(input, header & 15, depth + 1)).collect::<Result<_>>()?)
        }
        12 => {
            let (mut fields, mut id) = (Vec::new(), 0i64);
            while let header @ 1.. = take(input, 1)?[0] {
                id = if header >> 4 == 0 { varint(input)? } else { id.wrapping_add((header >> 4).into()) };
                // A field's header holds its value if that is a boolean.
                let kind = header & 15;
                fields.push((
                    id,
                    if matches!(kind, 1 | 2) { Value::Bool(kind == 1) } else { read(input, kind, depth + 1)? },
                ));
            }
            Value::Struct(fields)
        }
        13 => Value::Bytes(take(input, 16)?),
        _ => return exec_err!("its footer is corrupt"),
    })
}

fn take<'a>(input: &mut &'a [u8], length: usize) -> Result<&'a [u8]> {
    input.split_off(..length).ok_or_else(|| exec_datafusion_err!("its footer is truncated"))
}

fn varint<T: VarInt>(input: &mut &[u8]) -> Result<T> {
    let Some((value, length)) = T::decode_var(input) else { return exec_err!("its footer is corrupt") };
    take(input, length).map(|_| value)
}
