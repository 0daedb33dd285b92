//! A host behind a shell, as a `Machine`.

use gpuwatch_core::{
    machine::{FileInfo, GpuUse, Identity, Listing, Machine, OpenFiles, Read, ReadResult, Refusal},
    process::ProcStat,
};
use gpuwatch_deploy::ShellError;

use super::{remote::Remote, script::Question, sections::Sections};

impl Machine for Remote {
    type Error = ShellError;
    const READS_AT_ONCE: usize = usize::MAX;

    async fn stats(&mut self, pids: &[u32]) -> Result<Vec<ProcStat>, ShellError> {
        self.ask_each(pids, Question::Stat, |_, reply| ProcStat::parse(&reply.text("stat"))).await
    }

    async fn identities(&mut self, pids: &[u32]) -> Result<Vec<Identity>, ShellError> {
        self.ask_each(pids, Question::Identity, |pid, reply| reply.identity(pid)).await
    }

    async fn open_files(&mut self, pids: &[u32]) -> Result<Vec<OpenFiles>, ShellError> {
        self.ask_each(pids, Question::OpenFiles, |pid, reply| reply.open_files(pid)).await
    }

    async fn gpu_users(&mut self, how: GpuUse, pids: &[u32]) -> Result<Vec<u32>, ShellError> {
        let question = |pid| Question::Uses(how, pid);
        self.ask_each(pids, question, |pid, reply| reply.first("uses").map(|_| pid)).await
    }

    async fn list(&mut self, listings: &[Listing]) -> Result<Vec<Vec<FileInfo>>, ShellError> {
        self.ask_each(listings, Question::List, |_, reply| Some(reply.listing())).await
    }

    async fn read(&mut self, reads: &[Read]) -> Result<Vec<ReadResult>, ShellError> {
        let replies = self.ask(&Vec::from_iter(reads.iter().cloned().map(Question::Read))).await?;
        let answers = reads.iter().zip(replies).map(|(read, reply)| match reply {
            Ok(output) => self.sections(&output).answer(read),
            Err(place) => ReadResult::Refused(Refusal::Hung(place)),
        });
        Ok(answers.collect())
    }

    async fn output(&mut self, argv: &[&str]) -> Result<Option<String>, ShellError> {
        let text = |_, reply: Sections<'_>| Some(reply.first("output")?.text().into());
        Ok(self.ask_each(&[argv], Question::output, text).await?.pop())
    }
}

impl Remote {
    /// A place that does not answer shows nothing.
    async fn ask_each<S: Clone, T>(
        &mut self,
        subjects: &[S],
        question: impl Fn(S) -> Question,
        read: impl Fn(S, Sections<'_>) -> Option<T>,
    ) -> Result<Vec<T>, ShellError> {
        let replies = self.ask(&Vec::from_iter(subjects.iter().cloned().map(question))).await?;
        let answers = subjects.iter().cloned().zip(replies).filter_map(|(subject, reply)| {
            read(subject, self.sections(&reply.unwrap_or_default()))
        });
        Ok(answers.collect())
    }
}
