//! A pseudo-terminal for the job's output, which is kept like the real one that it stands for.

use std::{
    fs::File,
    io,
    os::fd::OwnedFd,
    sync::{Mutex, PoisonError},
};

use rustix::{
    fs::{Mode, OFlags, open},
    process::getpgrp,
    pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt},
    termios::{
        InputModes, LocalModes, OptionalActions, OutputModes, Termios, tcgetattr, tcgetpgrp,
        tcgetwinsize, tcsetattr, tcsetwinsize,
    },
};

pub struct Terminal {
    master: OwnedFd,
    real: File,
    /// The job's, when they were last looked at.
    modes: Mutex<Modes>,
}

type Modes = (InputModes, OutputModes, LocalModes);

impl Terminal {
    /// Also returns the job's end.
    pub fn like(real: &File) -> io::Result<(Self, OwnedFd)> {
        let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
        grantpt(&master)?;
        unlockpt(&master)?;
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let job_end = open(ptsname(&master, Vec::new())?, flags, Mode::empty())?;
        let mut settings = tcgetattr(real)?;
        // The real terminal turns newlines into CR LF, and the log is better without.
        settings.output_modes -= OutputModes::OPOST;
        tcsetattr(&job_end, OptionalActions::Now, &settings)?;
        let terminal = Self { master, real: real.try_clone()?, modes: modes(&settings).into() };
        terminal.copy_size();
        Ok((terminal, job_end))
    }

    pub fn master(&self) -> io::Result<File> {
        self.master.try_clone().map(File::from)
    }

    /// Returns whether the size has changed.
    pub fn copy_size(&self) -> bool {
        let size = tcgetwinsize(&self.real).ok().filter(|it| tcgetwinsize(&self.master) != Ok(*it));
        size.is_some_and(|size| tcsetwinsize(&self.master, size).is_ok())
    }

    /// curses sets the modes of its output, and expects its input to follow them.
    pub fn copy_modes(&self) {
        let Ok(mut settings) = tcgetattr(&self.master) else { return };
        let mut last = self.modes.lock().unwrap_or_else(PoisonError::into_inner);
        // From the background it would change them under the shell.
        if *last != modes(&settings) && tcgetpgrp(&self.real) == Ok(getpgrp()) {
            *last = modes(&settings);
            settings.output_modes |= OutputModes::OPOST;
            // The terminal may have hung up.
            let _ = tcsetattr(&self.real, OptionalActions::Now, &settings);
        }
    }
}

fn modes(settings: &Termios) -> Modes {
    (settings.input_modes, settings.output_modes, settings.local_modes)
}
