//! Who is asking, and what they may do. A user holds the runs of one scope, so no route can reach another's.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use axum::http::{HeaderMap, StatusCode, header::AUTHORIZATION};
use pae_core::{RunId, RunKey, Scope};
use pae_exec::Runs;
use sha2::{Digest, Sha256};

use crate::{ConfigError, Options, Right, problem::Problem};

/// The name of the one user of a server that has none configured.
const LOCAL_USER: &str = "local";

#[derive(Clone)]
pub(crate) struct User {
    pub(crate) name: String,
    pub(crate) scope: Scope,
    pub(crate) rights: Vec<Right>,
    pub(crate) runs: Arc<dyn Runs>,
}

impl User {
    pub(crate) fn can(&self, right: Right) -> bool {
        self.rights.contains(&right)
    }

    pub(crate) fn require(&self, right: Right) -> Result<(), Problem> {
        if self.can(right) {
            return Ok(());
        }
        let detail = format!("user `{}` lacks the right {}", self.name, serde_json::json!(right));
        Err(Problem::new(StatusCode::FORBIDDEN, detail))
    }

    pub(crate) fn key(&self, run: &RunId) -> RunKey {
        RunKey { scope: self.scope.clone(), id: run.clone() }
    }
}

pub(crate) struct Users {
    /// By the digest of their token, so that the time of a look-up tells nothing about any token.
    by_token: HashMap<[u8; 32], User>,
    fresh_token: Option<String>,
    /// Has every right, in the server's own scope.
    pub(crate) local: User,
}

impl Users {
    pub(crate) fn new(runs: &dyn Runs, options: &Options) -> Result<Self, ConfigError> {
        let user = |name: &str, scope: Option<&Scope>, rights: &[Right]| {
            let scope = scope.unwrap_or(&options.scope).clone();
            User { name: name.into(), runs: runs.in_scope(scope.clone()), scope, rights: rights.into() }
        };
        let local = user(LOCAL_USER, None, &[Right::View, Right::Run, Right::Answer]);
        let mut by_token = HashMap::new();
        for config in &options.config.users {
            let name = &config.name;
            let token = options.secret(&config.token_env, &format!("`token_env` of user `{name}`"))?;
            if let Some(other) =
                by_token.insert(digest(&token), user(name, config.scope.as_ref(), &config.can))
            {
                return Err(ConfigError(format!("users `{}` and `{name}` have the same token", other.name)));
            }
        }
        let fresh_token = by_token.is_empty().then(|| uuid::Uuid::new_v4().simple().to_string());
        if let Some(token) = &fresh_token {
            if !options.address.ip().is_loopback() {
                return Err(ConfigError(format!(
                    "{} is not a loopback address, and no users are configured; add `[[server.users]]`, or listen \
                     on 127.0.0.1",
                    options.address.ip()
                )));
            }
            by_token.insert(digest(token), local.clone());
        }
        Ok(Self { by_token, fresh_token, local })
    }

    pub(crate) fn fresh_token(&self) -> Option<&str> {
        self.fresh_token.as_deref()
    }

    pub(crate) fn scopes(&self) -> BTreeSet<Scope> {
        self.by_token.values().map(|user| user.scope.clone()).collect()
    }

    pub(crate) fn identify(&self, headers: &HeaderMap) -> Result<&User, Problem> {
        let header = headers.get(AUTHORIZATION).and_then(|value| str::from_utf8(value.as_bytes()).ok());
        let token = header.and_then(|value| value.split_once(' '));
        let detail = match token.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) {
            Some((_, token)) => match self.by_token.get(&digest(token.trim())) {
                Some(user) => return Ok(user),
                None => "the token is not one of this server's",
            },
            None => "send a token in the header `Authorization: Bearer TOKEN`",
        };
        Err(Problem::new(StatusCode::UNAUTHORIZED, detail))
    }
}

fn digest(token: &str) -> [u8; 32] {
    Sha256::digest(token).into()
}
