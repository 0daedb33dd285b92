//! The words with which jobs die, and those that only talk about it. All are in lower case.

use super::Symptom;

pub const TRACEBACK: &str = "traceback (most recent call last)";
/// A scheduler says this both when it is told to stop a job and when one of its tasks has failed.
pub const STEP_CANCELLED: &str = " cancelled at 2";

/// The first entry that a line matches gives its symptom.
pub const PHRASES: &[(Symptom, &[&str])] = &[
    (
        Symptom::OutOfMemory,
        &[
            "out of memory",
            "outofmemory",
            "out_of_memory",
            "out-of-memory",
            "memoryerror",
            "t allocate memory",
            "resourceexhaustederror",
            "resource_exhausted",
            "oom-kill",
            "oom_kill event",
            "oomkilled",
            "oom when allocating",
            "bad_alloc",
            "status_alloc_failed",
            "exceeded job memory limit",
            "exceeded memory limit",
            "job killed: mem",
            "not enough memory",
            "running low on memory",
            "resource exhausted: ",
            "memory allocation of ",
            "term_memlimit",
        ],
    ),
    // NCCL's watchdog is often the first to notice an error that is not NCCL's.
    (Symptom::Crashed, &["exception: cuda error: "]),
    (
        Symptom::Collective,
        &[
            "nccl error",
            "nccl failure",
            "nccl: unhandled",
            "nccl operation nccl",
            "nccl watchdog",
            "nccl's watchdog got stuck",
            "detected by watchdog",
            "nccl timeout",
            "nccl operations have failed",
            "nccl communicator was aborted",
            "collective operation timeout",
            "distbackenderror",
            "ncclsystemerror",
            "ncclinternalerror",
            "ncclremoteerror",
            "ncclunhandledcudaerror",
        ],
    ),
    (
        Symptom::Cancelled,
        &[
            "detected keyboardinterrupt",
            "keyboardinterrupt",
            "due to time limit",
            "due to preemption",
            "death signal",
            "signalexception",
            "job killed: walltime",
            "term_runlimit",
            "term_owner",
            "interrupted by user",
            "control-c event",
            "sending ctrl-c",
        ],
    ),
    (
        Symptom::Crashed,
        &[
            "cuda error: ",
            "hip error: ",
            "panicked at",
            "error: loaderror",
            "check failed: ",
            "exception in thread \"main\"",
        ],
    ),
    (Symptom::Crashed, FAULTS),
    (Symptom::Aborted, ABORTS),
    (Symptom::Relayed, RELAYS),
    (Symptom::Announced, &[TRACEBACK]),
    (
        Symptom::Signalled,
        &[
            STEP_CANCELLED,
            "received sigterm",
            "received sigint",
            "received signal 15",
            "caught sigterm",
            "caught sigint",
            "caught signal 15",
            "got sigterm",
            "sigterm received",
            "sigint received",
        ],
    ),
    (
        Symptom::Diverged,
        &["loss is nan", "nan loss", "nan in loss", "loss became nan", "loss = nan"],
    ),
    (Symptom::Exited, &["exited with exit code", "exits with return code"]),
];

/// The last words of a process, from a GPU's runtime, the C library or a handler of fatal signals.
pub const FAULTS: &[&str] = &[
    "segmentation fault",
    "memory access fault by gpu",
    "hw exception by gpu",
    "aborting with error",
    "cuda_error_illegal_address",
    "cuda_error_launch_failed",
    "an illegal memory access was encountered",
    "double free or corruption",
    "free(): invalid ",
    "free(): double free",
    "malloc(): ",
    "realloc(): invalid ",
    "munmap_chunk(): ",
    "corrupted size vs. prev_size",
    "corrupted double-linked list",
    "stack smashing detected",
    "buffer overflow detected",
    "*** sigsegv",
    "*** sigbus",
    "*** sigfpe",
    "*** sigill",
    "*** caught segfault",
    "panic: runtime error",
    "fatal error: concurrent map",
    "fatal error: all goroutines",
    "fatal error: unexpected signal",
    "exited on signal 4 ",
    "exited on signal 7 ",
    "exited on signal 8 ",
    "exited on signal 9 ",
    "exited on signal 11 ",
];
/// The same, where the reason is on another line if on any.
pub const ABORTS: &[&str] = &[
    "(core dumped)",
    "terminate called",
    "fatal python error",
    "*** sigabrt",
    "goroutine 1 [running]:",
    "exited on signal 6 ",
];
/// A launcher or a scheduler says with these that it has stopped the job's ranks.
pub const DISMISSALS: &[&str] = &["death signal", "signalexception", STEP_CANCELLED];

/// With these a launcher passes on the news that one of its processes has failed.
pub const RELAYS: &[&str] =
    &["failed (exitcode", "childfailederror", "processraisedexception", "processexitedexception"];
/// In a launcher's report: the process died of a signal, with no chance to say anything itself.
pub const SUDDEN_DEATHS: &[&str] =
    &["exitcode: -4)", "exitcode: -7)", "exitcode: -8)", "exitcode: -9)", "exitcode: -11)"];
/// An exception with one of these says only that another process has gone.
pub const LOST_PEERS: &[&str] = &[
    "gloo/transport",
    "connection closed by peer",
    "distnetworkerror",
    "diststoreerror",
    "rendezvousconnectionerror",
    "killed by signal: terminated",
];
/// `KeyError: Caught KeyError in DataLoader worker process 0.` comes before the error itself.
pub const RERAISED: &str = "error: caught ";

/// Python prints a traceback after these, and carries on.
pub const HARMLESS_INTRODUCTIONS: &[&str] = &[
    "exception ignored",
    "--- logging error ---",
    "error in atexit._run_exitfuncs",
    "exception was never retrieved",
    "exception calling callback for",
    "exception occurred during processing of request",
];
/// So it does after this, but Java's `Exception in thread "main"` is fatal.
pub const THREAD_INTRODUCTION: &str = "exception in thread ";
/// A traceback through one of these is of a thread, a finalizer or an exit handler.
pub const HARMLESS_FRAMES: [&str; 5] =
    ["in _bootstrap_inner", "in _feed", "in __del__", "in _exitfunc", "in _run_finalizers"];
/// A thread that dies of one of these, before the loop's end, was doing the training.
pub const GPU_ERRORS: &[&str] =
    &["cuda error", "hip error", "cuda out of memory", "hip out of memory"];
/// Hydra prints this, then the exception that it has caught, and exits.
pub const FATAL_INTRODUCTION: &str = "error executing job with overrides";
/// These tie the next traceback to the one before.
pub const CHAINS: &[&str] =
    &["during handling of the above", "direct cause of the following", "original traceback"];

/// After a failure, these suggest that the job has been started again.
pub const START_UP: &[&str] = &["resuming", "resumed", "starting", "loading ", "namespace("];
/// Work that holds training up, and is no stall.
pub const CHORES: &[&str] = &[
    "evaluat",
    "validat",
    "running eval",
    "testing",
    "checkpoint",
    "ckpt",
    "saving",
    "compil",
    "autotun",
    "验证",
    "评估",
    "保存",
];

/// How a shell names the signal that a command has died of.
pub const SHELL_REPORTS: [(&str, Symptom); 15] = [
    ("aborted", Symptom::Aborted),
    ("bus error", Symptom::Crashed),
    ("illegal instruction", Symptom::Crashed),
    ("floating point exception", Symptom::Crashed),
    ("trace/breakpoint trap", Symptom::Crashed),
    ("bad system call", Symptom::Crashed),
    ("cpu time limit exceeded", Symptom::Crashed),
    ("file size limit exceeded", Symptom::Crashed),
    ("killed", Symptom::Killed),
    ("user defined signal 1", Symptom::Killed),
    ("user defined signal 2", Symptom::Killed),
    ("alarm clock", Symptom::Killed),
    ("terminated", Symptom::Signalled),
    ("hangup", Symptom::Signalled),
    ("^c", Symptom::Signalled),
];

/// These are meant even in a warning.
pub const UNMISTAKABLE: [&str; 3] = [TRACEBACK, "death signal", "detected keyboardinterrupt"];
/// Running out of memory is everyday speech, unless one of these is on the line.
pub const ALARMS: &[&str] = &["error", "fatal", "fail", "kill", "abort", "cuda", "hip ", "allocat"];
/// Before a phrase, these make it advice, a setting or a passing trouble.
pub const HEDGES: &[&str] = &[
    "warn",
    "hint",
    "tip:",
    "note:",
    "if ",
    "avoid",
    "prevent",
    "may ",
    "might ",
    "could ",
    "no ",
    "without",
    "in case",
    "except ",
    "catch",
    " handl",
    "press ",
    "will ",
    "check for",
    "retry",
];
/// These do so anywhere on a line that is not an exception's.
pub const RECOVERIES: &[&str] =
    &["skipping", "retrying", "recover", "trying again", "reducing", "ignor", "not a failure"];
/// Right after a phrase, these make it a setting or a report that all is well.
pub const HARMLESS_SEQUELS: &[&str] =
    &["=", "_", " is ", " set", " 0", " = 0", " thread started", " thread terminated normally"];
/// Before a quotation, these show that it is the job's own error, as in a JSON record.
pub const ERROR_LABELS: &[&str] = &["error", "fatal", "critical", "exception", "fail"];
