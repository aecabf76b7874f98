//! Parquet's hybrid of run lengths and bit packing, for definition levels and dictionary indexes.

const GROUP: usize = 8;
/// Keeps a packed run's header to one byte, as other writers do.
const MOST_GROUPS: u8 = 63;

/// `values` have at most `width` bits, from 1 to 32.
pub(super) fn encode(mut values: &[u32], width: u32, out: &mut Vec<u8>) {
    out.reserve(values.len() * width as usize / 8 + values.len() / GROUP + 64);
    // Where the header of the open packed run is.
    let mut header = None;
    while let Some(first) = values.first() {
        // Readers stop at the page's value count, so the last group may be padded.
        let padded = || std::array::from_fn(|at| values.get(at).copied().unwrap_or(*first));
        let group: [u32; GROUP] = values.first_chunk().copied().unwrap_or_else(padded);
        if group.iter().fold(0, |different, value| different | (value ^ first)) == 0 {
            let length = values.iter().take_while(|value| *value == first).count();
            repeat(*first, length, width, out);
            (values, header) = (&values[length..], None);
            continue;
        }
        let at = header.filter(|at: &usize| out[*at] >> 1 < MOST_GROUPS).unwrap_or_else(|| {
            out.push(1);
            out.len() - 1
        });
        out[at] += 2;
        pack(&group, width, out);
        (values, header) = (values.get(GROUP..).unwrap_or_default(), Some(at));
    }
}

pub(super) fn repeat(value: u32, length: usize, width: u32, out: &mut Vec<u8>) {
    let mut header = length << 1;
    while header >= 0x80 {
        out.push(header as u8 | 0x80);
        header >>= 7;
    }
    out.push(header as u8);
    out.extend_from_slice(&value.to_le_bytes()[..width.div_ceil(8) as usize]);
}

/// Appends `width` bytes. Writing whole words and cutting them back avoids copies of varying length.
#[inline(always)]
fn pack(group: &[u32; GROUP], width: u32, out: &mut Vec<u8>) {
    let pair = |at: usize| u64::from(group[at]) | u64::from(group[at + 1]) << width;
    let start = out.len();
    if width <= 8 {
        let word = pair(0) | pair(2) << (2 * width) | pair(4) << (4 * width) | pair(6) << (6 * width);
        out.extend_from_slice(&word.to_le_bytes());
    } else {
        let [low, high] = [0, 4].map(|at| u128::from(pair(at)) | u128::from(pair(at + 2)) << (2 * width));
        out.extend_from_slice(&low.to_le_bytes());
        // An odd width ends the first half in the middle of a byte.
        let whole_bytes = width as usize / 2;
        let high = if width % 2 == 1 { high << 4 | u128::from(out[start + whole_bytes]) } else { high };
        out.truncate(start + whole_bytes);
        out.extend_from_slice(&high.to_le_bytes());
    }
    out.truncate(start + width as usize);
}

pub(super) enum Run<'a> {
    Repeated(u32),
    Packed(&'a [u8]),
}

/// Takes a run off `encoded`, and gives its length too. `None` if the bytes are not one.
pub(super) fn next_run<'a>(encoded: &mut &'a [u8], width: u32) -> Option<(usize, Run<'a>)> {
    let header_bytes = encoded.iter().take(5).position(|byte| *byte < 0x80).filter(|_| width <= u32::BITS)? + 1;
    let header = encoded.split_off(..header_bytes)?.iter().rfold(0, |all, byte| all << 7 | usize::from(byte & 0x7f));
    let (count, width) = (header >> 1, width as usize);
    if header % 2 == 0 || width == 0 {
        let length = if header % 2 == 0 { count } else { count * GROUP };
        return Some((length, Run::Repeated(word(encoded.split_off(..width.div_ceil(8))?) as u32)));
    }
    // Some writers leave the padding of the last group out.
    let bytes = encoded.split_off(..encoded.len().min(count * width))?;
    Some((bytes.len() * 8 / width, Run::Packed(bytes)))
}

impl Run<'_> {
    pub(super) fn value(&self, at: usize, width: u32) -> u32 {
        match self {
            Self::Repeated(value) => *value,
            Self::Packed(bytes) => {
                let (first, end) = (at * width as usize, (at + 1) * width as usize);
                (word(&bytes[first / 8..end.div_ceil(8)]) >> (first % 8) & ((1 << width) - 1)) as u32
            }
        }
    }
}

fn word(little_endian: &[u8]) -> u64 {
    little_endian.iter().rfold(0, |word, byte| word << 8 | u64::from(*byte))
}
