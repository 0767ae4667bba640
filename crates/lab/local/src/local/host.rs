//! A node's share of this machine: its folder, which lasts, and the processes that come and go.

use std::cell::{Cell, RefCell};
use std::process::ExitStatus;
use std::{fs, io};

use fastrand::Rng;
use lastwrite_config::Config;
use lastwrite_scenario::driver::NodeStatus;
use lastwrite_scenario::{Damage, StoredFile, Unsynced};
use lastwrite_sim::Harm;

use crate::process::POLL_PERIOD;
use crate::{Error, Member, Process, Server};

pub(super) struct Host {
    pub(super) member: Member,
    pub(super) has_refused: Cell<bool>,
    pub(super) crashes: RefCell<Vec<String>>,
    /// Of the last process to start.
    config: RefCell<Config>,
    state: RefCell<State>,
    rng: RefCell<Rng>,
}

enum State {
    Up(Life),
    Down(NodeStatus),
}

struct Life {
    process: Process,
    /// Where its lines begin in the log.
    log_position: u64,
    is_paused: bool,
    /// What a step has done to end it.
    fate: Option<&'static str>,
}

impl Host {
    pub(super) fn new(member: Member, rng: Rng) -> Self {
        Self {
            member,
            has_refused: Cell::new(false),
            crashes: RefCell::default(),
            config: RefCell::default(),
            state: State::Down(NodeStatus::Down("it has not started".to_owned())).into(),
            rng: rng.into(),
        }
    }

    pub(super) fn status(&self) -> NodeStatus {
        let mut state = self.state.borrow_mut();
        let life = match &mut *state {
            State::Up(life) => life,
            State::Down(status) => return status.clone(),
        };
        let ending = match life.process.exit_status() {
            None if life.is_paused => return NodeStatus::Paused,
            None => return NodeStatus::Running,
            Some(exit) => self.ending(life, exit),
        };
        *state = State::Down(ending.clone());
        ending
    }

    pub(super) async fn stopped(&self) {
        while self.status().has_process() {
            tokio::time::sleep(POLL_PERIOD).await;
        }
    }

    pub(super) fn start_node(&self, server: &Server, mut config: Config) -> Result<(), Error> {
        self.member.configure_node(server, &config)?;
        config.dir = self.member.data();
        self.config.replace(config);
        self.start(|| self.member.start_node(server))
    }

    pub(super) fn start_sentinel(&self, server: &Server, directives: &str) -> Result<(), Error> {
        self.member.configure_sentinel(server, directives)?;
        self.start(|| self.member.start_sentinel(server))
    }

    pub(super) async fn kill(&self, fate: &'static str) {
        self.with_life(|life| {
            life.fate = Some(fate);
            life.process.kill();
        });
        self.stopped().await;
    }

    pub(super) fn terminate(&self) {
        self.with_life(|life| life.process.terminate());
    }

    pub(super) fn pause(&self) {
        self.with_life(|life| {
            life.is_paused = true;
            life.process.pause();
        });
    }

    pub(super) fn resume(&self) {
        self.with_life(|life| {
            life.is_paused = false;
            life.process.resume();
        });
    }

    /// For our own server, once it is dead.
    pub(super) fn lose_unsynced(&self, unsynced: Unsynced) -> io::Result<()> {
        let tear = (unsynced == Unsynced::Torn).then(|| self.rng.borrow_mut().u64(..));
        lastwrite_control::cut_power(&self.member.data(), tear)
    }

    pub(super) fn corrupt(&self, file: StoredFile, how: Damage) -> Result<(), String> {
        let path =
            lastwrite_sim::locate(file, &self.config.borrow(), |manifest| fs::read(manifest));
        let path = path.map_err(|error| format!("its manifest names no increment: {error}"))?;
        let damage = || {
            if how == Damage::Remove {
                return fs::remove_file(&path);
            }
            let mut bytes = fs::read(&path)?;
            Harm::choose(&bytes, how, &mut self.rng.borrow_mut())?.apply(&mut bytes);
            fs::write(&path, bytes)
        };
        damage().map_err(|error| format!("{}: {error}", path.display()))
    }

    /// The folder itself stays, since a process may be running in it.
    pub(super) fn wipe(&self) -> io::Result<()> {
        for entry in fs::read_dir(self.member.data())? {
            let entry = entry?;
            match entry.file_type()?.is_dir() {
                true if entry.file_name() == "lastwrite-faults" => {}
                true => fs::remove_dir_all(entry.path())?,
                false => fs::remove_file(entry.path())?,
            }
        }
        Ok(())
    }

    fn start(&self, spawn: impl FnOnce() -> Result<Process, Error>) -> Result<(), Error> {
        let log_position = self.member.log_position();
        let life = Life { process: spawn()?, log_position, is_paused: false, fate: None };
        self.state.replace(State::Up(life));
        Ok(())
    }

    fn with_life(&self, act: impl FnOnce(&mut Life)) {
        // A process that has ended by itself must not be taken for one that a step ended.
        self.status();
        if let State::Up(life) = &mut *self.state.borrow_mut() {
            act(life);
        }
    }

    fn ending(&self, life: &Life, exit: ExitStatus) -> NodeStatus {
        let why = || self.member.last_words(life.log_position, exit);
        NodeStatus::Down(match (life.fate, exit.code()) {
            (Some(fate), _) => fate.to_owned(),
            (None, Some(0)) => "it shut down".to_owned(),
            (None, Some(_)) if self.member.has_booted(life.log_position) => {
                format!("it exited: {}", why())
            }
            (None, Some(_)) => {
                self.has_refused.set(true);
                return NodeStatus::Refused(why());
            }
            (None, None) => {
                self.crashes.borrow_mut().push(format!("{} crashed: {exit}", self.member.name));
                format!("it crashed: {exit}")
            }
        })
    }
}
