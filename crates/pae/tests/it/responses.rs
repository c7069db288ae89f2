//! Whole runs through the Responses adapter, against a real Ollama. `.ci/models.sh` sets it up.

mod real {
    use pae::{
        Agent, Job, Model, ModelConfig, ModelError, ModelReply, ModelRequest, ModelRole, OpenAiApi,
        RunStatus, Strategy, TextSink, Tool, ToolError, ToolSpec, async_trait,
    };
    use serde_json::{Value, json};

    /// SmolLM2-135M cannot plan unaided, so a schema leaves it only the choice of a city.
    struct Narrowed(std::sync::Arc<dyn Model>);

    #[async_trait]
    impl Model for Narrowed {
        fn name(&self) -> &str {
            self.0.name()
        }

        async fn complete(
            &self,
            request: &ModelRequest,
            on_text: TextSink<'_>,
        ) -> Result<ModelReply, ModelError> {
            let mut request = request.clone();
            let (name, has_result) = (json!({"enum": ["weather"]}), request.messages.len() > 2);
            let step = object(json!({"id": {"enum": ["a"]}, "tool": name, "params": city()}));
            request.schema = match request.role {
                ModelRole::Planner if request.tools.is_empty() => Some(object(
                    json!({"steps": {"type": "array", "items": step, "minItems": 1, "maxItems": 1}}),
                )),
                // The server reads this as a native tool call.
                ModelRole::Planner if !has_result => Some(object(json!({"name": name, "arguments": city()}))),
                _ => Some(object(json!({"sky": {"enum": ["sunny", "cloudy"]}}))),
            };
            self.0.complete(&request, on_text).await
        }
    }

    fn object(properties: Value) -> Value {
        let required: Vec<_> = properties.as_object().unwrap().keys().collect();
        json!({"type": "object", "properties": properties, "required": required})
    }

    fn city() -> Value {
        object(json!({"city": {"enum": ["Oslo", "Lima"]}}))
    }

    #[tokio::test]
    #[ignore = "needs ollama: run .ci/models.sh"]
    async fn model_plans_and_calls_a_tool_over_responses() {
        let url = std::env::var("PAE_TEST_OLLAMA").expect("PAE_TEST_OLLAMA") + "/v1";
        for (model, strategy) in [("smol135", Strategy::Plan), ("smol135-tools", Strategy::React)] {
            let config = ModelConfig::new(format!("openai:{model}")).base_url(&url).api(OpenAiApi::Responses);
            let model = Narrowed(config.temperature(0.0).max_tokens(200).connect().unwrap());
            let spec = ToolSpec::new("weather", "Gives the weather in a city.").with_input(city());
            let weather = Tool::new(spec.with_effect(pae::Effect::Read), |_, _| async {
                Ok::<_, ToolError>(json!("sunny"))
            });
            let agent = Agent::builder().model(model).tool(weather).build().unwrap();
            let job =
                Job::goal("What is the weather in Oslo?").settings(move |settings| strategy.apply(settings));
            let report = agent.run(job).await.unwrap();
            assert_eq!(report.status, RunStatus::Completed, "{report:#?}");
            assert_eq!((&*report.steps[0].tool, &*report.steps[0].result), ("weather", &json!("sunny")));
            assert!(report.usage.model_calls == 2 && report.usage.input_tokens > 100, "{:?}", report.usage);
        }
    }
}
