//! Follows one kind of object: a paged list, then a watch. It keeps no object itself.

use std::collections::HashSet;
use std::pin::pin;
use std::time::Duration;

use futures_util::{StreamExt, future};
use http::Method;
use kube::api::WatchEvent;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::objects::Object;
use super::server::{ApiError, ApiServer, request};

/// A node's JSON is tens of kilobytes, and a whole page is in memory at once.
const PAGE: usize = 100;
/// Short, so that a connection that died without a word is soon noticed.
const WATCH: Duration = Duration::from_secs(60);

pub enum Change<T> {
    Put(T),
    Deleted(String),
    /// A whole list has been read: objects with other keys are gone.
    Listed(HashSet<String>),
}

#[derive(Deserialize)]
pub struct List<T> {
    metadata: ListMetadata,
    pub items: Vec<T>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ListMetadata {
    #[serde(default)]
    resource_version: String,
    #[serde(default)]
    r#continue: String,
}

/// Ends with `Ok` when the list has to be read again.
pub async fn follow<T>(
    server: &ApiServer,
    path: &str,
    mut apply: impl FnMut(Change<T>),
) -> Result<(), ApiError>
where
    T: Object + Clone + DeserializeOwned,
{
    let mut version = list(server, path, &mut apply).await?;
    loop {
        let watched = watch(server, path, &mut version, &mut apply);
        // The pause keeps a proxy that ends every watch at once from making this spin.
        let pause = tokio::time::sleep(Duration::from_secs(1));
        match future::join(tokio::time::timeout(WATCH + WATCH / 4, watched), pause).await.0 {
            Ok(Ok(())) => {}
            Ok(Err(error)) if error.is(410) => return Ok(()),
            Ok(Err(error)) => return Err(error),
            Err(_) => {
                let reason = "a watch fell silent".to_owned();
                return Err(ApiError::Unreachable { url: server.route().url, reason });
            }
        }
    }
}

async fn list<T: Object + DeserializeOwned>(
    server: &ApiServer,
    path: &str,
    apply: &mut impl FnMut(Change<T>),
) -> Result<String, ApiError> {
    let mut keys = HashSet::new();
    let mut next = String::new();
    loop {
        let from = utf8_percent_encode(&next, NON_ALPHANUMERIC);
        let page: List<T> = server.get(&format!("{path}?limit={PAGE}&continue={from}")).await?;
        for object in page.items {
            keys.insert(object.metadata().key());
            apply(Change::Put(object));
        }
        next = page.metadata.r#continue;
        if next.is_empty() {
            apply(Change::Listed(keys));
            return Ok(page.metadata.resource_version);
        }
    }
}

async fn watch<T: Object + Clone + DeserializeOwned>(
    server: &ApiServer,
    path: &str,
    version: &mut String,
    apply: &mut impl FnMut(Change<T>),
) -> Result<(), ApiError> {
    let route = server.route();
    let failed = |error| ApiError::new(&route.url, error);
    let path = format!(
        "{path}?watch=true&allowWatchBookmarks=true&timeoutSeconds={}&resourceVersion={version}",
        WATCH.as_secs()
    );
    let events = route.client.request_events::<T>(request(&Method::GET, &path, &Value::Null)?);
    let mut events = pin!(events.await.map_err(failed)?);
    while let Some(event) = events.next().await {
        match event.map_err(failed)? {
            WatchEvent::Added(object) | WatchEvent::Modified(object) => {
                version.clone_from(&object.metadata().resource_version);
                apply(Change::Put(object));
            }
            WatchEvent::Deleted(object) => {
                version.clone_from(&object.metadata().resource_version);
                apply(Change::Deleted(object.metadata().key()));
            }
            WatchEvent::Bookmark(mark) => *version = mark.metadata.resource_version,
            WatchEvent::Error(status) => return Err(failed(kube::Error::Api(status))),
        }
    }
    Ok(())
}
