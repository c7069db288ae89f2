//! Who a customer is, and who looks after them.

use pae_core::{Context, ToolError};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Shared, params::OneCustomer};
use crate::crm::{Customer, matching};

const MAX_NAME_BYTES: usize = 500;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Find {
    /// A name, email, company or id.
    name: super::params::Id,
}

pub(super) async fn find(crm: Shared, Find { name }: Find, context: Context) -> Result<Customer, ToolError> {
    if name.0.is_empty() || name.0.len() > MAX_NAME_BYTES {
        return Err(ToolError::failed(format!("`name` must have from 1 to {MAX_NAME_BYTES} bytes")));
    }
    matching::pick(crm.search(&name.0, &context).await?, &name.0)
}

#[derive(Serialize, JsonSchema)]
pub(super) struct AccountOwner {
    customer_name: String,
    owner_id: String,
    owner_name: String,
    owner_title: Option<String>,
    owner_email: Option<String>,
    owner_phone: Option<String>,
}

pub(super) async fn owner(
    crm: Shared,
    args: OneCustomer,
    context: Context,
) -> Result<AccountOwner, ToolError> {
    let Customer { name, owner_id, .. } = args.customer_id.customer(&crm, &context).await?;
    let id = owner_id.ok_or_else(|| ToolError::failed(format!("{name} has no owner")))?;
    let unknown =
        || ToolError::failed(format!("the owner of {name} has the id `{id}`, which is not among the owners"));
    let owner = crm.owner(&id, &context).await?.ok_or_else(unknown)?;
    Ok(AccountOwner {
        customer_name: name,
        owner_id: owner.owner_id,
        owner_name: owner.name,
        owner_title: owner.title,
        owner_email: owner.email,
        owner_phone: owner.phone,
    })
}
