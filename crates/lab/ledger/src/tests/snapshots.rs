//! The checker of save points and automatic rewrites.

use lastwrite_history::Effect;
use lastwrite_node::{Event, Purpose, SnapshotId};
use lastwrite_scenario::Action;

use super::rig::{A, Rig, ok};

fn begin(rig: &mut Rig, purpose: Purpose) {
    rig.emit(A, Event::SnapshotTaken { id: SnapshotId(7), purpose });
}

#[test]
fn a_save_point_starts_a_save_once_its_changes_and_seconds_are_reached() {
    type Then = fn(&mut Rig);
    let ended_rewrite: Then = |rig| {
        begin(rig, Purpose::Rewrite);
        rig.emit(A, Event::SnapshotEnded { id: SnapshotId(7) });
    };
    let cases: [(usize, Then, u64, &str); 7] = [
        (3, |_| {}, 5000, "durability"),
        (2, |_| {}, 5000, ""),
        (3, |_| {}, 3000, ""),
        (3, |rig| rig.save(A), 5000, ""),
        (3, |rig| begin(rig, Purpose::Rewrite), 5000, ""),
        (3, ended_rewrite, 5000, "durability"),
        (3, |rig| rig.act(Action::KillChild(A)), 5000, ""),
    ];
    for (index, (writes, then, ms, summary)) in cases.into_iter().enumerate() {
        let mut rig = Rig::new("save = '2 3'");
        // The snapshots of the first syncs are over.
        rig.emit(A, Event::SnapshotEnded { id: SnapshotId(0) });
        rig.set(A, writes);
        then(&mut rig);
        rig.wait(ms);
        assert_eq!(rig.summary(A), summary, "case {index}");
    }
}

#[test]
fn an_aof_that_has_grown_is_rewritten() {
    for (bytes, is_rewritten, summary) in [(10, false, ""), (11, false, "progress"), (11, true, "")]
    {
        let mut rig = Rig::new("appendonly = true\nauto-aof-rewrite-min-size = 10");
        rig.emit(A, Event::SnapshotEnded { id: SnapshotId(0) });
        for _ in 0..bytes {
            rig.set(A, 1);
            rig.fsync(A);
        }
        if is_rewritten {
            begin(&mut rig, Purpose::Rewrite);
        }
        rig.wait(5000);
        assert_eq!(rig.summary(A), summary, "{bytes} bytes");
    }
}

#[test]
fn flushall_saves_before_it_answers_if_there_are_save_points() {
    for (points, saves, summary) in
        [("900 1", false, "durability"), ("900 1", true, ""), ("", false, "")]
    {
        let mut rig = Rig::new(&format!("save = '{points}'"));
        rig.send(A, Effect::Command(vec![b"FLUSHALL".to_vec()]), None);
        if saves {
            rig.save(A);
        }
        rig.answer(ok());
        assert_eq!(rig.summary(A), summary, "{points:?} {saves}");
    }
}
