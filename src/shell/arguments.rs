//! The command line.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use datafusion::common::{Result, exec_datafusion_err};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::output::Format;
use super::setup::parse_size;

/// Delete, update, merge and cluster rows of Apache Iceberg tables.
///
/// With neither -c nor -f, statements are read from standard input.
#[derive(Parser)]
#[command(name = "serac", version)]
pub(super) struct Arguments {
    /// The folder or URL that holds the tables [default: ./warehouse]
    #[arg(short, long, global = true)]
    pub(super) warehouse: Option<String>,

    /// Start in this catalog of your configuration
    #[arg(long, value_name = "NAME", global = true)]
    pub(super) catalog: Option<String>,

    /// Run these statements
    #[arg(short = 'c', long = "command", value_name = "SQL", allow_hyphen_values = true)]
    commands: Vec<String>,

    /// Run the statements in this file
    #[arg(short = 'f', long = "file", value_name = "FILE", num_args = 1..)]
    files: Vec<PathBuf>,

    /// How results are printed
    #[arg(long, value_enum, default_value_t = Format::Table, ignore_case = true)]
    pub(super) format: Format,

    /// Show at most so many rows of a result; 0 for all [default: 1000 in a table on a terminal]
    #[arg(long, value_name = "ROWS")]
    pub(super) max_rows: Option<usize>,

    /// Fit tables into so many columns; 0 for any [default: the terminal's]
    #[arg(long, value_name = "COLUMNS")]
    pub(super) max_width: Option<usize>,

    /// Print long tables, where $SERAC_PAGER, $PAGER or less would show them
    #[arg(long)]
    pub(super) no_pager: bool,

    /// The memory that statements may reserve, such as 512M or 4G [default: 60% of the machine's]
    #[arg(short, long, value_name = "LIMIT", value_parser = parse_size, global = true)]
    pub(super) memory_limit: Option<usize>,

    /// Print results and errors only
    #[arg(short, long, global = true)]
    pub(super) quiet: bool,

    /// Scan and write tables on the cluster whose scheduler is at df://HOST:PORT
    #[cfg(feature = "ballista")]
    #[arg(long, value_name = "URL")]
    pub(super) ballista: Option<String>,
    #[command(subcommand)]
    pub(super) command: Option<Command>,

    /// Those of -c and -f, in the order in which they were given.
    #[arg(skip)]
    pub(super) scripts: Vec<Script>,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Draw the bounding box of each of a table's files
    Plot {
        /// The table, named as in SQL
        table: String,
        /// The two columns to draw; by default the first two clustering columns
        #[arg(long, value_delimiter = ',')]
        columns: Vec<String>,
        /// A table or file with queries to draw; by default those that the table is clustered for
        #[arg(long, value_name = "LOG")]
        queries: Option<String>,
        /// The SVG file to write
        #[arg(short, long, value_name = "FILE")]
        output: PathBuf,
    },
    /// Run sqllogictest files, each in a new session and, without -w, on an empty warehouse
    Test {
        /// The .slt files
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
    },
    /// Run a Ballista scheduler
    #[cfg(feature = "ballista")]
    Scheduler(super::cluster::Scheduler),
    /// Run a Ballista executor
    #[cfg(feature = "ballista")]
    Executor(super::cluster::Executor),
    /// Print a script that completes serac's options in your shell
    Completions { shell: clap_complete::Shell },
}

pub(super) enum Script {
    Text(String),
    File(PathBuf),
}

impl Arguments {
    pub(super) fn is_server(&self) -> bool {
        !matches!(self.command, None | Some(Command::Plot { .. } | Command::Test { .. } | Command::Completions { .. }))
    }

    pub(super) fn from_command_line(words: Vec<OsString>) -> Self {
        let matches = Self::command().get_matches_from(words);
        let mut arguments = Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        let places = |name| matches.indices_of(name).into_iter().flatten();
        let texts = places("commands").zip(arguments.commands.drain(..).map(Script::Text));
        let mut scripts: Vec<_> =
            texts.chain(places("files").zip(arguments.files.drain(..).map(Script::File))).collect();
        scripts.sort_by_key(|(place, _)| *place);
        arguments.scripts = scripts.into_iter().map(|(_, script)| script).collect();
        arguments
    }
}

impl Script {
    pub(super) fn read(&self) -> Result<String> {
        match self {
            Self::Text(text) => Ok(text.clone()),
            Self::File(path) => File::open(path)
                .and_then(read_text)
                .map_err(|error| exec_datafusion_err!("cannot read {}: {error}", path.display())),
        }
    }
}

/// UTF-8, or what a byte-order mark says.
pub(super) fn read_text(source: impl Read) -> io::Result<String> {
    io::read_to_string(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source))
}
