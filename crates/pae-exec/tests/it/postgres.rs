//! What is particular to the Postgres journal. `pae-journal-suite` has what every journal must do.

use pae_exec::PostgresJournal;

#[test]
fn a_wrong_url_is_refused_without_being_repeated() {
    for (url, cause) in [
        ("mysql://ada:s3cret@db/runs", "not a valid postgres:// URL"),
        ("postgres://ada:s3cret@x@db/runs", "percent-encode"),
        ("postgres://ada:s3cret/runs", "not a valid"),
        ("postgres://ada:s3cret@db/runs?s3cret=1", "not a valid"),
        ("postgres://ada:s3cret@db/runs?schema=a%22b", "`schema` must be"),
        ("postgres://ada:s3cret@db/runs?schema=", "`schema` must be"),
        ("postgres://ada:s3cret@db/runs?lease_seconds=0", "`lease_seconds` must be"),
        ("postgres://ada:s3cret@db/runs?retry_seconds=soon", "`retry_seconds` must be"),
    ] {
        let refusal = PostgresJournal::open(url).unwrap_err().to_string();
        assert!(refusal.contains(cause) && !refusal.contains("s3cret"), "{url}: {refusal}");
    }
}

/// `.ci/postgres.sh` starts the server.
mod real {
    use std::{
        path::Path,
        sync::{
            Arc,
            atomic::{AtomicUsize, Ordering},
        },
    };

    use futures::future::join_all;
    use pae_core::{Answer, JournalError, RunFilter, RunStatus};
    use pae_exec::{Engine, Error, Job, PostgresJournal, Resume, Runs};
    use pae_postgres::Connector;
    use serde_json::json;
    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt},
        net::{TcpListener, TcpStream},
    };

    use crate::support::{World, plan, statuses};

    fn variable(name: &str) -> String {
        std::env::var(name).expect(name)
    }

    struct Schema(String);

    impl Schema {
        fn new() -> Self {
            Self(format!("exec_{}", fastrand::u64(..)))
        }

        fn engine(&self, world: &World) -> Engine {
            self.engine_at(&variable("PAE_POSTGRES"), "", world)
        }

        fn engine_at(&self, url: &str, parameters: &str, world: &World) -> Engine {
            let journal = PostgresJournal::open(&format!("{url}?schema={}&{parameters}", self.0)).unwrap();
            world.builder().journal(journal).build().unwrap()
        }

        async fn sql(&self, sql: &str) {
            let connector = Connector::new(&variable("PAE_POSTGRES"), Path::new("")).unwrap();
            let connection = connector.connect().await.unwrap();
            connection.client.batch_execute(&sql.replace("{s}", &self.0)).await.unwrap();
        }
    }

    /// A chain of writes, of which the first takes `ms`.
    fn payments(count: usize, ms: u64) -> Job {
        let step = |n: usize| {
            let (after, ms) =
                (Vec::from_iter(n.checked_sub(1).map(|n| format!("p{n}"))), if n == 0 { ms } else { 0 });
            json!({"id": format!("p{n}"), "tool": "pay", "params": {"n": n, "ms": ms}, "depends_on": after})
        };
        Job::plan(plan((0..count).map(step).collect())).id("r1")
    }

    async fn refusal(engine: &Engine) -> String {
        engine.runs(&RunFilter::default()).await.unwrap_err().to_string()
    }

    #[tokio::test]
    #[ignore = "needs Postgres"]
    async fn many_may_create_it_at_once() {
        for _ in 0..3 {
            let schema = Schema::new();
            let engines: Vec<_> = (0..6).map(|_| schema.engine(&World::default())).collect();
            for listed in join_all(engines.iter().map(|engine| engine.runnable())).await {
                assert!(listed.unwrap().is_empty());
            }
        }
    }

    #[tokio::test]
    #[ignore = "needs Postgres"]
    async fn a_newer_store_and_a_schema_of_other_tables_are_refused() {
        let (newer, foreign, world) = (Schema::new(), Schema::new(), World::default());
        newer.engine(&world).runnable().await.unwrap();
        newer.sql("INSERT INTO {s}.pae_formats VALUES (99)").await;
        assert!(refusal(&newer.engine(&world)).await.contains("format 99, from a newer release"));
        let refused = newer.engine(&world).run(payments(1, 0).allow("pay")).await;
        assert!(
            matches!(refused, Err(Error::Journal(JournalError::Unreadable(_)))) && world.log().is_empty()
        );
        foreign.sql("CREATE SCHEMA {s}; CREATE TABLE {s}.orders ()").await;
        assert!(refusal(&foreign.engine(&world)).await.contains("no store of runs"));
        foreign.sql("DROP TABLE {s}.orders; DROP SCHEMA {s} RESTRICT").await;
    }

    #[tokio::test]
    #[ignore = "needs Postgres"]
    async fn a_store_of_format_2_opens() {
        let (schema, world) = (Schema("format_2".into()), World::default());
        schema.sql("DROP SCHEMA IF EXISTS {s} CASCADE").await;
        schema.sql(include_str!("../postgres-format-2.sql")).await;
        let engine = schema.engine(&world);
        assert_eq!(engine.runnable().await.unwrap(), ["r1"]);
        let report = engine.resume(Resume::new("r1").allow("pay")).await.unwrap();
        assert_eq!(statuses(&report), "p0 completed, p1 completed, p2 completed");
        assert_eq!(world.log(), ["pay 1", "pay 2"]);
    }

    #[tokio::test]
    #[ignore = "needs Postgres"]
    async fn a_role_that_owns_only_its_schema_is_enough_under_any_isolation_level() {
        let (schema, url) = (Schema::new(), variable("PAE_POSTGRES"));
        let sql = "CREATE ROLE {s} LOGIN PASSWORD 'x'; CREATE SCHEMA AUTHORIZATION {s};
                   ALTER ROLE {s} SET default_transaction_isolation = serializable";
        schema.sql(sql).await;
        let url = format!("postgres://{}:x@{}", schema.0, url.split_once('@').unwrap().1);
        let engine = schema.engine_at(&url, "", &World::default());
        for report in
            join_all((0..20).map(|n| engine.run(payments(3, 0).id(format!("r{n}")).allow("pay")))).await
        {
            assert_eq!(report.unwrap().status, RunStatus::Completed);
        }
    }

    #[tokio::test]
    #[ignore = "needs Postgres"]
    async fn a_damaged_run_and_an_overlong_scope_spoil_no_other_run() {
        let schema = Schema::new();
        let engine = schema.engine(&World::default());
        let overlong = engine.scoped((0..5000).map(|_| fastrand::alphanumeric()).collect::<String>());
        let runs = [(&engine, "changed"), (&engine, "cut"), (&engine, "sound"), (&overlong, "r1")];
        let runs = join_all(runs.map(|(engine, id)| engine.run(payments(2, 0).id(id).allow("pay")))).await;
        assert!(runs[3].as_ref().unwrap_err().to_string().contains("at most 1000 bytes"));
        let sql = "UPDATE {s}.chunks SET records = records || ' ' FROM {s}.runs WHERE number = run AND id = 'changed';
                   DELETE FROM {s}.chunks USING {s}.runs WHERE number = run AND id = 'cut' AND place > 0";
        schema.sql(sql).await;
        for run in ["changed", "cut"] {
            assert!(engine.resume(run).await.unwrap_err().to_string().contains("missing or changed"));
            engine.delete(run).await.unwrap();
        }
        assert_eq!(engine.report("sound").await.unwrap().status, RunStatus::Completed);
    }

    #[tokio::test]
    #[ignore = "needs Postgres"]
    async fn verify_full_checks_the_issuer_and_the_name() {
        let (schema, world, url) = (Schema::new(), World::default(), variable("PAE_POSTGRES"));
        let trusting =
            |ca| format!("sslmode=verify-full&sslrootcert={}/{ca}.pem", variable("PAE_POSTGRES_CERTS"));
        let report = schema.engine_at(&url, &trusting("ca"), &world).run(payments(1, 0).allow("pay")).await;
        assert_eq!(report.unwrap().status, RunStatus::Completed);
        for (url, ca) in [(url.clone(), "other-ca"), (url.replace("127.0.0.1", "localhost"), "ca")] {
            let refusal = refusal(&schema.engine_at(&url, &trusting(ca), &world)).await;
            assert!(refusal.contains("certificate"), "{refusal}");
        }
    }

    /// With a lease of a day, nothing is renewed or polled while this runs, so only a notification can reach the owner.
    #[tokio::test]
    #[ignore = "needs Postgres"]
    async fn an_answer_and_a_cancel_are_pushed_to_the_owner() {
        let (schema, world) = (Schema::new(), World::default());
        let owner = schema.engine_at(&variable("PAE_POSTGRES"), "lease_seconds=86400", &world);
        let (handle, other) =
            (owner.start(payments(1, 3_600_000).attended()).await.unwrap(), schema.engine(&world));
        other.wait(&"r1".into()).await.unwrap();
        other.answer("r1", "q1", Answer::Approve).await.unwrap();
        tokio::time::timeout(std::time::Duration::from_secs(60), world.until_logged("pay 0")).await.unwrap();
        assert_eq!(other.cancel("r1").await.unwrap().status, RunStatus::Cancelled);
        assert_eq!(statuses(&handle.finish().await.unwrap()), "p0 in_doubt");
    }

    /// A proxy closes the connection in place of passing on every third reply to a commit.
    #[tokio::test]
    #[ignore = "needs Postgres"]
    async fn a_commit_whose_reply_is_lost_is_stored_once() {
        let (schema, world, url) = (Schema::new(), World::default(), variable("PAE_POSTGRES"));
        let server = url.split(['@', '/']).nth(3).unwrap().to_owned();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = url.replace(&server, &listener.local_addr().unwrap().to_string());
        let commits = Arc::new(AtomicUsize::new(0));
        let counted = commits.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, TcpStream::connect(&server).await.unwrap(), counted.clone()));
            }
        });
        let engine = schema.engine_at(&url, "sslmode=disable", &world);
        let report = engine.run(payments(8, 0).allow("pay")).await.unwrap();
        assert!(commits.load(Ordering::Relaxed) > 12);
        assert_eq!((report.status, world.log().len()), (RunStatus::Completed, 8));
        assert_eq!(schema.engine(&world).report("r1").await.unwrap().steps, report.steps);
    }

    async fn relay(
        mut client: TcpStream,
        mut server: TcpStream,
        commits: Arc<AtomicUsize>,
    ) -> std::io::Result<()> {
        let (mut request, mut reply, mut drops_reply) = ([0; 8192], [0; 8192], false);
        loop {
            tokio::select! {
                read = client.read(&mut request) => {
                    let request = &request[..read?];
                    if request.is_empty() {
                        return Ok(());
                    }
                    if request.windows(10).any(|text| text == b".append($1") {
                        drops_reply = commits.fetch_add(1, Ordering::Relaxed) % 3 == 2;
                    }
                    server.write_all(request).await?;
                }
                read = server.read(&mut reply) => match read? {
                    length if length == 0 || drops_reply => return Ok(()),
                    length => client.write_all(&reply[..length]).await?,
                },
            }
        }
    }
}
