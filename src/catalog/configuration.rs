//! Catalogs that are remembered in a configuration file: Serac's own, or PyIceberg's.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fmt, fs, io};

use datafusion::common::{Result, plan_datafusion_err, plan_err};
use encoding_rs_io::DecodeReaderBytesBuilder;
use yaml_rust2::parser::{Event, Parser};

use crate::runtime::ErrorKind;

const DEFAULT_KEY: &str = "default-catalog";
const MOST_DEPTH: usize = 16;
/// PyIceberg's names for what Serac takes under the names of the REST specification.
const OAUTH_KEYS: [(&str, &str); 2] = [("auth.oauth2.token_url", "oauth2-server-uri"), ("auth.oauth2.scope", "scope")];

type Settings = BTreeMap<String, String>;

/// The catalogs that the user's configuration names. Their names are in lower case.
///
/// ```no_run
/// # use datafusion_serac::datafusion::prelude::SessionContext;
/// use datafusion_serac::{ConfiguredCatalogs, SeracContext};
///
/// # #[tokio::main] async fn main() -> datafusion_serac::datafusion::error::Result<()> {
/// let properties = ConfiguredCatalogs::load()?.properties("lake")?;
/// let properties: Vec<_> = properties.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect();
/// SessionContext::new().connect_catalog("lake", &properties).await
/// # }
/// ```
#[derive(Clone, Default)]
pub struct ConfiguredCatalogs {
    catalogs: BTreeMap<String, Settings>,
    default: Option<String>,
    has_own_default: bool,
}

impl ConfiguredCatalogs {
    /// Reads PyIceberg's `.pyiceberg.yaml` and `PYICEBERG_` variables, and then the file that `SERAC_CONFIG` names, by
    /// default `~/.config/serac/catalogs.yaml`. A catalog in that file replaces one of PyIceberg's with its name.
    pub fn load() -> Result<Self> {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let mut all = Self::default();
        for folder in [variable("PYICEBERG_HOME"), env::home_dir(), Some(".".into())].into_iter().flatten() {
            let entries = entries_of(&folder.join(".pyiceberg.yaml"), false)?;
            let is_found = !entries.is_empty();
            for (path, value) in entries {
                all.set(path.iter().map(|key| key.to_lowercase()).collect(), value);
            }
            if is_found {
                break;
            }
        }
        for (name, value) in env::vars_os() {
            if let Some(key) = name.to_string_lossy().to_lowercase().strip_prefix("pyiceberg_") {
                all.set(key.split("__").map(|part| part.replace('_', "-")).collect(), value.to_string_lossy().into());
            }
        }
        let usual = variable("XDG_CONFIG_HOME").or_else(|| Some(env::home_dir()?.join(".config")));
        let named = variable("SERAC_CONFIG");
        let mut own = Self::default();
        if let Some(file) = named.clone().or(usual.map(|folder| folder.join("serac/catalogs.yaml"))) {
            for (path, value) in entries_of(&file, named.is_some())? {
                let shown = path.join(".");
                if !own.set(path, value) {
                    return plan_err!(
                        "{} has {shown}, but takes only `{DEFAULT_KEY}` and properties under `catalog`",
                        file.display()
                    );
                }
            }
        }
        all.catalogs.extend(own.catalogs);
        Ok(Self {
            has_own_default: own.default.is_some(),
            default: own.default.or(all.default),
            catalogs: all.catalogs,
        })
    }

    /// Returns whether the entry says anything about catalogs.
    fn set(&mut self, path: Vec<String>, value: String) -> bool {
        match path.as_slice() {
            [key] if key == DEFAULT_KEY => self.default = Some(value.to_lowercase()),
            [section, name, key @ ..] if section == "catalog" && !key.is_empty() => {
                self.catalogs.entry(name.to_lowercase()).or_default().insert(key.join("."), value);
            }
            _ => return false,
        }
        true
    }

    /// The names of all catalogs.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.catalogs.keys().map(String::as_str)
    }

    /// The catalog that `default-catalog` names, or else the one named `default`.
    pub fn default_name(&self) -> Option<&str> {
        self.default.as_deref().or(self.names().find(|name| *name == "default"))
    }

    /// Whether [`Self::default_name`] comes from Serac's own file.
    pub fn has_own_default(&self) -> bool {
        self.has_own_default
    }

    /// What `connect_catalog` takes. A catalog that only PyIceberg can reach is [`ErrorKind::Unsupported`].
    pub fn properties(&self, name: &str) -> Result<BTreeMap<String, String>> {
        let Some(mut properties) = self.catalogs.get(&name.to_lowercase()).cloned() else {
            return ErrorKind::NotFound.fail(format!("the configuration has no catalog \"{name}\""));
        };
        let scheme = properties.get("uri").and_then(|uri| uri.split([':', '+']).next());
        let kind = properties.get("type").map(|kind| kind.to_lowercase()).unwrap_or_else(|| match scheme {
            Some("http" | "https") => "rest".into(),
            Some("sqlite" | "postgresql") => "sql".into(),
            Some("thrift") => "hive".into(),
            _ => String::new(),
        });
        let auth = properties.remove("auth.type").filter(|auth| auth != "noop");
        let foreign = match (kind.as_str(), auth.as_deref()) {
            _ if properties.contains_key("py-catalog-impl") => Some("a Python class".into()),
            ("", _) => return plan_err!("the configuration of catalog \"{name}\" needs a `type`"),
            ("hive" | "dynamodb" | "bigquery" | "in-memory", _) => Some(format!("the type {kind}")),
            (_, Some(auth)) if auth != "oauth2" => Some(format!("{auth} authentication")),
            _ => properties.keys().find(|key| key.starts_with("ssl.")).cloned(),
        };
        if let Some(what) = foreign {
            return ErrorKind::Unsupported
                .fail(format!("catalog \"{name}\" is configured with {what}, which only PyIceberg has"));
        }
        if let [Some(id), Some(secret)] =
            ["id", "secret"].map(|part| properties.remove(&format!("auth.oauth2.client_{part}")))
        {
            properties.insert("credential".into(), format!("{id}:{secret}"));
        }
        for (theirs, ours) in OAUTH_KEYS {
            properties.remove(theirs).map(|value| properties.insert(ours.into(), value));
        }
        properties.insert("type".into(), kind);
        Ok(properties)
    }
}

/// Each value of a YAML file as it is written, since a secret may look like a number, with the keys that lead to it.
fn entries_of(file: &Path, must_exist: bool) -> Result<Vec<(Vec<String>, String)>> {
    let failure = |cause: &dyn fmt::Display| plan_datafusion_err!("cannot read {}: {cause}", file.display());
    let decode =
        |file| io::read_to_string(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file));
    let text = match fs::File::open(file).and_then(decode) {
        Err(error) if error.kind() == io::ErrorKind::NotFound && !must_exist => return Ok(vec![]),
        text => text.map_err(|error| failure(&error))?,
    };
    let (mut parser, mut entries) = (Parser::new_from_str(&text), vec![]);
    let (mut path, mut depth) = (vec![], 0);
    loop {
        let (event, place) = parser.next_token().map_err(|error| failure(&error))?;
        let is_at_key = path.len() < depth;
        match event {
            Event::StreamEnd => return Ok(entries),
            Event::Scalar(key, ..) if is_at_key => path.push(key),
            Event::Scalar(value, ..) if depth > 0 || value.is_empty() => {
                entries.extend((!value.is_empty()).then(|| (path.clone(), value)));
                path.pop();
            }
            Event::MappingStart(..) if !is_at_key && depth < MOST_DEPTH => depth += 1,
            Event::MappingEnd => {
                depth -= 1;
                path.pop();
            }
            // A list is only for what PyIceberg alone reads.
            Event::SequenceStart(..) if depth > 0 && !is_at_key => {
                while parser.next_token().map_err(|error| failure(&error))?.0 != Event::SequenceEnd {}
                entries.push((path.clone(), String::new()));
                path.pop();
            }
            Event::StreamStart | Event::DocumentStart | Event::DocumentEnd | Event::Nothing => {}
            _ => return Err(failure(&format!("line {} is not of the form `key: value`", place.line()))),
        }
    }
}

/// The properties hold secrets.
impl fmt::Debug for ConfiguredCatalogs {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_set().entries(self.names()).finish()
    }
}
