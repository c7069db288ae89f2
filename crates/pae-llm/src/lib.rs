//! Model providers for pae: OpenAI and compatible servers, Anthropic, Gemini, Ollama and an embedded model.
