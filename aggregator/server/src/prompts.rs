//! Finds a person to answer a login's questions: at a command that is attending to the host, or
//! else at this process's own terminal.

use std::{
    env,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use gpuwatch_deploy::{PendingAnswer, Prompter, Question};
use tokio::sync::{mpsc, oneshot, watch};

pub type PendingQuestion = (Question, oneshot::Sender<String>);

pub struct PromptRouter {
    /// Whoever is at this process's own terminal.
    terminal: Box<dyn Prompter>,
    /// In the order that they came.
    commands: watch::Sender<Vec<AttendingCommand>>,
    /// The last ssh-agent that a command has lent.
    last_agent: watch::Sender<Option<PathBuf>>,
    is_server: AtomicBool,
}

/// What a command can do for its logins.
pub struct LoginHelp {
    pub logins: Vec<String>,
    pub can_answer: bool,
    pub agent_socket: Option<PathBuf>,
}

struct AttendingCommand {
    help: LoginHelp,
    questions: mpsc::Sender<PendingQuestion>,
}

impl PromptRouter {
    pub fn new(terminal: impl Prompter + 'static) -> Self {
        let (commands, last_agent, is_server) = Default::default();
        Self { terminal: Box::new(terminal), commands, last_agent, is_server }
    }

    /// Says that those who want logins are not at this process's terminal.
    pub fn serve(&self) {
        self.is_server.store(true, Relaxed);
    }

    /// Returns the questions of the command's logins. It gets them until the receiver is dropped.
    pub fn attend(&self, help: LoginHelp) -> mpsc::Receiver<PendingQuestion> {
        let (questions, receiver) = mpsc::channel(1);
        if help.agent_socket.is_some() {
            self.last_agent.send_replace(help.agent_socket.clone());
        }
        self.commands.send_modify(|commands| {
            commands.retain(|command| !command.questions.is_closed());
            commands.push(AttendingCommand { help, questions });
        });
        receiver
    }

    /// Takes something from the newest command that attends to `login` and has it.
    fn find<T>(&self, login: &str, take: impl Fn(&AttendingCommand) -> Option<T>) -> Option<T> {
        let is_there = |it: &&AttendingCommand| {
            !it.questions.is_closed() && it.help.logins.iter().any(|name| name == login)
        };
        self.commands.borrow().iter().rev().filter(is_there).find_map(take)
    }

    fn answerer(&self, login: &str) -> Option<mpsc::Sender<PendingQuestion>> {
        self.find(login, |it| it.help.can_answer.then(|| it.questions.clone()))
    }

    async fn wait_for_answerer(&self, login: &str) -> Option<mpsc::Sender<PendingQuestion>> {
        let mut arrivals = self.commands.subscribe();
        while self.answerer(login).is_none() {
            arrivals.changed().await.ok()?;
        }
        self.answerer(login)
    }
}

impl Prompter for PromptRouter {
    fn attends(&self, login: &str) -> bool {
        self.answerer(login).is_some() || self.terminal.attends(login)
    }

    fn ask(&self, question: Question) -> PendingAnswer<'_> {
        Box::pin(async move {
            // A question that is waiting on our own terminal moves to a command that comes for it.
            let answerer = tokio::select! {
                biased;
                answerer = self.wait_for_answerer(&question.host) => answerer?,
                answer = self.terminal.ask(question.clone()) => return answer,
            };
            let (reply, answer) = oneshot::channel();
            answerer.send((question, reply)).await.ok()?;
            answer.await.ok()
        })
    }

    fn is_asking_elsewhere(&self) -> bool {
        self.is_server.load(Relaxed) && self.terminal.is_asking_elsewhere()
    }

    fn agent_socket(&self, login: &str) -> Option<PathBuf> {
        // A server often outlives the agent that it was started with.
        let has_own = env::var_os("SSH_AUTH_SOCK").is_some_and(|own| Path::new(&own).exists());
        let lent = self.find(login, |it| it.help.agent_socket.clone());
        lent.or_else(|| self.last_agent.borrow().clone().filter(|_| !has_own))
    }
}
