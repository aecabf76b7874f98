//! `help`, for each statement and function.

use std::io::{Write, stdout};

use datafusion::common::{Result, plan_err};
use datafusion::prelude::SessionContext;

use super::names::nearest;
use super::{help, names};

/// Topics, each a line `# name` and its text.
const TOPICS: &str = include_str!("help.txt");

/// One of the shell's own commands, without the comments above it and its semicolon.
pub(super) fn bare_command(text: &str) -> &str {
    let mut text = text.trim_start();
    while let Some(comment) = text.strip_prefix("--") {
        text = comment.split_once('\n').unwrap_or_default().1.trim_start();
    }
    text.trim_end().trim_end_matches(';').trim_end()
}

/// Empty for a bare `help`, and `None` for a statement.
pub(super) fn topic_of(line: &str) -> Option<&str> {
    let line = bare_command(line);
    let (command, topic) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    ["help", "\\h", "\\?"].iter().any(|own| command.eq_ignore_ascii_case(own)).then_some(topic.trim())
}

pub(super) fn print(context: &SessionContext, topic: &str) -> Result<()> {
    let topics = || TOPICS.split("\n# ").skip(1).filter_map(|topic| topic.split_once('\n'));
    let topic = topic.split([' ', '(']).next().unwrap_or(topic).to_lowercase();
    let own = topics().find(|(name, _)| *name == topic).map(|(_, text)| text.into());
    let text = match own.or_else(|| function_help(context, &topic)) {
        Some(text) => text,
        None if topic.is_empty() => TOPICS.split("\n# ").next().unwrap_or_default().into(),
        None => {
            let known = topics().map(|(name, _)| name.to_owned()).chain(names::functions(context));
            let hint = nearest(&topic, known).map_or("help lists the topics".into(), |name| format!("try help {name}"));
            return plan_err!("there is no help on {topic}; {hint}");
        }
    };
    Ok(writeln!(stdout(), "{}", text.trim_end())?)
}

fn function_help(context: &SessionContext, name: &str) -> Option<String> {
    let state = context.state();
    let scalar = state.scalar_functions().get(name).and_then(|function| function.documentation());
    let aggregate = || state.aggregate_functions().get(name)?.documentation();
    let documentation = scalar.or_else(aggregate).or_else(|| state.window_functions().get(name)?.documentation())?;
    let arguments = documentation.arguments.iter().flatten().map(|(name, meaning)| format!("\n  {name}: {meaning}"));
    Some(format!("{}\n\n{}{}", documentation.syntax_example, documentation.description, arguments.collect::<String>()))
}

pub(super) fn is_quit(line: &str) -> bool {
    ["\\q", "quit", "exit"].iter().any(|word| help::bare_command(line).eq_ignore_ascii_case(word))
}
