//! Searching a folder, and stand-ins for SearXNG and Tavily.

use std::{
    collections::HashMap,
    time::{Duration, SystemTime},
};

use axum::{
    Json, Router,
    extract::Query,
    http::{HeaderMap, StatusCode},
    response::IntoResponse,
    routing::{get, post},
};
use pae_core::{
    Effect,
    ToolErrorKind::{Failed, NothingHappened, Transient},
};
use serde_json::{Value, json};

use crate::kit::{self, Kit, assert_refused, assert_says, serve};

const FOLDER: &str = "[search]\nfolder = './news'";

async fn found(kit: &Kit, query: &str) -> Vec<String> {
    let found = kit.ok("search", json!({"query": query})).await;
    let urls = found["results"].as_array().unwrap().iter().map(|hit| hit["url"].as_str().unwrap());
    urls.map(|url| url.strip_prefix("news/").unwrap().to_owned()).collect()
}

#[tokio::test]
async fn results_are_ranked_and_have_titles_and_snippets() {
    let filler = "Nothing much happened that day. ".repeat(400);
    let files = [
        ("news/a.md", &*format!("# Markets\n{filler}\nAcme bought a mill. {filler} Acme again.")),
        (
            "news/2026/b.html",
            "<title>Acme opens a plant</title><script>zebra()</script><p>Acme &amp; Café Müller",
        ),
        ("news/c.txt", "The weather is fine."),
        ("news/d.md", "---\ndate: 2026\ntitle: \"Front matter\"\n---\nGiraffes."),
        ("news/.git/e.txt", "zebra"),
        ("news/f.png", "zebra"),
    ];
    let kit = Kit::new(&files, FOLDER).await;
    assert!(!kit.path("data").exists(), "the index waits for the first query");
    assert!(kit.spec("search").untrusted && kit.spec("search").effect == Effect::Read);

    assert_eq!(found(&kit, "the ACME plants").await, ["2026/b.html", "a.md"]);
    assert_eq!(found(&kit, "cafe").await, ["2026/b.html"]);
    assert_eq!(found(&kit, "Mu\u{308}ller").await, ["2026/b.html"]);
    assert_eq!(found(&kit, "zebra").await, [""; 0]);
    for (query, title, snippet) in [
        ("acme", "Acme opens a plant", "Acme & Café Müller"),
        ("mill", "Markets", "Acme bought a mill."),
        ("weather", "c", "The weather is fine."),
        ("giraffe", "Front matter", "Giraffes."),
    ] {
        let results = &kit.ok("search", json!({"query": query, "limit": 1})).await["results"];
        assert_eq!((results.as_array().unwrap().len(), &results[0]["title"]), (1, &json!(title)));
        assert_says(results[0]["snippet"].as_str().unwrap(), snippet);
        assert!(results[0]["snippet"].as_str().unwrap().len() < 600);
    }
    assert_eq!(kit.warnings(), "");
}

#[tokio::test]
async fn chinese_words_are_found_whatever_their_length() {
    let files = [("news/a.txt", "今天杭州的天气晴，iPhone销量上升。"), ("news/b.txt", "苏州和杭城都下雨。")];
    let kit = Kit::new(&files, FOLDER).await;
    for query in ["杭州", "天气", "杭州天气", "晴", "iphone", "iPhone销量"] {
        assert_eq!(found(&kit, query).await, ["a.txt"], "{query}");
    }
    assert_eq!(kit.ok("search", json!({"query": "杭州"})).await["results"][0]["snippet"], files[0].1);
}

#[tokio::test]
async fn a_query_is_never_syntax() {
    let kit = Kit::new(&[("news/a.txt", "O'Brien likes C++ and AT&T")], FOLDER).await;
    for query in
        ["O'Brien", "\"brien", "NOT brien", "title:brien", "NEAR(brien", "brien*", "-brien", "c++", "^at&t\0"]
    {
        assert_eq!(found(&kit, query).await, ["a.txt"], "{query}");
    }
    for query in ["bri*", "\"", "*", "'; DROP TABLE files; --", "\u{301}"] {
        assert_eq!(found(&kit, query).await, [""; 0], "{query}");
    }
    kit.fails("search", json!({"query": " "}), Failed, "empty").await;
    kit.fails("search", json!({"query": "a ".repeat(2000)}), Failed, "longer than").await;
}

#[tokio::test]
async fn the_index_follows_the_files() {
    let mut kit = Kit::new(&[("news/a.txt", "apple"), ("news/b.txt", "pear")], FOLDER).await;
    assert_eq!(found(&kit, "apple").await, ["a.txt"]);
    kit.write("news/a.txt", "melon");
    kit.write("news/c.txt", "apple");
    std::fs::remove_file(kit.path("news/b.txt")).unwrap();
    assert_eq!(found(&kit, "apple pear").await, ["c.txt"]);

    // Old files are known by their stamps, also to a new process.
    let backdate = |kit: &Kit, seconds| {
        let file = std::fs::File::options().write(true).open(kit.path("news/a.txt")).unwrap();
        file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)).unwrap();
    };
    backdate(&kit, 1000);
    assert_eq!(found(&kit, "melon").await, ["a.txt"]);
    kit.write("news/a.txt", "lemon");
    backdate(&kit, 900);
    kit.load(FOLDER).await.unwrap();
    let (lemon, melon) = tokio::join!(found(&kit, "lemon"), found(&kit, "melon"));
    assert_eq!((lemon, melon), (vec!["a.txt".to_owned()], vec![]));

    std::fs::remove_dir_all(kit.path("news")).unwrap();
    kit.fails("search", json!({"query": "lemon"}), Failed, "cannot search the folder").await;
}

#[tokio::test]
async fn a_file_of_one_repeated_word_is_searched() {
    let kit =
        Kit::new(&[("news/a.txt", &"echo ".repeat(100_000)), ("news/b.txt", &"语".repeat(50_000))], FOLDER)
            .await;
    assert_eq!(found(&kit, "echo").await, ["a.txt"]);
    assert_eq!(found(&kit, "语").await, ["b.txt"]);
}

#[tokio::test]
async fn encodings_are_honoured_and_bad_files_are_warned_about() {
    const HANGZHOU_IN_GBK: &[u8] = b"\xba\xbc\xd6\xdd";
    let mut kit = Kit::new(&[("news/binary.txt", "a\0b")], FOLDER).await;
    kit.write("news/wide.txt", "\u{feff}杭州".encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    kit.write("news/page.html", [b"<meta charset=\"GBK\"><p>", HANGZHOU_IN_GBK].concat());
    kit.write("news/plain.txt", HANGZHOU_IN_GBK);
    let mut names = found(&kit, "杭州").await;
    names.sort();
    assert_eq!(names, ["page.html", "wide.txt"]);
    assert_says(&kit.warnings(), "news/binary.txt is left out: it is not text");
    assert_says(&kit.warnings(), "news/plain.txt is not all UTF-8; set `encoding`");

    kit.load(&format!("{FOLDER}\nencoding = 'gbk'")).await.unwrap();
    assert_eq!(found(&kit, "杭州").await.len(), 3);
}

#[cfg(unix)]
#[tokio::test]
async fn links_are_not_followed() {
    let kit = Kit::new(&[("news/a.txt", "a"), ("private.txt", "secret")], FOLDER).await;
    std::os::unix::fs::symlink("../private.txt", kit.path("news/b.txt")).unwrap();
    assert_eq!(found(&kit, "secret").await, [""; 0]);
    assert_says(&kit.warnings(), "news/b.txt is left out");
}

#[tokio::test]
async fn a_damaged_index_does_not_stop_a_search() {
    let mut kit = Kit::new(&[("news/a.txt", "apple")], FOLDER).await;
    found(&kit, "apple").await;
    kit.load(FOLDER).await.unwrap();
    for file in std::fs::read_dir(kit.path("data/search")).unwrap() {
        std::fs::write(file.unwrap().path(), "junk".repeat(2000)).unwrap();
    }
    assert_eq!(found(&kit, "apple").await, ["a.txt"]);
    assert_says(&kit.warnings(), "safe to delete");
}

#[tokio::test]
async fn slips_in_the_table_are_named() {
    let cases = [
        ("[search]", "give a `folder`"),
        ("[search]\nfolder = 'nws'", "nws, which cannot be opened"),
        ("[search]\nfolder = 'news/a.txt'", "not a folder"),
        ("[search]\nfolder = 'news'\nprovider = 'tavily'", "[search.sources.NAME]"),
        ("[search]\nfolder = 'news'\nencoding = 'klingon'", "klingon"),
        ("[search]\nprovider = 'bing'", "searxng"),
        ("[search.sources.web]\nprovider = 'searxng'", "[search.sources.web]: SearXNG needs the `url`"),
        ("[search]\nprovider = 'tavily'\nkey_env = 'PAE_TEST_UNSET'", "PAE_TEST_UNSET is not set"),
        ("[search]\nprovider = 'tavily'\nkey_env = 'tvly-pasted'", "must be the name"),
    ];
    assert_refused(&[("news/a.txt", "")], &cases).await;
}

#[tokio::test]
async fn searxng_gives_the_same_shape_and_classifies_its_failures() {
    let reply = |Query(params): Query<HashMap<String, String>>| async move {
        assert_eq!(params["format"], "json");
        let down = json!([["brave", "timeout"]]);
        match params["q"].as_str() {
            "off" => StatusCode::FORBIDDEN.into_response(),
            "busy" => (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "7")]).into_response(),
            "broken" => StatusCode::BAD_GATEWAY.into_response(),
            "html" => "<html>".into_response(),
            "outage" => Json(json!({"results": [], "unresponsive_engines": down})).into_response(),
            "none" => Json(json!({"results": [], "unresponsive_engines": [["bing", "Suspended: CAPTCHA"]]}))
                .into_response(),
            "echo" => {
                Json(json!({"results": [{"url": params["categories"], "title": params["time_range"]}]}))
                    .into_response()
            }
            query => {
                assert_eq!(params.len(), 2);
                let hit = json!({"title": query, "url": "https://a.test/", "content": null, "engine": "x"});
                Json(json!({"results": [{"title": "no url"}, hit, hit], "unresponsive_engines": down}))
                    .into_response()
            }
        }
    };
    let port = serve(Router::new().route("/sx/search", get(reply))).await;
    let (_socket, closed) = kit::closed_port();
    let config = format!(
        "{FOLDER}\n[search.sources]
         web = {{ provider = 'searxng', url = 'http://127.0.0.1:{port}/sx/', description = 'News wire.' }}
         down = {{ provider = 'searxng', url = 'http://127.0.0.1:{closed}' }}"
    );
    let kit = Kit::new(&[("news/a.txt", "")], &config).await;
    assert_eq!(kit.names(), ["search", "search_down", "search_web"]);
    assert_eq!(kit.spec("search").output_schema, kit.spec("search_web").output_schema);
    assert_eq!(kit.spec("search_web").description, "News wire.");

    let found = kit.ok("search_web", json!({"query": "!!g a&b=c 杭州", "limit": 1})).await;
    let hit = json!({"title": "g a&b=c 杭州", "url": "https://a.test/", "snippet": "", "score": 0.0});
    assert_eq!(found, json!({"results": [hit]}));
    assert_says(&kit.warnings(), "brave");
    let (none, note) = kit.noted("search_web", json!({"query": "none"})).await;
    assert_eq!(none, json!({"results": []}));
    assert_says(&note.unwrap(), "bing");
    let echo = kit.ok("search_web", json!({"query": "echo", "topic": "news", "time_range": "week"})).await;
    assert_eq!([&echo["results"][0]["url"], &echo["results"][0]["title"]], ["news", "week"]);
    for (query, kind, says) in [
        ("off", Failed, "search.formats"),
        ("busy", NothingHappened, "429"),
        ("broken", Transient, "502"),
        ("html", Failed, "check its `url`"),
        ("outage", Transient, "brave"),
    ] {
        kit.fails("search_web", json!({"query": query}), kind, says).await;
    }
    let busy = kit.call("search_web", json!({"query": "busy"})).await.unwrap_err();
    assert_eq!(busy.retry_after(), Some(Duration::from_secs(7)));
    kit.fails("search_down", json!({"query": "a"}), NothingHappened, "cannot reach SearXNG").await;
}

#[tokio::test]
async fn tavily_gets_its_key_and_never_shows_it() {
    if kit::reran_with(&[("TAVILY_API_KEY", "tvly-12345678\n")]).await {
        return;
    }
    let reply = |headers: HeaderMap, Json(body): Json<Value>| async move {
        assert_eq!(headers["authorization"], "Bearer tvly-12345678");
        if body["query"] == "refuse" {
            return (StatusCode::UNAUTHORIZED, Json(json!({"detail": {"error": "bad key tvly-12345678"}})));
        }
        if body["query"] == "recent" {
            assert_eq!([&body["topic"], &body["time_range"]], ["news", "day"]);
        }
        let hit =
            json!({"title": "T", "url": "https://a.test/", "content": "C", "score": body["max_results"]});
        (StatusCode::OK, Json(json!({"results": [hit]})))
    };
    let port = serve(Router::new().route("/search", post(reply))).await;
    let kit = Kit::new(&[], &format!("[search]\nprovider = 'tavily'\nurl = 'http://127.0.0.1:{port}'")).await;
    let hit = json!({"title": "T", "url": "https://a.test/", "snippet": "C", "score": 20.0});
    assert_eq!(kit.ok("search", json!({"query": "a", "limit": 40})).await, json!({"results": [hit]}));
    kit.ok("search", json!({"query": "recent", "topic": "news", "time_range": "day"})).await;
    kit.fails("search", json!({"query": "refuse"}), Failed, "bad key [redacted]").await;
}

mod conformance {
    use super::*;

    #[tokio::test]
    #[ignore = "needs the outside data; set PAE_DATA"]
    async fn tavily_recording() {
        let data = std::env::var("PAE_DATA").expect("PAE_DATA names the data folder");
        let file = std::fs::read(format!("{data}/provider-traffic/tavily/search.json")).unwrap();
        let recording: Value = serde_json::from_slice(&file).unwrap();
        let (asked, body) =
            (recording["request"]["body"].clone(), recording["response"]["body"].as_str().unwrap());
        let (query, answer) = (asked["query"].clone(), body.to_owned());
        let reply = move |Json(request): Json<Value>| async move {
            asked.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(&request[key], value));
            answer
        };
        let port = serve(Router::new().route("/search", post(reply))).await;
        // The stand-in takes any key, so any variable that is set will do.
        let config =
            format!("[search]\nprovider = 'tavily'\nurl = 'http://127.0.0.1:{port}'\nkey_env = 'PAE_DATA'");
        let found = Kit::new(&[], &config).await.ok("search", json!({"query": query, "limit": 20})).await;

        let recorded: Value = serde_json::from_str(body).unwrap();
        let hit = |r: &Value| json!({"title": r["title"], "url": r["url"], "snippet": r["content"], "score": r["score"]});
        let expected: Vec<_> = recorded["results"].as_array().unwrap().iter().map(hit).collect();
        assert_eq!(found["results"], json!(expected));
        println!("tavily: {0} of {0} recorded results", expected.len());
    }
}
