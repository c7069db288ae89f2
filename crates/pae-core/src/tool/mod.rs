//! A tool: a spec that planners and the checker read, and a handler that does the work.

mod allow_rule;
pub(crate) mod catalog;
mod error;
mod foreign_error;
mod schema;
mod seen;
mod spec;

use std::{any::Any, fmt, future::Future, panic::AssertUnwindSafe, sync::Arc};

use futures::{FutureExt, future::BoxFuture};
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

pub use self::{
    catalog::{Catalog, CatalogError},
    error::{ToolError, ToolErrorKind},
    schema::schema_of,
    seen::SeenResult,
    spec::{Approval, ConcurrencyLimit, Effect, EffectRule, ToolOverride, ToolSpec},
};
use crate::Context;

type Outcome = Result<Value, ToolError>;
type BoxedHandler = Arc<dyn Fn(Arc<Value>, Context) -> BoxFuture<'static, Outcome> + Send + Sync>;

/// Something that a step can call. Cloning is cheap.
///
/// ```
/// use pae_core::{Tool, ToolError};
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Lookup {
///     /// The number printed on the receipt.
///     order: u64,
/// }
///
/// let status = Tool::read("order_status", "Finds where an order is.", |args: Lookup| async move {
///     Ok::<_, ToolError>(format!("order {} has shipped", args.order))
/// });
/// assert_eq!(status.spec().input_schema["required"][0], "order");
/// ```
#[derive(Clone)]
pub struct Tool {
    spec: Arc<ToolSpec>,
    handler: BoxedHandler,
}

impl Tool {
    /// A tool whose schemas are known only at run time.
    pub fn new<F, Fut>(spec: ToolSpec, handler: F) -> Self
    where
        F: Fn(Arc<Value>, Context) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Value, ToolError>> + Send + 'static,
    {
        Self {
            spec: Arc::new(spec),
            handler: Arc::new(move |params, context| handler(params, context).boxed()),
        }
    }

    /// A typed tool that changes nothing.
    pub fn read<M>(
        name: impl Into<String>,
        description: impl Into<String>,
        handler: impl Handler<M>,
    ) -> Self {
        Self::typed(ToolSpec::new(name, description).with_effect(Effect::Read), handler)
    }

    /// A typed tool that changes something, but is safe to call again with the same idempotency key.
    pub fn idempotent<M>(
        name: impl Into<String>,
        description: impl Into<String>,
        handler: impl Handler<M>,
    ) -> Self {
        Self::typed(ToolSpec::new(name, description).with_effect(Effect::Idempotent), handler)
    }

    /// A typed tool that must not be called twice for one step.
    pub fn write<M>(
        name: impl Into<String>,
        description: impl Into<String>,
        handler: impl Handler<M>,
    ) -> Self {
        Self::typed(ToolSpec::new(name, description), handler)
    }

    fn typed<M, H: Handler<M>>(spec: ToolSpec, handler: H) -> Self {
        let spec =
            spec.with_input(schema_of::<H::Args>()).with_output(schema::output_schema_of::<H::Output>());
        Self::new(spec, move |params, context| {
            let call = read_args(&params).map(|args| handler.call(args, context));
            async move {
                let output = call?.await.map_err(foreign_error::classify)?;
                serde_json::to_value(output)
                    .map_err(|e| ToolError::unknown(format!("the result is not JSON: {e}")))
            }
        })
    }

    /// Changes the spec: `tool.configure(|spec| spec.untrusted = true)`.
    #[must_use]
    pub fn configure(mut self, change: impl FnOnce(&mut ToolSpec)) -> Self {
        change(Arc::make_mut(&mut self.spec));
        self
    }

    /// What planners and the checker know of this tool.
    pub fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    /// Calls the handler once, with no approval, retry or time-out; those are a run's business.
    ///
    /// A panic becomes an error whose outcome is unknown. Dropping the future before it ends cancels `context`.
    pub async fn call(&self, params: impl Into<Arc<Value>>, context: Context) -> Result<Value, ToolError> {
        let params = params.into();
        let guard = context.cancel_on_drop();
        let outcome = AssertUnwindSafe(async { (self.handler)(params, context).await }).catch_unwind().await;
        guard.disarm();
        outcome.unwrap_or_else(|panic| Err(ToolError::unknown(panic_message(&*panic))))
    }
}

impl fmt::Debug for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tool").field(&self.spec.name).finish()
    }
}

/// An async function of typed arguments, with or without a [`Context`], that returns a `Result`.
///
/// The error may be of any printable type. Return a [`ToolError`], also inside `anyhow` or a box, to say what
/// became of the call. Any other error is a failure, unless it tells of a time-out or a lost connection, which leave the
/// outcome unknown. `M` only tells the two shapes of function apart.
pub trait Handler<M>: Send + Sync + 'static {
    /// The parameters; their type gives the input schema.
    type Args: DeserializeOwned + JsonSchema;
    /// The result; its type gives the output schema.
    type Output: Serialize + JsonSchema;
    /// Why a call failed.
    type Error: fmt::Display + 'static;
    /// The call in progress.
    type Future: Future<Output = Result<Self::Output, Self::Error>> + Send + 'static;

    /// Starts a call.
    fn call(&self, args: Self::Args, context: Context) -> Self::Future;
}

macro_rules! handler {
    (($($param:ty),+), |$this:ident, $args:ident, $context:pat_param| $call:expr) => {
        impl<F, Fut, A, R, E> Handler<($($param,)+)> for F
        where
            F: Fn($($param),+) -> Fut + Send + Sync + 'static,
            Fut: Future<Output = Result<R, E>> + Send + 'static,
            A: DeserializeOwned + JsonSchema,
            R: Serialize + JsonSchema,
            E: fmt::Display + 'static,
        {
            type Args = A;
            type Output = R;
            type Error = E;
            type Future = Fut;

            fn call(&$this, $args: A, $context: Context) -> Fut {
                $call
            }
        }
    };
}

handler!((A), |self, args, _| self(args));
handler!((A, Context), |self, args, context| self(args, context));

fn read_args<A: DeserializeOwned>(params: &Value) -> Result<A, ToolError> {
    // Tracking the path costs an allocation per field, so only a failure pays for it.
    A::deserialize(params)
        .or_else(|_| serde_path_to_error::deserialize(params))
        .map_err(|e| ToolError::refused(format!("bad parameters: {e}")))
}

fn panic_message(panic: &(dyn Any + Send)) -> String {
    let text =
        panic.downcast_ref::<&str>().copied().or_else(|| panic.downcast_ref::<String>().map(String::as_str));
    format!("the tool panicked: {}", text.unwrap_or("no message"))
}

#[cfg(test)]
mod tests {
    use futures::executor::block_on;
    use serde_json::json;

    use super::*;

    #[derive(serde::Deserialize, JsonSchema)]
    struct Args {
        n: u8,
    }

    fn call(tool: &Tool, params: Value) -> Outcome {
        block_on(tool.call(params, Context::default()))
    }

    #[test]
    fn errors_keep_their_kind() {
        let tool = Tool::read("t", "", |args: Args, _: Context| async move {
            match args.n {
                0 => Ok(7),
                1 => Err(ToolError::transient("busy")),
                _ => panic!("oh no"),
            }
        });
        assert_eq!(call(&tool, json!({"n": 0})).unwrap(), 7);
        assert_eq!(call(&tool, json!({"n": 1})).unwrap_err().kind(), ToolErrorKind::Transient);
        assert_eq!(call(&tool, json!({"n": 2})).unwrap_err(), ToolError::unknown("the tool panicked: oh no"));
        assert!(call(&tool, json!({"n": "x"})).unwrap_err().to_string().starts_with("bad parameters: n:"));
    }

    #[test]
    fn a_foreign_error_is_a_definite_failure() {
        let tool = Tool::write("t", "", |_: Args| async { "x".parse::<u8>() });
        assert_eq!(call(&tool, json!({"n": 0})).unwrap_err().kind(), ToolErrorKind::Failed);
    }

    #[test]
    fn dropping_a_call_cancels_its_context() {
        let tool = Tool::read("t", "", |_: Args| futures::future::pending::<Result<(), ToolError>>());
        let context = Context::default();
        assert!(tool.call(json!({"n": 0}), context.clone()).now_or_never().is_none());
        assert!(context.is_cancelled());
    }
}
