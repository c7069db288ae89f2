//! The store under test.

use std::{rc::Rc, time::Duration};

use futures::{FutureExt, future::LocalBoxFuture};
use pae_core::Journal;
use pae_exec::{Engine, EngineBuilder};

/// A case that waits for something that never comes fails after this long.
const TIME_LIMIT: Duration = Duration::from_secs(120);

/// One store, and the way to open a journal on it.
pub struct Store(Box<dyn Fn() -> LocalBoxFuture<'static, Box<dyn Opened>>>);

/// A builder takes a journal by its own type, which only this remembers.
trait Opened: Journal {
    fn add_to(self: Box<Self>, builder: EngineBuilder) -> EngineBuilder;
}

impl<J: Journal + 'static> Opened for J {
    fn add_to(self: Box<Self>, builder: EngineBuilder) -> EngineBuilder {
        builder.journal(*self)
    }
}

impl Store {
    /// Each call of `open` gives another journal on the same store. It lives until its test ends, so it can hold a
    /// temporary folder.
    pub fn new<J: Journal + 'static>(open: impl AsyncFn() -> J + 'static) -> Self {
        let open = Rc::new(open);
        Self(Box::new(move || {
            let open = open.clone();
            async move { Box::new(open().await) as Box<dyn Opened> }.boxed_local()
        }))
    }

    pub(crate) async fn journal(&self) -> Box<dyn Journal> {
        self.0().await
    }

    pub(crate) async fn engine(&self, builder: EngineBuilder) -> Engine {
        self.0().await.add_to(builder).build().unwrap()
    }
}

/// Runs a case to its end.
pub fn run(case: impl Future<Output = ()>) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async { tokio::time::timeout(TIME_LIMIT, case).await.expect("the test hangs") });
}
