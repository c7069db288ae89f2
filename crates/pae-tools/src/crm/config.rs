//! The `[crm]` table.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use pae_core::Tool;
use serde::Deserialize;

use super::{
    CrmError, embedded,
    export::{DateOrder, DecimalMark, Export, Kind, RepeatedAmounts},
};
use crate::{builtin::number, support::paths::resolve};

/// The `[crm]` table of `pae.toml`: a set of exports, or a service.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct CrmConfig {
    /// The export of customers, as CSV or xlsx. Without one, the customers are those that the orders name.
    pub customers: Option<PathBuf>,
    /// The export of orders.
    pub orders: Option<PathBuf>,
    /// The export of support tickets.
    pub tickets: Option<PathBuf>,
    /// The export of the people who look after customers.
    pub owners: Option<PathBuf>,
    /// The file that keeps notes. By default it is in the data folder, and belongs to the path of `customers`.
    pub notes: Option<PathBuf>,
    encoding: Option<String>,
    decimal: Option<DecimalMark>,
    date_order: Option<DateOrder>,
    scale: Option<f64>,
    revenue_stages: Option<Vec<String>>,
    repeated_amounts: Option<RepeatedAmounts>,
    columns: BTreeMap<Kind, BTreeMap<String, String>>,
    sheets: BTreeMap<Kind, String>,
    provider: Provider,
    base_url: Option<String>,
    token_env: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Provider {
    #[default]
    Embedded,
    Hubspot,
}

impl CrmConfig {
    /// Builds the tools, importing the exports first unless they are unchanged since the last time.
    ///
    /// Relative paths count from `base`. The imported data and the notes are kept under `data_dir`.
    pub async fn tools(&self, base: &Path, data_dir: &Path) -> Result<Vec<Tool>, CrmError> {
        match self.provider {
            Provider::Embedded => {
                if self.base_url.is_some() || self.token_env.is_some() {
                    return Err(CrmError::Config(
                        "`base_url` and `token_env` need `provider = \"hubspot\"`".into(),
                    ));
                }
                let notes = self.notes.as_ref().map(|notes| resolve(base, notes));
                embedded::tools(self.exports(base)?, notes, data_dir.join("crm")).await
            }
            Provider::Hubspot => self.hubspot(),
        }
    }

    fn files(&self) -> impl Iterator<Item = (Kind, &PathBuf)> {
        // Each comes after the one that it refers to.
        let files = [
            (Kind::Owners, self.owners.as_ref()),
            (Kind::Customers, self.customers.as_ref().or(self.orders.as_ref())),
            (Kind::Orders, self.orders.as_ref()),
            (Kind::Tickets, self.tickets.as_ref()),
        ];
        files.into_iter().filter_map(|(kind, path)| Some((kind, path?)))
    }

    fn exports(&self, base: &Path) -> Result<Vec<Export>, CrmError> {
        if self.customers.is_none() && self.orders.is_none() {
            return Err(CrmError::Config("give `customers = \"FILE\"`, or `provider = \"hubspot\"`".into()));
        }
        let encoding = self.encoding.as_ref().map(|label| {
            encoding_rs::Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
                CrmError::Config(format!(
                    "unknown encoding `{label}`; try \"gbk\", \"shift_jis\" or \"windows-1252\""
                ))
            })
        });
        let encoding = encoding.transpose()?;
        let scale = self.scale.map(|scale| {
            let exact = number::from_float(scale).filter(|_| scale > 0.0);
            exact.ok_or_else(|| CrmError::Config("`scale` must be a number above 0".into()))
        });
        let scale = scale.transpose()?;
        let export = |(kind, path): (Kind, &PathBuf)| {
            let columns = self.columns.get(&kind).cloned().unwrap_or_default();
            kind.check_fields(columns.keys()).map_err(CrmError::Config)?;
            Ok(Export {
                kind,
                path: resolve(base, path),
                sheet: self.sheets.get(&kind).cloned(),
                encoding,
                decimal: self.decimal,
                date_order: self.date_order,
                scale,
                revenue_stages: self.revenue_stages.clone(),
                repeated_amounts: self.repeated_amounts,
                columns,
            })
        };
        self.files().map(export).collect()
    }

    #[cfg(feature = "hubspot")]
    fn hubspot(&self) -> Result<Vec<Tool>, CrmError> {
        use pae_core::text::Secrets;

        use super::HubSpot;

        if let Some(key) = self
            .files()
            .filter(|(kind, _)| *kind != Kind::Customers || self.customers.is_some())
            .map(|(kind, _)| kind.to_string())
            .chain(self.notes.as_ref().map(|_| "notes".into()))
            .next()
        {
            return Err(CrmError::Config(format!(
                "`{key}` names a file, which `provider = \"hubspot\"` does not read"
            )));
        }
        let variable = self.token_env.as_deref().unwrap_or("HUBSPOT_ACCESS_TOKEN");
        let token = Secrets::default().read(variable, "token_env").map_err(CrmError::Config)?;
        let hubspot =
            self.base_url.as_ref().map_or_else(|| HubSpot::new(&token), |url| HubSpot::at(url, &token))?;
        Ok(super::tools(std::sync::Arc::new(hubspot)))
    }

    #[cfg(not(feature = "hubspot"))]
    fn hubspot(&self) -> Result<Vec<Tool>, CrmError> {
        Err(CrmError::Config("this build lacks the cargo feature `hubspot`".into()))
    }
}
