//! `SENTINEL SET`, `CONFIG` and `DEBUG`. Each changes all that it is asked to, or nothing.

use std::time::Duration;

use lastwrite_config::BadOption;
use lastwrite_resp::{Args, glob_matches, parse_i64};

use super::{AfterSave, Answer, Call, Outcome, keyword, shown};
use crate::sentinel::Sentinel;

pub(super) fn set(call: &mut Call<'_>) -> Answer {
    let mut rest = call.args.skip(1);
    let (group, cx) = call.group()?;
    let (mut options, mut changes) = (group.options().clone(), Vec::new());
    while let Some(word) = rest.get(0) {
        let name = keyword(word);
        let (result, count) = match (name.as_str(), rest.get(1), rest.get(2)) {
            ("notification-script" | "client-reconfig-script", Some(_), _) => {
                return Err("ERR Reconfiguration of scripts path is denied: none is run".to_owned());
            }
            ("rename-command", Some(usual), Some(actual)) => {
                options.rename(usual, actual);
                let is_empty = usual.is_empty() || actual.is_empty();
                (if is_empty { Err(BadOption::Value) } else { Ok(()) }, 2)
            }
            (_, Some(value), _) => (options.set(&name, value), 1),
            (_, None, _) => (Err(BadOption::Name), 0),
        };
        result.map_err(|bad| refusal(bad, "SET", word, &rest[count]))?;
        let values: Vec<_> = rest.skip(1).iter().take(count).map(shown).collect();
        let values = if name == "auth-pass" { "******".to_owned() } else { values.join(" ") };
        changes.push(format!("{} {} {values}", group.master(), shown(word)));
        rest = rest.skip(1 + count);
    }
    changes.into_iter().for_each(|change| cx.warn("+set", change));
    group.set_options(options, cx);
    Ok(Outcome::AfterSave(AfterSave::Ok))
}

fn refusal(bad: BadOption, command: &str, name: &[u8], value: &[u8]) -> String {
    let (name, value) = (shown(name), shown(value));
    match bad {
        BadOption::Name => {
            format!("ERR Unknown option or number of arguments for SENTINEL {command} '{name}'")
        }
        BadOption::Value => {
            format!("ERR Invalid argument '{value}' for SENTINEL {command} '{name}'")
        }
    }
}

pub(super) fn config(call: &mut Call<'_>) -> Answer {
    match keyword(&call.args[0]).as_str() {
        "get" => config_get(call, call.args.skip(1)),
        "set" if call.args.len() >= 3 => config_set(call, call.args.skip(1)),
        _ => {
            Err("ERR Only SENTINEL CONFIG GET <param> [<param> <param> ...]/ SET <param> <value> \
                  [<param> <value> ...] are supported."
                .to_owned())
        }
    }
}

fn config_get(call: &mut Call<'_>, patterns: Args<'_>) -> Answer {
    let cx = &call.sentinel.cx;
    let log_level = format!("{:?}", cx.config.loglevel).to_ascii_lowercase();
    let mut values = Vec::from(cx.options.values());
    values.push(("loglevel", log_level.into()));
    values.retain(|(name, _)| patterns.iter().any(|it| glob_matches(it, name.as_bytes(), true)));
    call.answer(|reply| {
        reply.map(values.len());
        for (name, value) in &values {
            reply.bulk(name);
            reply.bulk(value);
        }
    })
}

fn config_set(call: &mut Call<'_>, pairs: Args<'_>) -> Answer {
    let Sentinel { groups, cx, .. } = call.sentinel;
    let (mut options, mut config, mut seen) = (cx.options.clone(), cx.config.clone(), Vec::new());
    for at in (0..pairs.len()).step_by(2) {
        let (name, word) = (keyword(&pairs[at]), shown(&pairs[at]));
        if seen.contains(&name) {
            return Err(format!("ERR Duplicate argument '{word}' to SENTINEL CONFIG SET"));
        }
        let value = pairs.get(at + 1).ok_or(format!("ERR Missing argument '{word}' value"))?;
        let result = match name.as_str() {
            "loglevel" => config.set_line(&name, &shown(value)).map_err(|_| BadOption::Value),
            _ => options.set(&name, value),
        };
        result.map_err(|bad| match bad {
            BadOption::Name => format!("ERR Invalid argument '{word}' to SENTINEL CONFIG SET"),
            BadOption::Value => {
                format!("ERR Invalid value '{}' to SENTINEL CONFIG SET '{word}'", shown(value))
            }
        })?;
        seen.push(name);
    }
    (cx.options, cx.config) = (options, config);
    if seen.iter().any(|name| name.starts_with("sentinel-")) {
        groups.values_mut().for_each(|group| group.disconnect_peers(cx));
    }
    Ok(Outcome::AfterSave(AfterSave::Ok))
}

pub(super) fn debug(call: &mut Call<'_>) -> Answer {
    let (mut periods, args) = (call.sentinel.cx.periods.clone(), call.args);
    if args.is_empty() {
        return call.answer(|reply| {
            reply.map(periods.by_name().len());
            for (name, period) in periods.by_name() {
                reply.bulk(name);
                reply.bulk(period.as_millis().to_string());
            }
        });
    }
    for at in (0..args.len()).step_by(2) {
        let refuse = |bad| refusal(bad, "DEBUG", &args[at], args.get(at + 1).unwrap_or_default());
        let is_named = |(name, _): &(&str, _)| args[at].eq_ignore_ascii_case(name.as_bytes());
        let found = periods.by_name().into_iter().find(is_named).zip(args.get(at + 1));
        let ((_, period), value) = found.ok_or_else(|| refuse(BadOption::Name))?;
        let millis = parse_i64(value).filter(|millis| *millis > 0);
        *period = Duration::from_millis(millis.ok_or_else(|| refuse(BadOption::Value))? as u64);
    }
    call.sentinel.cx.periods = periods;
    call.ok()
}
