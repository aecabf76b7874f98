//! Deleting the files that an ERASE has taken out of the table, and those that failed writes have left in it.

use std::sync::Arc;

use datafusion::common::Result;
use itertools::Itertools;
use uuid::Uuid;

use crate::iceberg::{Garbage, Inventory, TableVersion, Unswept, is_own_avro, now_ms};
use crate::ops::operation::Target;
use crate::ops::vacuum::DEFAULT_ORPHAN_AGE_MS;
use crate::parquet::Footer;
use crate::storage::{Object, absolute_location, delete_all};

/// The files that no snapshot names. Any of them may hold the rows.
#[derive(Default)]
pub(super) struct Orphans {
    pub(super) deletable: Vec<Object>,
    /// Whether a running write of Serac's may own one of those, and must be kept from committing.
    pub(super) need_fence: bool,
    /// Another engine may be about to commit these, and nothing could stop it.
    pub(super) foreign: Vec<String>,
}

impl Orphans {
    pub(super) async fn find(target: &Target) -> Result<Self> {
        let (inventory, mut orphans) = (Inventory::of(&target.table).await?, Self::default());
        inventory.check_listed()?;
        let table = target.home.load(Some(target.table.whole())).await?;
        for file in inventory.garbage(&table, &table.metadata, i64::MAX).await? {
            let name = file.object.path.filename().unwrap_or_default();
            let may_hold_rows =
                [".parquet", ".avro", ".arrows"].iter().any(|ending| name.contains(ending)) && !name.ends_with(".crc");
            if !may_hold_rows {
                continue;
            }
            let is_old = file.modified_ms <= now_ms() - DEFAULT_ORPHAN_AGE_MS;
            if is_old || is_own(&file).await? {
                orphans.need_fence |= !is_old;
                orphans.deletable.push(file.object);
            } else if !file.object.is_gone().await {
                orphans.foreign.push(file.object.location());
            }
        }
        Ok(orphans)
    }
}

async fn is_own(Garbage { object, size, .. }: &Garbage) -> Result<bool> {
    let name = object.path.filename().unwrap_or_default();
    // The first is a cluster's staged rows, and the second a local file that has not got its name yet.
    if name.ends_with(".arrows") || name.contains('#') {
        return Ok(true);
    }
    if name.ends_with(".avro") {
        return match object.read().await {
            Err(_) if object.is_gone().await => Ok(false),
            bytes => Ok(is_own_avro(&bytes?)),
        };
    }
    Ok(match Footer::read(object, *size).await {
        Ok(footer) => footer.created_by.starts_with(env!("CARGO_PKG_NAME")),
        Err(_) => {
            ["layout-", "divided-"].iter().any(|start| name.starts_with(start))
                || name.get(..36).is_some_and(|start| Uuid::try_parse(start).is_ok())
        }
    })
}

/// Returns how many files it deleted, and the locations of those that are not the table's to delete.
pub(super) async fn sweep(
    table: &Arc<TableVersion>,
    unswept: &Unswept,
    orphans: &[Object],
) -> Result<(u64, Vec<String>)> {
    let metadata = &table.metadata;
    let own_folders = [metadata.location.clone(), metadata.data_folder(), metadata.metadata_folder()];
    let own_folders: Vec<_> =
        own_folders.iter().map(|folder| table.object(&absolute_location(folder)?)).try_collect()?;
    let (mut deleted, mut outside) = (0, vec![]);
    for files in table.files_to_erase(unswept, orphans).await? {
        let (own, others): (Vec<_>, Vec<_>) =
            files.into_iter().partition(|file| own_folders.iter().any(|folder| file.is_inside(folder)));
        outside.extend(others.iter().map(Object::location));
        deleted += own.len() as u64;
        delete_all(own.clone()).await?;
        own.iter().for_each(|file| remove_traces(file, &own_folders));
    }
    Ok((deleted, outside))
}

/// Other engines name folders by partition values, and on local disk keep a checksum file beside each file.
fn remove_traces(file: &Object, own_folders: &[Object]) {
    let checksums = file.sibling(&format!(".{}.crc", file.path.filename().unwrap_or_default()));
    // Most files have none.
    let _ = checksums.local_path().map(std::fs::remove_file);
    let parents = std::iter::successors(file.path.parent(), |folder| folder.parent()).map(|path| file.with_path(path));
    parents
        .take_while(|folder| !own_folders.iter().any(|own| own.is_inside(folder)))
        .for_each(|folder| folder.remove_if_empty_folder());
}
