//! The connections for everything but an owner's writes.

use std::sync::Mutex;

use pae_core::JournalError;
use pae_postgres::{Connection, Connector, Notifications};
use tokio::{runtime::Handle, sync::Semaphore, time::Instant};
use tokio_postgres::Row;

use super::{
    options::Options,
    schema,
    statement::{Parameters, TIMEOUT, send, unavailable},
};
use crate::journal::lock;

const CONNECTIONS: usize = 4;

pub(super) struct Pool {
    pub(super) options: Options,
    connector: Connector,
    /// The journal's own, which serves the sockets. The callers' runtimes may come and go.
    runtime: Handle,
    idle: Mutex<Vec<Connection>>,
    turns: Semaphore,
    /// When a connection last could not be opened, and why.
    outage: Mutex<Option<(Instant, JournalError)>>,
}

impl Pool {
    pub(super) fn new(connector: Connector, options: Options, runtime: Handle) -> Self {
        let (idle, outage) = Default::default();
        Self { options, connector, runtime, idle, turns: Semaphore::new(CONNECTIONS), outage }
    }

    /// A new connection to a store that is ready for use. Checking each one notices an upgrade or a restore.
    pub(super) async fn connect(&self) -> Result<(Connection, Notifications), JournalError> {
        let (connector, options) = (self.connector.clone(), self.options.clone());
        let connected = self.runtime.spawn(async move {
            let (connection, notifications) =
                connector.connect_with_notifications().await.map_err(unavailable)?;
            schema::prepare(&connection.client, &options).await?;
            Ok((connection, notifications))
        });
        let connected = connected.await.unwrap_or_else(|lost| Err(unavailable(lost)));
        connected.inspect_err(|error| *lock(&self.outage) = Some((Instant::now(), error.clone())))
    }

    pub(super) async fn query(
        &self,
        sql: &str,
        parameters: &Parameters<'_>,
    ) -> Result<Vec<Row>, JournalError> {
        let asked = Instant::now();
        let _turn = self.turns.acquire().await.map_err(unavailable)?;
        let idle = {
            let mut idle = lock(&self.idle);
            idle.retain(|connection| !connection.client.is_closed());
            idle.pop()
        };
        let connection = match idle {
            Some(connection) => connection,
            None => {
                // Those who queued behind a failure share it, or each would wait for a time-out in turn.
                let outage = lock(&self.outage).clone().filter(|(at, _)| *at > asked);
                outage.map_or(Ok(()), |(_, error)| Err(error))?;
                self.connect().await?.0
            }
        };
        // A connection that failed, or whose caller left, is dropped and so closed.
        let rows = send(&connection.client, &self.options.qualify(sql), parameters, TIMEOUT).await;
        match rows {
            Ok(_) => lock(&self.idle).push(connection),
            // After a failover, the others lead to the same dead server.
            Err(_) => lock(&self.idle).clear(),
        }
        rows
    }
}
