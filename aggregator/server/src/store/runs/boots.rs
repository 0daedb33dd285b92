//! Which boot of a host a run belongs to.

use crate::store::{Store, StoreError, db::sql::Sql};

impl Store {
    /// That of its latest attempt there, if the host tells its boots apart.
    pub async fn boot_of(&self, run: &str, host: &str) -> Result<Option<String>, StoreError> {
        let key = [run.to_owned(), host.to_owned()];
        let sql = "SELECT boot_id FROM attempts WHERE run_id = ? AND host = ? ORDER BY id DESC";
        let id = self.call(move |db| db.first(sql, key.clone(), |row| row.get(0))).await?;
        Ok(id.filter(|id: &String| !id.is_empty()))
    }
}
