//! S3 and its clones.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::{Result, exec_datafusion_err, plan_err};
use http::header::{CACHE_CONTROL, IF_NONE_MATCH};
use http::{HeaderName, HeaderValue, Method, StatusCode};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredential};
use object_store::client::HttpRequest;
use object_store::{ClientConfigKey, ObjectStore};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;
use url::{Host, Url};

use super::aws::{self, Groups, PAYLOAD_HASH, Settings, UNSIGNED_PAYLOAD, domain_of, is_region};
use super::double_slashes::deletes_many;
use super::http::{Reply, is_plain_url};
use super::transport::{Cloud, Connector, element};
use crate::runtime::ErrorKind;
use crate::storage::access::{Access, Vendor};
use crate::storage::properties::Properties;

const GROUPS: Groups = &["s3", "client"];
/// Where a bucket of unknown region is asked first. The reply names the right one.
const FIRST_REGION: &str = "us-east-1";

pub(super) fn connect(url: &Url, access: Access) -> Result<Arc<dyn ObjectStore>> {
    let (properties, bucket) = (&access.properties, url.host_str().unwrap_or_default());
    // The client panics on a value that cannot be a header.
    if let Some((key, _)) = properties.iter().find(|(_, value)| value.contains(char::is_control)) {
        return plan_err!("the value of '{key}' holds a line break or another control character");
    }
    let mut builder = with_encryption(AmazonS3Builder::from_env(), properties)?.with_url(url.as_str());
    let variable = |key| builder.get_config_value(&key);
    let is_set = |key| variable(key).is_some_and(|value| ["true", "1", "on", "yes"].contains(&&*value.to_lowercase()));
    let settings = Settings(properties, GROUPS);
    let (region, endpoint) = settings.place("s3")?;
    let (region, endpoint) = (region.unwrap_or(FIRST_REGION.into()), endpoint.or(variable(Key::Endpoint)));
    if endpoint.as_deref().is_some_and(|endpoint| !is_plain_url(endpoint)) {
        return plan_err!("'s3.endpoint' and AWS_ENDPOINT_URL must be URLs that start with http:// or https://");
    }
    let is_virtual = match properties.flag("s3.path-style-access")? {
        Some(is_path_style) => Some(!is_path_style),
        None => {
            properties.flag("s3.force-virtual-addressing")?.or(is_set(Key::VirtualHostedStyleRequest).then_some(true))
        }
    };
    let signs_remotely = properties.flag("s3.remote-signing-enabled")?.unwrap_or(properties.get("s3.signer").is_some());
    let signer = match (&access.vendor, signs_remotely) {
        (None, true) => return plan_err!("only a REST catalog can sign requests to S3, as its properties ask"),
        (vendor, _) => vendor.clone().filter(|_| signs_remotely),
    };
    let is_anonymous =
        properties.flag("s3.anonymous")?.unwrap_or(is_set(Key::SkipSignature) && !settings.names_identity());
    let lease = (!is_anonymous && signer.is_none()).then(|| aws::lease(&access, GROUPS, &region)).transpose()?;
    let is_express = is_set(Key::S3Express);

    if let Some(proxy) = properties.get("s3.proxy-uri") {
        if !Url::parse(proxy).is_ok_and(|url| url.has_host()) {
            return plan_err!("'s3.proxy-uri' must be a URL, such as http://proxy:3128");
        }
        builder = builder.with_config(Key::Client(ClientConfigKey::ProxyUrl), proxy);
    }
    if !is_express {
        // `object_store` takes a virtual host's endpoint as it is.
        let bucket_url = bucket_url(bucket, &region, endpoint.as_deref(), is_virtual);
        builder = builder.with_config(Key::S3Endpoint, bucket_url).with_virtual_hosted_style_request(true);
    }
    builder = builder.with_region(&region).with_skip_signature(lease.is_none());
    // Without a provider it would make its own, which asks the machine's metadata service.
    builder = builder.with_credentials(match &lease {
        Some(lease) => Arc::new(lease.clone()),
        None => Arc::new(object_store::StaticCredentialProvider::new(AwsCredential {
            key_id: String::new(),
            secret_key: String::new(),
            token: None,
        })),
    });
    let cloud = S3 {
        region: Mutex::new(region.clone()),
        first_region: region,
        is_express,
        signer,
        new_file_headers: new_file_headers(properties)?,
        pays: properties.flag("s3.requester-pays")?.unwrap_or(false),
        may_delete: properties.flag("s3.delete-enabled")?.unwrap_or(true),
    };
    let connector = Connector { cloud: cloud.into(), lease, retries: properties.number("s3.retry.num-retries")? };
    Ok(Arc::new(builder.with_http_connector(connector).build()?))
}

/// Java's properties, or PyIceberg's.
fn with_encryption(mut builder: AmazonS3Builder, properties: &Properties) -> Result<AmazonS3Builder> {
    let kind = match properties.get("s3.sse.type").map(str::to_ascii_lowercase).as_deref() {
        None | Some("none") => properties.get("s3.server-side-encryption"),
        Some("s3") => Some("AES256"),
        Some("kms") => Some("aws:kms"),
        Some("dsse-kms") => Some("aws:kms:dsse"),
        Some(other) => return plan_err!("'s3.sse.type' takes none, s3, kms or dsse-kms, not '{other}'"),
    };
    let key = properties.first(["s3.sse.key", "s3.sse-kms-key-id"]);
    for (name, value) in [("server_side_encryption", kind), ("sse_kms_key_id", key)] {
        if let Some(value) = value {
            builder = builder.with_config(name.parse()?, value);
        }
    }
    Ok(builder)
}

fn new_file_headers(properties: &Properties) -> Result<Vec<(&'static str, HeaderValue)>> {
    let tags = properties.iter().filter_map(|(key, value)| Some((key.strip_prefix("s3.write.tags.")?, value)));
    let tags = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(tags).finish();
    let headers = [
        ("x-amz-acl", properties.get("s3.acl")),
        ("x-amz-storage-class", properties.get("s3.write.storage-class")),
        ("x-amz-tagging", Some(tags.as_str()).filter(|tags| !tags.is_empty())),
    ];
    let header = |name, value: &str| match value.parse() {
        Ok(value) if HeaderValue::to_str(&value).is_ok() => Ok((name, value)),
        _ => plan_err!("'{value}' cannot be sent to S3 as {name}"),
    };
    headers.into_iter().filter_map(|(name, value)| Some(header(name, value?))).collect()
}

/// AWS prefers the bucket's name in the host, and most clones need it in the path.
fn bucket_url(bucket: &str, region: &str, endpoint: Option<&str>, is_virtual: Option<bool>) -> String {
    // A dot would not match AWS's certificate.
    let fits_in_host = bucket.chars().all(|letter| matches!(letter, 'a'..='z' | '0'..='9' | '-'));
    let is_virtual = is_virtual.unwrap_or(endpoint.is_none() && fits_in_host);
    let own = format!("https://s3.{region}.{}", domain_of(region));
    let endpoint = endpoint.unwrap_or(&own).trim_end_matches('/');
    let url = Url::parse(endpoint).ok();
    match url.as_ref().and_then(Url::host) {
        Some(Host::Domain(host)) if is_virtual && host.starts_with(&format!("{bucket}.")) => endpoint.into(),
        Some(Host::Domain(_)) if is_virtual => endpoint.replacen("://", &format!("://{bucket}."), 1),
        _ if is_virtual && endpoint.ends_with(&format!("/{bucket}")) => endpoint.into(),
        _ => format!("{endpoint}/{bucket}"),
    }
}

struct S3 {
    /// The one that `object_store` was set up with.
    first_region: String,
    /// The bucket's, as far as it is known.
    region: Mutex<String>,
    /// Such a bucket has sessions of its own, which `object_store` signs with.
    is_express: bool,
    signer: Option<Arc<dyn Vendor>>,
    new_file_headers: Vec<(&'static str, HeaderValue)>,
    /// Whether the bucket's owner has readers pay for their requests.
    pays: bool,
    may_delete: bool,
}

impl S3 {
    fn follow_properties(&self, request: &mut HttpRequest) -> Result<()> {
        let (method, query) = (request.method(), request.uri().query().unwrap_or_default());
        if !self.may_delete && (deletes_many(request) || (method == Method::DELETE && query.is_empty())) {
            return ErrorKind::Denied.fail("no file may be deleted, since the property 's3.delete-enabled' is false");
        }
        if (method == Method::PUT && query.is_empty()) || (method == Method::POST && query.starts_with("uploads")) {
            for (name, value) in &self.new_file_headers {
                request.headers_mut().insert(*name, value.clone());
            }
        }
        if self.pays {
            request.headers_mut().insert("x-amz-request-payer", HeaderValue::from_static("requester"));
        }
        Ok(())
    }
}

#[derive(Clone)]
struct SignedFor(String);

#[derive(Deserialize)]
struct SignedRemotely {
    uri: String,
    headers: BTreeMap<String, Vec<String>>,
}

#[async_trait]
impl Cloud for S3 {
    type Credential = AwsCredential;

    async fn sign(&self, request: &mut HttpRequest, keys: Option<&AwsCredential>) -> Result<()> {
        self.follow_properties(request)?;
        let region = self.region.lock().clone();
        if region != self.first_region {
            let host = |region| format!("s3.{region}.{}", domain_of(region));
            let moved = request.uri().to_string().replacen(&host(&self.first_region), &host(&region), 1);
            *request.uri_mut() = moved.parse().map_err(|error| exec_datafusion_err!("{moved}: {error}"))?;
        }
        match (&self.signer, keys) {
            (Some(signer), _) => sign_remotely(signer.as_ref(), request, &region).await?,
            (None, Some(keys)) if !self.is_express => aws::sign(request, keys, "s3", &region),
            _ => {}
        }
        request.extensions_mut().insert(SignedFor(region));
        Ok(())
    }

    fn asks_again(&self, request: &HttpRequest, reply: &Reply) -> bool {
        let says = |codes: &[&str]| {
            element(&String::from_utf8_lossy(reply.body()), "Code").is_some_and(|code| codes.contains(&code))
        };
        match reply.status() {
            // Two conditional writes of one key have met, and either may yet fail.
            StatusCode::CONFLICT => request.headers().contains_key(IF_NONE_MATCH) || says(&["OperationAborted"]),
            StatusCode::BAD_REQUEST => says(&["RequestTimeout"]),
            StatusCode::OK => request.method() == Method::POST && says(&["InternalError", "SlowDown"]),
            _ => false,
        }
    }

    fn learns_from(&self, request: &HttpRequest, reply: &Reply) -> bool {
        if !matches!(reply.status().as_u16(), 301 | 307 | 400 | 403) || self.is_express {
            return false;
        }
        let body = String::from_utf8_lossy(reply.body());
        let named = reply.headers().get("x-amz-bucket-region").and_then(|region| region.to_str().ok());
        let is_new = |region: &&str| request.extensions().get::<SignedFor>().is_some_and(|used| used.0 != *region);
        let region = named.or_else(|| element(&body, "Region")).filter(|region| is_region(region)).filter(is_new);
        region.map(|region| *self.region.lock() = region.into()).is_some()
    }

    fn without_credential(&self) -> String {
        let anonymous = || "no credential, as 's3.anonymous' or AWS_SKIP_SIGNATURE asks".into();
        self.signer.as_ref().map_or_else(anonymous, |signer| format!("the signature of {}", signer.name()))
    }
}

async fn sign_remotely(signer: &dyn Vendor, request: &mut HttpRequest, region: &str) -> Result<()> {
    request.headers_mut().insert(PAYLOAD_HASH, HeaderValue::from_static(UNSIGNED_PAYLOAD));
    let headers = request.headers().iter().filter_map(|(name, value)| Some((name.as_str(), [value.to_str().ok()?])));
    let mut question = json!({
        "region": region, "uri": request.uri().to_string(), "method": request.method().as_str(),
        "headers": headers.collect::<BTreeMap<_, _>>(),
    });
    // The signer must see which keys are to be deleted.
    if let Some(keys) = request.body().as_bytes().filter(|_| deletes_many(request)) {
        question["body"] = String::from_utf8_lossy(keys).into();
    }
    let unusable = || exec_datafusion_err!("the signature of {} is not as Iceberg's REST API says", signer.name());
    let answer = SignedRemotely::deserialize(signer.sign(question).await?).map_err(|_| unusable())?;
    *request.uri_mut() = Url::parse(&answer.uri).ok().and(answer.uri.parse().ok()).ok_or_else(unusable)?;
    for (name, values) in answer.headers {
        let (name, value) = name.parse::<HeaderName>().ok().zip(values.join(", ").parse().ok()).ok_or_else(unusable)?;
        // That one is about the signer's own reply.
        if name != CACHE_CONTROL {
            request.headers_mut().insert(name, value);
        }
    }
    Ok(())
}

#[test]
fn the_bucket_is_in_the_host_or_in_the_path() {
    let url = |bucket, endpoint, is_virtual| bucket_url(bucket, "eu-west-1", endpoint, is_virtual);
    assert_eq!(url("lake", None, None), "https://lake.s3.eu-west-1.amazonaws.com");
    assert_eq!(url("lake", None, Some(false)), "https://s3.eu-west-1.amazonaws.com/lake");
    assert_eq!(url("my.lake", None, None), "https://s3.eu-west-1.amazonaws.com/my.lake");
    assert_eq!(bucket_url("lake", "cn-north-1", None, None), "https://lake.s3.cn-north-1.amazonaws.com.cn");
    assert_eq!(url("lake", Some("http://store:9000/"), None), "http://store:9000/lake");
    assert_eq!(url("lake", Some("http://store:9000"), Some(true)), "http://lake.store:9000");
    assert_eq!(url("lake", Some("http://lake.store:9000"), Some(true)), "http://lake.store:9000");
    assert_eq!(url("lake", Some("http://127.0.0.1:9000"), Some(true)), "http://127.0.0.1:9000/lake");
}
