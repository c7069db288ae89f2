//! The tools over any [`Crm`]. Descriptions are short and results need no arithmetic, for the sake of small models.

mod customers;
mod orders;
mod params;
mod sales;
mod service;

use std::{future::Future, sync::Arc};

use pae_core::{Context, Effect, Tool, ToolError, ToolSpec};
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};

#[cfg(feature = "hubspot")]
pub(super) use self::service::before_writing;
use super::{Crm, Part};

type Shared = Arc<dyn Crm>;

/// The tools that `crm` can serve.
pub fn tools(crm: Arc<dyn Crm>) -> Vec<Tool> {
    let mut tools = vec![
        tool(
            &crm,
            "crm_find_customer",
            "Finds one customer: id, contact details, place and owner.",
            customers::find,
        ),
        tool(
            &crm,
            "crm_customers",
            "Lists, counts and ranks customers, such as the top 5 by revenue.",
            sales::customers,
        ),
    ];
    if crm.holds(Part::Orders) {
        tools.extend([
            tool(&crm, "crm_orders", "Lists one customer's orders (invoices), newest first.", orders::list),
            tool(
                &crm,
                "crm_order_summary",
                "One customer's total spent, order count, and average, first, last and largest order.",
                orders::summary,
            ),
            tool(
                &crm,
                "crm_revenue",
                "Total sales over many customers, filtered or grouped.",
                sales::revenue,
            ),
        ]);
    }
    if crm.holds(Part::Owners) {
        tools.push(tool(
            &crm,
            "crm_owner",
            "A customer's account owner (sales or support rep).",
            customers::owner,
        ));
    }
    let untrusted = |spec: &mut ToolSpec| spec.untrusted = true;
    if crm.holds(Part::Tickets) {
        let description = "Lists and counts support tickets, of one customer or of all.";
        tools.push(tool(&crm, "crm_tickets", description, service::tickets).configure(untrusted));
    }
    if crm.holds(Part::Notes) {
        tools.extend([
            // A note may have been written from untrusted text, and stays so when it is read back.
            tool(&crm, "crm_notes", "Reads the notes saved on a customer.", service::notes)
                .configure(untrusted),
            tool(&crm, "crm_add_note", "Saves a new note on a customer.", service::add_note).configure(
                |spec| {
                    spec.effect = Effect::Write;
                    spec.content_params = vec!["text".into()];
                },
            ),
        ]);
    }
    tools
}

/// A `read` that offers only the parameters which make sense for `crm`.
fn tool<A, R, F>(crm: &Shared, name: &str, description: &str, handler: fn(Shared, A, Context) -> F) -> Tool
where
    A: DeserializeOwned + JsonSchema + 'static,
    R: Serialize + JsonSchema + 'static,
    F: Future<Output = Result<R, ToolError>> + Send + 'static,
{
    let needs = [
        (Part::Orders, &["year", "from", "to", "sort"][..]),
        (Part::OrderStatuses, &["order_status"]),
        (Part::Currencies, &["currency"]),
        (Part::OwnerNames, &["owner"]),
    ];
    let shared = crm.clone();
    Tool::read(name, description, move |args: A, context: Context| handler(shared.clone(), args, context))
        .configure(|spec| {
            spec.input_schema["additionalProperties"] = false.into();
            if let Some(params) = spec.input_schema["properties"].as_object_mut() {
                params.retain(|param, _| {
                    needs.iter().all(|(part, names)| crm.holds(*part) || !names.contains(&&**param))
                });
            }
            // The summary of a type is for those who read the code; a planner has the description.
            for schema in [Some(&mut spec.input_schema), spec.output_schema.as_mut()].into_iter().flatten() {
                schema.as_object_mut().and_then(|schema| schema.shift_remove("description"));
            }
        })
}
