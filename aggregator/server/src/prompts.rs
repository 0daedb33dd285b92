//! Finds a person to answer a login's questions: at a command that is attending to the host, or
//! else at this process's own terminal.

use std::{
    env,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use gpuwatch_deploy::{Answer, Prompter, Question};
use tokio::sync::{mpsc, oneshot, watch};

pub type Asked = (Question, oneshot::Sender<String>);

pub struct Desk {
    /// Whoever is at this process's own terminal.
    terminal: Box<dyn Prompter>,
    /// In the order that they came.
    attendants: watch::Sender<Vec<Attendant>>,
    /// The last ssh-agent that a command has lent.
    last_agent: watch::Sender<Option<PathBuf>>,
    is_a_servers: AtomicBool,
}

/// What a command can do for its logins.
pub struct Offer {
    pub logins: Vec<String>,
    pub can_answer: bool,
    pub agent_socket: Option<PathBuf>,
}

struct Attendant {
    offer: Offer,
    questions: mpsc::Sender<Asked>,
}

impl Desk {
    pub fn new(terminal: impl Prompter + 'static) -> Self {
        let (attendants, last_agent, is_a_servers) = Default::default();
        Self { terminal: Box::new(terminal), attendants, last_agent, is_a_servers }
    }

    /// Says that those who want logins are not at this process's terminal.
    pub fn serve(&self) {
        self.is_a_servers.store(true, Relaxed);
    }

    /// The questions for the offer's logins. It stands for as long as they are listened to.
    pub fn attend(&self, offer: Offer) -> mpsc::Receiver<Asked> {
        let (questions, receiver) = mpsc::channel(1);
        if offer.agent_socket.is_some() {
            self.last_agent.send_replace(offer.agent_socket.clone());
        }
        self.attendants.send_modify(|attendants| {
            attendants.retain(|attendant| !attendant.questions.is_closed());
            attendants.push(Attendant { offer, questions });
        });
        receiver
    }

    /// From the latest to come who has it.
    fn find<T>(&self, login: &str, take: impl Fn(&Attendant) -> Option<T>) -> Option<T> {
        let is_there = |it: &&Attendant| {
            !it.questions.is_closed() && it.offer.logins.iter().any(|name| name == login)
        };
        self.attendants.borrow().iter().rev().filter(is_there).find_map(take)
    }

    fn answerer(&self, login: &str) -> Option<mpsc::Sender<Asked>> {
        self.find(login, |it| it.offer.can_answer.then(|| it.questions.clone()))
    }

    async fn wait_for_answerer(&self, login: &str) -> Option<mpsc::Sender<Asked>> {
        let mut arrivals = self.attendants.subscribe();
        while self.answerer(login).is_none() {
            arrivals.changed().await.ok()?;
        }
        self.answerer(login)
    }
}

impl Prompter for Desk {
    fn attends(&self, login: &str) -> bool {
        self.answerer(login).is_some() || self.terminal.attends(login)
    }

    fn ask(&self, question: Question) -> Answer<'_> {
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
        self.is_a_servers.load(Relaxed) && self.terminal.is_asking_elsewhere()
    }

    fn agent_socket(&self, login: &str) -> Option<PathBuf> {
        // A server often outlives the agent that it was started with.
        let has_own = env::var_os("SSH_AUTH_SOCK").is_some_and(|own| Path::new(&own).exists());
        let lent = self.find(login, |it| it.offer.agent_socket.clone());
        lent.or_else(|| self.last_agent.borrow().clone().filter(|_| !has_own))
    }
}
