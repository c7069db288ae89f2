//! `--store postgres://…`: the commands, and servers that share the store while they and the database fail.

use serde_json::json;

use crate::support::Sandbox;

#[test]
fn a_store_that_cannot_be_used_is_explained_without_its_password() {
    let sandbox = Sandbox::new();
    sandbox.plan(json!([{"id": "a", "tool": "sleep", "params": {"ms": 0}}]));
    // A socket that is bound and does not listen refuses connections, and no other test can take its port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap();
    for (scheme, cause) in [("postgres", "error connecting"), ("postgress", "not a valid postgres:// URL")] {
        for line in ["runs", "run --plan plan.json --json", "serve --listen 127.0.0.1:0"] {
            let mut command = sandbox.command(line);
            command.env("PAE_STORE", format!("{scheme}://ada:s3cret@{address}/runs")).env("PAE_LOG", "trace");
            let ran = crate::support::Ran::of(&mut command).exits(2).says(&["the Postgres store", cause]);
            assert!(!format!("{ran:?}").contains("s3cret"), "{ran:?}");
        }
    }
    assert_eq!(std::fs::read_dir(sandbox.path("")).unwrap().count(), 1, "a URL was taken for a path");
}

/// `.ci/postgres.sh` starts the servers, and runs these one at a time.
mod real {
    use std::{
        collections::HashSet,
        process::Command,
        time::{Duration, Instant},
    };

    use futures::future::join_all;
    use rustix::process::Signal;
    use serde_json::{Value, json};

    use crate::{
        crash,
        serve::Server,
        support::{Ran, Sandbox, TEMPLATE_WRITES, step, wait_until},
    };

    const DIRECT: &str = "PAE_POSTGRES";
    const POOLED: &str = "PAE_PGBOUNCER";
    const CONFIG: &str = r#"
        [shell]
        workspace = "work"
        allow = ["sh"]
        [tools.shell]
        untrusted = false
        approval = "allow"
        [tools.template]
        effect = "write"
    "#;
    /// The effect lies between two pauses. A file named after the write holds it open.
    const WRITE: &str =
        r#"sleep "$2"; echo "$1" >> ledger; sleep "$2"; while [ -e "$1" ]; do sleep 0.02; done"#;
    const WRITES: usize = 3;

    fn variable(name: &str) -> String {
        std::env::var(name).expect(name)
    }

    /// A new schema in the database that the variable `database` names.
    fn new_store(database: &str, parameters: &str) -> String {
        format!("{}?schema=cli_{}&{parameters}", variable(database), fastrand::u64(..))
    }

    fn sandbox(database: &str, parameters: &str) -> Sandbox {
        let sandbox = Sandbox::with_config(CONFIG).with_store(new_store(database, parameters));
        sandbox.write("work/write.sh", WRITE);
        sandbox.write("work/ledger", "");
        sandbox
    }

    fn ledger(sandbox: &Sandbox) -> Vec<String> {
        sandbox.read("work/ledger").lines().map(String::from).collect()
    }

    /// A chain of writes, which leave `RUN.w0` and so on in the ledger.
    fn writes(run: &str, pause: &str) -> Value {
        let step = |n: usize| {
            let before = Vec::from_iter(n.checked_sub(1).map(|n| format!("w{n}")));
            let params = json!({"program": "sh", "args": ["write.sh", format!("{run}.w{n}"), pause]});
            json!({"id": format!("w{n}"), "tool": "shell", "depends_on": before, "params": params})
        };
        json!({"run_id": run, "plan": (0..WRITES).map(step).collect::<Value>()})
    }

    /// Starts a run, and waits until its first write has happened. That call returns at [`release`].
    async fn start_held(sandbox: &Sandbox, server: &Server, run: &str) {
        sandbox.write(&format!("work/{run}.w0"), "");
        assert_eq!(server.post("/v1/runs", writes(run, "0")).await, 201);
        wait_until("the first write has happened", || ledger(sandbox).contains(&format!("{run}.w0")));
    }

    fn release(sandbox: &Sandbox, run: &str) {
        std::fs::remove_file(sandbox.path(&format!("work/{run}.w0"))).unwrap();
    }

    /// Postgres, crashed until this is dropped.
    struct Outage;

    impl Outage {
        fn begin() -> Self {
            Ran::of(Command::new(variable("PAE_POSTGRES_CTL")).args(["stop", "--mode", "immediate"]))
                .exits(0);
            Self
        }
    }

    impl Drop for Outage {
        fn drop(&mut self) {
            Ran::of(Command::new(variable("PAE_POSTGRES_CTL")).arg("start")).exits(0);
        }
    }

    /// `None` unless the server gives it.
    async fn report(server: &Server, run: &str, wait: u32) -> Option<Value> {
        let request = server.request(reqwest::Method::GET, &format!("/v1/runs/{run}?wait={wait}"));
        request.send().await.ok()?.error_for_status().ok()?.json().await.ok()
    }

    /// The report of a run that has ended or can only wait.
    async fn settled(server: &Server, run: &str) -> Value {
        let began = Instant::now();
        loop {
            let report = report(server, run, 5).await;
            match report {
                Some(report) if report["status"] != "executing" && report["status"] != "created" => {
                    return report;
                }
                _ => assert!(began.elapsed() < Duration::from_secs(120), "`{run}` is stuck: {report:?}"),
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    /// Waits until the server has no run at work.
    async fn until_idle(server: &Server) {
        until(async || server.text("/metrics").await.contains("pae_runs_active 0")).await;
    }

    async fn until(holds: impl AsyncFn() -> bool) {
        let began = Instant::now();
        while !holds().await {
            assert!(began.elapsed() < Duration::from_secs(60), "gave up waiting");
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    #[test]
    #[ignore = "needs Postgres"]
    fn the_commands_work_and_none_shows_the_password() {
        let (sandbox, url) = (Sandbox::with_config(TEMPLATE_WRITES), new_store(DIRECT, "sslmode=require"));
        let password = url.split([':', '@']).nth(2).unwrap();
        sandbox.plan(json!({"steps": [{"id": "w", "tool": "template", "params": {"template": "hi"}}], "output": "${w.result}"}));
        let pae = |line: &str| {
            let ran = Ran::of(sandbox.command(line).env("PAE_STORE", &url).env("PAE_LOG", "trace"));
            assert!(!format!("{ran:?}").contains(password), "{ran:?}");
            ran
        };
        pae("run --plan plan.json --run-id a").exits(4).says(&["pae approve a q1\n"]);
        let flag = format!("--store '{}'", url.replace("require", "prefer"));
        pae(&format!("run --plan plan.json --run-id b {flag}"))
            .exits(4)
            .says(&["--store 'postgres://admin:***@"]);
        for line in ["--help", "show a", "show a --json", "approve a q1", "cancel b", "forget"] {
            pae(line).exits(0);
        }
        pae("resume a").exits(0).prints("hi\n");
        assert_eq!(pae("runs --status cancelled --json").json()[0]["run_id"], "b");
        assert_eq!(pae("prune --older-than 0s --json").json(), json!({"deleted": ["a"]}));
        pae("delete b").exits(0);
        assert_eq!(pae("runs --json").json(), json!([]));
        let wrong = url.replace(password, &format!("{password}x"));
        pae(&format!("runs --store '{wrong}'")).exits(2).says(&["password authentication failed"]);
    }

    /// The lease is a day, so each resume also shows that a dead owner's runs are free without it.
    #[test]
    #[ignore = "needs Postgres"]
    fn no_kill_repeats_or_loses_a_write() {
        let store = || new_store(DIRECT, "lease_seconds=86400&application_name=killed");
        // A commit that a killed process had sent may still be under way.
        let is_quiet = || {
            let sql = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'killed'";
            Ran::of(Command::new("psql").args([&variable(DIRECT), "-Atc", sql])).exits(0).stdout == "0\n"
        };
        crash::kill_runs(|world| world.with_store(store(), is_quiet));
    }

    #[tokio::test]
    #[ignore = "needs Postgres and PgBouncer"]
    async fn a_frozen_owner_is_replaced_and_starts_no_further_write() {
        for database in [DIRECT, POOLED] {
            let sandbox = sandbox(database, "lease_seconds=4");
            let frozen = Server::start(&sandbox);
            start_held(&sandbox, &frozen, "r").await;
            frozen.signal(Signal::STOP);
            release(&sandbox, "r");
            let other = Server::start(&sandbox);
            assert_eq!(step(&settled(&other, "r").await, "w0")["status"], "in_doubt");

            // Its call has returned, so it wakes with the next write ready to start.
            frozen.signal(Signal::CONT);
            until_idle(&frozen).await;
            assert_eq!(step(&settled(&frozen, "r").await, "w0")["status"], "in_doubt");
            assert_eq!(ledger(&sandbox), ["r.w0"]);
            assert_eq!(
                frozen.post("/v1/runs/r/requests/q1", json!({"answer": "done", "result": {}})).await,
                200
            );
            assert_eq!(other.get("/v1/runs/r?wait=60").await["status"], "completed");
            assert_eq!(ledger(&sandbox), ["r.w0", "r.w1", "r.w2"]);
        }
    }

    #[tokio::test]
    #[ignore = "needs Postgres and PgBouncer"]
    async fn any_server_answers_follows_and_cancels() {
        for database in [DIRECT, POOLED] {
            let sandbox = sandbox(database, "lease_seconds=86400");
            let (owner, other) = (Server::start(&sandbox), Server::start(&sandbox));
            let plan = json!([
                {"id": "nap", "tool": "sleep", "params": {"ms": 50_000}},
                {"id": "w", "tool": "template", "params": {"template": "hi"}},
            ]);
            assert_eq!(owner.post("/v1/runs", json!({"run_id": "r", "plan": plan})).await, 201);
            let act = async {
                until(async || other.get("/v1/requests").await["requests"] != json!([])).await;
                let answered = Instant::now();
                assert_eq!(other.post("/v1/runs/r/requests/q1", json!({"answer": "approve"})).await, 200);
                until(async || step(&other.get("/v1/runs/r").await, "w")["status"] == "completed").await;
                let cancelled = Instant::now();
                assert_eq!(other.post("/v1/runs/r/cancel", json!({})).await, 200);
                println!(
                    "{database}: answered in {:?}, cancelled in {:?}",
                    cancelled - answered,
                    cancelled.elapsed()
                );
            };
            let (events, ()) = tokio::join!(other.text("/v1/runs/r/events"), act);
            assert!(
                events.contains(r#""result":"hi""#) && events.contains(r#""status":"cancelled""#),
                "{events}"
            );
            assert_eq!(owner.text("/v1/runs/r/events").await, events);
        }
    }

    #[tokio::test]
    #[ignore = "needs Postgres and PgBouncer"]
    async fn an_outage_holds_runs_before_their_next_write_and_gives_503() {
        let sandboxes = [
            (DIRECT, "retry_seconds=600"),
            (POOLED, "retry_seconds=600"),
            (DIRECT, "retry_seconds=0&lease_seconds=2"),
        ]
        .map(|(database, parameters)| sandbox(database, parameters));
        let servers = sandboxes.each_ref().map(Server::start);
        join_all(sandboxes.iter().zip(&servers).map(|(sandbox, server)| start_held(sandbox, server, "r")))
            .await;
        let outage = Outage::begin();
        sandboxes.iter().for_each(|sandbox| release(sandbox, "r"));
        let refusals = servers.iter().map(async |server| {
            let listed = server.request(reqwest::Method::GET, "/v1/runs").send();
            let (started, listed) = tokio::join!(server.post("/v1/runs", writes("late", "0")), listed);
            [started, listed.unwrap().status().as_u16()]
        });
        assert_eq!(join_all(refusals).await, [[503; 2]; 3]);
        until_idle(&servers[2]).await;
        assert!(sandboxes.iter().all(|sandbox| ledger(sandbox) == ["r.w0"]));
        drop(outage);

        for (sandbox, server) in sandboxes.iter().zip(&servers).take(2) {
            assert_eq!(settled(server, "r").await["status"], "completed");
            assert_eq!(ledger(sandbox), ["r.w0", "r.w1", "r.w2"]);
        }
        // This one gave up, and so lost the result of its write.
        assert_eq!(step(&settled(&servers[2], "r").await, "w0")["status"], "in_doubt");
        assert_eq!(servers[2].post("/v1/runs", writes("later", "0")).await, 201);
    }

    /// `PAE_PLANS` sets the number of plans, and `PAE_SEED` the seed.
    #[tokio::test]
    #[ignore = "needs Postgres"]
    async fn three_servers_repeat_no_write_through_kills_freezes_and_a_restart() {
        const ROUND: usize = 10;
        let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().expect(name));
        let (rounds, seed) = (setting("PAE_PLANS", 100_usize).div_ceil(ROUND), setting("PAE_SEED", 1));
        let mut random = fastrand::Rng::with_seed(seed as u64);
        // With this default, the crash would lose the last commits unless the store insisted on syncing them.
        let sandbox = sandbox(DIRECT, "lease_seconds=2&options=-c%20synchronous_commit%3Doff");
        let mut servers = [(); 3].map(|()| Server::start(&sandbox));
        let (restart_round, mut kills, mut freezes) = (random.usize(1..rounds), 0, 0);
        let mut frozen: Option<(usize, Instant)> = None;
        for round in 0..rounds {
            let awake = Vec::from_iter((0..3).filter(|at| frozen.is_none_or(|(frozen, _)| frozen != *at)));
            let starts = (round * ROUND..(round + 1) * ROUND).map(|n| {
                let (server, pause) = (&servers[awake[n % awake.len()]], format!("0.{:03}", random.u8(..80)));
                async move {
                    // A start that is refused with 503 may have been stored, which the next attempt is told.
                    while ![201, 409]
                        .contains(&server.post("/v1/runs", writes(&format!("r{n}"), &pause)).await)
                    {
                        tokio::time::sleep(Duration::from_millis(50)).await;
                    }
                }
            });
            tokio::time::timeout(Duration::from_secs(120), join_all(starts)).await.unwrap();
            tokio::time::sleep(Duration::from_millis(random.u64(..300))).await;
            if round == restart_round {
                drop(Outage::begin());
            }
            let victim = awake[random.usize(..awake.len())];
            match frozen {
                // Some freezes end within the lease, and the others after a takeover.
                None if round % 3 == 0 => {
                    servers[victim].signal(Signal::STOP);
                    frozen = Some((victim, Instant::now() + Duration::from_millis(random.u64(500..5000))));
                    freezes += 1;
                }
                _ => {
                    servers[victim].signal(Signal::KILL);
                    servers[victim] = Server::start(&sandbox);
                    kills += 1;
                }
            }
            if let Some((at, until)) = frozen.take_if(|_| round % 3 == 2 || round + 1 == rounds) {
                tokio::time::sleep_until(until.into()).await;
                servers[at].signal(Signal::CONT);
            }
        }

        let mut reports = Vec::new();
        for n in 0..rounds * ROUND {
            reports.push(settled(&servers[n % 3], &format!("r{n}")).await);
        }
        // Once no server has a run at work, the ledger is whole.
        for server in &servers {
            until_idle(server).await;
        }
        let (lines, mut in_doubt) = (ledger(&sandbox), 0);
        let written: HashSet<&String> = lines.iter().collect();
        assert_eq!(written.len(), lines.len(), "a write happened twice");
        for report in &reports {
            let statuses = (0..WRITES).map(|n| {
                let status = step(report, &format!("w{n}"))["status"].as_str().unwrap();
                let happened = written.contains(&format!("{}.w{n}", report["run_id"].as_str().unwrap()));
                assert!(status == "in_doubt" || happened == (status == "completed"), "{report}");
                status
            });
            let is_in_doubt = statuses.filter(|status| *status == "in_doubt").count() > 0;
            assert_eq!(report["status"], if is_in_doubt { "waiting" } else { "completed" }, "{report}");
            in_doubt += usize::from(is_in_doubt);
        }
        let (runs, writes) = (reports.len(), lines.len());
        println!(
            "seed {seed}: {kills} kills, {freezes} freezes; {runs} runs, {in_doubt} in doubt; {writes} writes"
        );
        assert!(in_doubt > 0, "the faults missed what they are to test");
    }
}
