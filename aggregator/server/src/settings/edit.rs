//! Changes the settings file, and keeps its comments and layout.

use std::fs::{self, File};

use anyhow::{Context, Result};
use gpuwatch_proto::{HostSpec, Tuning, Word};
use toml_edit::{Array, DocumentMut, Item, Table, TableLike, Value};

use super::{Settings, file::read};
use crate::directories;

pub fn save_hosts(hosts: &[HostSpec]) -> Result<()> {
    edit(|document| hosts.iter().for_each(|host| set_host(document, host)))
}

pub fn remove_host(name: &str) -> Result<()> {
    edit(|document| unset_host(document, name))
}

pub fn save_tuning(tuning: Tuning) -> Result<()> {
    edit(|document| set_tuning(document, tuning))
}

fn set_tuning(document: &mut DocumentMut, tuning: Tuning) {
    // A file that holds only comments keeps them at its top.
    let comments = document.is_empty().then(|| document.trailing().clone());
    for (key, seconds) in [("interval", tuning.interval), ("ssh_interval", tuning.ssh_interval)] {
        seconds
            .into_iter()
            .for_each(|it| set(document.as_table_mut(), key, format!("{it}s").into()));
    }
    for (key, value) in [
        ("utilization_percent", tuning.free_utilization_percent.map(Value::from)),
        ("memory_percent", tuning.free_memory_percent.map(Value::from)),
        ("held_after", tuning.held_after.map(|seconds| format!("{seconds}s").into())),
    ] {
        let Some(value) = value else { continue };
        if let Some(free) = document.entry("free").or_insert(toml_edit::table()).as_table_like_mut()
        {
            set(free, key, value);
        }
    }
    if let Some(comments) = comments {
        document.decor_mut().set_prefix(comments);
        document.set_trailing("");
    }
}

fn set_host(document: &mut DocumentMut, host: &HostSpec) {
    // Otherwise a file that holds only comments would have them moved below the new table.
    let comments = document.trailing().as_str().unwrap_or_default().to_owned();
    let mut new = Table::new();
    let is_first = document.is_empty();
    let hosts = document.entry("hosts").or_insert_with(|| {
        let mut hosts = Table::new();
        hosts.set_implicit(true);
        hosts.into()
    });
    let Some(hosts) = hosts.as_table_like_mut() else { return };
    let is_new = !hosts.contains_key(&host.name);
    if is_new {
        let gap = if is_first && comments.is_empty() { "" } else { "\n" };
        new.decor_mut().set_prefix(format!("{comments}{gap}"));
        hosts.insert(&host.name, new.into());
    }
    let Some(table) = hosts.get_mut(&host.name).and_then(Item::as_table_like_mut) else { return };
    for (key, text) in [
        ("host", &host.host),
        ("ssh_config", &host.ssh_config),
        ("transport", &host.transport().word()),
        ("password_command", &host.password_command),
        ("password_env", &host.password_env),
        ("gpu_source", &host.gpu_source),
        ("push", &host.push),
        ("slurm", &host.slurm().word()),
    ] {
        match text {
            Some(text) => set(table, key, text.into()),
            None => drop(table.remove(key)),
        }
    }
    set_flag(table, "ssh_only", host.ssh_only);
    set_flag(table, "tmux", host.tmux);
    set_flag(table, "local", host.local);
    for (key, on) in [("paused", host.paused), ("at_boot", host.at_boot), ("joined", host.joined)] {
        match on {
            true => set(table, key, true.into()),
            false => drop(table.remove(key)),
        }
    }
    extend(table, "logs", &host.logs);
    extend(table, "labels", &host.labels);
    if is_new {
        document.set_trailing("");
    }
}

fn unset_host(document: &mut DocumentMut, name: &str) {
    let hosts = document.get_mut("hosts").and_then(Item::as_table_like_mut);
    let removed = hosts.and_then(|hosts| hosts.remove(name));
    // TOML gives a table every comment above it, but a blank line sets those before it apart.
    let above = removed.as_ref().and_then(|table| table.as_table()?.decor().prefix()?.as_str());
    let Some((unrelated, _)) = above.and_then(|above| above.rsplit_once("\n\n")) else { return };
    if unrelated.contains('#') {
        let trailing = document.trailing().as_str().unwrap_or_default();
        document.set_trailing(format!("{unrelated}\n{trailing}"));
    }
}

fn extend(table: &mut dyn TableLike, key: &str, items: &[String]) {
    if !items.is_empty() && !table.contains_key(key) {
        set(table, key, Array::new().into());
    }
    let Some(array) = table.get_mut(key).and_then(Item::as_array_mut) else { return };
    for item in items {
        if !array.iter().any(|known| known.as_str() == Some(item)) {
            array.push(item);
        }
    }
}

fn set_flag(table: &mut dyn TableLike, key: &str, on: bool) {
    if on || table.contains_key(key) {
        set(table, key, on.into());
    }
}

fn set(table: &mut dyn TableLike, key: &str, mut value: Value) {
    match table.get_mut(key).and_then(Item::as_value_mut) {
        Some(old) => {
            *value.decor_mut() = old.decor().clone();
            *old = value;
        }
        None => drop(table.insert(key, value.into())),
    }
}

fn edit(change: impl FnOnce(&mut DocumentMut)) -> Result<()> {
    let directory = directories::create(directories::config()?)?;
    let path = Settings::path()?;
    let rewrite = || {
        // Held to the end, so that two commands at once do not lose each other's hosts.
        let lock = File::open(&directory)?;
        let _ = lock.lock();
        let mut document: DocumentMut = read(&path)?.parse()?;
        change(&mut document);
        // The file may be a link into someone's dotfiles.
        directories::replace(&fs::canonicalize(&path).unwrap_or(path.clone()), document.to_string())
    };
    rewrite().with_context(|| format!("cannot update {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edited(text: &str, change: impl FnOnce(&mut DocumentMut)) -> String {
        let mut document = text.parse().unwrap();
        change(&mut document);
        document.to_string()
    }

    fn host(name: &str, logs: &[&str]) -> HostSpec {
        let logs = logs.iter().map(ToString::to_string).collect();
        HostSpec { name: name.into(), logs, ..HostSpec::default() }
    }

    #[test]
    fn a_new_host_goes_below_what_is_there() {
        for before in
            ["# Our lab.\n", "# Our lab.\ninterval = 2 # slow\n", "[hosts.a] # old\n# end\n"]
        {
            let after = edited(before, |it| set_host(it, &host("u@gpu1.lab", &["~/a.log"])));
            assert_eq!(after, format!("{before}\n[hosts.\"u@gpu1.lab\"]\nlogs = [\"~/a.log\"]\n"));
        }
    }

    #[test]
    fn enrolling_again_changes_only_what_differs() {
        let before = "[hosts.a]\nssh_only = true # policy\nlogs = ['x'] # mine\ninterval = 5\n";
        let after = edited(before, |it| set_host(it, &host("a", &["x", "y"])));
        assert_eq!(
            after,
            "[hosts.a]\nssh_only = false # policy\nlogs = ['x', \"y\"] # mine\ninterval = 5\n"
        );
    }

    #[test]
    fn tuning_changes_only_what_is_set() {
        let tuning =
            Tuning { interval: Some(2.5), free_memory_percent: Some(8.0), ..Tuning::default() };
        for (before, expected) in [
            ("# Ours.\n", "# Ours.\ninterval = \"2.5s\"\n\n[free]\nmemory_percent = 8.0\n"),
            (
                "interval = 1 # fast\n\n# Strict.\n[free]\nmemory_percent = 1 # of 80 GB\n",
                "interval = \"2.5s\" # fast\n\n# Strict.\n[free]\nmemory_percent = 8.0 # of 80 GB\n",
            ),
        ] {
            assert_eq!(edited(before, |it| set_tuning(it, tuning)), expected);
        }
    }

    #[test]
    fn removing_a_host_keeps_the_comments_that_are_not_its_own() {
        let before = "# Our lab.\n\n# The old box.\n[hosts.a]\ntmux = true\n";
        assert_eq!(edited(before, |it| unset_host(it, "a")), "# Our lab.\n");
    }
}
