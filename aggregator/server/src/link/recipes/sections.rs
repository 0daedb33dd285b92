//! Reads what the shell's functions print.

use std::{borrow::Cow, collections::BTreeMap, str::FromStr};

use gpuwatch_core::{
    machine::{FileInfo, Identity, Login, Namespace, OpenFiles, Read, ReadResult, Refusal, Stamp},
    process::{Environment, ProcStat, Visibility},
};
use memchr::{memchr, memmem};

pub struct Sections<'a>(Vec<Section<'a>>);

pub struct Section<'a> {
    kind: &'a str,
    pub words: Vec<&'a str>,
    body: &'a [u8],
}

impl<'a> Section<'a> {
    fn parse(bytes: &'a [u8]) -> Option<Self> {
        let end = memchr(b'\n', bytes)?;
        let mut words = str::from_utf8(&bytes[..end]).ok()?.split_whitespace();
        Some(Self { kind: words.next()?, words: words.collect(), body: &bytes[end + 1..] })
    }

    pub fn number<T: FromStr>(&self, at: usize) -> Option<T> {
        self.words.get(at)?.parse().ok()
    }

    pub fn text(&self) -> Cow<'a, str> {
        String::from_utf8_lossy(self.body)
    }

    fn stamp(&self, at: usize) -> Option<Stamp> {
        Some(Stamp {
            inode: self.number(at)?,
            size: self.number(at + 1)?,
            modified: self.number(at + 2)?,
        })
    }

    fn namespace(&self) -> Option<Namespace> {
        let mount = |line: &str| {
            let (fd, id) = line.split_once(":mnt_id:")?;
            Some((fd.parse().ok()?, id.trim().parse().ok()?))
        };
        let mounts = self.text().lines().filter_map(mount).collect();
        Some(Namespace { name: (*self.words.first()?).into(), mounts })
    }

    fn answer(&self, read: &Read) -> Option<ReadResult> {
        Some(ReadResult::Refused(match *self.words.first()? {
            "unchanged" => return Some(ReadResult::Unchanged),
            "bytes" => {
                let stamp = self.stamp(1)?;
                // A pipeline hides a failed read, and a short one would look like another file.
                let bytes = self.body.get(..read.length(stamp.size))?.to_vec();
                return Some(ReadResult::Bytes { stamp, bytes });
            }
            "missing" => Refusal::Missing,
            "denied" => Refusal::Denied,
            "irregular" => Refusal::NotRegular,
            "owner" => Refusal::WrongOwner,
            _ => return None,
        }))
    }
}

impl<'a> Sections<'a> {
    pub fn split(output: &'a [u8], marker: &str) -> Self {
        let divider = format!("\n{marker} ");
        let starts: Vec<usize> = memmem::find_iter(output, &divider).collect();
        let ends = starts.iter().skip(1).copied().chain([output.len()]);
        let pieces =
            starts.iter().zip(ends).map(|(start, end)| &output[start + divider.len()..end]);
        Self(pieces.filter_map(Section::parse).collect())
    }

    pub fn first(&self, kind: &'static str) -> Option<&Section<'a>> {
        self.all(kind).next()
    }

    /// Also the shell's pid.
    pub fn login(&self) -> (Login, u32) {
        let Some(section) = self.first("login") else { return Default::default() };
        let login = Login {
            // No process belongs to this one.
            uid: section.number(0).unwrap_or(u32::MAX),
            home: section.text().into(),
            boot_id: section.words.get(2).copied().unwrap_or_default().into(),
            host_name: self.text("host").trim_end().into(),
        };
        (login, section.number(1).unwrap_or(u32::MAX))
    }

    pub fn visibility(&self) -> Visibility {
        let namespace = self.first("namespace").and_then(|it| it.words.first().copied());
        let has_gpu_device = self.first("device").is_some();
        Visibility::new(&self.text("mounts"), namespace.unwrap_or_default(), has_gpu_device)
    }

    /// Empty if there is no such section.
    pub fn text(&self, kind: &'static str) -> Cow<'a, str> {
        self.first(kind).map(Section::text).unwrap_or_default()
    }

    /// Gives the text of a file that `gw_files` has read.
    pub fn files(&self) -> impl Fn(&str) -> String {
        let text = self.text("files");
        move |path| {
            let lines = text.lines().filter_map(|line| line.strip_prefix(path)?.strip_prefix(':'));
            lines.flat_map(|line| [line, "\n"]).collect()
        }
    }

    /// The processes whose stat files are among those.
    pub fn stats(&self) -> Vec<ProcStat> {
        let mut texts = BTreeMap::<u32, String>::new();
        for line in self.text("files").lines() {
            let named = line.strip_prefix("/proc/").and_then(|line| line.split_once("/stat:"));
            let Some((Ok(pid), line)) = named.map(|(pid, line)| (pid.parse(), line)) else {
                continue;
            };
            // A name can hold a newline, and a watched process may come again as the account's own.
            let text = texts.entry(pid).or_default();
            if ProcStat::parse(text).is_none() {
                text.extend([line, "\n"]);
            }
        }
        let stat =
            |(pid, text): (u32, String)| ProcStat::parse(&text).filter(|it| it.id.pid == pid);
        texts.into_iter().filter_map(stat).collect()
    }

    pub fn identity(&self, pid: u32) -> Option<Identity> {
        // The lines of three files, which are told apart by their form.
        let lines = self.text("status");
        let environment = Environment::parse(lines.lines());
        Identity::parse(pid, (&lines, &lines), self.first("cmdline")?.body, environment)
    }

    pub fn open_files(&self, pid: u32) -> Option<OpenFiles> {
        let section = self.first("open")?;
        let text = section.text();
        let links: Vec<&str> = text.split_terminator('\0').collect();
        // A descriptor that closed meanwhile would shift the rest.
        let (cwd, links) = links.split_first().filter(|(_, it)| it.len() == section.words.len())?;
        let fds = (0..).map(|at| section.number(at));
        let mut links: Vec<(u32, String)> =
            fds.zip(links).filter_map(|(fd, link)| Some((fd?, (*link).into()))).collect();
        links.retain(|(fd, link)| *fd <= 2 || OpenFiles::is_file(link));
        links.sort();
        links.truncate(OpenFiles::MAX_LINKS);
        let namespace = self.first("namespace").and_then(Section::namespace);
        Some(OpenFiles { pid, cwd: (*cwd).into(), links, namespace })
    }

    pub fn listing(&self) -> Vec<FileInfo> {
        let root = self.text("root");
        self.all("file").filter_map(|section| file_info(section, &root)).collect()
    }

    pub fn answer(&self, read: &Read) -> ReadResult {
        self.first("read").and_then(|section| section.answer(read)).unwrap_or_else(|| {
            ReadResult::Refused(Refusal::Failed("the host's tools gave an error".into()))
        })
    }

    /// If the questions were cut off, where the last of them had got to.
    pub fn cut_at(&self) -> Option<Cow<'a, str>> {
        self.first("cut")?;
        Some(self.all("at").last().map_or("an unknown place".into(), Section::text))
    }

    fn all(&self, kind: &'static str) -> impl Iterator<Item = &Section<'a>> {
        self.0.iter().filter(move |section| section.kind == kind)
    }
}

/// What was printed for each question that was answered in full, and all that came after.
pub fn replies<'a>(mut output: &'a [u8], marker: &str) -> (Vec<&'a [u8]>, &'a [u8]) {
    let (divider, mut replies) = (format!("\n{marker} answered\n"), Vec::new());
    while let Some(at) = memmem::find(output, divider.as_bytes()) {
        replies.push(&output[..at]);
        output = &output[at + divider.len()..];
    }
    (replies, output)
}

fn file_info(section: &Section<'_>, root: &str) -> Option<FileInfo> {
    let path = str::from_utf8(section.body).ok()?.strip_suffix('\n')?;
    let fraction = section.words.get(6).and_then(|time| time.split_once('.'));
    let created = section.words.get(4).and_then(|time| time.strip_prefix('=')?.parse().ok());
    Some(FileInfo {
        path: path.into(),
        relative: path.strip_prefix(root)?.trim_start_matches('/').into(),
        stamp: section.stamp(0)?,
        modified_nanoseconds: fraction.and_then(|(_, digits)| digits.parse().ok()).unwrap_or(0),
        created: created.filter(|time| *time > 0),
        uid: section.number(3)?,
    })
}

#[cfg(test)]
mod tests {
    use gpuwatch_core::machine::ReadLimit;
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn answer(output: &[u8], limit: u64) -> ReadResult {
        Sections::split(output, "M")
            .answer(&Read { limit: ReadLimit::new(limit), ..Read::default() })
    }

    #[test]
    fn a_read_that_comes_up_short_is_a_failure_and_not_a_shorter_file() {
        assert!(matches!(
            answer(b"\nM read bytes 1 5 0\nabc", 9),
            ReadResult::Refused(Refusal::Failed(_))
        ));
    }

    #[test]
    fn a_process_cannot_pose_as_another_through_its_name() {
        let fields = "S 1 1 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 5 0";
        let stat = format!("/proc/7/stat:7 (x\n/proc/7/stat:8 (y) {fields}\n");
        let output = format!("\nM files\n{stat}{stat}");
        let stats = Sections::split(output.as_bytes(), "M").stats();
        assert_eq!(Vec::from_iter(stats.iter().map(|it| (it.id.pid, &*it.comm))), [(7, "x\n8 (y")]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_logs_bytes_come_through_exactly(bytes in prop::collection::vec(prop_oneof![Just(b'\n'), Just(0), 128..=255_u8], 0..40)) {
            let output = [format!("\nM read bytes 1 {} 0\n", bytes.len()).as_bytes(), &bytes, b"\nM answered\n"].concat();
            let stamp = Stamp { inode: 1, size: bytes.len() as u64, modified: 0 };
            prop_assert_eq!(answer(replies(&output, "M").0[0], 99), ReadResult::Bytes { stamp, bytes });
        }

        #[test]
        fn no_output_is_taken_for_more_than_was_asked(
            output in r"(\nM |\n|read |bytes |open |file |root|files|status|cmdline|cut|at|login |/proc/1/stat:|[0-9]{1,20} |\x00|\PC){0,40}",
        ) {
            let sections = Sections::split(output.as_bytes(), "M");
            let _ = (sections.login(), sections.stats(), sections.identity(1), sections.open_files(1), sections.listing(), sections.cut_at());
            if let ReadResult::Bytes { bytes, .. } = answer(output.as_bytes(), 2) {
                prop_assert!(bytes.len() <= 2);
            }
        }
    }
}
