//! What an audit has found. This is also the document that `--json` prints.

use std::collections::BTreeMap;
use std::time::Duration;

use lastwrite_history::show_reply;
use lastwrite_resp::Frame;
use lastwrite_scenario::{Cause, key_name};
use lastwrite_verdict::words::{count, seconds, span};
use lastwrite_verdict::{Fate as CopyFate, Outage};
use lastwrite_wire::Commands;
use serde::Serialize;

use super::load::{Recording, Status, Write, WriteId};
use super::presence::{History, Reason};
use super::timeline::{self, Happening};
use super::witness::Fate;
use super::{Present, effects, outage};
use crate::file::{Error, Fetcher};
use crate::record::{Ending, Moment, Record};

/// So many writes of each fate are listed, with so many bytes of words in all. The counts have no limit.
const MOST_LISTED: usize = 100_000;
const MOST_LISTED_BYTES: usize = 32 << 20;
const LONGEST_WORD: usize = 1024;
const MOST_WORDS: usize = 256;

#[derive(Serialize)]
pub struct Audit {
    format: u32,
    pub server: String,
    /// Nothing is lost, undecided or unseen.
    pub passed: bool,
    /// In a Cluster, there are `masters` instead.
    pub master: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub masters: Vec<String>,
    pub since_ms: u64,
    pub now_ms: u64,
    pub writes: Counts,
    pub causes: BTreeMap<Cause, u64>,
    pub outage: Option<Outage>,
    pub unseen: Vec<Unseen>,
    /// Why a master could not be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unchecked: Option<String>,
    pub losses: Vec<Loss>,
    pub undecided: Vec<Loss>,
    pub superseded: Vec<Loss>,
    pub duplicates: Vec<Loss>,
    #[serde(skip)]
    pub members: Vec<String>,
    #[serde(skip)]
    pub timeline: Vec<Happening>,
}

#[derive(Debug, Default, Serialize)]
pub struct Counts {
    pub acknowledged: u64,
    /// It is not known if none was found, while some writes could not be looked at.
    pub lost: Option<u64>,
    pub confirmed_lost: Option<u64>,
    /// It is not known if writes went unrecorded.
    pub undecided: Option<u64>,
    pub superseded: u64,
    pub duplicated: u64,
    pub rejected: u64,
    /// These got no reply.
    pub unknown: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Unseen {
    pub from_ms: u64,
    pub to_ms: u64,
    pub why: String,
}

/// The writes of one connection that share a fate and its reason.
#[derive(Debug, Serialize)]
pub struct Loss {
    pub count: u64,
    pub confirmed: u64,
    pub from_ms: u64,
    pub to_ms: u64,
    /// The connections are numbered from 1.
    pub connection: usize,
    pub client: String,
    pub node: String,
    pub first_key: String,
    pub last_key: String,
    pub cause: Option<Cause>,
    pub why: String,
    pub copies: Vec<CopyFate>,
    pub writes: Vec<ListedWrite>,
}

#[derive(Debug, Serialize)]
pub struct ListedWrite {
    pub at_ms: u64,
    pub db: u32,
    pub keys: Vec<String>,
    /// There are several in a transaction.
    pub commands: Vec<Vec<String>>,
    pub reply: Option<String>,
}

struct Lister<'a> {
    recording: &'a Recording<'a>,
    history: &'a History<'a>,
    requests: Fetcher<'a>,
    replies: Fetcher<'a>,
}

pub(super) fn assemble(
    recording: &Recording<'_>,
    history: &History<'_>,
    fates: &[Fate],
    duplicates: &[WriteId],
    present: &Present,
    since: Duration,
) -> Result<Audit, Error> {
    let since = Moment(0).after(since);
    let is_recent = |id: &WriteId| since <= recording.writes[*id].done;
    let recent = || recording.writes.iter().filter(|(id, _)| is_recent(id));
    let (requests, replies) = (Fetcher::new(recording.folder), Fetcher::new(recording.folder));
    let mut lister = Lister { recording, history, requests, replies };
    let mut groups = |reason: fn(Fate) -> Option<Reason>| {
        lister.groups(recent().filter_map(|(id, _)| Some((id, Some(reason(fates[id.0])?)))))
    };
    let losses = groups(|fate| if let Fate::Lost(it) = fate { Some(it) } else { None })?;
    let undecided = groups(|fate| if let Fate::Undecided(it) = fate { Some(it) } else { None })?;
    let superseded = groups(|fate| if let Fate::Superseded(it) = fate { Some(it) } else { None })?;
    let duplicates =
        lister.groups(duplicates.iter().copied().filter(is_recent).map(|id| (id, None)))?;

    let mut unseen = recording.unseen.clone();
    unseen.extend(present.cut.failure.as_ref().map(|why| Unseen {
        from_ms: recording.samples.last().map_or(0, |it| it.told.ms()),
        to_ms: recording.end.ms(),
        why: format!("the recording has stopped: {why}"),
    }));
    unseen.retain(|it| since.ms() <= it.to_ms || it.to_ms == recording.end.ms());
    let total = |groups: &[Loss]| groups.iter().map(|it| it.count).sum::<u64>();
    let with = |statuses: &[Status]| {
        recent().filter(|(_, it)| statuses.contains(&it.status)).count() as u64
    };
    let is_whole = unseen.is_empty() && present.problem.is_none();
    let lost = Some(total(&losses)).filter(|lost| is_whole || *lost > 0);
    let writes = Counts {
        acknowledged: recent().filter(|(id, _)| fates[id.0] != Fate::Uncounted).count() as u64,
        lost,
        confirmed_lost: lost.map(|_| losses.iter().map(|it| it.confirmed).sum()),
        undecided: unseen.is_empty().then(|| total(&undecided)),
        superseded: total(&superseded),
        duplicated: total(&duplicates),
        rejected: with(&[Status::Rejected, Status::Refused]),
        unknown: with(&[Status::Unanswered, Status::Undelivered, Status::Silent]),
    };
    let mut causes = BTreeMap::new();
    losses.iter().for_each(|it| {
        it.cause.into_iter().for_each(|cause| *causes.entry(cause).or_default() += it.count)
    });
    let mut masters =
        Vec::from_iter(present.masters.iter().map(|it| recording.name(*it).to_owned()));
    let is_sharded = recording.header.nodes_per_shard < recording.header.nodes;
    Ok(Audit {
        format: 1,
        server: recording.header.server.clone(),
        passed: (writes.lost, writes.undecided) == (Some(0), Some(0)),
        master: masters.pop_if(|_| !is_sharded),
        masters,
        since_ms: since.ms(),
        now_ms: recording.end.ms() + 1,
        writes,
        causes,
        outage: outage::of(recording, history.terms, since),
        unseen,
        unchecked: present.problem.clone(),
        losses,
        undecided,
        superseded,
        duplicates,
        members: recording.header.members.clone(),
        timeline: timeline::of(recording),
    })
}

impl Lister<'_> {
    /// A duplicate has no reason.
    fn groups(
        &mut self,
        writes: impl Iterator<Item = (WriteId, Option<Reason>)>,
    ) -> Result<Vec<Loss>, Error> {
        let (mut groups, mut last_writes) = (Vec::<Loss>::new(), Vec::new());
        let (mut indexes, mut listed, mut listed_bytes) = (BTreeMap::new(), 0, 0);
        for (id, reason) in writes {
            let write = &self.recording.writes[id];
            let index = *indexes.entry((write.connection, reason)).or_insert(groups.len());
            if index == groups.len() {
                groups.push(self.begin_group(write, reason)?);
                last_writes.push(write);
            }
            let group = &mut groups[index];
            (group.count, group.to_ms) = (group.count + 1, write.done.ms());
            group.confirmed += u64::from(write.is_confirmed);
            last_writes[index] = write;
            if listed < MOST_LISTED && listed_bytes < MOST_LISTED_BYTES {
                let described = self.describe(write)?;
                let words = described.commands.iter().flatten().chain(&described.keys);
                listed_bytes += words.map(|word| word.len() + size_of::<String>()).sum::<usize>();
                listed += 1;
                group.writes.push(described);
            }
        }
        for (group, last) in groups.iter_mut().zip(last_writes) {
            group.last_key = self.first_key(last)?;
        }
        Ok(groups)
    }

    fn begin_group(&mut self, write: &Write, reason: Option<Reason>) -> Result<Loss, Error> {
        let explained = reason.map(|reason| self.history.explain(reason));
        let (cause, why) = explained.unzip();
        let node = self.recording.name(self.recording.node_of(write)).to_owned();
        Ok(Loss {
            count: 0,
            confirmed: 0,
            from_ms: write.done.ms(),
            to_ms: write.done.ms(),
            connection: write.connection + 1,
            client: self.recording.connections[write.connection].client.clone(),
            first_key: self.first_key(write)?,
            last_key: String::new(),
            cause,
            why: why.unwrap_or_else(|| {
                "an earlier attempt had taken effect without a reply".to_owned()
            }),
            copies: vec![CopyFate {
                fate: format!("{node} acknowledged them{}", self.later_fate(write)),
                node: node.clone(),
            }],
            node,
            writes: Vec::new(),
        })
    }

    /// What next became of the data on the write's node.
    fn later_fate(&self, write: &Write) -> String {
        let (recording, node) = (self.recording, self.recording.node_of(write));
        let process =
            recording.processes.iter().rfind(|it| it.member == node && it.started < write.sent);
        let end = process.and_then(|it| it.ended).map(|(at, ending)| match ending {
            Ending::Killed => (at, "died"),
            Ending::PoweredOff => (at, "lost power"),
            Ending::ShutDown { .. } => (at, "shut down"),
        });
        let resync = recording
            .resyncs
            .iter()
            .find(|it| it.is_full && it.replica == node && write.sent < it.at);
        let first = end.into_iter().chain(resync.map(|it| (it.at, "began a full resync"))).min();
        first.map_or(String::new(), |(at, what)| {
            format!(", and {what} at {}", seconds(at.since_start()))
        })
    }

    fn first_key(&mut self, write: &Write) -> Result<String, Error> {
        Ok(self.describe(write)?.keys.into_iter().next().unwrap_or_default())
    }

    fn describe(&mut self, write: &Write) -> Result<ListedWrite, Error> {
        let (mut keys, mut commands, mut db, mut reply) = (Vec::new(), Vec::new(), 0, None);
        if let Record::Sent { commands: bytes, .. } = self.requests.fetch(write.request)? {
            Commands::default().feed(bytes, |args, _| {
                if effects::name(args) != "ping" && commands.len() < MOST_WORDS {
                    let touches = effects::touches(args).into_iter().take(MOST_WORDS);
                    keys.extend(touches.map(|touch| shorten(touch.key)));
                    commands.push(args.iter().take(MOST_WORDS).map(shorten).collect());
                }
            });
        }
        if let Some(Record::Answered { db: selected, head, .. }) =
            write.reply.map(|it| self.replies.fetch(it)).transpose()?
        {
            (db, reply) =
                (selected, Frame::parse(head).ok().flatten().map(|(it, _)| show_reply(&it)));
        }
        keys.dedup();
        Ok(ListedWrite { at_ms: write.done.ms(), db, keys, commands, reply })
    }
}

fn shorten(word: &[u8]) -> String {
    let text = key_name(&word[..word.len().min(LONGEST_WORD)]);
    if word.len() > LONGEST_WORD { text + "..." } else { text }
}

impl Audit {
    /// What became of the writes, with a sentence for each reason, and the outage.
    pub fn sentences(&self) -> Vec<String> {
        let Counts { acknowledged, lost, undecided, superseded, duplicated, .. } = self.writes;
        let all = count(acknowledged, "acknowledged write");
        let open = self.undecided.iter().map(|it| it.count).sum::<u64>();
        let mut sentences = vec![match (lost.unwrap_or(0), undecided, &self.unchecked) {
            (0, _, Some(why)) => format!("{all} not checked: {why}."),
            (0, Some(0), _) if acknowledged == 0 => "No write has been acknowledged.".to_owned(),
            (0, None, _) => {
                format!("It is not known whether writes are lost. {all} were recorded.")
            }
            (lost, None, _) => format!("At least {lost} of {all} lost."),
            (lost, Some(0), _) => format!("{lost} of {all} lost."),
            (0, _, _) => format!("{open} of {all} undecided, and may be lost."),
            (lost, _, _) => format!("{lost} to {} of {all} lost.", lost + open),
        }];
        let between = |from, to| span(Duration::from_millis(from), Duration::from_millis(to));
        for (groups, is_lost) in [(&self.losses, true), (&self.undecided, false)] {
            let mut reasons = Vec::<(&str, u64, u64, u64)>::new();
            for Loss { why, count, from_ms, to_ms, .. } in groups {
                match reasons.iter_mut().find(|it| it.0 == why) {
                    Some(it) => *it = (why, it.1 + count, it.2.min(*from_ms), it.3.max(*to_ms)),
                    None => reasons.push((why, *count, *from_ms, *to_ms)),
                }
            }
            sentences.extend(reasons.into_iter().map(|(why, count, from, to)| match is_lost {
                true => format!("{count} lost ({}): {why}.", between(from, to)),
                false => {
                    format!("{count} undecided ({}): it may be that {why}.", between(from, to))
                }
            }));
        }
        let gaps = self
            .unseen
            .iter()
            .map(|it| format!("Not seen ({}): {}.", between(it.from_ms, it.to_ms), it.why));
        sentences.extend(gaps);
        sentences.extend((superseded > 0).then(|| {
            format!("{superseded} more were dropped, but have since been overwritten, deleted or have expired.")
        }));
        sentences.extend((duplicated > 0).then(|| {
            format!(
                "{} took effect twice, when a client sent it again.",
                count(duplicated, "write")
            )
        }));
        sentences.extend(self.outage.iter().map(Outage::sentence));
        sentences
    }
}
