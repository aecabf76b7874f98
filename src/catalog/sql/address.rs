//! From SQLAlchemy's or JDBC's spelling of a database to the driver's.

use std::collections::BTreeMap;

use datafusion::common::{Result, plan_datafusion_err, plan_err};
use itertools::Itertools;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use url::Url;

use crate::storage::Properties;

/// Those that the driver takes under the same name.
const SHARED_OPTIONS: [&str; 12] = [
    "user",
    "password",
    "host",
    "hostaddr",
    "port",
    "dbname",
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
    "application_name",
    "options",
];
/// They tune another driver, or Java's catalog, and have no bearing on which data is reached or how safely.
const OTHERS_OPTIONS: [&str; 17] = [
    "connect_timeout",
    "connectTimeout",
    "loginTimeout",
    "socketTimeout",
    "tcpKeepAlive",
    "keepalives",
    "keepalives_idle",
    "prepareThreshold",
    "preferQueryMode",
    "reWriteBatchedInserts",
    "defaultRowFetchSize",
    "stringtype",
    "loggerLevel",
    "client_encoding",
    "schema-version",
    "strict-mode",
    "init-catalog-tables",
];
const TRUSTING_FACTORY: &str = "org.postgresql.ssl.NonValidatingFactory";

/// Also returns an address that may be shown.
pub(super) fn driver_url(uri: &str, properties: &Properties) -> Result<(Url, String)> {
    let invalid = |error| plan_datafusion_err!("the catalog's 'uri' is not a URL: {error}");
    let (is_jdbc, uri) = uri.strip_prefix("jdbc:").map_or((false, uri), |rest| (true, rest));
    let (scheme, rest) = uri.split_once(':').unwrap_or_default();
    match scheme.split('+').next() {
        Some("sqlite") => {
            let path = if is_jdbc { rest.strip_prefix("file:") } else { rest.strip_prefix("///") }.unwrap_or(rest);
            let (path, options) = path.split_once('?').unwrap_or((path, ""));
            let file = std::path::absolute(path)?;
            if path.contains(":memory:") || !file.parent().is_some_and(|folder| folder.is_dir()) {
                return plan_err!(
                    "the catalog's database must be a file in a folder that exists, unlike {}; write sqlite:///relative.db or sqlite:////absolute.db",
                    file.display()
                );
            }
            let mode = options.split('&').find(|option| ["mode=ro", "mode=rw"].contains(option)).unwrap_or("mode=rwc");
            let file = file.to_string_lossy();
            let url = format!("sqlite:{}?{mode}", utf8_percent_encode(&file, NON_ALPHANUMERIC));
            Ok((url.parse().map_err(invalid)?, file.into()))
        }
        Some("postgres" | "postgresql") => {
            postgres_url(format!("postgres:{rest}").parse().map_err(invalid)?, properties)
        }
        _ => plan_err!("the 'uri' of a SQL catalog starts with sqlite: or postgresql:"),
    }
}

fn postgres_url(mut url: Url, properties: &Properties) -> Result<(Url, String)> {
    let mut address = format!("postgresql://{}", &url[url::Position::BeforeHost..url::Position::AfterPath]);
    let in_properties =
        properties.iter().filter_map(|(key, value)| Some((key.strip_prefix("jdbc.")?.into(), value.into())));
    let mut options: BTreeMap<String, String> = url.query_pairs().into_owned().chain(in_properties).collect();
    if address.contains('@') || url.fragment().is_some() || options.keys().any(|name| name.contains('@')) {
        return plan_err!("the password in the catalog's 'uri' must be percent-encoded; or give it as 'jdbc.password'");
    }
    options.retain(|name, _| !OTHERS_OPTIONS.contains(&name.as_str()));
    let is_trusting = options.get("sslfactory").is_some_and(|name| name == TRUSTING_FACTORY);
    options.retain(|name, _| !(is_trusting && name == "sslfactory"));
    // To JDBC, `ssl` alone means that the server's certificate is checked too.
    if options.remove("ssl").is_some_and(|value| !value.eq_ignore_ascii_case("false")) {
        options.entry("sslmode".into()).or_insert(if is_trusting { "require" } else { "verify-full" }.into());
    }
    if let Some(name) = options.remove("ApplicationName") {
        options.insert("application_name".into(), name);
    }
    if let Some(schema) = options.remove("currentSchema") {
        let escaped = schema.replace('\\', "\\\\").replace(' ', "\\ ");
        *options.entry("options".into()).or_default() += &format!(" -c search_path={escaped}");
        address += &format!("?currentSchema={schema}");
    }
    // Its value is not shown: with an `&` in a password, it may be the rest of that.
    if let Some(name) = options.keys().find(|name| !SHARED_OPTIONS.contains(&name.as_str())) {
        let name = if options.contains_key("password") && options[name].is_empty() { "***" } else { name };
        let known = SHARED_OPTIONS.iter().chain(&["currentSchema", "ssl", "ApplicationName"]).join(", ");
        return plan_err!("Serac does not support the database's option '{name}'; it takes {known}");
    }
    url.set_query(None);
    url.query_pairs_mut().extend_pairs(options);
    Ok((url, address))
}
