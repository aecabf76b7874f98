//! An HTTP server on loopback that answers as a test says, and remembers what it was asked.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tiny_http::Response;
use url::form_urlencoded;

#[derive(Clone, Debug)]
pub(super) struct Call {
    /// The method and the path, as sent.
    pub(super) route: String,
    pub(super) query: BTreeMap<String, String>,
    /// By their names in lower case.
    pub(super) headers: BTreeMap<String, String>,
    pub(super) body: String,
}

impl Call {
    pub(super) fn token(&self) -> Option<&str> {
        self.headers.get("authorization")?.strip_prefix("Bearer ")
    }

    pub(super) fn json(&self) -> Value {
        serde_json::from_str(&self.body).expect("a body in JSON")
    }

    pub(super) fn form(&self) -> BTreeMap<String, String> {
        decode(&self.body)
    }
}

pub(super) enum Reply {
    Json(u16, Value),
    /// Not HTTP, so the client learns nothing.
    Garbled,
}

impl Reply {
    pub(super) fn ok(body: Value) -> Self {
        Self::Json(200, body)
    }

    pub(super) fn error(status: u16, message: &str) -> Self {
        Self::Json(status, json!({"error": {"message": message, "type": "MockException", "code": status}}))
    }
}

pub(super) struct Server {
    pub(super) uri: String,
    http: Arc<tiny_http::Server>,
    calls: Arc<Mutex<Vec<Call>>>,
}

impl Server {
    pub(super) fn start(mut answer: impl FnMut(&Call) -> Reply + Send + 'static) -> Self {
        let http = Arc::new(tiny_http::Server::http("127.0.0.1:0").expect("a free port"));
        let server =
            Self { uri: format!("http://{}", http.server_addr()), http: Arc::clone(&http), calls: Arc::default() };
        let calls = Arc::clone(&server.calls);
        thread::spawn(move || {
            for mut request in http.incoming_requests() {
                let call = read(&mut request);
                let reply = answer(&call);
                calls.lock().push(call);
                // A client that has gone away is the test's to notice.
                drop(match reply {
                    Reply::Json(status, body) => {
                        request.respond(Response::from_string(body.to_string()).with_status_code(status))
                    }
                    Reply::Garbled => {
                        let mut socket = request.into_writer();
                        socket.write_all(b"garbled\r\n\r\n").and_then(|()| socket.flush())
                    }
                });
            }
        });
        server
    }

    /// Those whose route starts with `route`.
    pub(super) fn calls(&self, route: &str) -> Vec<Call> {
        self.calls.lock().iter().filter(|call| call.route.starts_with(route)).cloned().collect()
    }

    /// The statement that makes this server the catalog `lake`.
    pub(super) fn create_catalog(&self, properties: &[(&str, &str)]) -> String {
        let properties: String = properties.iter().map(|(key, value)| format!(", '{key}' = '{value}'")).collect();
        format!("CREATE CATALOG lake WITH ('type' = 'rest', 'uri' = '{}'{properties})", self.uri)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.http.unblock();
    }
}

fn read(request: &mut tiny_http::Request) -> Call {
    let body = std::io::read_to_string(request.as_reader()).expect("a body of text");
    let (path, query) = request.url().split_once('?').unwrap_or((request.url(), ""));
    let header = |header: &tiny_http::Header| (header.field.to_string().to_lowercase(), header.value.to_string());
    let headers = request.headers().iter().map(header).collect();
    Call { route: format!("{} {path}", request.method()), query: decode(query), headers, body }
}

fn decode(form: &str) -> BTreeMap<String, String> {
    form_urlencoded::parse(form.as_bytes()).into_owned().collect()
}
