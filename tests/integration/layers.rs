//! The imports in `src/` point down the layers of `docs/architecture.md`, and close no cycle.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use itertools::Itertools;

/// From the top. Those on one line may use each other, in one direction.
const LAYERS: [&[&str]; 14] = [
    &DOORS,
    &["ballista"],
    &["api", "sql"],
    &["planner"],
    &["planner::workarounds"],
    &["planner::tree"],
    &["functions"],
    &["ops"],
    &["transaction"],
    &["scan", "load", "catalog"],
    &["iceberg"],
    &["layout"],
    &["parquet"],
    &["storage", "runtime"],
];
/// They use only what any other crate could.
const DOORS: [&str; 2] = ["shell", "slt"];

/// A path from the crate's root.
type Name = Vec<String>;

#[derive(Default)]
struct Module {
    imports: Vec<Name>,
    /// What its `pub use` hands on, by the name that it has here.
    exports: BTreeMap<String, Name>,
}

struct Sources(BTreeMap<Name, String>);

impl Sources {
    fn read() -> Self {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
        let files = glob::glob(&format!("{}/**/*.rs", glob::Pattern::escape(&root.to_string_lossy())));
        let modules = files.expect("a valid pattern").flatten().map(|file| {
            let path = file.strip_prefix(&root).expect("a file in src").with_extension("");
            let name = path.iter().map(|part| part.to_string_lossy().into_owned());
            (name.filter(|part| part != "mod" && part != "lib").collect_vec(), fs::read_to_string(&file).expect("text"))
        });
        Self(modules.filter(|(name, _)| !matches!(name.as_slice(), [first, ..] if first == "bin")).collect())
    }

    fn with_line(mut self, module: &str, line: &str) -> Self {
        self.0.get_mut(&name(module)).expect("a module").insert_str(0, &format!("{line}\n"));
        self
    }

    fn parse(&self, module: &Name) -> Module {
        let text = self.0[module].lines().take_while(|line| *line != "mod tests {");
        let code = text.filter_map(|line| line.split("//").next()).join(" ").replace("::", " :: ");
        let spaced = code.replace(|letter: char| !letter.is_alphanumeric() && !"_:{},;*".contains(letter), " ");
        let spaced = ["{", "}", ",", ";"].iter().fold(spaced, |text, mark| text.replace(mark, &format!(" {mark} ")));
        let (words, mut parsed) = (spaced.split_whitespace().collect_vec(), Module::default());
        for at in (1..words.len() - 1).filter(|at| words[at + 1] == "::" && !["::", "in"].contains(&words[at - 1])) {
            let is_child = self.0.contains_key(&[&module[..], &[words[at].into()]].concat());
            if !is_child && !["crate", "super", "self"].contains(&words[at]) {
                continue;
            }
            let is_export = words[at - 1] == "use" && words[at.saturating_sub(3)..at].contains(&"pub");
            for path in paths(&mut &words[at..], module.clone()) {
                match is_export {
                    true => drop(parsed.exports.insert(path.last().cloned().unwrap_or_default(), path)),
                    false => parsed.imports.push(path),
                }
            }
        }
        parsed
    }

    fn faults(&self) -> Vec<String> {
        let modules: BTreeMap<_, _> = self.0.keys().map(|module| (module.clone(), self.parse(module))).collect();
        let (mut faults, mut edges) = (BTreeSet::new(), BTreeMap::<Name, BTreeSet<Name>>::new());
        for (module, parsed) in modules.iter().filter(|(module, _)| module.last().is_some_and(|last| last != "tests")) {
            for import in &parsed.imports {
                let (owner, words) = (owner(import, &modules), format!("{} uses {}", show(module), show(import)));
                if layer(&owner) < layer(module) {
                    faults.insert(format!("{words}, which is above it"));
                }
                let is_private = self.0[&vec![]].contains(&format!("\nmod {};", import[0]));
                if DOORS.contains(&module[0].as_str()) && is_private {
                    faults.insert(format!("{words}, which is not public"));
                }
                // Within a folder, each folder in it counts as one. The workarounds are a layer of their own.
                let shared = module.iter().zip(&owner).take_while(|(own, other)| own == other).count();
                let side = |of: &Name| of[..of.len().min(shared + 1)].to_vec();
                if owner != *module {
                    edges.entry(side(module)).or_default().insert(side(&owner));
                }
            }
        }
        faults.extend(
            cycle(edges).map(|members| format!("a cycle runs through {}", members.iter().map(show).join(", "))),
        );
        faults.into_iter().collect()
    }
}

fn name(path: &str) -> Name {
    path.split("::").map(String::from).collect()
}

fn show(name: &Name) -> String {
    name.join("::")
}

/// Takes a path from the start of `words`, and gives all that its braces stand for.
fn paths(words: &mut &[&str], mut start: Name) -> Vec<Name> {
    loop {
        match *words.split_off_first().expect("a whole path") {
            "crate" => start.clear(),
            "super" => drop(start.pop()),
            "self" | "*" => {}
            "{" => {
                let mut all = vec![];
                while words[0] != "}" {
                    all.extend(paths(words, start.clone()));
                    *words = &words[words.iter().position(|word| [",", "}"].contains(word)).expect("an end")..];
                    *words = words.strip_prefix(&[","]).unwrap_or(words);
                }
                *words = &words[1..];
                return all;
            }
            word => start.push(word.into()),
        }
        let Some(rest) = words.strip_prefix(&["::"]) else { return vec![start] };
        *words = rest;
    }
}

/// The module that defines an item, whichever modules hand it on.
fn owner(item: &Name, modules: &BTreeMap<Name, Module>) -> Name {
    let depth = (0..=item.len()).rfind(|depth| modules.contains_key(&item[..*depth])).expect("the root");
    match item.get(depth).and_then(|next| modules[&item[..depth]].exports.get(next)).filter(|source| *source != item) {
        Some(source) => owner(source, modules),
        None => item[..depth].to_vec(),
    }
}

fn layer(module: &Name) -> usize {
    let found = LAYERS.iter().rposition(|folders| folders.iter().any(|folder| module.starts_with(&name(folder))));
    found.unwrap_or_else(|| panic!("'{}' is in no layer", show(module)))
}

/// What is left when all that uses nothing, or is used by nothing, has been taken away.
fn cycle(mut edges: BTreeMap<Name, BTreeSet<Name>>) -> Option<Vec<Name>> {
    loop {
        let before = edges.clone();
        edges.retain(|node, next| {
            next.iter().any(|other| before.contains_key(other)) && before.values().any(|used| used.contains(node))
        });
        if edges.len() == before.len() {
            return (!edges.is_empty()).then(|| edges.into_keys().collect());
        }
    }
}

#[test]
fn imports_point_down_and_close_no_cycle() {
    let faults = Sources::read().faults();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn each_kind_of_wrong_import_is_found() {
    for (module, line, fault) in [
        (
            "iceberg::schema",
            "use crate::ops::{Written, WriteReport};",
            "iceberg::schema uses ops::Written, which is above",
        ),
        ("storage::object", "fn f(table: crate::Table) {}", "storage::object uses Table, which is above"),
        ("planner::workarounds::casts", "use super::super::within;", "uses planner::within, which is above"),
        ("shell::output", "use crate::iceberg::TableVersion;", "which is not public"),
        ("transaction::turn", "use super::Committer;", "a cycle runs through transaction::committer"),
        (
            "catalog::home",
            "use crate::scan::{self, IcebergProvider as Provider};",
            "a cycle runs through catalog, scan",
        ),
    ] {
        let faults = Sources::read().with_line(module, line).faults().join("\n");
        assert!(faults.contains(fault), "expected '{fault}' in: {faults}");
    }
}
