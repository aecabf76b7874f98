//! Which properties, and whose credentials, a location is reached with.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::Result;
use serde_json::Value;

use super::properties::{Properties, names_credential};
use crate::runtime::ErrorKind;

/// How the names of Serac's own stores end. One may come back from the session's registry.
pub(super) const OWN_STORE: &str = " through Serac";

/// Properties that come with a table, each for the locations that start with its prefix.
pub(crate) type Vended = Vec<(String, Properties)>;

/// A catalog, as the source of one table's credentials.
#[async_trait]
#[cfg_attr(not(feature = "cloud"), allow(dead_code))]
pub(crate) trait Vendor: Send + Sync {
    /// The catalog and the table, for messages. It differs between tables.
    fn name(&self) -> String;

    async fn renew(&self) -> Result<Vended>;

    /// Takes the REST specification's `RemoteSignRequest`, and gives its `RemoteSignResult`.
    async fn sign(&self, _request: Value) -> Result<Value> {
        ErrorKind::Unsupported.fail(format!("{} does not sign requests", self.name()))
    }
}

/// Longer prefixes win, and then later layers.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Layers(Vec<Layer>);

#[derive(Clone, PartialEq)]
struct Layer {
    prefix: String,
    properties: Properties,
    is_vended: bool,
}

/// What the layers say of one location.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Resolved {
    pub(super) properties: Properties,
    /// The prefix for which the credentials were vended, if they were.
    pub(super) vended_for: Option<String>,
}

impl Layers {
    pub(super) fn with(&self, more: Vended, is_vended: bool) -> Self {
        let mut all = self.0.clone();
        all.extend(more.into_iter().map(|(prefix, properties)| Layer { prefix, properties, is_vended }));
        all.sort_by_key(|layer| layer.prefix.len());
        Self(all)
    }

    /// `spellings` are those of one location. A layer's credentials replace all those below it, so that one's token
    /// is never sent with another's key.
    pub(super) fn resolve(&self, scheme: &str, spellings: &[&str]) -> Resolved {
        let (mut merged, mut vended_for) = (BTreeMap::new(), None);
        for layer in self.0.iter().filter(|layer| spellings.iter().any(|own| own.starts_with(&layer.prefix))) {
            let own = || layer.properties.for_scheme(scheme);
            if own().any(|(key, value)| names_credential(key) && !value.eq_ignore_ascii_case("false")) {
                merged.retain(|key: &&str, _| !names_credential(key));
                vended_for = layer.is_vended.then(|| layer.prefix.clone());
            }
            merged.extend(own());
        }
        Resolved { properties: merged.into_iter().collect(), vended_for }
    }
}

/// What one store is set up from.
#[derive(Clone)]
#[cfg_attr(not(feature = "cloud"), allow(dead_code))]
pub(super) struct Access {
    pub(super) properties: Properties,
    pub(super) vendor: Option<Arc<dyn Vendor>>,
    /// If the credentials are the vendor's: the scheme and the spellings of a location that they are for.
    pub(super) vended_for: Option<(String, [String; 2])>,
}

#[cfg(feature = "cloud")]
impl Access {
    pub(super) fn of(properties: Properties) -> Self {
        Self { properties, vendor: None, vended_for: None }
    }

    /// Where the credentials in the properties come from.
    pub(super) fn origin(&self) -> String {
        match (&self.vendor, &self.vended_for) {
            (Some(vendor), Some(_)) => format!("vended by {}", vendor.name()),
            _ => "from the catalog's properties".into(),
        }
    }

    /// With new credentials, if they are vended.
    pub(super) async fn renewed(&self) -> Result<Self> {
        let (Some(vendor), Some((scheme, [one, other]))) = (&self.vendor, &self.vended_for) else {
            return Ok(self.clone());
        };
        let layers = Layers::default().with(vec![(String::new(), self.properties.clone())], false);
        let properties = layers.with(vendor.renew().await?, true).resolve(scheme, &[one, other]).properties;
        Ok(Self { properties, ..self.clone() })
    }
}
