//! The main loop: take in what has arrived, give the node a turn, write out what it has to say.

use std::future::poll_fn;
use std::ops::ControlFlow::{self, Break, Continue};
use std::task::{Context, Poll};

use lastwrite_base::Exit;
use lastwrite_node::{Action, Boot, ClientId, JobId, JobResult, Node};

use crate::connections::Connections;
use crate::inputs::Inputs;
use crate::jobs::Jobs;
use crate::machine::Machine;

/// Runs a node until it exits. Dropping the future, and its tasks, is SIGKILL.
pub async fn serve<M: Machine>(machine: M, boot: Boot) -> Exit {
    let clock = machine.clone();
    let mut main_loop = MainLoop {
        node: Node::new(boot, machine.now(), Box::new(move || clock.uptime())),
        connections: Connections::default(),
        jobs: Jobs::default(),
        inputs: Inputs::new(machine.clone()),
        machine,
    };
    // The loop yields between turns, so tokio's budget would only cut batches short.
    let Break(exit) = tokio::task::unconstrained(main_loop.run()).await;
    if exit == Exit::Clean {
        main_loop.connections.write(&mut main_loop.node);
    }
    main_loop.machine.dispose(main_loop.node);
    exit
}

struct MainLoop<M: Machine> {
    machine: M,
    node: Node,
    connections: Connections<ClientId, M::Stream>,
    jobs: Jobs<M>,
    /// A node dials only its master.
    inputs: Inputs<M, ()>,
}

impl<M: Machine> MainLoop<M> {
    async fn run(&mut self) -> ControlFlow<Exit, std::convert::Infallible> {
        let mut was_booting = true;
        loop {
            self.take_turn().await?;
            if was_booting && !self.node.is_booting() {
                was_booting = false;
                self.machine.announce_ready();
            }
            self.connections.write(&mut self.node);
            while let Some(point) = self.node.poll_crash_point() {
                self.machine.reach(point).await;
            }
            for (id, result) in self.listen().await {
                self.node.job_done(id, result, self.machine.now());
                self.run_actions().await?;
            }
        }
    }

    /// A foreground job interrupts a turn, which then starts over. No byte leaves meanwhile.
    async fn take_turn(&mut self) -> ControlFlow<Exit> {
        loop {
            self.node.advance(self.machine.now());
            if !self.run_actions().await? {
                return Continue(());
            }
        }
    }

    /// Returns whether any of them was a foreground job.
    async fn run_actions(&mut self) -> ControlFlow<Exit, bool> {
        let mut has_blocked = false;
        while let Some(action) = self.node.poll_action() {
            match action {
                Action::Run(job) => {
                    let id = job.id;
                    let result = self.jobs.run(job, &self.machine).await;
                    self.node.job_done(id, result, self.machine.now());
                    has_blocked = true;
                }
                Action::Spawn(job) => self.jobs.spawn(job, &self.machine),
                Action::Cancel(id) => self.jobs.cancel(id).await,
                Action::Dial(None) => _ = self.inputs.cancel_dial(()),
                Action::Dial(Some(master)) => self.inputs.dial((), master),
                Action::Close(id) => self.connections.close(id),
                Action::Log(line) => self.machine.log(&line),
                Action::Exit(exit) => return Break(exit),
            }
        }
        Continue(has_blocked)
    }

    /// Waits for a reason to take a turn, and passes on all but the results of background jobs.
    async fn listen(&mut self) -> Vec<(JobId, JobResult)> {
        let deadline = self.node.next_deadline();
        let overdue = self.inputs.prepare_to_wait(deadline, self.connections.any_ready()).await;
        let mut results = Vec::new();
        poll_fn(|cx| {
            self.node.listen(self.machine.now());
            self.machine.inspect(&self.node, cx);
            self.jobs.poll_results(cx, &mut results);
            let reasons = [
                overdue,
                !results.is_empty(),
                self.inputs.poll_alarm(cx),
                self.poll_signal(cx),
                self.poll_new_connections(cx),
                self.connections.read(cx, &mut self.node),
            ];
            if reasons.contains(&true) { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
        results
    }

    fn poll_signal(&mut self, cx: &mut Context<'_>) -> bool {
        self.inputs.poll_signal(cx).map(|signal| self.node.signalled(signal)).is_some()
    }

    fn poll_new_connections(&mut self, cx: &mut Context<'_>) -> bool {
        let mut any = false;
        while let Some(socket) = self.inputs.poll_accept(cx) {
            self.connections.open(self.node.accepted(socket.peer, socket.local), socket.stream);
            any = true;
        }
        any | self.inputs.poll_dials(cx, |(), dialled| match dialled {
            Ok(socket) => {
                if let Some(id) = self.node.dialled(socket.peer, socket.local) {
                    self.connections.open(id, socket.stream);
                }
            }
            Err(error) => self.node.dial_failed(&error),
        })
    }
}
