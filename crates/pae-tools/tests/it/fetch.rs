//! `fetch`, against servers on loopback. The ranges that the guard refuses are tested beside it, as a function.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use axum::{
    Router,
    body::Body,
    extract::RawQuery,
    http::StatusCode,
    response::{Html, Redirect},
    routing::get,
};
use futures::stream;
use pae_core::ToolErrorKind::{Failed, NothingHappened, TimedOut, Transient};
use serde_json::{Value, json};

use crate::kit::{self, Kit, serve};

const PAGE: &str = "<title>News</title><nav>Menu</nav><p>Acme <a href='b?x=1#top'>grows</a>.<a href='mailto:a@b.test'></a>\
    <a href='#up'></a><a href='/b?x=1'></a><script>track()</script>";

struct Site {
    port: u16,
    visits: Arc<AtomicUsize>,
}

impl Site {
    async fn start() -> Self {
        let visits = Arc::new(AtomicUsize::new(0));
        let counter = visits.clone();
        let page = move || async move {
            counter.fetch_add(1, Ordering::SeqCst);
            Html(PAGE)
        };
        let typed = |kind: &'static str, body: &'static [u8]| {
            get(move || async move { ([("content-type", kind)], body) })
        };
        let app = Router::new()
            .route("/page", get(page))
            .route("/to", get(|RawQuery(url): RawQuery| async move { Redirect::to(&url.unwrap()) }))
            .route("/loop", get(|| async { Redirect::to("/loop") }))
            .route("/json", typed("application/json", "{\"city\": \"杭州\"}".as_bytes()))
            .route("/gbk", typed("text/plain; charset=GBK", b"\xba\xbc\xd6\xdd"))
            .route("/meta", typed("text/html", b"<meta charset=gb2312><p>\xba\xbc\xd6\xdd"))
            .route("/pdf", typed("application/pdf", b"%PDF"))
            .route("/busy", get(|| async { StatusCode::SERVICE_UNAVAILABLE }))
            .route("/large", get(|| async { "x".repeat(2000) }))
            .route(
                "/endless",
                get(|| async { Body::from_stream(stream::repeat(Ok::<_, Infallible>("words "))) }),
            )
            .route(
                "/stalled",
                get(|| async { Body::from_stream(stream::pending::<Result<String, Infallible>>()) }),
            );
        Self { port: serve(app).await, visits }
    }

    fn url(&self, host: &str, path: &str) -> String {
        format!("http://{host}:{}{path}", self.port)
    }

    fn get(&self, path: &str) -> Value {
        json!({"url": self.url("127.0.0.1", path)})
    }

    fn visits(&self) -> usize {
        self.visits.load(Ordering::SeqCst)
    }
}

async fn fetch(settings: &str) -> Kit {
    Kit::new(&[], &format!("[fetch]\n{settings}")).await
}

#[tokio::test]
async fn a_page_comes_as_readable_text() {
    let (site, kit) = (Site::start().await, fetch("allow_private = true").await);
    assert!(kit.spec("fetch").untrusted && kit.spec("fetch").url_params == ["url"]);
    let page = kit.ok("fetch", json!({"url": site.url("127.0.0.1", "/to?/page"), "links": true})).await;
    let (url, link) = (site.url("127.0.0.1", "/page"), site.url("127.0.0.1", "/b?x=1"));
    assert_eq!(
        page,
        json!({"url": url, "title": "News", "text": "Acme grows.", "truncated": false, "links": [link]})
    );
    for (path, text) in [("/json", "{\"city\": \"杭州\"}"), ("/gbk", "杭州"), ("/meta", "杭州")] {
        assert_eq!(kit.ok("fetch", site.get(path)).await["text"], text);
    }
}

#[tokio::test]
async fn size_and_time_are_limited() {
    let site = Site::start().await;
    let kit = fetch("allow_hosts = ['127.0.0.1']\nmax_bytes = 1000\nmax_chars = 1").await;
    let cut = kit.ok("fetch", site.get("/gbk")).await;
    assert_eq!((&cut["text"], &cut["truncated"]), (&json!("杭"), &json!(true)));
    kit.fails("fetch", site.get("/large"), Failed, "max_bytes").await;
    kit.fails("fetch", site.get("/endless"), Failed, "max_bytes").await;
    let hasty = fetch("allow_hosts = ['127.0.0.1']\ntimeout_ms = 200").await;
    hasty.fails("fetch", site.get("/stalled"), TimedOut, "200ms").await;
}

#[tokio::test]
async fn failures_say_whether_to_try_again() {
    let (site, kit) = (Site::start().await, fetch("allow_hosts = ['127.0.0.1']").await);
    let (_socket, closed) = kit::closed_port();
    for (params, kind, says) in [
        (site.get("/nope"), Failed, "404"),
        (site.get("/busy"), Transient, "503"),
        (site.get("/pdf"), Failed, "application/pdf"),
        (site.get("/loop"), Failed, "too many redirects"),
        (json!({"url": format!("http://127.0.0.1:{closed}/")}), NothingHappened, "cannot reach"),
        (json!({"url": "news/a.md"}), Failed, "http://"),
        (json!({"url": format!("file://{}", kit.path("a").display())}), Failed, "http://"),
    ] {
        kit.fails("fetch", params, kind, says).await;
    }
}

#[tokio::test]
async fn loopback_is_refused_by_address_and_by_name() {
    let (site, kit) = (Site::start().await, fetch("").await);
    for host in ["127.0.0.1", "2130706433", "[::ffff:127.0.0.1]", "localhost", "LOCALHOST"] {
        kit.fails("fetch", json!({"url": site.url(host, "/page")}), Failed, "refused to fetch").await;
    }
    assert_eq!(site.visits(), 0);
}

#[tokio::test]
async fn a_redirect_is_guarded_too() {
    let site = Site::start().await;
    for (allowed, other) in [("127.0.0.1", "localhost"), ("localhost", "127.0.0.1")] {
        let kit = fetch(&format!("allow_hosts = ['{allowed}']")).await;
        let via = |host| json!({"url": site.url(allowed, &format!("/to?{}", site.url(host, "/page")))});
        kit.fails("fetch", via(other), Failed, &format!("refused to fetch from {other}")).await;
        assert_eq!(kit.ok("fetch", via(allowed)).await["title"], "News");
    }
    assert_eq!(site.visits(), 2);
}

#[tokio::test]
async fn a_proxy_is_no_way_around_the_guard() {
    // The site answers a proxy's form of request too, so it plays both parts.
    let Some(url) = kit::role() else {
        let site = Site::start().await;
        let mut copy = kit::copy_of_this_test(&site.url("localhost", "/page"));
        copy.env("HTTP_PROXY", site.url("127.0.0.1", "")).env("NO_PROXY", "").env("no_proxy", "");
        kit::assert_says(&String::from_utf8_lossy(&copy.output().await.unwrap().stdout), "ok. 1 passed");
        return assert_eq!(site.visits(), 0);
    };
    fetch("").await.fails("fetch", json!({"url": url}), Failed, "refused to fetch").await;
}
