//! Which of AWS's credentials a service is asked with, and SigV4.

use std::sync::Arc;

use datafusion::common::{Result, plan_err};
use http::header::AUTHORIZATION;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey, AwsAuthorizer, AwsCredential};
use object_store::client::HttpRequest;

#[cfg(feature = "aws")]
use super::aws_chain;
use super::lease::{Found, Grant, Lease};
use crate::storage::access::Access;
use crate::storage::properties::Properties;

pub(super) const PAYLOAD_HASH: &str = "x-amz-content-sha256";
pub(super) const UNSIGNED_PAYLOAD: &str = "UNSIGNED-PAYLOAD";

/// The starts of the properties that a service follows, such as `s3` and then `client`.
pub(super) type Groups = &'static [&'static str];

/// The properties of the first of some groups to have each.
#[derive(Clone, Copy)]
pub(super) struct Settings<'a>(pub(super) &'a Properties, pub(super) Groups);

impl<'a> Settings<'a> {
    pub(super) fn get(self, name: &str) -> Option<&'a str> {
        self.0.first(self.1.iter().map(|group| format!("{group}.{name}")))
    }

    pub(super) fn role(self) -> Option<&'a str> {
        self.get("role-arn").or(self.get("assume-role.arn"))
    }

    pub(super) fn names_identity(self) -> bool {
        self.get("access-key-id").or(self.get("profile-name")).or(self.role()).is_some()
    }

    /// They come as a set, so that one group's token is never sent with another's key.
    fn keys(self) -> Result<Option<AwsCredential>> {
        for group in self.1 {
            let part = |name| self.0.get(&format!("{group}.{name}")).map(String::from);
            match (part("access-key-id"), part("secret-access-key")) {
                (None, None) if part("profile-name").is_some() => break,
                (None, None) => {}
                (Some(key_id), Some(secret_key)) => {
                    let token = part("session-token").filter(|token| !token.is_empty());
                    return Ok(Some(AwsCredential { key_id, secret_key, token }));
                }
                _ => return plan_err!("'{group}.access-key-id' and '{group}.secret-access-key' go together"),
            }
        }
        Ok(None)
    }

    /// The region and the endpoint of a service, as far as these, the variables and the profile know them.
    pub(super) fn place(self, service: &'static str) -> Result<(Option<String>, Option<String>)> {
        let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        let own = self.get("region").map(String::from);
        let region = own.or_else(|| variable("AWS_REGION")).or_else(|| variable("AWS_DEFAULT_REGION"));
        let own = self.0.get(&format!("{}.endpoint", self.1[0])).map(String::from);
        let variables = [format!("AWS_ENDPOINT_URL_{}", service.to_uppercase()), "AWS_ENDPOINT_URL".into()];
        let endpoint = own.or_else(|| variables.iter().find_map(|name| variable(name)));
        #[cfg(feature = "aws")]
        let (region, endpoint) = aws_chain::with_profile(self.get("profile-name"), service, region, endpoint)?;
        match region {
            Some(region) if !is_region(&region) => plan_err!("{region:?} is not the name of a region"),
            region => Ok((region, endpoint)),
        }
    }
}

pub(super) fn is_region(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter))
}

pub(super) fn domain_of(region: &str) -> &'static str {
    if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" }
}

/// `region` is where a role is asked for.
pub(super) fn lease(access: &Access, groups: Groups, region: &str) -> Result<Lease<AwsCredential>> {
    const PROVIDER: &str = "client.credentials-provider";
    if !access.properties.get(PROVIDER).is_some_and(|class| class.ends_with(".DefaultCredentialsProvider")) {
        access.properties.refuse(&[PROVIDER])?;
    }
    Settings(&access.properties, groups).keys()?;
    let region = region.to_owned();
    Ok(Lease::new(access, move |access| {
        let region = region.clone();
        async move {
            let settings = Settings(&access.properties, groups);
            let own = settings.keys()?.map(|keys| (keys, None, access.origin()));
            let is_own = own.is_some() && settings.role().is_none();
            let (keys, expires, origin) = find(settings, own, &region).await?;
            // An id may be as short as `test`, and the secret the same.
            let ending = keys.key_id.chars().skip(keys.key_id.len() - (keys.key_id.len() / 2).min(4));
            let name = format!("the access key that ends in {:?}, {origin}", ending.collect::<String>());
            let secrets = [&keys.key_id, &keys.secret_key].into_iter().chain(&keys.token).cloned().collect();
            let grant = Grant::new(Arc::new(keys), name, secrets)?.until(expires);
            if is_own { grant.until_ms(&access.properties, "s3.session-token-expires-at-ms") } else { Ok(grant) }
        }
    }))
}

#[cfg(feature = "aws")]
async fn find(settings: Settings<'_>, own: Option<Found>, region: &str) -> Result<Found> {
    let source = match own.or_else(|| in_variables().filter(|_| settings.get("profile-name").is_none())) {
        Some(found) => found,
        None => aws_chain::find(settings.get("profile-name"), region).await?,
    };
    let Some(arn) = settings.role() else { return Ok(source) };
    let role = aws_chain::Role {
        arn,
        session_name: settings.get("role-session-name").or(settings.get("assume-role.session-name")),
        external_id: settings.get("assume-role.external-id"),
        seconds: settings.0.number("client.assume-role.timeout-sec")?,
        region: settings.get("assume-role.region").unwrap_or(region),
    };
    aws_chain::assume(role, source).await
}

#[cfg(not(feature = "aws"))]
async fn find(settings: Settings<'_>, own: Option<Found>, _region: &str) -> Result<Found> {
    if settings.role().or(settings.get("profile-name")).is_some() {
        return datafusion::common::not_impl_err!("profiles and roles need the Cargo feature `aws`");
    }
    if let Some(found) = own.or_else(in_variables) {
        return Ok(found);
    }
    let store = AmazonS3Builder::from_env().with_bucket_name("unused").build()?;
    let origin = "from web identity, the container's role or the instance's";
    let name = format!("credentials {origin}");
    let grant = Grant::borrowed(store.credentials().as_ref(), name, settings.0, |_| vec![]).await?;
    let AwsCredential { key_id, secret_key, token } = &*grant.credential;
    let keys = AwsCredential { key_id: key_id.clone(), secret_key: secret_key.clone(), token: token.clone() };
    Ok((keys, Some(std::time::SystemTime::now() + std::time::Duration::from_secs(60)), origin.into()))
}

fn in_variables() -> Option<Found> {
    let variables = AmazonS3Builder::from_env();
    let part = |key| variables.get_config_value(&key).filter(|value| !value.is_empty());
    let (key_id, secret_key) = part(AmazonS3ConfigKey::AccessKeyId).zip(part(AmazonS3ConfigKey::SecretAccessKey))?;
    let keys = AwsCredential { key_id, secret_key, token: part(AmazonS3ConfigKey::Token) };
    Some((keys, None, "from the environment variable AWS_ACCESS_KEY_ID".into()))
}

/// Replaces an earlier signature, and takes the body's hash from it.
pub(super) fn sign(request: &mut HttpRequest, keys: &AwsCredential, service: &str, region: &str) {
    let headers = request.headers_mut();
    headers.remove(AUTHORIZATION);
    headers.remove("x-amz-security-token");
    let hash = headers.remove(PAYLOAD_HASH);
    let authorizer = AwsAuthorizer::new(keys, service, region);
    let authorizer = authorizer.with_sign_payload(hash.as_ref().is_none_or(|hash| hash != UNSIGNED_PAYLOAD));
    authorizer.authorize(request, hash.and_then(|hash| hex::decode(hash).ok()).as_deref());
}

/// Signs the requests to a catalog.
#[cfg(any(feature = "glue", feature = "rest"))]
pub(crate) struct AwsSigner {
    lease: Lease<AwsCredential>,
    service: String,
    region: String,
    /// The one that the properties, the variables or the profile give, or else AWS's own.
    #[cfg_attr(not(feature = "glue"), allow(dead_code))]
    pub(crate) endpoint: String,
}

/// The credential that a request was signed with.
#[cfg(any(feature = "glue", feature = "rest"))]
pub(crate) struct Signature<'a>(&'a Lease<AwsCredential>, Arc<Grant<AwsCredential>>);

#[cfg(any(feature = "glue", feature = "rest"))]
impl AwsSigner {
    /// The first of `groups` is the catalog's own. `region_key` is its property for the region.
    pub(crate) fn new(properties: &Properties, groups: Groups, service: &str, region_key: &str) -> Result<Self> {
        let (usual, endpoint) = Settings(properties, groups).place(groups[0])?;
        let region = properties.get(region_key).map(String::from).or(usual);
        let Some(region) = region.or(properties.get("s3.region").map(String::from)) else {
            return plan_err!("the catalog's region is not known; set the property '{region_key}', or AWS_REGION");
        };
        if let Some(name) = [&region, service].into_iter().find(|name| !is_region(name)) {
            return plan_err!("{name:?} is not the name of a region or service of AWS");
        }
        let endpoint = endpoint.unwrap_or_else(|| format!("https://{service}.{region}.{}", domain_of(&region)));
        let lease = lease(&Access::of(properties.clone()), groups, &region)?;
        Ok(Self { lease, service: service.into(), region, endpoint })
    }

    pub(crate) async fn sign(&self, request: &mut HttpRequest) -> Result<Signature<'_>> {
        let grant = self.lease.current().await?;
        sign(request, &grant.credential, &self.service, &self.region);
        Ok(Signature(&self.lease, grant))
    }
}

#[cfg(any(feature = "glue", feature = "rest"))]
impl Signature<'_> {
    pub(crate) fn name(&self) -> &str {
        &self.1.name
    }

    pub(crate) fn redact(&self, text: &str) -> String {
        self.1.redact(text)
    }

    /// Whether the next request will have another credential.
    pub(crate) async fn is_replaced(&self) -> bool {
        self.0.replace(&self.1).await.unwrap_or(false)
    }
}
