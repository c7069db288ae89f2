//! Tools' limits on the calls under way at once, across all the runs of an engine.

use std::{collections::BTreeMap, sync::Arc};

use pae_core::{Catalog, ToolSpec};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// A call's place in each of its tool's pools. Dropping it lets the next call start.
#[derive(Debug)]
#[must_use = "the place is given up when this is dropped"]
pub struct Turn {
    _places: Vec<OwnedSemaphorePermit>,
}

pub(super) struct Pools(BTreeMap<String, Arc<Semaphore>>);

impl Pools {
    pub(super) fn new(tools: &Catalog) -> Self {
        let limits = tools.specs().iter().flat_map(|spec| &spec.concurrency);
        let places = |calls: usize| Arc::new(Semaphore::new(calls.min(Semaphore::MAX_PERMITS)));
        Self(limits.map(|limit| (limit.pool.clone(), places(limit.calls.get()))).collect())
    }

    pub(super) async fn enter(&self, tool: Option<&ToolSpec>) -> Turn {
        let mut places = Vec::new();
        // All calls enter pools in one order, so that no two wait for each other.
        for (name, pool) in &self.0 {
            if tool.is_some_and(|spec| spec.concurrency.iter().any(|limit| limit.pool == *name)) {
                // It fails only for a semaphore that was closed.
                places.extend(pool.clone().acquire_owned().await);
            }
        }
        Turn { _places: places }
    }
}
