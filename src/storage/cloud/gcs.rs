//! Google Cloud Storage.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::{Result, internal_datafusion_err, plan_err};
use http::header::AUTHORIZATION;
use object_store::ObjectStore;
use object_store::client::HttpRequest;
use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder, GoogleConfigKey as Key};
use url::Url;

use super::http::is_plain_url;
use super::lease::{Grant, Lease};
use super::transport::{Cloud, Connector};
use crate::storage::access::Access;

const TOKEN: &str = "gcs.oauth2.token";

pub(super) fn connect(url: &Url, access: Access) -> Result<Arc<dyn ObjectStore>> {
    let properties = &access.properties;
    properties.refuse(&["gcs.encryption-key", "gcs.decryption-key", "gcs.impersonate.service-account"])?;
    let mut builder = GoogleCloudStorageBuilder::from_env().with_url(url.as_str());
    if let Some(host) = properties.get("gcs.service.host") {
        if !is_plain_url(host) {
            return plan_err!("'gcs.service.host' must be a URL that starts with http:// or https://");
        }
        builder = builder.with_config(Key::BaseUrl, host.trim_end_matches('/'));
    }
    let is_skipped = builder.get_config_value(&Key::SkipSignature).is_some_and(|value| value == "true");
    let is_anonymous = properties.flag("gcs.no-auth")?.unwrap_or(is_skipped && properties.get(TOKEN).is_none());
    let usual = builder.clone();
    let lease = Lease::new(&access, move |access| grant(usual.clone(), access));
    builder = builder.with_credentials(Arc::new(lease.clone())).with_skip_signature(true);
    let connector = Connector { cloud: Arc::new(Gcs), lease: (!is_anonymous).then_some(lease), retries: None };
    Ok(Arc::new(builder.with_http_connector(connector).build()?))
}

async fn grant(usual: GoogleCloudStorageBuilder, access: Access) -> Result<Grant<GcpCredential>> {
    if let Some(token) = access.properties.get(TOKEN) {
        let (credential, name) = (GcpCredential { bearer: token.into() }, format!("the token {}", access.origin()));
        let grant = Grant::new(credential.into(), name, vec![token.into()])?;
        return grant.until_ms(&access.properties, "gcs.oauth2.token-expires-at");
    }
    let sources = [
        (Key::ServiceAccount, "the file in GOOGLE_SERVICE_ACCOUNT"),
        (Key::ServiceAccountKey, "GOOGLE_SERVICE_ACCOUNT_KEY"),
        (Key::ApplicationCredentials, "the file in GOOGLE_APPLICATION_CREDENTIALS"),
    ];
    let source = sources.iter().find(|(key, _)| usual.get_config_value(key).is_some());
    let source = source.map_or("gcloud's default credentials or the instance's account", |(_, name)| name);
    let name = format!("a token from {source}");
    let unusable = |error| crate::runtime::ErrorKind::Denied.error(format!("cannot get {name}: {error}"));
    let store = usual.build().map_err(unusable)?;
    Grant::borrowed(store.credentials().as_ref(), name, &access.properties, |own| vec![own.bearer.clone()]).await
}

struct Gcs;

#[async_trait]
impl Cloud for Gcs {
    type Credential = GcpCredential;

    async fn sign(&self, request: &mut HttpRequest, credential: Option<&GcpCredential>) -> Result<()> {
        if let Some(GcpCredential { bearer }) = credential.filter(|own| !own.bearer.is_empty()) {
            let header = format!("Bearer {bearer}").parse().map_err(|error| internal_datafusion_err!("{error}"))?;
            request.headers_mut().insert(AUTHORIZATION, header);
        }
        Ok(())
    }
}
