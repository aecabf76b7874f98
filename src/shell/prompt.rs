//! The prompt: line editing, history and completion.

use std::path::PathBuf;

use datafusion::common::{DataFusionError, Result};
use datafusion::prelude::SessionContext;
use rustyline::completion::{Completer, FilenameCompleter, Pair};
use rustyline::error::ReadlineError;
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{CompletionType, Config, Context, Editor, Helper};

use super::arguments::Script;
use super::display::Display;
use super::help::is_quit;
use super::names::may_hold_secret;
use super::session::Shell;
use super::status::say;
use super::{help, names};
use crate::{SeracContext, split_statements};

const HISTORY_LENGTH: usize = 1000;

pub(super) async fn run(shell: &Shell) -> Result<()> {
    let failed = |error: ReadlineError| DataFusionError::External(error.into());
    let config = Config::builder().completion_type(CompletionType::List).history_ignore_space(true);
    let mut editor =
        Editor::with_config(config.max_history_size(HISTORY_LENGTH).map_err(failed)?.build()).map_err(failed)?;
    editor.set_helper(Some(SqlHelper(shell.context.clone())));
    let history = std::env::var_os("SERAC_HISTORY").map(PathBuf::from);
    let history = history.or_else(|| Some(std::env::home_dir()?.join(".serac_history")));
    // A first run has none.
    let _ = history.as_ref().map(|path| editor.load_history(path));
    say(concat!("Serac ", env!("CARGO_PKG_VERSION"), ". End a statement with a semicolon. Type help, or quit."));
    loop {
        let prompt = if shell.context.is_in_transaction() { "serac*> " } else { "serac> " };
        let typed = match tokio::task::block_in_place(|| editor.readline(prompt)) {
            Ok(typed) if !is_quit(&typed) => typed,
            Ok(_) | Err(ReadlineError::Eof) => return Ok(()),
            Err(ReadlineError::Interrupted) => continue,
            Err(error) => return Err(failed(error)),
        };
        if !may_hold_secret(&typed) && editor.add_history_entry(&typed).map_err(failed)? {
            history.iter().filter_map(|path| editor.append_history(path).err()).for_each(|error| {
                log::warn!("cannot save the history: {error}");
            });
        }
        shell.forget_interrupt();
        if let Err(failure) = shell.run_script(&Script::Text(typed)).await {
            failure.print();
        }
    }
}

struct SqlHelper(SessionContext);

impl Validator for SqlHelper {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        let typed = context.input();
        let is_whole = is_quit(typed)
            || help::topic_of(typed).is_some()
            || Display::is_set_by(typed)
            || split_statements(typed).1.is_none();
        Ok(if is_whole { ValidationResult::Valid(None) } else { ValidationResult::Incomplete })
    }
}

impl Completer for SqlHelper {
    type Candidate = Pair;

    fn complete(&self, line: &str, at: usize, context: &Context) -> rustyline::Result<(usize, Vec<Pair>)> {
        if line[..at].matches('\'').count() % 2 == 1 {
            return FilenameCompleter::new().complete(line, at, context);
        }
        let start = line[..at].trim_end_matches(|c: char| c.is_alphanumeric() || c == '_').len();
        let typed = &line[start..at];
        let columns = tokio::runtime::Handle::current().block_on(names::columns(&self.0, line));
        let own = [columns, names::tables(&self.0)].concat();
        let is_lower = typed.contains(char::is_lowercase);
        let keywords = names::keywords().map(|word| if is_lower { word.to_lowercase() } else { word.into() });
        // Without a first letter, only the user's own names are worth listing.
        let built_in = keywords.chain(names::functions(&self.0)).filter(|_| !typed.is_empty());
        let fits = |name: &String| name.trim_start_matches('"').to_lowercase().starts_with(&typed.to_lowercase());
        let mut found: Vec<_> = own.iter().map(|name| names::as_sql(name)).chain(built_in).filter(fits).collect();
        found.sort();
        found.dedup();
        Ok((start, found.into_iter().map(|name| Pair { display: name.clone(), replacement: name }).collect()))
    }
}

impl Hinter for SqlHelper {
    type Hint = String;
}

impl Highlighter for SqlHelper {}

impl Helper for SqlHelper {}
