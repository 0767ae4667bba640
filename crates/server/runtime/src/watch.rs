//! A Sentinel's main loop.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::io;
use std::ops::ControlFlow::{self, Break, Continue};
use std::path::{Path, PathBuf};
use std::task::{Context, Poll};

use lastwrite_base::Exit;
use lastwrite_config::SentinelFile;
use lastwrite_sentinel::{Action, Boot, ConnectionId, Sentinel};

use crate::connections::Connections;
use crate::inputs::{Inputs, Pending};
use crate::machine::{Machine, Socket};

/// Runs a Sentinel until it exits. It keeps its state in `file`.
pub async fn watch<M: Machine>(machine: M, boot: Boot, file: PathBuf) -> Exit {
    let mut shell = Shell {
        sentinel: Sentinel::new(boot, machine.now()),
        connections: Connections::default(),
        dialling: BTreeMap::new(),
        inputs: Inputs::new(machine.clone()),
        machine,
        file,
    };
    loop {
        if let Break(exit) = shell.take_turn().await {
            return exit;
        }
        shell.connections.write(shell.sentinel.connections());
        shell.listen().await;
    }
}

struct Shell<M: Machine> {
    machine: M,
    sentinel: Sentinel,
    file: PathBuf,
    connections: Connections<ConnectionId, M::Stream>,
    dialling: BTreeMap<ConnectionId, Pending<io::Result<Socket<M::Stream>>>>,
    inputs: Inputs<M>,
}

impl<M: Machine> Shell<M> {
    /// Bytes leave only between turns, so no vote is told before it is on disk.
    async fn take_turn(&mut self) -> ControlFlow<Exit> {
        self.sentinel.advance(self.machine.now());
        while let Some(action) = self.sentinel.poll_action() {
            match action {
                Action::Dial(id, to) => {
                    let machine = self.machine.clone();
                    let connect = async move { machine.connect(&to.host, to.port).await };
                    self.dialling.insert(id, Box::pin(connect));
                }
                Action::Close(id) if self.dialling.remove(&id).is_some() => {}
                Action::Close(id) => self.connections.close(id),
                Action::Save(state) => {
                    let result = save(&self.machine, &self.file, &state).await;
                    self.sentinel.saved(result);
                }
                Action::Log(line) => self.machine.log(&line),
                Action::Exit(exit) => return Break(exit),
            }
        }
        Continue(())
    }

    async fn listen(&mut self) {
        let deadline = self.sentinel.next_deadline();
        let overdue = deadline <= self.machine.now().uptime;
        if overdue || self.connections.any_ready() {
            tokio::task::yield_now().await;
        }
        if !overdue {
            self.inputs.set_alarm(deadline);
        }
        poll_fn(|cx| {
            let signalled = self.inputs.poll_signal(cx).is_some();
            if signalled {
                self.sentinel.terminate();
            }
            let reasons = [
                overdue,
                signalled,
                self.inputs.poll_alarm(cx),
                self.poll_new_connections(cx),
                self.connections.read(cx, self.sentinel.connections()),
            ];
            if reasons.contains(&true) { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }

    fn poll_new_connections(&mut self, cx: &mut Context<'_>) -> bool {
        let mut any = false;
        while let Some(socket) = self.inputs.poll_accept(cx) {
            self.connections.open(self.sentinel.accepted(socket.peer, socket.local), socket.stream);
            any = true;
        }
        self.dialling.retain(|&id, dialling| {
            match dialling.as_mut().poll(cx) {
                Poll::Pending => return true,
                Poll::Ready(Ok(socket)) => {
                    self.sentinel.connections().connected(id, socket.local);
                    self.connections.open(id, socket.stream);
                }
                Poll::Ready(Err(_)) => self.sentinel.connections().output_failed(id),
            }
            any = true;
            false
        });
        any
    }
}

/// A crash at any point leaves the old file or the new one.
async fn save(disk: &impl Machine, path: &Path, state: &SentinelFile) -> io::Result<()> {
    let old_text = match disk.open(path, true).await {
        Ok(file) => read_all(disk, &file).await?,
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        Err(error) => return Err(error),
    };
    let draft = path.with_added_extension("tmp");
    let file = disk.create(&draft).await?;
    disk.append(&file, &state.rewrite(&old_text)).await?;
    disk.sync(&file).await?;
    disk.rename(&draft, path).await?;
    disk.sync_dir(path.parent().unwrap_or(path)).await
}

async fn read_all<M: Machine>(disk: &M, file: &M::File) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; disk.len(file).await? as usize];
    let len = disk.read(file, 0, &mut bytes).await?;
    bytes.truncate(len);
    Ok(bytes)
}
