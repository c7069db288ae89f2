//! JSON values as the parameters of a statement. Each acts as the same literal would, and is sent as text.

use bytes::BytesMut;
use pae_core::BoxError;
use serde_json::Value;
use tokio_postgres::types::{Format, IsNull, Kind, ToSql, Type, to_sql_checked};

#[derive(Debug)]
pub(super) struct Bound<'a>(pub(super) &'a Value);

impl Bound<'_> {
    /// Text, `null`, lists and objects take their type from where they stand, as a quoted literal does.
    pub(super) fn declared_type(&self) -> Type {
        match (self.0, self.0.as_i64()) {
            (_, Some(whole)) if i32::try_from(whole).is_ok() => Type::INT4,
            (_, Some(_)) => Type::INT8,
            (Value::Number(_), _) => Type::NUMERIC,
            (Value::Bool(_), _) => Type::BOOL,
            _ => Type::UNKNOWN,
        }
    }
}

impl ToSql for Bound<'_> {
    fn to_sql(&self, wanted: &Type, out: &mut BytesMut) -> Result<IsNull, BoxError> {
        let text = match (self.0, wanted.kind()) {
            (Value::Null, _) => return Ok(IsNull::Yes),
            (Value::Array(items), Kind::Array(_)) => array(items),
            (value, _) => text(value),
        };
        out.extend_from_slice(text.as_bytes());
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, _: &Type) -> Format {
        Format::Text
    }

    to_sql_checked!();
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

fn array(items: &[Value]) -> String {
    let items = items.iter().map(|item| match item {
        Value::Null => "NULL".into(),
        Value::Array(inner) => array(inner),
        _ => format!("\"{}\"", text(item).replace('\\', "\\\\").replace('"', "\\\"")),
    });
    format!("{{{}}}", items.collect::<Vec<_>>().join(","))
}
