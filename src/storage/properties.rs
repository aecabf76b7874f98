//! A catalog's properties, some of which are secrets.

use std::collections::BTreeMap;
use std::fmt;

use datafusion::common::{Result, plan_datafusion_err};

/// Its `Debug` form shows no value.
#[derive(Clone, Default, PartialEq, Eq, Hash, serde::Deserialize)]
pub(crate) struct Properties(BTreeMap<String, String>);

impl Properties {
    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Those that set up the stores of a URL scheme.
    pub(super) fn for_scheme(&self, scheme: &str) -> impl Iterator<Item = (&str, &str)> + use<'_> {
        let prefixes: &[_] = match scheme {
            "s3" => &["s3.", "client."],
            "gs" => &["gcs."],
            "abfs" | "abfss" | "az" | "azure" | "wasb" | "wasbs" => &["adls."],
            _ => &[],
        };
        self.iter().filter(|(key, _)| prefixes.iter().any(|prefix| key.starts_with(prefix)))
    }

    /// `text`, which came from a server or a driver, without any of the secrets.
    pub(crate) fn redact(&self, text: &str) -> String {
        use std::cmp::Reverse;

        use itertools::Itertools;

        let secrets = self.iter().filter(|(key, _)| is_secret(key)).flat_map(|(_, value)| value.split([':', ' ']));
        // Longest first, since one may hold another.
        let secrets = secrets.filter(|secret| secret.len() > 3).sorted_by_key(|secret| Reverse(secret.len()));
        secrets.fold(text.into(), |text, secret| {
            let in_a_form: String = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
            text.replace(secret, "***").replace(&in_a_form, "***")
        })
    }
}

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Properties {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
    }
}

impl fmt::Debug for Properties {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

pub(crate) fn is_secret(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    let words = ["secret", "token", "password", "credential", "authorization", "connection-string", "-key", ".key"];
    words.iter().any(|word| key.contains(word))
}

pub(crate) fn required<'a>(properties: &'a Properties, kind: &str, key: &str) -> Result<&'a str> {
    properties.get(key).ok_or_else(|| plan_datafusion_err!("{kind} catalog needs the property '{key}'"))
}
