//! What a command line says about a process.

use gpuwatch_proto::{ProcessKind, Purpose};

use crate::{machine::file_name, redact};

const INTERPRETERS: [&str; 5] = ["python", "pypy", "ipython", "julia", "Rscript"];
/// Programs and modules that start the ranks of one job.
const LAUNCHERS: &str = "accelerate colossalai composer deepspeed deepspeed.launcher.launch fabric \
    horovodrun mpiexec mpiexec.hydra mpirun orterun paddle.distributed.launch prterun srun \
    torch.distributed.launch torch.distributed.run torchrun";
/// Display servers, window managers, and the programs that an idle desktop has on its GPU.
const DESKTOP_PROGRAMS: &str = "X Xorg Xorg.bin Xvnc Xwayland Hyprland alacritty budgie-wm cinnamon \
    compiz cosmic-comp firefox firefox-bin firefox-esr ghostty gjs gnome-control-center \
    gnome-remote-desktop-daemon gnome-shell gnome-software gnome-text-editor kitty \
    kscreenlocker_greet ksmserver kwin_wayland kwin_x11 marco mutter mutter-x11-frames nautilus \
    picom plasmashell ptyxis sddm-greeter snapd-desktop-integration sway thunderbird weston \
    xdg-desktop-portal-gnome xfwm4";
const TRAINING_WORDS: [&str; 6] = ["train", "finetun", "fine_tun", "fine-tun", "distill", "sft"];
const TRAINING_FLAGS: [&str; 5] = ["--lr", "--learning", "--epochs", "--max_steps", "--max-steps"];
/// Options that tell the ranks of one job apart. LoRA's `--lora_rank` is not one.
const RANK_OPTIONS: &str = "cuda device device_id devices global_rank gpu gpu_id gpu_ids gpuid gpus \
    local_rank machine_rank node node_id node_rank nr proc_id process_id process_index rank \
    task_index worker_id";

/// Words in the name of a program, script or module that waits for requests, or for a person.
const SERVER_WORDS: &str = "api app celery comfyui demo gradio gunicorn hypercorn lmdeploy ollama serve server \
    serving sglang streamlit tritonserver uvicorn vllm webui";
const INTERACTIVE_WORDS: &str = "ipdb ipykernel ipython jupyter marimo pdb pudb pydevconsole";
/// An editor's debugger starts the job through a script in one of these packages.
const DEBUGGERS: [&str; 2] = ["debugpy", "pydevd"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Command {
    argv: Vec<String>,
    masked: String,
    purpose: Purpose,
}

impl Command {
    pub fn new(argv: Vec<String>) -> Self {
        let command = Self { masked: redact::command_line(&argv), argv, ..Self::default() };
        Self { purpose: command.find_purpose(), ..command }
    }

    /// For a job of which only the masked line is known.
    pub(crate) fn of_masked(masked: String) -> Self {
        Self { masked, ..Self::default() }
    }

    /// The whole line, with secrets masked.
    pub fn masked(&self) -> &str {
        &self.masked
    }

    pub(crate) fn arguments(&self) -> &[String] {
        self.argv.get(1..).unwrap_or_default()
    }

    pub(crate) fn program(&self) -> &str {
        self.argv.first().map_or("", |path| file_name(path))
    }

    /// The script or module that an interpreter runs, else the program itself.
    pub(crate) fn entry(&self) -> &str {
        if !self.is_interpreter() {
            return self.program();
        }
        let mut arguments = self.arguments().iter();
        while let Some(argument) = arguments.next() {
            match argument.as_str() {
                "-c" => return "-c",
                "-W" | "-X" => drop(arguments.next()),
                option if option.starts_with('-') => {}
                entry => return entry,
            }
        }
        self.program()
    }

    /// Whether it could be training without a GPU. A Jupyter server is not; its kernels may be.
    pub(crate) fn may_train(&self) -> bool {
        let entry = file_name(self.entry());
        (self.is_interpreter() && !entry.starts_with("jupyter")) || self.is_launcher()
    }

    pub(crate) fn looks_like_training(&self) -> bool {
        let entry = file_name(self.entry()).to_lowercase();
        let is_training_flag =
            |argument: &String| TRAINING_FLAGS.iter().any(|it| argument.starts_with(it));
        (self.is_launcher() && self.is_interpreter())
            || TRAINING_WORDS.iter().any(|word| entry.contains(word))
            || self.arguments().iter().any(is_training_flag)
    }

    pub fn is_shell(&self) -> bool {
        super::is_shell(self.program())
    }

    pub(crate) fn purpose(&self) -> Purpose {
        self.purpose
    }

    fn find_purpose(&self) -> Purpose {
        let (entry, name) = (self.entry(), file_name(self.entry()).to_lowercase());
        let has_any = |words: &str| {
            let mut own = name.split(|char: char| !char.is_ascii_alphabetic());
            own.any(|own| words.split(' ').any(|word| word == own))
        };
        let mut options = self.arguments().iter().take_while(|it| it.starts_with('-'));
        // The entry of an interpreter that runs no script is the interpreter itself.
        let has_prompt = self.is_interpreter()
            && (entry == self.program() && !self.arguments().contains(&"-".into())
                || self.program().starts_with("ipython")
                || options.any(|it| it == "-i"));
        // `srun` and `mpirun` sit idle while their tasks work on other hosts.
        let only_waits = self.is_launcher() && !self.is_interpreter();
        match () {
            _ if has_prompt || has_any(INTERACTIVE_WORDS) => Purpose::Interactive,
            _ if DEBUGGERS.iter().any(|debugger| entry.contains(debugger)) => Purpose::Interactive,
            _ if self.looks_like_training() && !only_waits => Purpose::Training,
            _ if has_any(SERVER_WORDS) => Purpose::Server,
            _ => Purpose::Unspecified,
        }
    }

    pub(crate) fn is_launcher(&self) -> bool {
        let entry = file_name(self.entry());
        LAUNCHERS.split(' ').any(|launcher| launcher == entry)
    }

    /// What it is, if it holds a GPU without being a job.
    pub(super) fn service(&self) -> Option<ProcessKind> {
        // Chromium and Electron draw through a process with this option.
        let is_desktop = DESKTOP_PROGRAMS.split(' ').any(|program| program == self.program())
            || self.masked.contains("--type=gpu-process");
        match self.program() {
            "nvidia-cuda-mps-server" => Some(ProcessKind::MpsServer),
            _ => is_desktop.then_some(ProcessKind::Display),
        }
    }

    pub(super) fn is_srun(&self) -> bool {
        self.program() == "srun"
    }

    /// Whether this launcher's line ends with what `task` runs. Slurm gives the program its whole path.
    pub(super) fn launches(&self, task: &Self) -> bool {
        let start = self.argv.len().checked_sub(task.argv.len());
        start.and_then(|start| self.argv[start..].split_first()).is_some_and(
            |(program, arguments)| {
                file_name(program) == task.program() && arguments == task.arguments()
            },
        )
    }

    /// From `--a_b x`, `--a-b=x`, `-N x` or `-Nx`, ahead of the script, whose options are its own.
    pub(super) fn option(&self, name: &str) -> Option<&str> {
        let mut arguments = self.arguments().iter().take_while(|it| !it.ends_with(".py"));
        let is_same = |(a, b): (u8, u8)| a == b || (a, b) == (b'_', b'-');
        while let Some(argument) = arguments.next() {
            let Some((start, rest)) = argument.split_at_checked(name.len()) else { continue };
            match rest.strip_prefix('=') {
                _ if !name.bytes().zip(start.bytes()).all(is_same) => {}
                _ if rest.is_empty() => return arguments.next().map(String::as_str),
                Some(value) => return Some(value),
                None if !name.starts_with("--") => return Some(rest),
                None => {}
            }
        }
        None
    }

    /// Whether this is a rank or helper that `parent` made: by fork, by
    /// `multiprocessing`, or by running its own script again.
    pub(crate) fn is_worker_of(&self, parent: &Self) -> bool {
        if !parent.is_interpreter() {
            return false;
        }
        self.argv == parent.argv
            || self.is_pool_worker()
            || (self.entry().ends_with(".py")
                && file_name(self.entry()) == file_name(parent.entry()))
    }

    /// Whether `multiprocessing` or the like has started it for another script.
    pub(super) fn is_pool_worker(&self) -> bool {
        let signs = ["from multiprocessing", "joblib.externals.loky", "compile_worker"];
        self.arguments().iter().any(|argument| signs.iter().any(|sign| argument.contains(sign)))
    }

    /// Whether the two differ, and only in options such as `--rank 1` or `--device=cuda:0`.
    pub(crate) fn is_same_but_for_rank(&self, other: &Self) -> bool {
        self.argv != other.argv && self.without_rank().eq(other.without_rank())
    }

    fn without_rank(&self) -> impl Iterator<Item = &String> {
        let names_rank = |option: &str| {
            let name = option.split('=').next().unwrap_or(option);
            RANK_OPTIONS
                .split(' ')
                .any(|known| known == name.trim_start_matches('-').replace('-', "_"))
        };
        let mut is_value = false;
        self.argv.iter().filter(move |argument| {
            let is_option = argument.starts_with('-') || argument.contains('=');
            let is_rank = if is_option { names_rank(argument) } else { is_value };
            is_value = is_rank && is_option && !argument.contains('=');
            !is_rank
        })
    }

    /// Python holds back stdout that is not a terminal, unless it is told not to.
    pub(crate) fn may_buffer(&self) -> bool {
        let mut options = self.arguments().iter().take_while(|it| it.starts_with('-'));
        self.program().starts_with("python") && !options.any(|option| option == "-u")
    }

    pub(super) fn is_interpreter(&self) -> bool {
        INTERPRETERS.iter().any(|name| self.program().starts_with(name))
    }
}
