//! From `PING` to the master's answer to `PSYNC`.

use lastwrite_base::Profile;
use std::collections::VecDeque;

use super::receive::Transfer;
use super::rollback::MasterInfo;
use super::{Link, Phase, send, take_line};
use crate::action::ClientId;
use crate::clients::Clients;
use crate::context::Context;
use crate::position::{Position, ReplicationId, StreamOffset};
use crate::replication::Replication;

/// The latest release of Valkey whose snapshots load here.
const LATEST_VALKEY: &[u8] = b"9.1.0";

pub(super) struct Handshake {
    awaited: VecDeque<Answer>,
    /// Once the master has begun to answer `INFO`.
    master_info: Option<MasterInfo>,
    /// That `INFO` had this id. It vouches for no snapshot under another.
    shown_id: Option<ReplicationId>,
}

/// What a line from the master answers.
enum Answer {
    Ping,
    Auth,
    Option,
    /// Only Valkey knows this option, so an error is no news.
    Version,
    Info,
    Join,
    Capabilities,
    Psync,
}

impl Handshake {
    pub(super) fn begin(clients: &mut Clients, id: ClientId) -> Self {
        send(clients, id, &[b"PING"]);
        Self { awaited: [Answer::Ping].into(), master_info: None, shown_id: None }
    }

    pub(super) fn has_asked_to_sync(&self) -> bool {
        matches!(self.awaited.front(), Some(Answer::Psync))
    }
}

impl Replication {
    /// Takes the master's answers. Returns true if it has granted a partial resync.
    pub(crate) fn read_handshake(
        &mut self,
        id: ClientId,
        clients: &mut Clients,
        cx: &mut Context,
    ) -> bool {
        self.take_answers(id, clients, cx).unwrap_or_else(|why| {
            self.give_up(why, clients, cx);
            false
        })
    }

    fn take_answers(
        &mut self,
        id: ClientId,
        clients: &mut Clients,
        cx: &mut Context,
    ) -> Result<bool, String> {
        while let Some(Phase::Handshake(handshake)) = self.phase(id)
            && let Some(line) = take_line(clients, id)?
        {
            let is_error = line.starts_with('-');
            if let Some(master_info) = &mut handshake.master_info
                && !line.starts_with(['+', '-'])
            {
                master_info.note(&line);
                continue;
            }
            let wants_password = line.starts_with("-NOAUTH") || line.starts_with("-NOPERM");
            match handshake.awaited.pop_front().expect("a handshake ends with its last answer") {
                Answer::Ping if is_error && !wants_password => {
                    return Err(format!("Error reply to PING from master: '{line}'"));
                }
                Answer::Auth if is_error => {
                    return Err(format!("Unable to AUTH to MASTER: {line}"));
                }
                Answer::Info if is_error => {
                    return Err(format!("Master does not show its history: {line}"));
                }
                Answer::Option if is_error => {
                    cx.notice(format!("(Non critical) Master does not understand REPLCONF: {line}"))
                }
                Answer::Ping => self.introduce(id, clients, cx),
                Answer::Auth | Answer::Option | Answer::Version => {}
                Answer::Info => handshake.master_info = Some(MasterInfo::default()),
                Answer::Join => self.on_join_answer(&line, cx)?,
                Answer::Capabilities => {
                    let master_info = handshake.master_info.take();
                    handshake.shown_id = master_info.as_ref().and_then(|it| it.id);
                    if self.accepts_master(master_info.as_ref(), cx)? {
                        self.request_sync(id, clients, cx);
                    } else {
                        self.retry_later(clients, cx);
                    }
                }
                Answer::Psync => {
                    let shown_id = handshake.shown_id;
                    return self.on_sync_answer(id, &line, shown_id, clients, cx);
                }
            }
        }
        Ok(false)
    }

    /// Sends a request, and notes what its answer will be to.
    fn ask(&mut self, id: ClientId, args: &[&[u8]], answer: Answer, clients: &mut Clients) {
        send(clients, id, args);
        if let Some(Phase::Handshake(handshake)) = self.phase(id) {
            handshake.awaited.push_back(answer);
        }
    }

    fn introduce(&mut self, id: ClientId, clients: &mut Clients, cx: &Context) {
        let (config, join, is_guarded) =
            (&cx.config, self.join_request(cx), self.guarded_position(cx).is_some());
        let mut ask = |args: &[&[u8]], answer| self.ask(id, args, answer, clients);
        if let Some(password) = &config.masterauth {
            let args = [Some(&b"AUTH"[..]), config.masteruser.as_deref(), Some(password)];
            ask(&args.into_iter().flatten().collect::<Vec<_>>(), Answer::Auth);
        }
        let port = if config.replica_announce_port == 0 {
            config.port
        } else {
            config.replica_announce_port
        };
        ask(&[b"REPLCONF", b"listening-port", port.to_string().as_bytes()], Answer::Option);
        if let Some(host) = &config.replica_announce_ip {
            ask(&[b"REPLCONF", b"ip-address", host.as_bytes()], Answer::Option);
        }
        // Without this, Valkey sends no snapshot in which a field has a deadline.
        if cx.profile == Profile::Lastwrite {
            ask(&[b"REPLCONF", b"version", LATEST_VALKEY], Answer::Version);
        }
        if let Some(words) = join {
            ask(&words.each_ref().map(|word| word.as_bytes()), Answer::Join);
        }
        if is_guarded {
            ask(&[b"INFO", b"replication"], Answer::Info);
        }
        ask(&[b"REPLCONF", b"capa", b"eof", b"capa", b"psync2"], Answer::Capabilities);
    }

    fn request_sync(&mut self, id: ClientId, clients: &mut Clients, cx: &mut Context) {
        let (history, next_byte) = if let Some(position) = self.log.position() {
            let next_byte = position.offset + 1;
            cx.notice(format_args!(
                "Trying a partial resynchronization (request {}:{next_byte}).",
                position.id
            ));
            (position.id.to_string(), next_byte.to_string())
        } else {
            cx.notice("Partial resynchronization not possible (no cached master)");
            ("?".to_owned(), "-1".to_owned())
        };
        let mut args = vec![b"PSYNC", history.as_bytes(), next_byte.as_bytes()];
        args.extend(self.is_handing_over().then_some(&b"FAILOVER"[..]));
        self.ask(id, &args, Answer::Psync, clients);
    }

    fn on_sync_answer(
        &mut self,
        id: ClientId,
        line: &str,
        shown_id: Option<ReplicationId>,
        clients: &mut Clients,
        cx: &mut Context,
    ) -> Result<bool, String> {
        let mut words = line.split(' ');
        let verdict = words.next().unwrap_or_default();
        let history = words.next().and_then(|word| ReplicationId::parse(word.as_bytes()));
        let offset = words.next().and_then(|word| StreamOffset::parse(word.as_bytes()));
        if self.is_handing_over() {
            if !["+FULLRESYNC", "+CONTINUE"].contains(&verdict) {
                cx.warn(format_args!("Unexpected reply to PSYNC from master: {line}"));
                self.on_handover_rejected(clients, cx);
                return Ok(false);
            }
            self.end_failover(clients, cx);
        }
        let position = match (verdict, history, offset) {
            ("+CONTINUE", ..) if self.log.has_backlog() => {
                if let Some(history) = history.filter(|&history| history != self.log.id()) {
                    self.fork(history, clients, cx);
                }
                cx.notice("MASTER <-> REPLICA sync: Master accepted a Partial Resynchronization.");
                return Ok(true);
            }
            ("+FULLRESYNC", Some(history), _) if shown_id.is_some_and(|it| it != history) => {
                return Err("Master's history has changed since it was shown".to_owned());
            }
            ("+FULLRESYNC", Some(history), Some(offset)) => {
                cx.notice(format_args!("Full resync from master: {history}:{offset}"));
                Position { id: history, offset }
            }
            ("-ERR", ..) => {
                cx.notice(format_args!(
                    "Master does not support PSYNC (reply: {line}). Retrying with SYNC..."
                ));
                send(clients, id, &[b"SYNC"]);
                // Such a master names no history, so no partial resync will ever match this one.
                Position { id: ReplicationId::random(&mut cx.rng), offset: StreamOffset(0) }
            }
            _ => return Err(format!("Master is currently unable to PSYNC: {line}")),
        };
        self.enter(Link::Open(id, Phase::Receiving(Transfer::new(position))));
        Ok(false)
    }
}
