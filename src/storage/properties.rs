//! A catalog's properties, some of which are secrets.

use std::collections::BTreeMap;
use std::fmt;

use datafusion::common::{Result, plan_datafusion_err};

use super::location::is_azure;

/// Its `Debug` form shows no value.
#[derive(Clone, Default, PartialEq, Eq, Hash, serde::Deserialize)]
pub(crate) struct Properties(BTreeMap<String, String>);

impl Properties {
    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    /// The value of the first of `keys` that has one.
    #[cfg(feature = "cloud")]
    pub(crate) fn first(&self, keys: impl IntoIterator<Item = impl AsRef<str>>) -> Option<&str> {
        keys.into_iter().find_map(|key| self.get(key.as_ref()))
    }

    #[cfg(feature = "cloud")]
    pub(crate) fn flag(&self, key: &str) -> Result<Option<bool>> {
        let parse = |text: &str| text.trim().to_ascii_lowercase().parse();
        let invalid = |_| plan_datafusion_err!("the property '{key}' takes true or false");
        self.get(key).map(parse).transpose().map_err(invalid)
    }

    #[cfg(feature = "cloud")]
    pub(crate) fn number(&self, key: &str) -> Result<Option<u64>> {
        let invalid = |_| plan_datafusion_err!("the property '{key}' takes a whole number");
        self.get(key).map(|text| text.trim().parse()).transpose().map_err(invalid)
    }

    /// For properties that would change who acts, or how files are protected.
    #[cfg(feature = "cloud")]
    pub(crate) fn refuse(&self, keys: &[&str]) -> Result<()> {
        match keys.iter().find(|key| self.get(key).is_some_and(|value| !value.eq_ignore_ascii_case("false"))) {
            Some(key) => datafusion::common::not_impl_err!("Serac does not support the property '{key}'"),
            None => Ok(()),
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Those that set up the stores of a URL scheme.
    pub(super) fn for_scheme(&self, scheme: &str) -> impl Iterator<Item = (&str, &str)> + use<'_> {
        let prefixes: &[_] = match scheme {
            "s3" => &["s3.", "client.", "signer."],
            "gs" => &["gcs."],
            _ if is_azure(scheme) => &["adls."],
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

/// Whether a store's property is a credential, or says how to get one or to do without.
pub(super) fn names_credential(key: &str) -> bool {
    let words = [
        "access-key",
        "token",
        "profile-name",
        "role",
        "anon",
        "no-auth",
        "remote-signing-enabled",
        "account-key",
        "shared-key",
        "client-secret",
    ];
    // With an account's name after it, a connection string is only an endpoint.
    words.iter().any(|word| key.contains(word)) || ["s3.signer", "adls.connection-string"].contains(&key)
}

pub(crate) fn required<'a>(properties: &'a Properties, kind: &str, key: &str) -> Result<&'a str> {
    properties.get(key).ok_or_else(|| plan_datafusion_err!("{kind} catalog needs the property '{key}'"))
}
