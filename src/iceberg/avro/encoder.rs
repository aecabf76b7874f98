//! Writes Avro values. The caller keeps to its schema.

use integer_encoding::VarInt;

#[derive(Default)]
pub(crate) struct Encoder {
    pub(super) output: Vec<u8>,
}

impl Encoder {
    pub(crate) fn long(&mut self, value: impl Into<i64>) {
        let mut bytes = [0; 10];
        let length = value.into().encode_var(&mut bytes);
        self.fixed(&bytes[..length]);
    }

    pub(crate) fn unsigned(&mut self, value: u64) {
        self.long(value as i64);
    }

    pub(crate) fn boolean(&mut self, value: bool) {
        self.output.push(value.into());
    }

    pub(crate) fn fixed(&mut self, bytes: &[u8]) {
        self.output.extend_from_slice(bytes);
    }

    pub(crate) fn bytes(&mut self, bytes: impl AsRef<[u8]>) {
        self.unsigned(bytes.as_ref().len() as u64);
        self.fixed(bytes.as_ref());
    }

    /// A value of the union `["null", T]`.
    pub(crate) fn optional<T>(&mut self, value: Option<T>, write: impl FnOnce(&mut Self, T)) {
        self.long(value.is_some());
        if let Some(value) = value {
            write(self, value);
        }
    }

    pub(crate) fn list<T>(&mut self, items: impl IntoIterator<Item = T>, mut write: impl FnMut(&mut Self, T)) {
        let items: Vec<T> = items.into_iter().collect();
        if !items.is_empty() {
            self.unsigned(items.len() as u64);
            items.into_iter().for_each(|item| write(self, item));
        }
        self.long(0);
    }
}
