//! Keeps the imported database, and imports again when an export or a setting has changed.
//!
//! A database is built under another name and renamed when whole, so an interrupted import is never opened. It is
//! never written after that. A lock makes processes that start together wait for one import.

use std::{
    fmt::Write as _,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::Mutex,
};

use pae_core::Context;
use rusqlite::{Connection, OpenFlags};

use super::{Pool, import};
use crate::{
    builtin::sql,
    crm::{
        CrmError, Part, digest,
        export::{Export, Kind},
    },
};

/// Raise this when the tables, or the reading of exports, change within one version of the crate.
const LAYOUT: u32 = 3;

pub(super) struct Imported {
    pub lookups: Pool,
    /// Apart from the others, so that a slow query from a plan holds up no lookup.
    pub queries: Pool,
    pub parts: Vec<Part>,
    /// The tables and their columns, for planners.
    pub tables: String,
    /// How each export was read.
    pub notes: Vec<String>,
    /// The warnings about rows that are not among the orders.
    pub left_out: Vec<String>,
    warnings: Vec<String>,
}

impl Imported {
    fn open(path: &Path, fingerprint: &str) -> rusqlite::Result<Self> {
        let connect = || {
            let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
            let connection = Connection::open_with_flags(path, flags)?;
            sql::make_sums_exact(&connection)?;
            Ok::<_, rusqlite::Error>(connection)
        };
        let connection = connect()?;
        connection.query_row(
            "SELECT 1 FROM _facts WHERE name = 'fingerprint' AND value = ?",
            [fingerprint],
            |_| Ok(()),
        )?;
        let facts = |name: &str| -> rusqlite::Result<Vec<String>> {
            connection
                .prepare("SELECT value FROM _facts WHERE name = ?")?
                .query_map([name], |row| row.get(0))?
                .collect()
        };
        let held = facts("part")?;
        let parts = [
            Part::Orders,
            Part::OrderStatuses,
            Part::Currencies,
            Part::Tickets,
            Part::Owners,
            Part::OwnerNames,
        ];
        let pool = |size| (0..size).map(|_| connect().map(Mutex::new)).collect::<Result<_, _>>().map(Pool);
        Ok(Self {
            lookups: pool(4)?,
            queries: pool(2)?,
            parts: parts.into_iter().filter(|part| held.contains(&format!("{part:?}"))).collect(),
            tables: sql::describe(&connection)?,
            notes: facts("note")?,
            left_out: facts("left out")?,
            warnings: facts("warning")?,
        })
    }

    /// Tells a run what the import noticed, since its answer rests on those rows.
    pub(super) fn warn(&self, context: &Context) {
        self.warnings.iter().for_each(|warning| context.warn(warning));
    }
}

pub(super) fn open(
    exports: &[Export],
    folder: &Path,
    given_up: &dyn Fn() -> bool,
) -> Result<Imported, CrmError> {
    let located = exports.iter().map(|export| Ok((export.kind, locate(export)?, &export.sheet)));
    let name = digest(&format!("{:?}", located.collect::<Result<Vec<_>, CrmError>>()?));
    let path = folder.join(format!("import-{name}.db"));
    let failed = |error: io::Error| CrmError::store(&path, error);

    create_private_folder(folder).map_err(|error| CrmError::store(folder, error))?;
    let lock = create_private(&path.with_extension("lock")).map_err(failed)?;
    lock.lock().map_err(failed)?;

    // Taken before reading, so that an export which changes meanwhile is imported again next time.
    let fingerprint = fingerprint(exports)?;
    if let Ok(imported) = Imported::open(&path, &fingerprint) {
        return Ok(imported);
    }
    let draft = path.with_extension("part");
    let file = create_private(&draft).and_then(|file| file.set_len(0).map(|()| file)).map_err(failed)?;
    if let Err(error) = import::build(&draft, exports, &fingerprint, given_up) {
        let _ = fs::remove_file(&draft);
        return Err(error);
    }
    file.sync_all().and_then(|()| fs::rename(&draft, &path)).map_err(failed)?;
    Imported::open(&path, &fingerprint).map_err(|error| CrmError::store(&path, error))
}

/// Ids mean something only within one list of customers, so each such file has its own notes.
///
/// This name is part of the notes' format: if it changed, saved notes would no longer be found.
pub(super) fn default_notes_path(exports: &[Export], folder: &Path) -> Result<PathBuf, CrmError> {
    let customers = exports.iter().find(|export| export.kind == Kind::Customers).map(locate).transpose()?;
    Ok(folder.join(format!("notes-{}.db", digest(&customers.unwrap_or_default().to_string_lossy()))))
}

/// The file's path, however it was spelt. The file itself may be a link that is pointed at each new export.
fn locate(export: &Export) -> Result<PathBuf, CrmError> {
    let locate = || {
        let path = std::path::absolute(&export.path)?;
        Ok(path.parent().unwrap_or(&path).canonicalize()?.join(path.file_name().unwrap_or_default()))
    };
    locate().map_err(|error: io::Error| export.error(None, error))
}

fn fingerprint(exports: &[Export]) -> Result<String, CrmError> {
    let mut facts = format!("{} {LAYOUT}", env!("CARGO_PKG_VERSION"));
    for export in exports {
        let file = fs::metadata(&export.path).map_err(|error| export.error(None, error))?;
        if !file.is_file() {
            return Err(export.error(None, "not a file"));
        }
        let settings = Export { path: PathBuf::new(), ..export.clone() };
        let _ = write!(facts, "{settings:?} {} {:?}", file.len(), file.modified().ok());
        // Copying and unpacking can keep a file's length and time of change, but not these.
        #[cfg(unix)]
        {
            use std::os::unix::fs::MetadataExt as _;
            let _ = write!(facts, "{} {} {}", file.ino(), file.ctime(), file.ctime_nsec());
        }
    }
    Ok(digest(&facts))
}

pub(super) fn create_private_folder(path: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// Opens a file, creating it for its owner alone if it is not there.
pub(super) fn create_private(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create(true).truncate(false).open(path)
}
