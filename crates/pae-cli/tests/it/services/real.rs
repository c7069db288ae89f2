//! Saved plans against a real Gitea and a real Postgres, which `.ci/services.sh` starts.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    process::Command,
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

use serde_json::{Value, json};

use crate::support::{Ran, Sandbox, step};

fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; run .ci/services.sh"))
}

/// A sandbox whose tools reach Gitea at `gitea`, and Postgres at a URL.
struct Office {
    sandbox: Sandbox,
    database: String,
}

impl Office {
    fn new(gitea: &str, database: String) -> Self {
        let config = format!(
            "[api.gitea]\nspec = 'http://{gitea}/swagger.v1.json'\nbase_url = 'http://{gitea}'\n\
             token_env = 'GITEA_TOKEN'\ntrust = true\n\
             [db.crm]\nurl_env = 'CRM_DB'\nwrite = true\ntrust = true"
        );
        Self { sandbox: Sandbox::with_config(&config), database }
    }

    fn direct() -> Self {
        let tls = format!("sslmode=verify-full&sslrootcert={}/ca.pem", variable("PAE_POSTGRES_CERTS"));
        Self::new(&variable("PAE_GITEA"), format!("{}?{tls}", variable("PAE_POSTGRES")))
    }

    fn pae(&self, line: &str) -> Ran {
        let mut command = self.sandbox.command(line);
        Ran::of(command.env("GITEA_TOKEN", variable("PAE_GITEA_TOKEN")).env("CRM_DB", &self.database))
    }

    /// Runs a plan with its writes allowed.
    fn run(&self, steps: Value, flags: &str) -> Ran {
        let tools = steps.as_array().unwrap().iter().filter_map(|step| step["tool"].as_str());
        let allowed: String = tools.map(|tool| format!(" --allow {tool}")).collect();
        self.sandbox.plan(json!({"steps": steps}));
        self.pae(&format!("run --plan plan.json --json {flags}{allowed}"))
    }
}

/// Asks Gitea without pae: a GET, or a POST of `body`.
fn gitea(path: &str, body: Option<Value>) -> Value {
    let mut curl = Command::new("curl");
    curl.args(["--silent", "--fail", "--noproxy", "*", "--oauth2-bearer", &variable("PAE_GITEA_TOKEN")]);
    if let Some(body) = body {
        curl.args(["--header", "Content-Type: application/json", "--data", &body.to_string()]);
    }
    Ran::of(curl.arg(format!("http://{}/api/v1{path}", variable("PAE_GITEA")))).exits(0).json()
}

fn numbers(issues: &Value) -> Vec<u64> {
    let mut numbers: Vec<_> =
        issues.as_array().unwrap().iter().map(|it| it["number"].as_u64().unwrap()).collect();
    numbers.sort_unstable();
    numbers
}

#[test]
#[ignore = "needs Gitea and Postgres; run .ci/services.sh"]
fn a_plan_pages_through_issues_joins_them_with_a_table_and_labels_some() {
    gitea("/user/repos", Some(json!({"name": "support"})));
    gitea("/repos/ci/support/labels", Some(json!({"name": "urgent", "color": "#ff0000"})));
    for number in 1..=120 {
        gitea("/repos/ci/support/issues", Some(json!({"title": format!("Report {number}")})));
    }
    // Every seventh issue is a gold customer's. The table also has issues that the repository does not.
    let table = "CREATE TABLE tickets (issue integer PRIMARY KEY, tier text);
        INSERT INTO tickets SELECT n, CASE n % 7 WHEN 0 THEN 'gold' ELSE 'basic' END FROM generate_series(1, 200) n";
    let office = Office::direct();
    office
        .run(json!([{"id": "a", "tool": "crm_execute", "params": {"sql": table, "expect_rows": 200}}]), "")
        .exits(0);

    let plan = json!([
        {"id": "issues", "tool": "gitea_issueListIssues",
         "params": {"owner": "ci", "repo": "support", "limit": 100, "with_headers": true},
         "repeat": {"while": "${issues.last.next}", "with": {"page": "${issues.last.next.page}"}}},
        {"id": "gold", "tool": "crm_query", "params": {
            "sql": "SELECT issue FROM tickets WHERE tier = 'gold' AND issue = ANY(:open)",
            "values": {"open": "${issues.result[*].body[*].number}"}}},
        {"id": "label", "tool": "gitea_issueAddLabel", "for_each": "${gold.result.rows}",
         "params": {"owner": "ci", "repo": "support", "index": "${item.issue}", "body": {"labels": ["urgent"]}}},
    ]);
    let report = office.run(plan, "").exits(0).json();

    // Gitea gives 50 for a limit of 100, without saying so.
    let sizes =
        [0, 1, 2].map(|page| numbers(&step(&report, &format!("issues[{page}]"))["result"]["body"]).len());
    assert_eq!(sizes, [50, 50, 20]);
    let labelled = gitea("/repos/ci/support/issues?labels=urgent&limit=50", None);
    assert_eq!(numbers(&labelled), (7..=120).step_by(7).collect::<Vec<_>>());
}

#[test]
#[ignore = "needs Gitea and Postgres; run .ci/services.sh"]
fn a_plan_uploads_a_file() {
    gitea("/user/repos", Some(json!({"name": "files"})));
    gitea("/repos/ci/files/issues", Some(json!({"title": "Figures"})));
    let file = json!({"name": "größen.csv", "text": "a,b\r\n1,2\r\n"});
    let plan = json!([{"id": "a", "tool": "gitea_issueCreateIssueAttachment",
        "params": {"owner": "ci", "repo": "files", "index": 1, "body": {"attachment": file}}}]);
    Office::direct().run(plan, "").exits(0);
    let attached = &gitea("/repos/ci/files/issues/1/assets", None)[0];
    assert_eq!((&attached["name"], &attached["size"]), (&file["name"], &json!(10)));
}

/// Passes connections on to `server`, but cuts one in place of the reply to a request that holds `marker`.
fn cutting_proxy(server: String, marker: &'static [u8]) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let pass = |mut from: &TcpStream, mut to: &TcpStream, may_pass: &dyn Fn(&[u8]) -> bool| {
        let mut buffer = [0; 16384];
        while let Ok(length @ 1..) = from.read(&mut buffer)
            && may_pass(&buffer[..length])
            && to.write_all(&buffer[..length]).is_ok()
        {}
        let _ = to.shutdown(Shutdown::Both);
    };
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let (server, seen) = (TcpStream::connect(&server).unwrap(), AtomicBool::new(false));
            let watch = move |bytes: &[u8], seen: &AtomicBool| {
                seen.fetch_or(bytes.windows(marker.len()).any(|window| window == marker), Ordering::SeqCst);
                true
            };
            thread::spawn(move || {
                thread::scope(|scope| {
                    scope.spawn(|| pass(&client, &server, &|bytes| watch(bytes, &seen)));
                    pass(&server, &client, &|_| !seen.load(Ordering::SeqCst));
                });
            });
        }
    });
    address
}

#[test]
#[ignore = "needs Gitea and Postgres; run .ci/services.sh"]
fn a_write_whose_reply_is_cut_off_is_in_doubt_and_happens_once() {
    gitea("/user/repos", Some(json!({"name": "cut"})));
    let sql = |tool: &str, sql: &str| json!({"id": "row", "tool": tool, "params": {"sql": sql}});
    let direct = Office::direct();
    direct.run(json!([sql("crm_execute", "CREATE TABLE refunds (amount numeric)")]), "").exits(0);

    let url = variable("PAE_POSTGRES");
    let server = url.rsplit(['@', '/']).nth(1).unwrap();
    let database = url.replace(server, &cutting_proxy(server.into(), b"COMMIT")) + "?sslmode=disable";
    let office = Office::new(&cutting_proxy(variable("PAE_GITEA"), b"POST "), database);
    let plan = json!([
        {"id": "issue", "tool": "gitea_issueCreateIssue",
         "params": {"owner": "ci", "repo": "cut", "body": {"title": "Refund sent"}}},
        sql("crm_execute", "INSERT INTO refunds VALUES (12.50)"),
    ]);
    for report in
        [office.run(plan, "--run-id r"), office.pae("resume r --json")].map(|ran| ran.exits(4).json())
    {
        assert_eq!(["issue", "row"].map(|id| &step(&report, id)["status"]), ["in_doubt"; 2]);
    }

    assert_eq!(numbers(&gitea("/repos/ci/cut/issues", None)), [1]);
    let report = direct.run(json!([sql("crm_query", "SELECT amount FROM refunds")]), "").exits(0).json();
    assert_eq!(step(&report, "row")["result"]["rows"], json!([{"amount": "12.50"}]));
}
