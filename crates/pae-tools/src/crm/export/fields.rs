//! The fields that the tools understand, and the headers that exports give them.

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
    Currency,
    Status,
    Subject,
    Priority,
    Text,
}

/// A field, its name in `[crm.columns]`, and its usual headers from the likeliest to the least likely. Headers are
/// compared without case, accents, spaces or punctuation.
pub(super) type Spelling = (Field, &'static str, &'static str);

const FIRST_NAME: Spelling =
    (Field::FirstName, "first_name", "firstname givenname forename first vorname prenom 名");
const LAST_NAME: Spelling =
    (Field::LastName, "last_name", "lastname surname familyname last nachname apellido apellidos 姓 姓氏");
const EMAIL: Spelling = (
    Field::Email,
    "email",
    "email emailaddress customeremail contactemail primaryemail workemail mail emailadresse courriel correo \
     邮箱 电子邮箱 电子邮件 邮件 邮箱地址",
);
const PHONE: Spelling = (
    Field::Phone,
    "phone",
    "phone phonenumber telephone tel telefon telefono mobile mobilephone 电话 联系电话 电话号码 手机 手机号 手机号码",
);
const CUSTOMER: Spelling = (
    Field::Customer,
    "customer_id",
    "customerid customerno customernumber customercode custid clientid accountid contactid kundennummer kundennr \
     kundenid 客户编号 客户id 客户号 客户编码 客户代码 customeremail email emailaddress customer customername client \
     clientname account accountname requester kunde cliente 客户 客户名称 客户姓名 company companyname",
);

const CUSTOMERS: &[Spelling] = &[
    (
        Field::Id,
        "customer_id",
        "customerid customerno customernumber customercode custid clientid contactid kundennummer kundennr kundenid \
         客户编号 客户id 客户号 客户编码 客户代码 id recordid accountid 编号",
    ),
    (
        Field::Name,
        "name",
        "name fullname customername contactname clientname customer client contact kundenname kunde nom nombre nome \
         cliente 姓名 客户姓名 客户名称 客户名 客户 名称 名字 联系人",
    ),
    FIRST_NAME,
    LAST_NAME,
    EMAIL,
    (
        Field::Company,
        "company",
        "company companyname organization organisation accountname account firma unternehmen societe entreprise \
         empresa 公司 公司名称 企业名称 单位名称",
    ),
    PHONE,
    (Field::City, "city", "city town billingcity mailingcity stadt ort ville ciudad cidade 城市 所在城市"),
    (
        Field::State,
        "state",
        "state province stateprovince stateregion billingstate mailingstate bundesland 省 省份 州",
    ),
    (
        Field::Country,
        "country",
        "country countryregion countryname billingcountry mailingcountry countrycode land pays pais 国家 国家地区",
    ),
    (
        Field::Owner,
        "owner_id",
        "ownerid supportrepid salesrepid repid employeeid 负责人编号 负责人id 销售编号 员工编号 owner ownername \
         accountowner contactowner accountmanager salesrep supportrep salesperson rep betreuer 负责人 客户经理 销售代表 销售",
    ),
];

const ORDERS: &[Spelling] = &[
    (
        Field::Id,
        "order_id",
        "orderid orderno ordernumber invoiceid invoiceno invoicenumber dealid bestellnummer bestellnr rechnungsnummer \
         rechnungsnr 订单编号 订单号 订单id 发票号 发票编号 id recordid order invoice 编号",
    ),
    CUSTOMER,
    (
        Field::Date,
        "date",
        "orderdate invoicedate date closedate purchasedate orderedat orderedon placedat createdat createddate created \
         bestelldatum rechnungsdatum datum fecha data 订单日期 下单日期 下单时间 发票日期 开票日期 日期 时间 创建时间",
    ),
    (
        Field::Total,
        "total",
        "grandtotal total ordertotal invoicetotal totalamount totalprice amount orderamount invoiceamount ordervalue \
         revenue value sum gesamtbetrag betrag gesamt summe montant importe valor 订单金额 总金额 金额 总额 总价 合计 总计 销售额",
    ),
    (Field::Currency, "currency", "currency currencycode wahrung devise moneda 币种 货币"),
    (Field::Status, "status", "status orderstatus invoicestatus statut estado 状态 订单状态"),
];

const TICKETS: &[Spelling] = &[
    (
        Field::Id,
        "ticket_id",
        "ticketid ticketno ticketnumber caseid casenumber 工单编号 工单号 工单id id recordid 编号",
    ),
    CUSTOMER,
    (
        Field::Date,
        "date",
        "opened openedat openedon dateopened created createdat createddate createdate date datum 创建时间 创建日期 日期",
    ),
    (Field::Subject, "subject", "subject title summary ticketname betreff sujet asunto 主题 标题"),
    (Field::Status, "status", "status ticketstatus state statut estado 状态 工单状态"),
    (Field::Priority, "priority", "priority severity prioritat priorite prioridad 优先级"),
    (Field::Text, "text", "text description body content message details beschreibung 内容 描述 问题描述"),
];

const OWNERS: &[Spelling] = &[
    (
        Field::Id,
        "owner_id",
        "ownerid employeeid salesrepid supportrepid repid userid personalnummer 负责人编号 负责人id 员工编号 销售编号 工号 id 编号",
    ),
    (Field::Name, "name", "name fullname ownername employeename owner nom nombre 姓名 负责人 员工姓名 名字"),
    FIRST_NAME,
    LAST_NAME,
    (Field::Title, "title", "jobtitle title position role 职位 职务"),
    EMAIL,
    PHONE,
];

impl Kind {
    pub(super) fn spellings(self) -> &'static [Spelling] {
        match self {
            Self::Owners => OWNERS,
            Self::Customers => CUSTOMERS,
            Self::Orders => ORDERS,
            Self::Tickets => TICKETS,
        }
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
        let known: Vec<_> = self.spellings().iter().map(|(_, name, _)| *name).collect();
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
