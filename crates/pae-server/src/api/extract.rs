//! The parts of a request, each refused with a [`Problem`] that says what is wrong with it.

use std::{sync::Arc, time::Duration};

use axum::{
    body::Bytes,
    extract::{FromRequest, FromRequestParts, Request},
    http::{StatusCode, request::Parts},
};
use serde::{Deserialize, de::DeserializeOwned};

use crate::{Right, app::App, auth::User, problem::Problem};

const LONGEST_WAIT_SECONDS: f64 = 300.0;
const USUAL_PAGE: usize = 100;
const LARGEST_PAGE: usize = 1000;

/// Any user with a token.
impl FromRequestParts<Arc<App>> for User {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        app.users.identify(&parts.headers).cloned()
    }
}

macro_rules! user_with_right {
    ($($name:ident: $right:ident),*) => {$(
        #[doc = concat!("A user with [`Right::", stringify!($right), "`].")]
        pub(crate) struct $name(pub(crate) User);

        impl FromRequestParts<Arc<App>> for $name {
            type Rejection = Problem;

            async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
                let user = User::from_request_parts(parts, app).await?;
                user.require(Right::$right).map(|()| Self(user))
            }
        }
    )*};
}

user_with_right!(Viewer: View, Runner: Run, Answerer: Answer);

macro_rules! as_axum_does {
    ($($name:ident),*) => {$(
        pub(crate) struct $name<T>(pub(crate) T);

        impl<T: DeserializeOwned + Send> FromRequestParts<Arc<App>> for $name<T> {
            type Rejection = Problem;

            async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
                let extracted = axum::extract::$name::<T>::from_request_parts(parts, app).await;
                extracted.map(|it| Self(it.0)).map_err(|rejection| Problem::bad_request(rejection.body_text()))
            }
        }
    )*};
}

as_axum_does!(Path, Query);

/// A JSON object, whatever the `Content-Type`. No body is an empty object.
pub(crate) struct Body<T>(pub(crate) T);

impl<T: DeserializeOwned> FromRequest<Arc<App>> for Body<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, app: &Arc<App>) -> Result<Self, Problem> {
        let bytes =
            Bytes::from_request(request, app).await.map_err(|rejection| match rejection.status() {
                StatusCode::PAYLOAD_TOO_LARGE => Problem::too_large(&app.options.config),
                _ => Problem::bad_request(rejection.body_text()),
            })?;
        // Some Windows tools start a file with a byte order mark.
        let json = match bytes.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(&bytes).trim_ascii() {
            [] => b"{}",
            json @ [b'{', ..] => json,
            _ => return Err(Problem::bad_request("the body must be a JSON object, in UTF-8")),
        };
        serde_json::from_slice(json)
            .map(Self)
            .map_err(|error| Problem::bad_request(format!("in the body: {error}")))
    }
}

/// `?wait=SECONDS`
pub(crate) struct Wait(pub(crate) Duration);

impl FromRequestParts<Arc<App>> for Wait {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        #[derive(Deserialize)]
        struct Params {
            #[serde(default)]
            wait: f64,
        }

        match Query::from_request_parts(parts, app).await? {
            Query(Params { wait: wait @ 0.0..=LONGEST_WAIT_SECONDS }) => {
                Ok(Self(Duration::from_secs_f64(wait.abs())))
            }
            _ => {
                Err(Problem::bad_request(format!("`wait` must be from 0 to {LONGEST_WAIT_SECONDS} seconds")))
            }
        }
    }
}

/// `?limit=N&cursor=NEXT`
pub(crate) struct Page {
    size: usize,
    pub(crate) cursor: Option<String>,
}

impl FromRequestParts<Arc<App>> for Page {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        #[derive(Deserialize)]
        struct Params {
            limit: Option<usize>,
            cursor: Option<String>,
        }

        let Query(Params { limit, cursor }) = Query::from_request_parts(parts, app).await?;
        match limit.unwrap_or(USUAL_PAGE) {
            size @ 1..=LARGEST_PAGE => Ok(Self { size, cursor: cursor.filter(|cursor| !cursor.is_empty()) }),
            _ => Err(Problem::bad_request(format!("`limit` must be from 1 to {LARGEST_PAGE}"))),
        }
    }
}

impl Page {
    /// How many items to fetch: one more than the page holds, to learn whether another follows.
    pub(crate) fn fetch(&self) -> Option<usize> {
        Some(self.size + 1)
    }

    /// Cuts what was fetched to the page, and gives its last item if more follow.
    pub(crate) fn cut<'a, T>(&self, items: &'a mut Vec<T>) -> Option<&'a T> {
        let more = items.len() > self.size;
        items.truncate(self.size);
        items.last().filter(|_| more)
    }
}
