//! A shell that takes a stream over if the wrapper is killed. With no reader, the job would die
//! at its next line. The shell also holds the claim on the job's GPUs, which thus lasts until then.

use std::{
    fs::File,
    io::{self, PipeWriter},
    os::unix::{net::UnixDatagram, process::CommandExt},
    process::{Child, Command},
};

use rustix::io::{FdFlags, fcntl_setfd};

/// Its stderr is a pipe that only the wrapper can write to, so `read` returns when that is gone.
/// It runs in the log's directory, since `pkill -f gpuwatch` would match the whole path.
const SCRIPT: &str = r#"trap '' HUP INT TERM TTOU; read -r _ <&2; exec tee -a "$0" 2>/dev/null"#;

/// To drop it is to have it take over.
pub struct Standby {
    shell: Child,
    log: String,
    _wrapper_life: PipeWriter,
}

impl Standby {
    pub fn start(
        (source, destination): (&File, &File),
        log: &str,
        claims: &[UnixDatagram],
    ) -> io::Result<Self> {
        let (reader, _wrapper_life) = io::pipe()?;
        let mut shell = Command::new("sh");
        let (directory, name) = log.rsplit_once('/').unwrap_or((".", log));
        shell.args(["-c", SCRIPT, name]).current_dir(directory).process_group(0);
        shell.stdin(source.try_clone()?).stdout(destination.try_clone()?).stderr(reader);
        let set_flags = |flags| claims.iter().try_for_each(|claim| fcntl_setfd(claim, flags));
        set_flags(FdFlags::empty())?;
        let started = shell.spawn();
        set_flags(FdFlags::CLOEXEC)?;
        Ok(Self { shell: started?, log: log.into(), _wrapper_life })
    }

    /// Has it take over now, but without the claim, which ends with the job.
    pub fn hand_over(self, stream: (&File, &File)) {
        if Self::start(stream, &self.log, &[]).is_ok() {
            self.dismiss();
        }
    }

    pub fn dismiss(mut self) {
        // Someone else may have killed it first.
        let _ = self.shell.kill().and_then(|()| self.shell.wait());
    }
}
