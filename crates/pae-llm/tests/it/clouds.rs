//! The manual's recipes for Azure, Bedrock and Vertex, against a stand-in with the same paths.

use pae_llm::{ModelConfig, OpenAiApi};

use crate::{
    ask, call,
    server::{Server, refusal},
};

// Cargo sets this variable, so the tests need not change their own environment.
const VARIABLE: &str = "CARGO_PKG_NAME";
const KEY: &str = env!("CARGO_PKG_NAME");

#[tokio::test]
async fn each_cloud_gets_its_path_and_its_kind_of_key() {
    let vertex = "/v1/projects/p/locations/global/publishers";
    let azure = |config: ModelConfig| config.header_env("api-key", VARIABLE);
    let bearer = |config: ModelConfig| config.api_key_env(VARIABLE);
    let new = ModelConfig::new;
    for (config, base, uri, header) in [
        (
            azure(new("openai:d")).api(OpenAiApi::Responses),
            "/openai/v1".to_owned(),
            "/openai/v1/responses".to_owned(),
            "api-key",
        ),
        (
            azure(new("openai:d")),
            "/openai/deployments/d?api-version=2024-10-21".into(),
            "/openai/deployments/d/chat/completions?api-version=2024-10-21".into(),
            "api-key",
        ),
        (bearer(new("openai:m")), "/openai/v1".into(), "/openai/v1/chat/completions".into(), "authorization"),
        (
            bearer(new("gemini:m")),
            format!("{vertex}/google"),
            format!("{vertex}/google/models/m:streamGenerateContent?alt=sse"),
            "authorization",
        ),
        (
            bearer(new("anthropic:m")),
            format!("{vertex}/anthropic"),
            format!("{vertex}/anthropic/models/m:streamRawPredict"),
            "authorization",
        ),
    ] {
        let server =
            Server::start(move |seen| refusal(401, &format!("who is {:?}?", seen.headers[header]))).await;
        let model = config.base_url(format!("{}{base}", server.url)).connect().unwrap();
        let error = call(&model, &ask("Go")).await.unwrap_err().to_string();
        assert!(error.contains("who is") && !error.contains(KEY), "{error}");

        let seen = server.seen().remove(0);
        assert_eq!(seen.uri.to_string(), uri);
        let keys: Vec<_> = seen
            .headers
            .iter()
            .filter(|(name, _)| name.as_str().ends_with("key") || *name == "authorization")
            .collect();
        let expected = if header == "api-key" { KEY.to_owned() } else { format!("Bearer {KEY}") };
        assert!(keys.len() == 1 && keys[0].0 == header && *keys[0].1 == expected, "{uri}");
        assert_eq!(seen.body["anthropic_version"].is_string(), base.ends_with("anthropic"));
        assert_eq!(seen.body["model"].is_null(), base.starts_with(vertex));
    }
}

#[tokio::test]
async fn headers_and_a_key_can_be_given_as_values() {
    let server = Server::start(|_| refusal(400, "the anthropic-workspace-id header is not valid")).await;
    let config = server.config("anthropic").api_key("sk-given").header("anthropic-workspace-id", "w1");
    let model = config.header("Anthropic-Version", "2030-01-01").connect().unwrap();
    assert!(call(&model, &ask("Go")).await.unwrap_err().to_string().contains("set `headers"));
    let headers = server.seen().remove(0).headers;
    for (name, value) in
        [("x-api-key", "sk-given"), ("anthropic-workspace-id", "w1"), ("anthropic-version", "2030-01-01")]
    {
        assert_eq!(headers.get_all(name).iter().collect::<Vec<_>>(), [value]);
    }
}
