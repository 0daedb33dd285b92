//! Reads what the functions of `recipes.sh` print.

use std::{borrow::Cow, collections::BTreeMap, str::FromStr};

use gpuwatch_core::{
    host::{LOAD_FILES, LoadFiles},
    machine::{Answer, FileInfo, Identity, Login, OpenFiles, Read, Refusal, Stamp},
    process::ProcStat,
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

    fn answer(&self, read: &Read) -> Option<Answer> {
        Some(Answer::Refused(match *self.words.first()? {
            "unchanged" => return Some(Answer::Unchanged),
            "bytes" => {
                let stamp = self.stamp(1)?;
                // A pipeline hides a failed read, and a short one would look like another file.
                let expected = stamp.size.saturating_sub(read.offset).min(read.limit as u64);
                let bytes = self.body.get(..usize::try_from(expected).ok()?)?.to_vec();
                return Some(Answer::Bytes { stamp, bytes });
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
        };
        (login, section.number(1).unwrap_or(u32::MAX))
    }

    pub fn load_files(&self) -> LoadFiles {
        let mut files = self.files();
        LOAD_FILES.map(|path| files.remove(path).unwrap_or_default())
    }

    pub fn stats(&self) -> Vec<ProcStat> {
        let stats = self.files().into_iter().filter_map(|(path, text)| {
            ProcStat::parse(&text).filter(|stat| path == format!("/proc/{}/stat", stat.id.pid))
        });
        stats.collect()
    }

    pub fn identities(&self) -> Vec<Identity> {
        let identities = self.all("identity").filter_map(|section| {
            Identity::parse(
                section.number(0)?,
                &format!("Uid: {}", section.words.get(1)?),
                section.body,
            )
        });
        identities.collect()
    }

    pub fn open_files(&self) -> Vec<OpenFiles> {
        let processes = self.all("open").filter_map(|section| {
            let text = section.text();
            let links: Vec<&str> = text.split_terminator('\0').collect();
            // A descriptor that closed meanwhile would shift the rest.
            let (cwd, links) =
                links.split_first().filter(|_| links.len() == section.words.len())?;
            let fds = (1..).map(|at| section.number(at));
            let mut links: Vec<(u32, String)> =
                fds.zip(links).filter_map(|(fd, link)| Some((fd?, (*link).into()))).collect();
            links.sort();
            links.truncate(OpenFiles::MAX_LINKS);
            Some(OpenFiles { pid: section.number(0)?, cwd: (*cwd).into(), links })
        });
        processes.collect()
    }

    /// The files under each root.
    pub fn listings(&self) -> Vec<Vec<FileInfo>> {
        let mut listings: Vec<(Cow<'_, str>, Vec<FileInfo>)> = Vec::new();
        for section in &self.0 {
            match (section.kind, listings.last_mut()) {
                ("root", _) => listings.push((section.text(), Vec::new())),
                ("file", Some((root, files))) => files.extend(file_info(section, root)),
                _ => {}
            }
        }
        listings.into_iter().map(|(_, files)| files).collect()
    }

    pub fn answers(&self, reads: &[Read]) -> Vec<Answer> {
        let mut sections = self.all("read");
        let answers =
            reads.iter().map(|read| sections.next().and_then(|section| section.answer(read)));
        let failed = || {
            Answer::Refused(Refusal::Failed("the host's stat, tail or head gave an error".into()))
        };
        answers.map(|answer| answer.unwrap_or_else(failed)).collect()
    }

    fn all(&self, kind: &'static str) -> impl Iterator<Item = &Section<'a>> {
        self.0.iter().filter(move |section| section.kind == kind)
    }

    /// Each file's text, by path.
    fn files(&self) -> BTreeMap<String, String> {
        let mut files = BTreeMap::<String, String>::new();
        for line in self.first("files").map(Section::text).unwrap_or_default().lines() {
            let Some((path, line)) = line.split_once(':') else { continue };
            let text = files.entry(path.into()).or_default();
            // A watched process may also be one of the account's own, and so come twice.
            let is_whole_stat =
                path != "/proc/stat" && path.ends_with("/stat") && ProcStat::parse(text).is_some();
            if !is_whole_stat {
                text.extend([line, "\n"]);
            }
        }
        files
    }
}

fn file_info(section: &Section<'_>, root: &str) -> Option<FileInfo> {
    let path = str::from_utf8(section.body).ok()?.strip_suffix('\n')?;
    let fraction = section.words.get(5).and_then(|time| time.split_once('.'));
    Some(FileInfo {
        path: path.into(),
        relative: path.strip_prefix(root)?.trim_start_matches('/').into(),
        stamp: section.stamp(0)?,
        modified_nanoseconds: fraction.and_then(|(_, digits)| digits.parse().ok()).unwrap_or(0),
        uid: section.number(3)?,
    })
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn answer(output: &[u8], limit: usize) -> Answer {
        Sections::split(output, "M").answers(&[Read { limit, ..Read::default() }]).remove(0)
    }

    #[test]
    fn a_read_that_comes_up_short_is_a_failure_and_not_a_shorter_file() {
        assert!(matches!(
            answer(b"\nM read bytes 1 5 0\nabc", 9),
            Answer::Refused(Refusal::Failed(_))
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
            let output = [format!("\nM read bytes 1 {} 0\n", bytes.len()).as_bytes(), &bytes, b"\nM next\n"].concat();
            let stamp = Stamp { inode: 1, size: bytes.len() as u64, modified: 0 };
            prop_assert_eq!(answer(&output, 99), Answer::Bytes { stamp, bytes });
        }

        #[test]
        fn any_output_gives_one_answer_for_each_read(
            output in r"(\nM |\n|read |bytes |open |file |root|files|identity |login |/proc/1/stat:|[0-9]{1,20} |\x00|\PC){0,40}",
        ) {
            let sections = Sections::split(output.as_bytes(), "M");
            let _ = (sections.login(), sections.stats(), sections.identities(), sections.open_files(), sections.listings());
            prop_assert_eq!(sections.answers(&[Read::default(), Read::default()]).len(), 2);
        }
    }
}
