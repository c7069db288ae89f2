//! The address and the headers of one call, from its parameters.

use reqwest::{
    Url,
    header::{ACCEPT, HeaderMap, HeaderName, HeaderValue},
};
use serde_json::Value;

use super::{
    encode::{Style, escape, urlencoded},
    operation::Operation,
    parameter::{Parameter, Place},
};

impl Operation {
    /// Only the path and the query of `base` are added to, so the address is always beneath it.
    pub(super) fn url(&self, base: &Url, params: &Value) -> Result<Url, String> {
        let mut target = self.path.clone();
        for parameter in self.in_place(Place::Path) {
            // An escaped value holds no braces, so it cannot pass for a later placeholder.
            target = target.replace(&format!("{{{}}}", parameter.name), &segment(parameter, params)?);
        }
        let (path, fixed) = target.split_once('?').unwrap_or((&target, ""));
        if has_dot_segment(&path.to_lowercase().replace("%2e", ".")) {
            return Err("the path would have a `.` or `..` segment".into());
        }
        let given = urlencoded(&self.query(params)?);
        let parts = [base.query().unwrap_or_default(), fixed, &given];
        let query = parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("&");

        let mut url = base.clone();
        url.set_path(&format!("{}{path}", base.path().trim_end_matches('/')));
        url.set_query(Some(&*query).filter(|query| !query.is_empty()));
        Ok(url)
    }

    fn query(&self, params: &Value) -> Result<Vec<(String, String)>, String> {
        let mut query = Vec::new();
        for parameter in self.in_place(Place::Query) {
            let pairs = parameter.style.pairs(&parameter.name, &params[&parameter.key]);
            let is_another =
                |name: &str| name != parameter.name && self.in_place(Place::Query).any(|it| it.name == name);
            if parameter.style == Style::Spread
                && let Some((name, _)) = pairs.iter().find(|(name, _)| is_another(name))
            {
                return Err(format!(
                    "`{}` has a field `{name}`, which is a parameter of its own",
                    parameter.key
                ));
            }
            query.extend(pairs);
        }
        Ok(query)
    }

    pub(super) fn headers(&self, params: &Value) -> Result<HeaderMap, String> {
        let mut headers = HeaderMap::new();
        headers.extend(self.accepts.as_ref().and_then(|accepts| Some((ACCEPT, accepts.parse().ok()?))));
        for parameter in self.in_place(Place::Header).filter(|it| !params[&it.key].is_null()) {
            let value = HeaderValue::try_from(parameter.style.single(&params[&parameter.key]));
            let (name, value) =
                parameter.name.parse::<HeaderName>().ok().zip(value.ok()).ok_or_else(|| {
                    format!(
                        "`{}` is sent as a header, which cannot hold a line break or a control character",
                        parameter.key
                    )
                })?;
            headers.insert(name, value);
        }
        Ok(headers)
    }

    fn in_place(&self, place: Place) -> impl Iterator<Item = &Parameter> {
        self.parameters.iter().filter(move |parameter| parameter.place == place)
    }
}

fn segment(parameter: &Parameter, params: &Value) -> Result<String, String> {
    let value = &params[&parameter.key];
    let text = parameter.style.single(value);
    // An empty id would address the whole collection, and some proxies decode `..%2F` before they route.
    if value.is_null() || text.is_empty() || has_dot_segment(&text) {
        return Err(format!(
            "`{}` is part of the path, so it cannot be empty, or hold `.` or `..` as a segment",
            parameter.key
        ));
    }
    // The separators of a list are the only marks that stay as they are.
    Ok(if value.is_array() { escape(&text).replace("%2C", ",") } else { escape(&text) })
}

fn has_dot_segment(path: &str) -> bool {
    path.split(['/', '\\']).any(|segment| segment == "." || segment == "..")
}
