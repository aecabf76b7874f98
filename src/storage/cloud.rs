//! S3, GCS and Azure, set up from their usual variables and then from Iceberg's properties.

use std::sync::Arc;

use datafusion::common::{Result, plan_datafusion_err, plan_err};
use object_store::aws::{AmazonS3Builder, AwsCredential};
use object_store::azure::MicrosoftAzureBuilder;
use object_store::client::SpawnedReqwestConnector;
use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder};
use object_store::{ObjectStore, StaticCredentialProvider};
use url::Url;

use super::properties::Properties;
use crate::runtime::network_runtime;

/// Iceberg's keys and `object_store`'s. Of two for one setting, the later wins.
const S3_KEYS: [(&str, &str); 6] = [
    ("client.region", "region"),
    ("s3.region", "region"),
    ("s3.endpoint", "aws_endpoint_url_s3"),
    ("s3.force-virtual-addressing", "virtual_hosted_style_request"),
    ("s3.anonymous", "skip_signature"),
    ("s3.sse.key", "sse_kms_key_id"),
];
const GCS_KEYS: [(&str, &str); 2] = [("gcs.service.host", "base_url"), ("gcs.no-auth", "skip_signature")];
const AZURE_KEYS: [(&str, &str); 9] = [
    ("adls.account-name", "account_name"),
    ("adls.auth.shared-key.account.name", "account_name"),
    ("adls.account-key", "account_key"),
    ("adls.auth.shared-key.account.key", "account_key"),
    ("adls.sas-token", "sas_token"),
    ("adls.token", "bearer_token"),
    ("adls.tenant-id", "tenant_id"),
    ("adls.client-id", "client_id"),
    ("adls.client-secret", "client_secret"),
];

/// `None` for a scheme of another kind.
pub(super) fn connect(url: &Url, properties: &Properties) -> Result<Option<Arc<dyn ObjectStore>>> {
    let store: object_store::Result<Arc<dyn ObjectStore>> = match url.scheme() {
        "s3" => s3_builder(properties)?.with_url(url.as_str()).build().map(|store| Arc::new(store) as _),
        "gs" => gcs_builder(properties)?.with_url(url.as_str()).build().map(|store| Arc::new(store) as _),
        "abfs" | "abfss" | "az" | "azure" | "wasb" | "wasbs" => {
            azure_builder(url, properties)?.build().map(|store| Arc::new(store) as _)
        }
        _ => return Ok(None),
    };
    let refusal = |error: object_store::Error| properties.redact(&error.to_string());
    store.map(Some).map_err(|error| plan_datafusion_err!("cannot set up the store {url}: {}", refusal(error)))
}

pub(crate) fn connector() -> Result<SpawnedReqwestConnector> {
    network_runtime().map(SpawnedReqwestConnector::new)
}

pub(crate) fn s3_builder(properties: &Properties) -> Result<AmazonS3Builder> {
    // The client panics on a value that cannot be a header.
    if let Some((key, _)) = properties.iter().find(|(_, value)| value.contains(char::is_control)) {
        return plan_err!("the value of '{key}' holds a line break or another control character");
    }
    let mut builder = AmazonS3Builder::from_env().with_http_connector(connector()?);
    for (key, value) in translated(properties, &S3_KEYS) {
        builder = builder.with_config(key.parse()?, value);
    }
    match properties.get("s3.sse.type").map(str::to_ascii_lowercase).as_deref() {
        None | Some("none") => {}
        Some("s3") => builder = builder.with_config("server_side_encryption".parse()?, "AES256"),
        Some("kms") => builder = builder.with_config("server_side_encryption".parse()?, "aws:kms"),
        Some(other) => return plan_err!("'s3.sse.type' takes none, s3 or kms, not '{other}'"),
    }
    if let Some(endpoint) = properties.get("s3.endpoint") {
        if !Url::parse(endpoint).is_ok_and(|url| matches!(url.scheme(), "http" | "https")) {
            return plan_err!("'s3.endpoint' must be a URL that starts with http:// or https://");
        }
        builder = builder.with_allow_http(true);
    }
    // Keys come as a set, so that the environment's token is never sent with a catalog's key.
    for group in ["client", "s3"] {
        let part = |name| properties.get(&format!("{group}.{name}")).map(String::from);
        builder = match (part("access-key-id"), part("secret-access-key")) {
            (None, None) => builder,
            (Some(key_id), Some(secret_key)) => {
                let credential = AwsCredential { key_id, secret_key, token: part("session-token") };
                builder.with_credentials(Arc::new(StaticCredentialProvider::new(credential)))
            }
            _ => return plan_err!("'{group}.access-key-id' and '{group}.secret-access-key' go together"),
        };
    }
    Ok(builder)
}

fn gcs_builder(properties: &Properties) -> Result<GoogleCloudStorageBuilder> {
    let mut builder = GoogleCloudStorageBuilder::from_env().with_http_connector(connector()?);
    for (key, value) in translated(properties, &GCS_KEYS) {
        builder = builder.with_config(key.parse()?, value);
    }
    Ok(match properties.get("gcs.oauth2.token") {
        Some(token) => {
            builder.with_credentials(Arc::new(StaticCredentialProvider::new(GcpCredential { bearer: token.into() })))
        }
        None => builder,
    })
}

fn azure_builder(url: &Url, properties: &Properties) -> Result<MicrosoftAzureBuilder> {
    let known_url = url.as_str().replacen("wasb", "abfs", 1).replacen(".blob.core.", ".dfs.core.", 1);
    let mut builder = MicrosoftAzureBuilder::from_env().with_http_connector(connector()?).with_url(known_url);
    for (key, value) in translated(properties, &AZURE_KEYS) {
        builder = builder.with_config(key.parse()?, value);
    }
    // A catalog vends a token for each account, under its name or its host's.
    let account = url.host_str().and_then(|host| host.split('.').next());
    let is_own = |key: &str| key.strip_prefix("adls.sas-token.").is_some_and(|host| host.split('.').next() == account);
    Ok(match properties.iter().find(|(key, _)| is_own(key)) {
        Some((_, token)) => builder.with_config("sas_token".parse()?, token),
        None => builder,
    })
}

fn translated<'a>(properties: &'a Properties, keys: &'a [(&str, &'a str)]) -> impl Iterator<Item = (&'a str, &'a str)> {
    keys.iter().filter_map(|(iceberg, own)| Some((*own, properties.get(iceberg)?)))
}
