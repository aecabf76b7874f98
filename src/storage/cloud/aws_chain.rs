//! What AWS's own tools would find: profiles, single sign-on, roles, web identity, and the machine's own role.

use std::error::Error;
use std::time::Duration;

use aws_config::profile::{ProfileFileCredentialsProvider, ProfileFileRegionProvider};
use aws_config::provider_config::ProviderConfig;
use aws_config::sts::AssumeRoleProvider;
use aws_config::{BehaviorVersion, ConfigLoader, Region};
use aws_credential_types::Credentials;
use aws_credential_types::credential_feature::AwsCredentialFeature as Feature;
use aws_credential_types::provider::ProvideCredentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::Provider;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_http_client::{Builder, Connector};
use aws_types::os_shim_internal::{Env, Fs};
use aws_types::sdk_config::SharedHttpClient;
use aws_types::service_config::ServiceConfigKey;
use datafusion::common::Result;
use itertools::Itertools;
use object_store::aws::AwsCredential;

use super::lease::Found;
use crate::runtime::{ErrorKind, block_on};

/// It is never asked: it only keeps the loader from looking for a region on the network.
const ANY_REGION: &str = "us-east-1";

fn http_client() -> SharedHttpClient {
    Builder::new().build_with_connector_fn(|settings, components| {
        let mut connector = Connector::builder().proxy_config(ProxyConfig::from_env());
        connector.set_connector_settings(settings.cloned());
        connector.set_sleep_impl(components.and_then(|components| components.sleep_impl()));
        connector.tls_provider(Provider::Rustls(CryptoMode::Ring)).build()
    })
}

fn loader(profile: Option<&str>, region: &str) -> ConfigLoader {
    let loader = aws_config::defaults(BehaviorVersion::latest()).http_client(http_client());
    profile.into_iter().fold(loader.region(Region::new(region.to_owned())), ConfigLoader::profile_name)
}

/// Fills in a service's region and endpoint from the profile. It reads only files.
pub(super) fn with_profile(
    profile: Option<&str>,
    service: &'static str,
    region: Option<String>,
    endpoint: Option<String>,
) -> Result<(Option<String>, Option<String>)> {
    if region.is_some() && endpoint.is_some() {
        return Ok((region, endpoint));
    }
    block_on(async {
        let regions =
            profile.into_iter().fold(ProfileFileRegionProvider::builder(), |own, name| own.profile_name(name));
        let own_region = aws_config::meta::region::ProvideRegion::region(&regions.build()).await;
        let config = loader(profile, ANY_REGION).no_credentials().load().await;
        let key =
            ServiceConfigKey::builder().service_id(service).env("AWS_ENDPOINT_URL").profile("endpoint_url").build();
        let own_endpoint = config.service_config().zip(key.ok()).and_then(|(services, key)| services.load_config(key));
        Ok((region.or(own_region.map(|region| region.to_string())), endpoint.or(own_endpoint)))
    })
}

/// The files are read anew each time, since other tools put fresh keys in them.
pub(super) async fn find(profile: Option<&str>, region: &str) -> Result<Found> {
    let chosen =
        profile.map(String::from).or_else(|| std::env::var("AWS_PROFILE").ok().filter(|name| !name.is_empty()));
    let outcome = match &chosen {
        // No other identity may stand in for a profile whose name is mistyped.
        Some(name) => {
            let config = ProviderConfig::without_region().with_http_client(http_client());
            let config = config.with_region(Some(Region::new(region.to_owned())));
            let config = config.with_behavior_version(Some(BehaviorVersion::latest()));
            let own = ProfileFileCredentialsProvider::builder().configure(&config).profile_name(name).build();
            match own.provide_credentials().await {
                // As with `aws`, a profile may hold only settings.
                Err(CredentialsError::CredentialsNotLoaded(_)) if has_profile(name).await => {
                    in_chain(Some(name), region).await
                }
                outcome => outcome,
            }
        }
        None => in_chain(None, region).await,
    };
    let profile = format!("the profile '{}'", chosen.as_deref().unwrap_or("default"));
    match outcome {
        Ok(keys) => Ok(found(&keys, origin_of(&keys, &profile))),
        Err(CredentialsError::CredentialsNotLoaded(_)) if chosen.is_none() => ErrorKind::Denied.fail(format!(
            "found no AWS credentials in the catalog's properties, AWS_ACCESS_KEY_ID, {profile}, \
             AWS_WEB_IDENTITY_TOKEN_FILE, the container's role or the instance's; the keys 's3.*' serve only a \
             catalog's own tables, and Glue takes 'client.*'"
        )),
        Err(error) => {
            let has_web_identity = chosen.is_none() && std::env::var_os("AWS_WEB_IDENTITY_TOKEN_FILE").is_some();
            let source = if has_web_identity { "AWS_WEB_IDENTITY_TOKEN_FILE" } else { &profile };
            ErrorKind::Denied.fail(format!("cannot get AWS credentials from {source}: {}", causes(&error)))
        }
    }
}

async fn has_profile(name: &str) -> bool {
    let profiles = aws_config::profile::load(&Fs::real(), &Env::real(), &Default::default(), None).await;
    profiles.is_ok_and(|profiles| profiles.get_profile(name).is_some())
}

async fn in_chain(profile: Option<&str>, region: &str) -> Result<Credentials, CredentialsError> {
    match loader(profile, region).load().await.credentials_provider() {
        Some(chain) => chain.provide_credentials().await,
        None => Err(CredentialsError::not_loaded_no_source()),
    }
}

fn origin_of(keys: &Credentials, profile: &str) -> String {
    let features = keys.get_property::<Vec<Feature>>().map_or(&[][..], Vec::as_slice);
    let name = |feature: &Feature| match feature {
        Feature::CredentialsEnvVarsStsWebIdToken => Some("from the web identity in AWS_WEB_IDENTITY_TOKEN_FILE"),
        Feature::CredentialsEnvVars => Some("from the environment variable AWS_ACCESS_KEY_ID"),
        Feature::CredentialsHttp => Some("from the container's role"),
        Feature::CredentialsImds => Some("from the instance's role"),
        _ => None,
    };
    features.iter().find_map(name).map_or_else(|| format!("from {profile}"), String::from)
}

pub(super) struct Role<'a> {
    pub(super) arn: &'a str,
    pub(super) session_name: Option<&'a str>,
    pub(super) external_id: Option<&'a str>,
    pub(super) seconds: Option<u64>,
    pub(super) region: &'a str,
}

pub(super) async fn assume(role: Role<'_>, (keys, _, origin): Found) -> Result<Found> {
    let secrets = [keys.secret_key.clone()].into_iter().chain(keys.token.clone()).collect_vec();
    let source = Credentials::new(keys.key_id, keys.secret_key, keys.token, None, "Serac");
    let config = loader(None, role.region).credentials_provider(source).load().await;
    let mut request = AssumeRoleProvider::builder(role.arn).configure(&config);
    request = request.session_name(role.session_name.unwrap_or("serac"));
    request = role.external_id.into_iter().fold(request, |request, id| request.external_id(id));
    request = role.seconds.into_iter().fold(request, |request, life| request.session_length(Duration::from_secs(life)));
    match request.build().await.provide_credentials().await {
        Ok(keys) => Ok(found(&keys, format!("of the role {}", role.arn))),
        Err(error) => {
            let cause = secrets.iter().fold(causes(&error), |text, secret| text.replace(secret, "***"));
            ErrorKind::Denied.fail(format!("cannot assume the role {} with the keys {origin}: {cause}", role.arn))
        }
    }
}

fn found(keys: &Credentials, origin: String) -> Found {
    let (key_id, secret_key) = (keys.access_key_id().into(), keys.secret_access_key().into());
    (AwsCredential { key_id, secret_key, token: keys.session_token().map(String::from) }, keys.expiry(), origin)
}

/// The outer errors say only that something went wrong.
fn causes(error: &CredentialsError) -> String {
    let causes = std::iter::successors(error.source(), |error| (*error).source()).map(ToString::to_string);
    causes
        .filter(|cause| !["service error", "dispatch failure", "unhandled error"].contains(&cause.as_str()))
        .dedup()
        .join(": ")
}
