//! The suite, on the journals that come with pae. `.ci/postgres.sh` starts the servers that the ignored tests need.

use pae_exec::{MemoryJournal, PostgresJournal, SqliteJournal};
use pae_journal_suite::{Store, tests};

mod memory {
    use super::*;

    tests!({
        let journal = MemoryJournal::default();
        Store::new(async move || journal.clone())
    });
}

mod sqlite {
    use super::*;

    tests!({
        let folder = tempfile::tempdir().unwrap();
        Store::new(async move || SqliteJournal::open(folder.path().join("runs.db")).unwrap())
    });
}

mod postgres {
    mod real {
        use crate::*;

        /// A new schema in the database at the URL in `variable`.
        fn store(variable: &str) -> Store {
            let url =
                format!("{}?schema=suite_{}", std::env::var(variable).expect(variable), fastrand::u64(..));
            Store::new(async move || PostgresJournal::open(&url).unwrap())
        }

        mod direct {
            use super::*;

            tests!(
                #[ignore = "needs Postgres"]
                {
                    store("PAE_POSTGRES")
                }
            );
        }

        mod pgbouncer {
            use super::*;

            tests!(
                #[ignore = "needs PgBouncer in transaction mode"]
                {
                    store("PAE_PGBOUNCER")
                }
            );
        }
    }
}
