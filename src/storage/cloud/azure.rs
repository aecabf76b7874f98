//! Azure's Blob Storage and Data Lake Storage.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::{Result, plan_err};
use futures::StreamExt;
use itertools::Itertools;
use object_store::azure::{
    AzureAccessKey, AzureAuthorizer, AzureConfigKey as Key, AzureCredential, MicrosoftAzureBuilder,
};
use object_store::client::HttpRequest;
use object_store::path::Path;
use object_store::{GetOptions, ObjectStore};
use percent_encoding::percent_decode_str;
use url::Url;

use super::http::is_plain_url;
use super::lease::{Grant, Lease};
use super::transport::{Cloud, Connector, Deletion};
use crate::runtime::ErrorKind;
use crate::storage::access::Access;
use crate::storage::object::CONCURRENT_REQUESTS;
use crate::storage::properties::{Properties, names_credential};
use crate::storage::reads::{Paths, Reads};

const APPLICATION_KEYS: [(&str, Key); 3] = [
    ("adls.tenant-id", Key::AuthorityId),
    ("adls.client-id", Key::ClientId),
    ("adls.client-secret", Key::ClientSecret),
];

pub(super) fn connect(url: &Url, access: Access) -> Result<Arc<dyn ObjectStore>> {
    let (properties, in_string) = (&access.properties, connection_string(&access.properties));
    let known_url = url.as_str().replacen("wasb", "abfs", 1).replacen(".blob.core.", ".dfs.core.", 1);
    let mut builder = MicrosoftAzureBuilder::from_env().with_url(known_url);
    let in_url = url.host_str().filter(|_| !url.username().is_empty()).and_then(|host| host.split('.').next());
    let own = properties.first(["adls.account-name", "adls.auth.shared-key.account.name"]);
    let account = in_url.or(own).map(String::from).or(in_string.get("accountname").cloned());
    let is_emulated = builder.get_config_value(&Key::UseEmulator).is_some_and(|value| value == "true");
    let usual = builder.get_config_value(&Key::AccountName).or(is_emulated.then(|| "devstoreaccount1".into()));
    let Some(account) = account.or(usual) else {
        return plan_err!("the account of {url} is not known; set 'adls.account-name', or AZURE_STORAGE_ACCOUNT_NAME");
    };
    builder = builder.with_account(&account);
    if let Some(endpoint) = endpoint(properties, &account).or(parts_for(properties, &account).remove("blobendpoint")) {
        if !is_plain_url(&endpoint) {
            return plan_err!(
                "the endpoint of the account {account} must be a URL that starts with http:// or https://"
            );
        }
        builder = builder.with_endpoint(endpoint);
    }
    let has_own = properties.iter().any(|(key, _)| names_credential(key));
    let is_skipped = builder.get_config_value(&Key::SkipSignature).is_some_and(|value| value == "true");
    let is_anonymous = properties.flag("adls.anon")?.unwrap_or(is_skipped && !has_own);
    let (usual, owner) = (builder.clone(), account.clone());
    let lease = Lease::new(&access, move |access| grant(usual.clone(), owner.clone(), access));
    // Only the transport signs, since `object_store` may show a SAS token in an error.
    builder = builder.with_credentials(Arc::new(lease.clone())).with_skip_signature(true);
    let lease = (!is_anonymous).then_some(lease);
    let connector = Connector { cloud: Azure { account }.into(), lease, retries: None };
    Ok(SingleDeletes.over(Arc::new(builder.with_http_connector(connector).build()?)))
}

/// The parts of the property's, or else of the variable's, by their names in lower case.
fn connection_string(properties: &Properties) -> HashMap<String, String> {
    let own = properties.get("adls.connection-string").map(String::from);
    let text = own.or_else(|| std::env::var("AZURE_STORAGE_CONNECTION_STRING").ok()).unwrap_or_default();
    let parts = text.split(';').filter_map(|part| part.split_once('='));
    parts.map(|(name, value)| (name.trim().to_lowercase(), value.trim().into())).collect()
}

/// None of a connection string that is for another account.
fn parts_for(properties: &Properties, account: &str) -> HashMap<String, String> {
    Some(connection_string(properties))
        .filter(|parts| parts.get("accountname").is_none_or(|own| own == account))
        .unwrap_or_default()
}

/// A catalog vends a property for each account, under its name or its host's.
fn for_account<'a>(properties: &'a Properties, start: &str, account: &str) -> Option<(&'a str, &'a str)> {
    let is_own = |key: &str| key.strip_prefix(start).is_some_and(|host| host.split('.').next() == Some(account));
    properties.iter().find(|(key, _)| is_own(key))
}

/// Java's property, or PyIceberg's.
fn endpoint(properties: &Properties, account: &str) -> Option<String> {
    if let Some((_, endpoint)) = for_account(properties, "adls.connection-string.", account) {
        return Some(endpoint.replacen(".dfs.", ".blob.", 1));
    }
    let scheme = properties.get("adls.blob-storage-scheme").unwrap_or("https");
    let by_authority =
        properties.get("adls.blob-storage-authority").map(|authority| match authority.starts_with('.') {
            true => format!("{scheme}://{account}{authority}"),
            false => format!("{scheme}://{authority}/{account}"),
        });
    by_authority.or(properties.get("adls.account-host").map(|host| format!("{scheme}://{host}")))
}

/// `object_store` would take a key from the environment before a token from the properties.
async fn grant(usual: MicrosoftAzureBuilder, account: String, access: Access) -> Result<Grant<AzureCredential>> {
    let (properties, mut origin) = (&access.properties, access.origin());
    let own_sas = for_account(properties, "adls.sas-token.", &account).map(|(_, token)| token);
    let (mut sas, mut key) = (
        own_sas.or(properties.get("adls.sas-token")),
        properties.first(["adls.account-key", "adls.auth.shared-key.account.key"]),
    );
    let (bearer, in_string) = (properties.get("adls.token"), parts_for(properties, &account));
    let is_application = properties.get("adls.client-secret").is_some();
    if sas.or(key).or(bearer).is_none() && !is_application {
        [sas, key] = ["sharedaccesssignature", "accountkey"].map(|name| in_string.get(name).map(String::as_str));
        if properties.get("adls.connection-string").is_none() {
            origin = "from AZURE_STORAGE_CONNECTION_STRING".into();
        }
    }
    let named = |credential, kind, secrets| Grant::new(Arc::new(credential), format!("the {kind} {origin}"), secrets);
    if let Some(token) = bearer.filter(|_| own_sas.is_none()) {
        return named(AzureCredential::BearerToken(token.into()), "token", vec![token.into()]);
    }
    if let Some(key) = key.filter(|_| own_sas.is_none()) {
        let invalid = |_| ErrorKind::Invalid.error(format!("the account key {origin} is not in Base64"));
        let credential = AzureCredential::AccessKey(AzureAccessKey::try_new(key).map_err(invalid)?);
        return named(credential, "account key", vec![key.into()]);
    }
    if let Some(token) = sas {
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let pairs = token.trim().trim_start_matches('?').split('&').filter_map(|pair| pair.split_once('='));
        let pairs = pairs.map(|(name, value)| (decoded(name), decoded(value))).collect_vec();
        let end = pairs.iter().find(|(name, _)| name == "se").map(|(_, end)| chrono::DateTime::parse_from_rfc3339(end));
        let credential = AzureCredential::SASToken(pairs);
        let secrets = secrets_of(&credential);
        let grant = named(credential, "SAS token", secrets)?;
        return match for_account(properties, "adls.sas-token-expires-at-ms.", &account) {
            Some((key, _)) => grant.until_ms(properties, key),
            None => Ok(grant.until(end.and_then(Result::ok).map(Into::into))),
        };
    }
    let (mut builder, name) = match is_application {
        true => {
            let authority = usual.get_config_value(&Key::AuthorityHost);
            let own = MicrosoftAzureBuilder::new().with_account(&account).with_container_name("unused");
            (
                authority.into_iter().fold(own, |own, host| own.with_authority_host(host)),
                format!("a token for the application {origin}"),
            )
        }
        false => (usual, "a credential from the variables AZURE_*, or else the machine's managed identity".into()),
    };
    for (property, key) in APPLICATION_KEYS {
        builder = properties.get(property).into_iter().fold(builder, |builder, value| builder.with_config(key, value));
    }
    Grant::borrowed(builder.build()?.credentials().as_ref(), name, properties, secrets_of).await
}

fn secrets_of(credential: &AzureCredential) -> Vec<String> {
    match credential {
        AzureCredential::AccessKey(_) => vec![],
        AzureCredential::BearerToken(token) => vec![token.clone()],
        AzureCredential::SASToken(pairs) => {
            pairs.iter().filter(|(name, _)| name == "sig").map(|(_, signature)| signature.clone()).collect()
        }
    }
}

/// `object_store` deletes only in batches, which need a right to the whole container. A vended token is for one folder.
struct SingleDeletes;

impl Reads for SingleDeletes {
    fn delete(&self, store: &Arc<dyn ObjectStore>, paths: Paths) -> Paths {
        let store = Arc::clone(store);
        let delete = move |path: object_store::Result<Path>| {
            let (store, mut options) = (Arc::clone(&store), GetOptions { head: true, ..GetOptions::default() });
            options.extensions.insert(Deletion);
            async move {
                let path = path?;
                match store.get_opts(&path, options).await {
                    Ok(_) | Err(object_store::Error::NotFound { .. }) => Ok(path),
                    Err(error) => Err(error),
                }
            }
        };
        paths.map(delete).buffered(CONCURRENT_REQUESTS).boxed()
    }
}

struct Azure {
    account: String,
}

#[async_trait]
impl Cloud for Azure {
    type Credential = AzureCredential;

    async fn sign(&self, request: &mut HttpRequest, credential: Option<&AzureCredential>) -> Result<()> {
        credential
            .into_iter()
            .for_each(|credential| AzureAuthorizer::new(credential, &self.account).authorize(request));
        Ok(())
    }
}
