//! The fields that the tools understand.

use std::fmt;

use serde::Deserialize;

/// What an export lists. It is also the name of its table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(in crate::crm) enum Kind {
    Owners,
    Customers,
    Orders,
    Tickets,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::crm) enum Field {
    /// The record's own id.
    Id,
    /// The id, email or name of the record's customer.
    Customer,
    /// The id, email or name of the customer's owner.
    Owner,
    Name,
    FirstName,
    LastName,
    Email,
    Company,
    Phone,
    City,
    State,
    Country,
    Title,
    Date,
    Total,
    /// What `Total` is multiplied by, where that is a unit price.
    Quantity,
    Currency,
    Status,
    /// How far a deal has got.
    Stage,
    /// Whether a deal was won, as a yes or a no.
    Won,
    Subject,
    Priority,
    Text,
}

impl Field {
    /// Whether figures are wrong if this is taken from the wrong column.
    pub(super) fn is_vital(self) -> bool {
        matches!(self, Self::Id | Self::Customer | Self::Date | Self::Total)
    }

    /// Whether it only goes into other fields, and so has no column of its own in SQL.
    pub(super) fn is_indirect(self) -> bool {
        matches!(self, Self::Stage | Self::Won | Self::Quantity)
    }
}

impl Kind {
    /// Each field with its name in `[crm.columns]` and in the vocabulary. An earlier one has first choice of columns.
    #[rustfmt::skip]
    pub(super) fn fields(self) -> &'static [(Field, &'static str)] {
        use Field::*;
        match self {
            Self::Owners => &[
                (Id, "owner_id"), (Name, "name"), (FirstName, "first_name"), (LastName, "last_name"),
                (Title, "title"), (Email, "email"), (Phone, "phone"),
            ],
            Self::Customers => &[
                (Id, "customer_id"), (Name, "name"), (FirstName, "first_name"), (LastName, "last_name"),
                (Email, "email"), (Company, "company"), (Phone, "phone"), (City, "city"), (State, "state"),
                (Country, "country"), (Owner, "owner_id"),
            ],
            Self::Orders => &[
                (Id, "order_id"), (Customer, "customer_id"), (Date, "date"), (Total, "total"),
                (Currency, "currency"), (Status, "status"), (Stage, "stage"), (Won, "won"), (Quantity, "quantity"),
            ],
            Self::Tickets => &[
                (Id, "ticket_id"), (Customer, "customer_id"), (Date, "date"), (Subject, "subject"),
                (Status, "status"), (Priority, "priority"), (Text, "text"),
            ],
        }
    }

    pub(super) fn name_of(self, field: Field) -> &'static str {
        self.fields().iter().find(|(found, _)| *found == field).map_or("", |(_, name)| name)
    }

    /// An export needs a column for one field of each of these groups.
    pub(super) fn required(self) -> &'static [&'static [Field]] {
        use Field::{Company, Customer, Date, Email, FirstName, LastName, Name, Subject, Text, Total};
        match self {
            Self::Owners => &[&[Name, FirstName, LastName]],
            Self::Customers => &[&[Name, FirstName, LastName, Company, Email]],
            Self::Orders => &[&[Customer], &[Total], &[Date]],
            Self::Tickets => &[&[Customer], &[Subject, Text]],
        }
    }

    /// Checks the keys of `[crm.columns.KIND]`.
    pub(in crate::crm) fn check_fields<'a>(
        self,
        mut names: impl Iterator<Item = &'a String>,
    ) -> Result<(), String> {
        let known: Vec<_> = self.fields().iter().map(|(_, name)| *name).collect();
        match names.find(|name| !known.contains(&name.as_str())) {
            Some(name) => Err(format!(
                "`columns.{self}.{name}` is not a field; write FIELD = \"header\", where FIELD is one of {}",
                known.join(", ")
            )),
            None => Ok(()),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Owners => "owners",
            Self::Customers => "customers",
            Self::Orders => "orders",
            Self::Tickets => "tickets",
        })
    }
}
