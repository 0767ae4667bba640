//! `INFO`.

use lastwrite_base::REDIS_VERSION;

use super::{Answer, Call, keyword};
use crate::sentinel::Sentinel;

pub(super) fn info(call: &mut Call<'_>) -> Answer {
    let asked: Vec<_> = call.args.iter().map(keyword).collect();
    let wants = |title: &str| {
        let names = [&title.to_ascii_lowercase(), "all", "default", "everything"];
        asked.is_empty() || asked.iter().any(|name| names.contains(&name.as_str()))
    };
    let sentinel = &*call.sentinel;
    let sections = [
        ("Server", server_section(sentinel)),
        // The caller is not among them while it is being served.
        ("Clients", format!("connected_clients:{}\r\n", sentinel.clients.iter().count() + 1)),
        ("Sentinel", sentinel_section(sentinel)),
    ];
    let sections = sections.iter().filter(|(title, _)| wants(title));
    let texts: Vec<_> = sections.map(|(title, text)| format!("# {title}\r\n{text}")).collect();
    call.answer(|reply| reply.verbatim(&texts.join("\r\n")))
}

fn server_section(Sentinel { cx, uptime, .. }: &Sentinel) -> String {
    let (process_id, run_id) = (cx.process_id, &cx.run_id);
    format!(
        "redis_version:{REDIS_VERSION}\r\nredis_mode:sentinel\r\nprocess_id:{process_id}\r\n\
         run_id:{run_id}\r\ntcp_port:{}\r\nuptime_in_seconds:{}\r\nconfig_file:{}\r\n",
        cx.config.port,
        uptime.0.as_secs(),
        cx.config.file.clone().unwrap_or_default().display(),
    )
}

fn sentinel_section(Sentinel { groups, cx, .. }: &Sentinel) -> String {
    let mut text = format!(
        "sentinel_masters:{}\r\nsentinel_tilt:{}\r\nsentinel_tilt_since_seconds:{}\r\n\
         sentinel_running_scripts:0\r\nsentinel_scripts_queue_length:0\r\n\
         sentinel_simulate_failure_flags:0\r\n",
        groups.len(),
        u8::from(cx.tilted_at().is_some()),
        cx.tilted_at().map_or(-1, |at| cx.now.since(at).as_secs() as i64),
    );
    for (index, group) in groups.values().enumerate() {
        text += &format!("master{index}:{}\r\n", group.info_line());
    }
    text
}
