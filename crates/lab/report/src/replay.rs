//! The command line that repeats a run, quoted so that it can be pasted into a shell.

use std::path::Path;

use lastwrite_scenario::{Binaries, Binary, Setting};

pub fn run_command(origin: &Path) -> String {
    let origin = origin.as_os_str().as_encoded_bytes();
    let guard: &[u8] = if origin.starts_with(b"-") { b"./" } else { b"" };
    format!("lastwrite run {}", quote(&[guard, origin].concat()))
}

pub fn replay_command(origin: &Path, seed: u64, settings: &[Setting]) -> String {
    format!("{} --seed {seed}{}", run_command(origin), set_flags(settings))
}

pub fn set_flags(settings: &[Setting]) -> String {
    settings.iter().map(|it| format!(" --set {}", quote(it.to_string().as_bytes()))).collect()
}

pub fn binary_flags(binaries: &Binaries) -> String {
    let flag = |(name, binary): (Option<&str>, &Binary)| {
        let name = name.map(|name| format!("{name}=")).unwrap_or_default();
        let path = binary.argument.as_os_str().as_encoded_bytes();
        format!(" --server-bin {}", quote(&[name.as_bytes(), path].concat()))
    };
    binaries.iter().map(flag).collect()
}

/// What a command line needs besides, to run on real processes.
pub fn local_flags(server: Option<&Path>) -> String {
    let server = server.map(|path| quote(path.as_os_str().as_encoded_bytes()));
    format!(
        " --target local{}",
        server.map(|path| format!(" --server-bin {path}")).unwrap_or_default()
    )
}

fn quote(word: &[u8]) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./=:,+@".contains(c);
    match str::from_utf8(word) {
        Ok(text) if text.chars().all(is_plain) => text.to_owned(),
        Ok(text) if !text.contains(char::is_control) => {
            format!("'{}'", text.replace('\'', r"'\''"))
        }
        // Only this form can spell bytes that must not reach a terminal.
        _ => format!("$'{}'", word.escape_ascii()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_are_quoted_only_as_far_as_a_shell_needs() {
        assert_eq!(quote(b"dir/a-1.toml"), "dir/a-1.toml");
        assert_eq!(quote(b"$(x) it's"), r"'$(x) it'\''s'");
        assert_eq!(quote(b"\x1b[2J\n'\xff"), r"$'\x1b[2J\n\'\xff'");
    }

    #[test]
    fn a_path_is_never_taken_for_a_flag() {
        let settings = [Setting { key: "config.save".into(), value: "60 1".into() }];
        assert_eq!(
            replay_command(Path::new("-x.toml"), 7, &settings),
            "lastwrite run ./-x.toml --seed 7 --set 'config.save=60 1'"
        );
    }
}
