//! Ctrl-C and SIGTERM. The first cancels the run, if one is under way; any other ends the process at once.

use std::{io, sync::Arc};

use tokio::sync::watch;

use crate::{exit::Exit, output};

#[derive(Clone)]
pub(crate) struct Signals(Arc<watch::Sender<bool>>);

/// While one of these lives, the first signal is its holder's to act on.
pub(crate) struct Interrupt(watch::Receiver<bool>);

impl Signals {
    pub(crate) fn listen() -> Self {
        let signals = Self(Arc::new(watch::Sender::new(false)));
        // If no handler can be installed, a signal kills the process, which a run survives.
        if let Ok(mut source) = Source::new() {
            let signalled = signals.0.clone();
            tokio::spawn(async move {
                source.next().await;
                if signalled.send(true).is_ok() {
                    source.next().await;
                }
                output::draw("\n");
                std::process::exit(Exit::Cancelled as i32);
            });
        }
        signals
    }

    pub(crate) fn intercept(&self) -> Interrupt {
        Interrupt(self.0.subscribe())
    }
}

impl Interrupt {
    pub(crate) async fn wait(&mut self) {
        if self.0.wait_for(|signalled| *signalled).await.is_err() {
            std::future::pending().await
        }
    }
}

#[cfg(unix)]
struct Source([tokio::signal::unix::Signal; 2]);

#[cfg(unix)]
impl Source {
    fn new() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}

#[cfg(windows)]
struct Source(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Source {
    fn new() -> io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    async fn next(&mut self) {
        self.0.recv().await;
    }
}
