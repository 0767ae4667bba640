//! A Sentinel's main loop.

use std::future::poll_fn;
use std::io;
use std::ops::ControlFlow::{self, Break, Continue};
use std::path::{Path, PathBuf};
use std::task::{Context, Poll};

use lastwrite_base::Exit;
use lastwrite_config::SentinelFile;
use lastwrite_sentinel::{Action, Boot, ConnectionId, Sentinel};

use crate::connections::Connections;
use crate::halt::halt_if_panicked;
use crate::inputs::Inputs;
use crate::machine::Machine;

/// Runs a Sentinel until it exits. It keeps its state in `file`.
pub async fn watch<M: Machine>(machine: M, boot: Boot, file: PathBuf) -> Exit {
    let mut main_loop = MainLoop {
        sentinel: Sentinel::new(boot, machine.now()),
        connections: Connections::default(),
        inputs: Inputs::new(machine.clone()),
        machine,
        file,
    };
    main_loop.machine.announce_ready();
    loop {
        if let Break(exit) = main_loop.take_turn().await {
            return exit;
        }
        main_loop.connections.write(main_loop.sentinel.connections());
        main_loop.listen().await;
    }
}

struct MainLoop<M: Machine> {
    machine: M,
    sentinel: Sentinel,
    file: PathBuf,
    connections: Connections<ConnectionId, M::Stream>,
    inputs: Inputs<M, ConnectionId>,
}

impl<M: Machine> MainLoop<M> {
    /// Bytes leave only between turns, so no vote is told before it is on disk.
    async fn take_turn(&mut self) -> ControlFlow<Exit> {
        self.sentinel.advance(self.machine.now());
        while let Some(action) = self.sentinel.poll_action() {
            match action {
                Action::Dial(id, to) => self.inputs.dial(id, to),
                Action::Close(id) if self.inputs.cancel_dial(id) => {}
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
        let deadline = Some(self.sentinel.next_deadline());
        let overdue = self.inputs.prepare_to_wait(deadline, self.connections.any_ready()).await;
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
        any | self.inputs.poll_dials(cx, |id, dialled| match dialled {
            Ok(socket) => {
                self.sentinel.connections().connected(id, socket.local);
                self.connections.open(id, socket.stream);
            }
            Err(_) => self.sentinel.connections().output_failed(id),
        })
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
    halt_if_panicked();
    disk.rename(&draft, path).await?;
    disk.sync_dir(path.parent().unwrap_or(path)).await
}

async fn read_all<M: Machine>(disk: &M, file: &M::File) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; disk.len(file).await? as usize];
    let len = disk.read(file, 0, &mut bytes).await?;
    bytes.truncate(len);
    Ok(bytes)
}
