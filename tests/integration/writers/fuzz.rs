//! Statements on a table with one randomly changed file. They may fail, but not panic or hang.
//!
//! `SERAC_FUZZ_CASES` is how many changes to try, and `SERAC_FUZZ_SEED` is the first one's seed.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;
use std::thread;

use datafusion::common::DataFusionError;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

use super::damage::{Specimen, parquet_footer, puffin_blob};
use super::writer::PATIENCE;
use crate::avro::{Container, long};
use crate::support::number_from;

const DEFAULT_CASES: u64 = 40;
const STACK_BYTES: usize = 8 << 20;
const EXTREMES: [i64; 8] = [0, 1, -1, 1000, i32::MAX as i64, i32::MIN as i64, i64::MAX, i64::MIN];
const TEXTS: [&str; 14] = [
    "",
    "int",
    "string",
    "uuid",
    "timestamp_ns",
    "decimal(39, 40)",
    "decimal(0, 0)",
    "fixed[0]",
    "bucket[0]",
    "truncate[0]",
    "truncate[-1]",
    "hour",
    "void",
    "9223372036854775807",
];
const STATEMENTS: [&str; 12] = [
    "SELECT count(*), min(id), max(part) FROM t",
    "SELECT _row_id, _pos FROM t VERSION AS OF 'kept' WHERE id > 1 AND part = 'a'",
    r#"SELECT * FROM "t$files""#,
    r#"SELECT * FROM "t$manifests", "t$snapshots", "t$history", "t$refs""#,
    "SHOW CREATE TABLE t",
    "INSERT INTO t (id, part, n) VALUES (5, 'a', 0)",
    "DELETE FROM t WHERE id = 2",
    "UPDATE t SET n = n + 1",
    "TRUNCATE t",
    "ALTER TABLE t ADD COLUMN extra INT",
    "OPTIMIZE t FULL",
    "VACUUM t RETAIN 0 HOURS",
];
const FOOTER_REPORTS: [&str; 4] = ["column_statistics", "row_groups", "column_chunks", "verify_statistics"];

#[test]
fn no_change_to_a_file_makes_a_statement_panic_or_hang() {
    let first = number_from("SERAC_FUZZ_SEED", 0);
    let seeds = first..first + number_from("SERAC_FUZZ_CASES", DEFAULT_CASES);
    let (report, outcomes) = mpsc::channel();
    let work = {
        let seeds = seeds.clone();
        move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
            let specimen = runtime.block_on(Specimen::new());
            for seed in seeds {
                let outcome = catch_unwind(AssertUnwindSafe(|| runtime.block_on(run_case(&specimen, seed))));
                report.send(outcome.ok()).expect("a listener");
            }
        }
    };
    // No timeout inside a runtime would stop a busy loop.
    thread::Builder::new().stack_size(STACK_BYTES).spawn(work).expect("a thread");

    let (mut panics, mut refusals) = (vec![], 0);
    for seed in seeds.clone() {
        match outcomes.recv_timeout(PATIENCE).unwrap_or_else(|error| panic!("SERAC_FUZZ_SEED={seed}: {error}")) {
            Some(was_refused) => refusals += u64::from(was_refused),
            None => panics.push(seed),
        }
    }
    assert!(panics.is_empty(), "these values of SERAC_FUZZ_SEED panic: {panics:?}");
    let cases = seeds.end - seeds.start;
    assert!(cases < DEFAULT_CASES || (1..cases).contains(&refusals), "{refusals} of {cases} changes were noticed");
}

/// Returns whether a statement failed.
async fn run_case(specimen: &Specimen, seed: u64) -> bool {
    let random = &mut StdRng::seed_from_u64(seed);
    let Specimen {
        metadata, manifest_list, data_manifest, delete_manifest, data_file, position_deletes, puffin, ..
    } = specimen;
    let files =
        [metadata, metadata, manifest_list, data_manifest, delete_manifest, data_file, position_deletes, puffin];
    let path = *pick(&files, random);
    let mut bytes = specimen.bucket.read(path).await.to_vec();
    let mut statements = vec!["SELECT * FROM t".to_owned(), pick(&STATEMENTS, random).to_string()];
    let change = match path.rsplit('.').next() {
        Some("json") => change_json(&mut bytes, random),
        Some("avro") => change_avro(&mut bytes, random),
        Some("puffin") => change_vector(&mut bytes, random),
        _ => {
            let report = pick(&FOOTER_REPORTS, random);
            statements.insert(0, format!("SELECT * FROM {report}('{}/{path}')", specimen.bucket.url));
            let footer = parquet_footer(&bytes);
            overwrite(&mut bytes[footer], random)
        }
    };
    let writer = specimen.with(path, bytes).await.writer();
    let mut was_refused = false;
    for sql in statements {
        let _context = ShownOnPanic(format!("seed {seed}: {sql}, on {path} with {change}"));
        if let Err(error) = writer.attempt(&sql).await {
            let is_our_fault =
                matches!(error.find_root(), DataFusionError::Internal(_)) || error.to_string().contains("panicked");
            assert!(!is_our_fault, "{error}");
            was_refused = true;
        }
    }
    was_refused
}

struct ShownOnPanic(String);

impl Drop for ShownOnPanic {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("{}", self.0);
        }
    }
}

fn pick<'a, T>(items: &'a [T], random: &mut StdRng) -> &'a T {
    items.choose(random).expect("a choice")
}

/// Keeps the length, which other files record.
fn overwrite(bytes: &mut [u8], random: &mut StdRng) -> String {
    let at = random.random_range(0..bytes.len());
    let with = match random.random_range(0..4) {
        0 => vec![bytes[at] ^ 1 << random.random_range(0..8)],
        1 => vec![random.random()],
        2 => vec![0xff; random.random_range(1..5)],
        _ => long(*pick(&EXTREMES, random)),
    };
    bytes[at..].iter_mut().zip(&with).for_each(|(old, new)| *old = *new);
    format!("{with:x?} at {at}")
}

/// Changes a value, since a changed byte would rarely get past the JSON parser.
fn change_json(bytes: &mut Vec<u8>, random: &mut StdRng) -> String {
    let mut root: Value = serde_json::from_slice(bytes).expect("JSON");
    let (mut value, mut path) = (&mut root, String::new());
    while path.is_empty() || random.random_bool(0.85) {
        let steps: Vec<String> = match &*value {
            Value::Array(items) => (0..items.len()).map(|index| format!("/{index}")).collect(),
            Value::Object(fields) => fields.keys().map(|key| format!("/{key}")).collect(),
            _ => vec![],
        };
        let Some(step) = steps.choose(random) else { break };
        path += step;
        value = value.pointer_mut(step).expect("a child");
    }
    let new = match &*value {
        _ if random.random_bool(0.1) => Value::Null,
        Value::Number(_) => json!(pick(&EXTREMES, random)),
        Value::String(_) => json!(pick(&TEXTS, random)),
        Value::Bool(flag) => json!(!flag),
        Value::Array(items) if random.random() => [&items[..], items].concat().into(),
        Value::Array(_) => json!([]),
        _ => json!({}),
    };
    let change = format!("{path} = {:.100}", new.to_string());
    *value = new;
    *bytes = root.to_string().into();
    change
}

/// Mostly changes the records, which compression would otherwise shield.
fn change_avro(bytes: &mut Vec<u8>, random: &mut StdRng) -> String {
    let mut avro = Container::parse(bytes);
    let change = match random.random_range(0..5) {
        0 => format!("{} of the header", overwrite(&mut avro.header, random)),
        1 | 2 => format!("{} of the records", overwrite(&mut avro.records, random)),
        _ => {
            let (at, number) = (random.random_range(0..avro.records.len()), *pick(&EXTREMES, random));
            avro.records.splice(at..=at, long(number));
            format!("{number} for byte {at} of the records")
        }
    };
    *bytes = avro.encode();
    change
}

/// With a checksum to match, so that the bitmap is decoded.
fn change_vector(bytes: &mut [u8], random: &mut StdRng) -> String {
    let blob = puffin_blob(bytes);
    let (body, checksum) = bytes[blob.start + 4..blob.end].split_last_chunk_mut().expect("a checksum");
    let change = overwrite(body, random);
    *checksum = crc32fast::hash(body).to_be_bytes();
    change
}
