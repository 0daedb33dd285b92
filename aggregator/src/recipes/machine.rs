//! A host behind a shell, as a `Machine`.

use gpuwatch_core::{
    machine::{Answer, FileInfo, Identity, Listing, Machine, OpenFiles, Read},
    process::ProcStat,
};
use gpuwatch_deploy::{Shell, ShellError, Stderr, marker};

use super::{script, sections::Sections};

/// A listing may take three seconds, and a step fifteen.
const LISTINGS_PER_STEP: usize = 4;

pub struct Remote {
    shell: Shell,
    marker: String,
}

impl Remote {
    pub async fn new(mut shell: Shell) -> Result<Self, ShellError> {
        let marker = marker();
        shell.run(&script::library(&marker)).await?;
        Ok(Self { shell, marker })
    }

    pub fn marker(&self) -> &str {
        &self.marker
    }

    pub fn stderr(&mut self) -> &mut Stderr {
        self.shell.stderr()
    }

    pub async fn run(&mut self, steps: &str) -> Result<Vec<u8>, ShellError> {
        if steps.is_empty() { Ok(Vec::new()) } else { self.shell.run(steps).await }
    }

    pub fn sections<'a>(&self, output: &'a [u8]) -> Sections<'a> {
        Sections::split(output, &self.marker)
    }

    async fn ask<T>(
        &mut self,
        steps: &str,
        read: impl FnOnce(Sections<'_>) -> T,
    ) -> Result<T, ShellError> {
        let output = self.run(steps).await?;
        Ok(read(self.sections(&output)))
    }
}

impl Machine for Remote {
    type Error = ShellError;

    async fn stats(&mut self, pids: &[u32]) -> Result<Vec<ProcStat>, ShellError> {
        self.ask(&script::stats(pids), |sections| sections.stats()).await
    }

    async fn identities(&mut self, pids: &[u32]) -> Result<Vec<Identity>, ShellError> {
        self.ask(&script::identities(pids), |sections| sections.identities()).await
    }

    async fn open_files(&mut self, pids: &[u32]) -> Result<Vec<OpenFiles>, ShellError> {
        self.ask(&script::open_files(pids), |sections| sections.open_files()).await
    }

    async fn list(&mut self, listings: &[Listing]) -> Result<Vec<Vec<FileInfo>>, ShellError> {
        let mut found = Vec::new();
        for listings in listings.chunks(LISTINGS_PER_STEP) {
            let steps: String = listings.iter().map(script::listing).collect();
            let mut files = self.ask(&steps, |sections| sections.listings()).await?;
            files.resize(listings.len(), Vec::new());
            found.append(&mut files);
        }
        Ok(found)
    }

    async fn read(&mut self, reads: &[Read]) -> Result<Vec<Answer>, ShellError> {
        self.ask(&script::reads(reads), |sections| sections.answers(reads)).await
    }

    async fn output(&mut self, argv: &[&str]) -> Result<Option<String>, ShellError> {
        self.ask(&script::output(argv), |sections| Some(sections.first("output")?.text().into()))
            .await
    }
}
