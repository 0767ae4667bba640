//! The `server` key: which server the nodes behave as, and what implies ours.

use lastwrite_base::Profile;
use lastwrite_config::Config;

use super::error::Problem;
use super::programs;
use super::raw::Text;
use crate::{Action, Binaries, Scenario};

type IsOn = fn(&Config) -> bool;

/// The directives that Redis lacks, each with a test of whether it is on.
const SAFEGUARDS: [(&str, IsOn); 5] = [
    ("lossless", |config| config.lossless),
    ("aof-replication-offsets", |config| config.aof_replication_offsets),
    ("aof-checksums", |config| config.aof_checksums),
    ("aof-adopt-rdb", |config| config.aof_adopt_rdb),
    ("replica-refuse-rollback", |config| config.replica_refuse_rollback),
];

/// The settings of a node for which the scenario gives none.
pub(super) fn defaults(profile: Profile) -> Config {
    let mut config = Config::default();
    config.aof_adopt_rdb &= profile == Profile::Lastwrite;
    config
}

/// `as_redis` is the scenario as it loads with Redis's defaults.
pub(super) fn choose(
    server: Option<&Text>,
    binaries: &Binaries,
    as_redis: &Scenario,
) -> Result<Profile, Problem> {
    let named = match server {
        Some(name) if binaries.named.contains_key(&**name) => return Ok(Profile::Redis72),
        Some(name) => {
            Some((name, Profile::from_name(name).ok_or_else(|| programs::unknown(name, binaries))?))
        }
        None => None,
    };
    if binaries.unnamed.is_some() {
        return Ok(Profile::Redis72);
    }
    let ours_alone = safeguard_or_bugs(as_redis).or_else(|| coordinated_failover(as_redis));
    let Some((server, profile)) = named else {
        return Ok(if ours_alone.is_some() { Profile::Lastwrite } else { Profile::Redis72 });
    };
    match ours_alone {
        Some(what) if profile != Profile::Lastwrite => {
            let problem = server.problem(format!("{} does not have {what}", profile.title()));
            Err(problem.help("leave out `server`, or write server = \"lastwrite\""))
        }
        _ => Ok(profile),
    }
}

/// The first thing in the scenario that only our server has.
pub(super) fn safeguard_or_bugs(scenario: &Scenario) -> Option<&'static str> {
    // A Sentinel keeps our server's defaults for the directives that it has no use for.
    let is_on = |config: &Config| {
        SAFEGUARDS
            .iter()
            .find(|(_, is_on)| config.sentinel.is_none() && is_on(config))
            .map(|it| it.0)
    };
    let in_steps = scenario.actions().filter_map(|action| match action {
        Action::Start { config: Some(config), .. } => is_on(config),
        Action::Send { command, .. } => in_command(command),
        _ => None,
    });
    let in_nodes = scenario.data_nodes().filter_map(|node| is_on(&scenario.node(node).config));
    let bugs = (!scenario.bugs.is_empty()).then_some("planted bugs");
    in_nodes.chain(in_steps).chain(bugs).next()
}

fn in_command(command: &[Vec<u8>]) -> Option<&'static str> {
    let [config, set, pairs @ ..] = command else { return None };
    let turns_on = |name| pairs.chunks_exact(2).any(|it| is(&it[0], name) && is(&it[1], "yes"));
    let mut names = SAFEGUARDS.iter().map(|(name, _)| *name);
    names.find(|name| is(config, "config") && is(set, "set") && turns_on(name))
}

/// Redis lacks it, but Valkey has it too.
fn coordinated_failover(scenario: &Scenario) -> Option<&'static str> {
    let asks_for_one = |action: &Action| {
        let Action::Send { command, .. } = action else { return false };
        let [sentinel, failover, _, mode] = &command[..] else { return false };
        is(sentinel, "sentinel") && is(failover, "failover") && is(mode, "coordinated")
    };
    scenario.actions().any(asks_for_one).then_some("a coordinated failover")
}

fn is(word: &[u8], name: &str) -> bool {
    word.eq_ignore_ascii_case(name.as_bytes())
}
