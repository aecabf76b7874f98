//! Lets a program in any language run SQL on one long-lived session, through a pair of pipes.
//!
//! `cargo run --example sql_pipe WAREHOUSE` reads a request from each line, and answers on a line:
//!
//! ```text
//! {"door": "serac_sql", "sql": "SELECT 1, NULL"}   {"rows":[["1",null]]}
//! {"door": "sql", "sql": "DELETE FROM nowhere"}    {"error":"…"}
//! ```
//!
//! The door is the way into the session: `serac_sql`, DataFusion's own `sql`, or `prepare`, which gives `PREPARE`
//! and `EXECUTE` to `sql`. The door `datafusion` leads to a second session, without Serac, for comparison.
//! A statement that panics is answered with `{"panic":"…"}`.
//!
//! `sql_pipe WAREHOUSE DOOR` instead reads a script, sends it through that door, and stops at the first error.

use std::io::{read_to_string, stdin};
use std::panic::{self, AssertUnwindSafe};
use std::process::ExitCode;
use std::sync::LazyLock;

use datafusion_serac::datafusion::arrow::array::RecordBatch;
use datafusion_serac::datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion_serac::datafusion::common::{Result, exec_datafusion_err, exec_err};
use datafusion_serac::datafusion::prelude::SessionContext;
use datafusion_serac::{SeracContext, split_statements};
use futures::FutureExt;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

#[cfg(feature = "shell")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The first panic of the current request. A hook sets it, since a panic in a task may surface as a mere error.
static PANIC: Mutex<Option<String>> = Mutex::new(None);
static WITHOUT_SERAC: LazyLock<SessionContext> = LazyLock::new(SessionContext::new);

type Row = Vec<Option<String>>;

#[derive(Deserialize)]
struct Request {
    door: String,
    sql: String,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let outcome = match arguments.as_slice() {
        [warehouse] => answer_requests(warehouse).await,
        [warehouse, door] => run_script(warehouse, door).await,
        _ => {
            eprintln!("Usage: sql_pipe WAREHOUSE [serac_sql | sql | prepare | datafusion]");
            return ExitCode::from(2);
        }
    };
    if let Err(error) = outcome {
        eprintln!("{}", error.strip_backtrace());
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn open(warehouse: &str) -> Result<SessionContext> {
    let context = SessionContext::new();
    datafusion_serac::register(&context);
    context.register_warehouse("datafusion", warehouse)?;
    Ok(context)
}

async fn run_script(warehouse: &str, door: &str) -> Result<()> {
    let (context, script) = (open(warehouse)?, read_to_string(stdin())?);
    let (statements, last) = split_statements(&script);
    for sql in statements.into_iter().chain(last) {
        println!("{}", json!({ "rows": run(&context, door, sql).await? }));
    }
    Ok(())
}

async fn answer_requests(warehouse: &str) -> Result<()> {
    let context = open(warehouse)?;
    panic::set_hook(Box::new(|panic| {
        PANIC.lock().get_or_insert_with(|| panic.to_string());
    }));
    for line in stdin().lines() {
        println!("{}", answer(&context, &line?).await);
    }
    Ok(())
}

async fn answer(context: &SessionContext, line: &str) -> Value {
    let outcome = AssertUnwindSafe(async {
        let request: Request = serde_json::from_str(line).map_err(|error| exec_datafusion_err!("{error}"))?;
        run(context, &request.door, &request.sql).await
    });
    match (outcome.catch_unwind().await, PANIC.lock().take()) {
        (Ok(Ok(rows)), None) => json!({ "rows": rows }),
        (Ok(Err(error)), None) => json!({ "error": error.strip_backtrace() }),
        (_, panic) => json!({ "panic": panic.unwrap_or_default() }),
    }
}

async fn run(context: &SessionContext, door: &str, sql: &str) -> Result<Vec<Row>> {
    let batches = match door {
        "serac_sql" => context.serac_sql(sql).await?.collect().await?,
        "prepare" if can_be_prepared(sql) => prepare_and_execute(context, sql).await?,
        "prepare" | "sql" => context.sql(sql).await?.collect().await?,
        "datafusion" => WITHOUT_SERAC.sql(sql).await?.collect().await?,
        _ => return exec_err!("The door must be serac_sql, sql, prepare or datafusion, not {door}"),
    };
    let mut rows = Vec::new();
    for batch in &batches {
        rows.extend(as_text(batch)?);
    }
    Ok(rows)
}

/// Settings and DDL cannot be.
fn can_be_prepared(sql: &str) -> bool {
    let verb = sql.split(|letter: char| !letter.is_alphabetic()).find(|word| !word.is_empty()).unwrap_or_default();
    ["SELECT", "WITH", "VALUES", "INSERT", "DELETE", "UPDATE", "MERGE"].contains(&verb.to_uppercase().as_str())
}

async fn prepare_and_execute(context: &SessionContext, sql: &str) -> Result<Vec<RecordBatch>> {
    context.sql(&format!("PREPARE request AS {sql}")).await?;
    let frame = context.sql("EXECUTE request").await;
    context.sql("DEALLOCATE request").await?;
    frame?.collect().await
}

fn as_text(batch: &RecordBatch) -> Result<Vec<Row>> {
    let options = FormatOptions::new().with_null("NULL");
    let mut rows = vec![Row::new(); batch.num_rows()];
    for column in batch.columns() {
        let (formatter, nulls) = (ArrayFormatter::try_new(column, &options)?, column.logical_nulls());
        for (index, row) in rows.iter_mut().enumerate() {
            let is_valid = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(index));
            row.push(is_valid.then(|| formatter.value(index).try_to_string()).transpose()?);
        }
    }
    Ok(rows)
}
