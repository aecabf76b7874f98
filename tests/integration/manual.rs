//! The manual's SQL runs, its links lead somewhere, and the examples work. Its Rust runs as doctests.

#![cfg(feature = "shell")]

#[expect(dead_code, reason = "its `main` reads the command line")]
#[path = "../../examples/api/main.rs"]
mod api_example;
#[path = "../../examples/audited_feed.rs"]
mod audited_feed_example;
#[path = "../../examples/days_work/main.rs"]
mod days_work_example;
#[path = "../../examples/own_catalog.rs"]
mod own_catalog_example;
#[expect(dead_code, reason = "its `main` reads the command line")]
#[path = "../../examples/slt/main.rs"]
mod slt_example;
#[path = "../../examples/upsert_service.rs"]
mod upsert_service_example;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use datafusion::common::Result;
use itertools::Itertools;
use tempfile::TempDir;

use crate::support::fixture;

/// Those that `src/lib.rs` includes.
const DOCTESTED_PAGES: [&str; 2] = ["README.md", "rust.md"];

struct Page {
    path: PathBuf,
    /// Each with its language.
    blocks: Vec<(String, String)>,
    prose: String,
}

impl Page {
    fn read(path: PathBuf) -> Self {
        let text = fs::read_to_string(&path).expect("a readable page");
        let (mut blocks, mut prose, mut open) = (Vec::new(), String::new(), None);
        for line in text.split_inclusive('\n') {
            match (line.trim().strip_prefix("```"), &mut open) {
                (Some(language), None) => open = Some((language.to_owned(), String::new())),
                (Some(_), Some(_)) => blocks.extend(open.take()),
                (None, Some((_, code))) => code.push_str(line),
                (None, None) => prose.push_str(line),
            }
        }
        assert!(open.is_none(), "{} ends inside a block", path.display());
        Self { path, blocks, prose }
    }

    fn code(&self, language: &str) -> Vec<&str> {
        self.blocks.iter().filter(|(own, _)| own == language).map(|(_, code)| code.as_str()).collect()
    }

    /// Those within the project.
    fn links(&self) -> impl Iterator<Item = &str> {
        let targets = self.prose.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        targets.filter(|target| !target.contains("://"))
    }

    fn has_anchor(&self, anchor: &str) -> bool {
        let headings = self.prose.lines().filter(|line| line.starts_with('#'));
        headings.map(|heading| heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-")).any(|words| {
            words.chars().filter(|letter| letter.is_alphanumeric() || "-_".contains(*letter)).eq(anchor.chars())
        })
    }

    /// Runs all its SQL in one shell, in a folder that holds only the sample files. Returns the error.
    fn run_sql(&self) -> Option<String> {
        let folder = TempDir::new().expect("a temporary folder");
        for sample in files_in(&fixture("text")) {
            fs::copy(&sample, folder.path().join(sample.file_name().expect("a name"))).expect("a copy");
        }
        let mut shell = Command::new(env!("CARGO_BIN_EXE_serac"));
        shell.current_dir(&folder).arg("--quiet").args(self.code("sql").into_iter().flat_map(|block| ["-c", block]));
        let output = shell.output().expect("the shell");
        let error = format!("{}: {}", self.path.display(), String::from_utf8_lossy(&output.stderr));
        (!output.status.success()).then_some(error)
    }
}

/// The README, and then the other pages.
fn pages() -> Vec<Page> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let docs = files_in(&root.join("docs")).filter(|path| path.extension().is_some_and(|own| own == "md"));
    [root.join("README.md"), root.join("CONTRIBUTING.md")].into_iter().chain(docs).map(Page::read).collect()
}

fn files_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).expect("a folder").map(|entry| entry.expect("a folder entry").path()).sorted()
}

#[test]
fn the_sql_of_every_page_runs() {
    let pages = pages().into_iter().filter(|page| !page.code("sql").is_empty()).collect_vec();
    assert!(pages.len() > 1, "no SQL was found");
    let failures = pages.iter().filter_map(Page::run_sql).join("\n");
    assert!(failures.is_empty(), "{failures}");
}

#[test]
fn no_snippet_escapes_the_tests() {
    for page in pages() {
        let is_doctested = DOCTESTED_PAGES.iter().any(|name| page.path.ends_with(name));
        for (language, code) in &page.blocks {
            assert!(!language.is_empty(), "{} has a block with no language:\n{code}", page.path.display());
            let is_run = language == "sql" || (language == "rust" && is_doctested);
            let should_run = ["sql", "rust"].iter().any(|known| language.to_lowercase().starts_with(known));
            assert!(is_run || !should_run, "{} has a block that nothing runs:\n{code}", page.path.display());
        }
    }
}

#[test]
fn links_lead_somewhere_and_the_readme_lists_every_page() {
    let (pages, mut faults) = (pages(), Vec::new());
    for page in &pages {
        for link in page.links() {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
            if !target.exists() || !(anchor.is_empty() || Page::read(target).has_anchor(anchor)) {
                faults.push(format!("{} links to {link}", page.path.display()));
            }
        }
    }
    let unlisted = pages[1..].iter().filter(|page| !pages[0].links().any(|link| page.path.ends_with(link)));
    faults.extend(unlisted.map(|page| format!("the README lacks {}", page.path.display())));
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn the_days_work_passes_its_own_checks() -> Result<()> {
    days_work_example::main()
}

#[test]
fn the_upsert_service_passes_its_own_checks() -> Result<()> {
    upsert_service_example::main()
}

#[test]
fn the_audited_feed_passes_its_own_checks() -> Result<()> {
    audited_feed_example::main()
}

#[test]
fn the_own_catalog_passes_its_own_checks() -> Result<()> {
    own_catalog_example::main()
}

#[tokio::test]
async fn each_part_of_the_api_example_runs() -> Result<()> {
    for part in api_example::PARTS {
        api_example::run(part, TempDir::new()?.path()).await?;
    }
    Ok(())
}

#[tokio::test]
async fn the_slt_example_tells_right_from_wrong() -> Result<()> {
    slt_example::run_file(Path::new(slt_example::SAMPLE)).await.expect("the sample to pass");

    let folder = TempDir::new()?;
    let wrong = folder.path().join("wrong.slt");
    fs::write(&wrong, fs::read_to_string(slt_example::SAMPLE)?.replace("1 rope", "1 wire"))?;
    let error = slt_example::run_file(&wrong).await.expect_err("a mismatch").to_string();
    assert!(error.contains("1 wire") && error.contains("1 rope"), "{error}");
    Ok(())
}
