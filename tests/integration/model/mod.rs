//! Random statements on random tables, compared after each step with an in-memory model.
//!
//! `SERAC_MODEL_STATEMENTS` is how many to run, and `SERAC_MODEL_SEED` is the first table's seed.
//! A seed alone decides a table and its statements, so a failure prints how to repeat it.
//! Some statements run in a transaction or on a branch, and after each one `table_changes` must tell what it did.
//! A run that includes the default one must also take every fast path, and have each kind of episode.

mod alter;
mod case;
mod changes;
mod episode;
mod evolution;
mod expression;
mod merge;
mod paths;
mod pool;
mod predicate;
mod random;
mod settings;
mod statement;
mod table;
mod value;

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use itertools::Itertools;
use parking_lot::Mutex;

use crate::support::{number_from, scheduler};
use case::{Case, STATEMENTS_PER_CASE};
use paths::FastPath;

const DEFAULT_STATEMENTS: u64 = 150;
const THREADS: usize = 2;
/// That of a main thread. Planning is deeply recursive in a dev build.
const STACK_BYTES: usize = 8 << 20;
const MOST_FAILURES: usize = 100;

#[test]
fn random_statements_agree_with_the_model() {
    let first_seed = number_from("SERAC_MODEL_SEED", 0);
    let cases = number_from("SERAC_MODEL_STATEMENTS", DEFAULT_STATEMENTS).div_ceil(STATEMENTS_PER_CASE);
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let runtime = runtime.worker_threads(THREADS).enable_all().build().expect("a runtime");
    let next_seed = AtomicU64::new(first_seed);
    let (tally, failures) = (Mutex::new(BTreeMap::<_, usize>::new()), Mutex::new(vec![]));
    let paths = Mutex::new(BTreeMap::<_, usize>::new());
    let work = || {
        while failures.lock().len() < MOST_FAILURES {
            let seed = next_seed.fetch_add(1, Ordering::Relaxed);
            if seed - first_seed >= cases {
                break;
            }
            let mut case = Case::new(seed);
            if let Err(fault) = runtime.block_on(case.run()) {
                let repeat = format!("SERAC_MODEL_SEED={seed} SERAC_MODEL_STATEMENTS={STATEMENTS_PER_CASE}");
                println!("-- {repeat}\n{};\n-- {}\n", case.script.join(";\n"), fault.replace('\n', "\n-- "));
                failures.lock().push(format!("seed {seed}: {}", fault.lines().next().unwrap_or_default()));
            }
            case.events.into_iter().for_each(|event| *tally.lock().entry(event).or_default() += 1);
            case.paths.into_iter().for_each(|path| *paths.lock().entry(path).or_default() += 1);
        }
    };
    thread::scope(|scope| {
        for _ in 0..THREADS {
            thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work).expect("a thread");
        }
    });

    let events = tally.into_inner();
    let tally = events.iter().map(|(event, count)| format!("{count:>8} {event}")).join("\n");
    let paths = paths.into_inner();
    let taken = paths.iter().map(|(path, count)| format!("{count:>8} {path:?}")).join("\n");
    // Unlike `eprintln!`, this also shows when the test passes.
    writeln!(std::io::stderr(), "\nThe model test ran:\n{tally}\nStatements that took each path:\n{taken}")
        .expect("standard error is open");
    let failures = failures.into_inner();
    assert!(failures.is_empty(), "the scripts above end in these faults:\n{}", failures.join("\n"));
    if first_seed == 0 && cases * STATEMENTS_PER_CASE >= DEFAULT_STATEMENTS {
        let mut missed = FastPath::required(scheduler().is_some());
        missed.retain(|path| !paths.contains_key(path));
        assert!(missed.is_empty(), "no statement took these paths: {missed:?}");
        let missed = episode::ENDS.iter().chain(&evolution::KINDS).filter(|event| !events.contains_key(*event));
        assert_eq!(missed.collect_vec(), Vec::<&&str>::new(), "these never ran");
    }
}
