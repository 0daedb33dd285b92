//! Which files are refused, and that those are left as they were.

use std::{fs, os::unix::fs::PermissionsExt, path::Path, sync::mpsc};

use rusqlite::Connection;

use super::*;
use crate::{Store, back_up, db::open};

const PAGE_BYTES: usize = 4096;
const RUN: TestRun = TestRun { number: 1, host: 1, is_live: true, last_active: START };

fn execute(path: &Path, sql: &str) {
    Connection::open(path).unwrap().execute_batch(sql).unwrap();
}

fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

/// Overwrites a page that starting up has no need of.
fn spoil_a_page(path: &Path) {
    let sql = "SELECT rootpage FROM sqlite_schema WHERE name = 'outbox'";
    let page: u32 = Connection::open(path).unwrap().query_row(sql, [], |row| row.get(0)).unwrap();
    edit(path, |bytes| bytes[(page as usize - 1) * PAGE_BYTES..][..PAGE_BYTES].fill(0xAA));
}

fn create(path: &Path) {
    drop(open::file(path, &mut |_, _| {}).unwrap());
}

fn create_large(path: &Path) {
    create(path);
    execute(path, "INSERT INTO last_lines VALUES (99, zeroblob(34000000))");
}

/// Writes enough for SQLite to move its journal into the file, if it may.
fn write_much(store: &Store) {
    let fill =
        |db: &Connection| db.execute_batch("INSERT INTO last_lines VALUES (98, zeroblob(6000000))");
    store.call(move |writer| writer.write(fill)).unwrap();
}

#[test]
fn a_damaged_newer_or_foreign_database_is_refused_and_left_as_it_was() {
    let newer_in_its_journal = |path: &Path| {
        let (db, _) = open::file(path, &mut |_, _| {}).unwrap();
        db.execute_batch("PRAGMA user_version = 99").unwrap();
    };
    type Spoil = fn(&Path);
    let cases: [(Spoil, &str); 8] = [
        (|path| execute(path, "PRAGMA user_version = 99"), "format 99, from a newer gpuwatch"),
        (newer_in_its_journal, "format 99, from a newer gpuwatch"),
        (|path| execute(path, "PRAGMA user_version = 0"), "not a gpuwatch database"),
        (|path| execute(path, "PRAGMA application_id = 7"), "not a gpuwatch database"),
        (|path| edit(path, |bytes| bytes.truncate(bytes.len() / 2)), "it is damaged"),
        (spoil_a_page, "it is damaged"),
        (|path| edit(path, |bytes| bytes[..16].fill(0)), "it is damaged"),
        (|path| execute(path, "INSERT INTO recovery VALUES (1, x'0102')"), "it is damaged"),
    ];
    for (spoil, expected) in cases {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("db");
        create(&path);
        spoil(&path);
        let read = |name| fs::read(directory.path().join(name)).unwrap_or_default();
        let before = ["db", "db-wal"].map(read);
        let error = Store::open(&path, RETENTION, &mut |_, _| {}, drop).err().unwrap().to_string();
        assert!(error.contains(expected) && error.contains("move it aside"), "{error}");
        assert!(["db", "db-wal"].map(read) == before, "{error}");
    }
}

#[test]
fn a_large_damaged_file_is_refused_in_the_background_and_left_as_it_was() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("db");
    create_large(&path);
    spoil_a_page(&path);
    let before = fs::read(&path).unwrap();

    let (sender, damage) = mpsc::channel();
    let on_damage = move |error| sender.send(error).unwrap();
    let (store, _) = Store::open(&path, RETENTION, &mut |_, _| {}, on_damage).unwrap();
    let error = damage.recv().unwrap().to_string();
    assert!(error.contains("it is damaged") && error.contains("move it aside"), "{error}");
    write_much(&store);
    store.close().unwrap();
    drop(store);
    assert!(fs::read(&path).unwrap() == before);

    let _ = crate::upgrade(&path, &mut |_, _| {});
    assert!(fs::read(&path).unwrap() == before);
}

#[test]
fn a_large_sound_file_is_written_to_once_it_has_been_checked() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("db");
    create_large(&path);
    let size = || path.metadata().unwrap().len();
    let before = size();

    let (sender, damage) = mpsc::channel();
    let on_damage = move |error| sender.send(error).unwrap();
    let (store, _) = Store::open(&path, RETENTION, &mut |_, _| {}, on_damage).unwrap();
    assert!(damage.recv().is_err());
    write_much(&store);
    assert!(size() > before + 5_000_000);
}

#[test]
fn a_backup_has_what_was_flushed_and_is_private_even_if_copied_carelessly() {
    let mut server = Server::new();
    server.store.save(RUN.with_points(0..5));
    server.restart();
    server.store.save(RUN.with_points(5..9));
    server.flush();
    let restored = Server::with_files(|path| {
        back_up(&server.path(), path).unwrap();
        assert!(back_up(&server.path(), path).unwrap_err().to_string().contains("already exists"));
        fs::set_permissions(path, fs::Permissions::from_mode(0o644)).unwrap();
    });
    assert_eq!(curve_of(restored.queries(), 1), points(1, 0..9));
    assert_eq!(restored.path().metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_scratch_store_answers_from_memory_and_makes_no_file() {
    let directory = tempfile::tempdir().unwrap();
    let (store, _) = Store::scratch(Some(&directory.path().join("db"))).unwrap();
    store.save(RUN.with_points(0..5));
    assert_eq!(curve_of(store.queries(), 1), points(1, 0..5));
    assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 0);
}
