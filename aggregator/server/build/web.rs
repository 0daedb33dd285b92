//! Bundles the dashboard with npm, or takes a ready-made bundle from `GPUWATCH_WEB_DIR`.

use std::{
    env,
    error::Error,
    fs::{self, File},
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, Write},
    path::{Path, PathBuf},
    process::Command,
};

use flate2::{Compression, write::GzEncoder};

use crate::nested;

const OLDEST_NODE: u32 = 20;
/// What npm and the bundler write among the sources.
const PRODUCTS: [&str; 3] = ["node_modules", "dist", "gen"];
/// npm writes this last, when it has installed everything.
const INSTALLED: &str = "node_modules/.package-lock.json";

/// The bundle's files, each by its path in a URL and where it lies gzipped. Empty with no bundle.
pub fn files(out: &Path) -> Result<Vec<(String, PathBuf)>, Box<dyn Error>> {
    println!("cargo::rerun-if-env-changed=GPUWATCH_WEB_DIR");
    let bundle = match env::var_os("GPUWATCH_WEB_DIR") {
        Some(directory) if directory.is_empty() => None,
        Some(directory) => Some(ready_made(nested::workspace().join(directory))?),
        None => build()?,
    };
    let Some(bundle) = bundle else { return Ok(Vec::new()) };
    let mut files = Vec::new();
    for (number, file) in walk(&bundle, &[])?.into_iter().enumerate() {
        let packed = out.join(format!("web-{number}.gz"));
        let mut encoder = GzEncoder::new(File::create(&packed)?, Compression::best());
        encoder.write_all(&fs::read(&file)?)?;
        encoder.finish()?;
        files.push((format!("/{}", file.strip_prefix(&bundle)?.display()), packed));
    }
    Ok(files)
}

fn ready_made(directory: PathBuf) -> Result<PathBuf, String> {
    watch(&directory);
    if !directory.join("index.html").exists() {
        return Err(format!("GPUWATCH_WEB_DIR: {} has no index.html", directory.display()));
    }
    Ok(directory)
}

fn build() -> Result<Option<PathBuf>, Box<dyn Error>> {
    let web = nested::workspace().join("aggregator/web");
    // Builds with other target directories share node_modules.
    let lock = File::open(&web)?;
    let _ = lock.lock();

    let root = nested::root()?;
    let (bundle, stamp) = (root.join("web"), root.join("web.stamp"));
    let sources = [walk(&web, &PRODUCTS)?, walk(&nested::workspace().join("proto/gpuwatch"), &[])?];
    let digest = digest(&sources.concat())?;
    if bundle.exists() && fs::read_to_string(&stamp).is_ok_and(|built| built == digest) {
        return Ok(Some(bundle));
    }
    if let Err(why) = install(&web) {
        // A file that is missing makes the next build try again.
        watch(&root.join("web.missing"));
        println!(
            "cargo::warning=there will be no dashboard: {why}. To do without it, set GPUWATCH_WEB_DIR to nothing"
        );
        return Ok(None);
    }
    let _ = (fs::remove_file(&stamp), fs::remove_dir_all(&bundle));
    fs::create_dir_all(&bundle)?;
    run(Command::new("npm").args(["run", "build"]).env("OUT", &bundle).current_dir(&web))
        .map_err(|why| format!("bundling the dashboard failed: {why}"))?;
    fs::write(stamp, digest)?;
    Ok(Some(bundle))
}

fn install(web: &Path) -> Result<(), String> {
    let version = run(Command::new("node").arg("--version")).unwrap_or_default();
    let major = version.trim_start_matches('v').split('.').next().and_then(|it| it.parse().ok());
    if major < Some(OLDEST_NODE) || run(Command::new("npm").arg("--version")).is_err() {
        return Err(format!("it needs npm, with Node.js {OLDEST_NODE} or newer"));
    }
    let modified = |name| fs::metadata(web.join(name)).and_then(|it| it.modified()).ok();
    if modified(INSTALLED) < modified("package-lock.json") {
        let mut npm = Command::new("npm");
        run(npm.args(["ci", "--include=dev", "--no-audit", "--no-fund"]).current_dir(web))
            .map_err(|why| format!("`npm ci` failed in aggregator/web: {why}"))?;
    }
    Ok(())
}

/// Returns what it printed, which must not reach cargo as directives.
fn run(command: &mut Command) -> Result<String, String> {
    let output = command.output().map_err(|error| error.to_string())?;
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|it| String::from_utf8_lossy(&it).into_owned());
    if output.status.success() {
        return Ok(stdout);
    }
    eprint!("{stdout}{stderr}");
    Err(stderr.lines().find(|line| !line.trim().is_empty()).unwrap_or("it gave no reason").into())
}

/// This script also runs for the agent's sake and for each profile, and then npm need not.
fn digest(sources: &[PathBuf]) -> io::Result<String> {
    let mut hasher = DefaultHasher::new();
    for source in sources {
        watch(source);
        (source, fs::read(source)?).hash(&mut hasher);
    }
    Ok(hasher.finish().to_string())
}

/// The files under a directory, in order.
fn walk(directory: &Path, except: &[&str]) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(directory)? {
        match entry?.path() {
            path if except.iter().any(|name| path.ends_with(name)) => {}
            path if path.is_dir() => files.extend(walk(&path, except)?),
            path if path.is_file() => files.push(path),
            _ => {}
        }
    }
    files.sort();
    Ok(files)
}

fn watch(path: &Path) {
    println!("cargo::rerun-if-changed={}", path.display());
}
