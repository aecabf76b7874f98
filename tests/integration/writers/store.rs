//! A store that asks a script what becomes of each request.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore, ObjectStoreExt,
    PutMode, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};
use parking_lot::Mutex;
use tokio::sync::oneshot;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Verb {
    Get,
    List,
    Put,
    PutIfAbsent,
    Delete,
}

#[derive(Clone, Debug)]
pub(super) struct Request {
    pub(super) verb: Verb,
    pub(super) path: String,
}

impl Request {
    pub(super) fn is_write(&self) -> bool {
        !matches!(self.verb, Verb::Get | Verb::List)
    }

    pub(super) fn is_commit(&self) -> bool {
        self.verb == Verb::PutIfAbsent && self.path.ends_with(".metadata.json")
    }

    /// Of rows or of deletes.
    pub(super) fn writes_data(&self) -> bool {
        self.verb == Verb::Put && self.path.contains("/data/")
    }

    pub(super) fn reads_data(&self) -> bool {
        self.verb == Verb::Get && self.path.contains("/data/")
    }

    /// The last file before a commit.
    pub(super) fn writes_manifest_list(&self) -> bool {
        self.verb == Verb::Put && self.path.contains("/snap-")
    }
}

pub(super) enum Fate {
    Served,
    Refused,
    /// It takes effect, and the client gets an error.
    ReplyLost,
    /// It arrives twice, and the client gets the second reply.
    Repeated,
    Unsupported,
    /// A put-if-absent is taken for a plain put.
    ConditionIgnored,
    /// Until the sender is dropped.
    Delayed(oneshot::Receiver<()>),
    ReplyDelayed(oneshot::Receiver<()>),
}

type Script = Box<dyn FnMut(&Request) -> Fate + Send>;

#[derive(Clone)]
pub(super) struct ScriptedStore {
    files: Arc<InMemory>,
    script: Arc<Mutex<Script>>,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl ScriptedStore {
    pub(super) fn over(files: Arc<InMemory>) -> Self {
        Self { files, script: Arc::new(Mutex::new(Box::new(|_| Fate::Served))), requests: Arc::default() }
    }

    pub(super) fn follow(&self, script: impl FnMut(&Request) -> Fate + Send + 'static) {
        *self.script.lock() = Box::new(script);
    }

    /// Gives `fate` to the first request that `is_chosen`.
    pub(super) fn once(&self, is_chosen: fn(&Request) -> bool, fate: Fate) {
        let mut fate = Some(fate);
        self.follow(move |request| fate.take_if(|_| is_chosen(request)).unwrap_or(Fate::Served));
    }

    pub(super) fn requests(&self) -> Vec<Request> {
        self.requests.lock().clone()
    }

    pub(super) fn count(&self, is_counted: fn(&Request) -> bool) -> usize {
        self.requests.lock().iter().filter(|request| is_counted(request)).count()
    }

    /// `act` is told whether to heed the request's condition.
    async fn serve<T, F>(&self, verb: Verb, path: &Path, act: impl Fn(bool) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let request = Request { verb, path: path.to_string() };
        let fate = self.script.lock()(&request);
        self.requests.lock().push(request);
        let broken = || Error::Generic { store: "scripted", source: "the connection broke".into() };
        match fate {
            Fate::Served => act(true).await,
            Fate::Refused => Err(broken()),
            Fate::ReplyLost => act(true).await.and(Err(broken())),
            Fate::Repeated => {
                act(true).await?;
                act(true).await
            }
            Fate::Unsupported => Err(unsupported(&format!("{verb:?}"))),
            Fate::ConditionIgnored => act(false).await,
            Fate::Delayed(gate) => {
                gate.await.ok();
                act(true).await
            }
            Fate::ReplyDelayed(gate) => {
                let reply = act(true).await;
                gate.await.ok();
                reply
            }
        }
    }
}

fn unsupported(operation: &str) -> Error {
    Error::NotImplemented { operation: operation.into(), implementer: "ScriptedStore".into() }
}

#[async_trait]
impl ObjectStore for ScriptedStore {
    async fn put_opts(&self, path: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        let verb = if options.mode == PutMode::Create { Verb::PutIfAbsent } else { Verb::Put };
        let options = |is_heeded| if is_heeded { options.clone() } else { PutOptions::default() };
        self.serve(verb, path, |is_heeded| self.files.put_opts(path, payload.clone(), options(is_heeded))).await
    }

    async fn put_multipart_opts(&self, path: &Path, options: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        self.serve(Verb::Put, path, |_| self.files.put_multipart_opts(path, options.clone())).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.serve(Verb::Get, path, |_| self.files.get_opts(path, options.clone())).await
    }

    fn delete_stream(&self, paths: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        let store = self.clone();
        let delete = move |path: Path| {
            let store = store.clone();
            async move { store.serve(Verb::Delete, &path, |_| store.files.delete(&path)).await.map(|()| path.clone()) }
        };
        paths.and_then(delete).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let (store, prefix) = (self.clone(), prefix.cloned().unwrap_or_default());
        let listing = async move {
            store.serve(Verb::List, &prefix, |_| std::future::ready(Ok(store.files.list(Some(&prefix))))).await
        };
        stream::once(listing).try_flatten().boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.serve(Verb::List, &prefix.cloned().unwrap_or_default(), |_| self.files.list_with_delimiter(prefix)).await
    }

    async fn copy_opts(&self, _from: &Path, _to: &Path, _options: CopyOptions) -> Result<()> {
        Err(unsupported("copy"))
    }
}

impl fmt::Display for ScriptedStore {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("ScriptedStore")
    }
}

impl fmt::Debug for ScriptedStore {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
