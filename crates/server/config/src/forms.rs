//! The other forms in which people have their settings: what `redis-cli` prints for `CONFIG GET *`,
//! and a server's command line.

use lastwrite_resp::split_args;

use crate::error::Problem;
use crate::{flags, lines};

/// No file that a person wrote has so many lines without a comment, and some without a value.
const FEWEST_LINES_OF_A_DUMP: usize = 100;

/// A word or a line, with the number of the line that it stands in.
type Placed<T> = (usize, T);
type Word = Vec<u8>;
pub(crate) type Directives = Result<Vec<Placed<Vec<Word>>>, Placed<Problem>>;

/// Gives `None` for a redis.conf.
pub(crate) fn directives(text: &[u8]) -> Option<Directives> {
    let lines = (1..).zip(lines::split(text)).skip_while(|(_, line)| is_preamble(line));
    let mut lines = Vec::from_iter(lines);
    lines.pop_if(|(_, line)| is_prompt(line));
    let first = lines.first()?.1.trim_ascii();
    if ["(error) ", "ERR ", "NOAUTH ", "NOPERM ", "AUTH failed"]
        .iter()
        .any(|it| first.starts_with(it.as_bytes()))
    {
        let cause = "this is an error that the server gave, and not its settings";
        return Some(Err((lines[0].0, Problem::refused(cause))));
    }
    let after_digits = first.iter().find(|byte| !byte.is_ascii_digit());
    let is_numbered = first[0].is_ascii_digit() && matches!(after_digits, Some(b')' | b'#'));
    let is_csv = first[0] == b'"' && first.windows(3).any(|it| it == b"\",\"");
    if is_numbered || is_csv || b"[{".contains(&first[0]) {
        let words = Vec::from_iter(lines.iter().flat_map(quoted_words));
        let is_command = words.iter().take(3).any(|(_, word)| starts_a_command(word));
        return Some(if is_command { of_command(words) } else { of_pairs(words) });
    }
    if is_command_line(first) {
        return Some(shell_words(&lines).and_then(of_command));
    }
    if lines.len() > 1 && lines.iter().step_by(2).all(|it| is_name_or_blank(it.1.trim_ascii())) {
        let words = lines.iter().map(|(at, line)| (*at, line.trim_ascii().to_vec()));
        return Some(of_pairs(words.collect()));
    }
    let is_dump = lines.len() >= FEWEST_LINES_OF_A_DUMP
        && lines.iter().all(|(_, line)| !line.starts_with(b"#"))
        && lines.iter().any(|(_, line)| line.trim_ascii_end() == b"aclfile");
    let halves = lines.iter().flat_map(|(at, line)| {
        let mut parts = line.splitn(2, |byte| *byte == b' ');
        [(); 2].map(|()| (*at, parts.next().unwrap_or_default().to_vec()))
    });
    is_dump.then(|| of_pairs(halves.collect()))
}

/// A terminal shows these above the reply.
fn is_preamble(line: &[u8]) -> bool {
    let line = line.trim_ascii().to_ascii_lowercase();
    line.is_empty()
        || line.starts_with(b"warning: using a password")
        || (!line.starts_with(b"#") && line.windows(11).any(|it| it == b"config get "))
}

fn is_prompt(line: &[u8]) -> bool {
    let line = line.trim_ascii();
    line.ends_with(b">") && line.contains(&b':') && !line.contains(&b' ')
}

fn is_name_or_blank(word: &[u8]) -> bool {
    word.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(byte))
}

fn starts_a_command(word: &[u8]) -> bool {
    word.starts_with(b"--") || word.ends_with(b"-server")
}

/// The program may follow a prompt, `exec` or `docker run`, but never a directive.
fn is_command_line(line: &[u8]) -> bool {
    let mut words = line.split(u8::is_ascii_whitespace);
    let is_directive = words.clone().next().is_some_and(|it| crate::table::find(it).is_some());
    let is_other = [&b"#"[..], b"include", b"sentinel", b"loadmodule", b"user"];
    !is_directive && !is_other.iter().any(|it| line.starts_with(it)) && words.any(starts_a_command)
}

/// The text between double quotes, whatever stands around it.
fn quoted_words(&(at, mut line): &Placed<&[u8]>) -> Vec<Placed<Word>> {
    let mut words = Vec::new();
    while let Some(start) = line.iter().position(|byte| *byte == b'"') {
        let mut end = start + 1;
        while line.get(end).is_some_and(|byte| *byte != b'"') {
            end += if line[end] == b'\\' { 2 } else { 1 };
        }
        let Some((quoted, rest)) = line.split_at_checked(end + 1) else { break };
        words.push((at, split_args(&quoted[start..]).unwrap_or_default().concat()));
        line = rest;
    }
    words
}

fn shell_words(lines: &[Placed<&[u8]>]) -> Result<Vec<Placed<Word>>, Placed<Problem>> {
    let mut words = Vec::new();
    for &(at, line) in lines.iter().filter(|(_, line)| !line.trim_ascii().starts_with(b"#")) {
        let line = line.trim_ascii();
        let own = crate::load::words_of(line.strip_suffix(b"\\").unwrap_or(line));
        words.extend(own.map_err(|problem| (at, problem))?.into_iter().map(|word| (at, word)));
    }
    Ok(words)
}

/// An empty value is how `CONFIG GET` shows what is not set, but a file cannot say it so.
fn of_pairs(words: Vec<Placed<Word>>) -> Directives {
    let mut directives = Vec::new();
    for pair in words.chunks(2) {
        match pair {
            _ if pair.iter().all(|(_, word)| word.is_empty()) => {}
            [(at, name), (_, value)] if !name.is_empty() && is_name_or_blank(name) => {
                let is_set = !value.is_empty() || name == b"save";
                directives.extend(is_set.then(|| (*at, vec![name.clone(), value.clone()])));
            }
            _ => {
                let cause = "expected a directive and its value, as CONFIG GET * gives them";
                return Err((pair[0].0, Problem::refused(cause)));
            }
        }
    }
    match directives.is_empty() {
        true => Err((1, Problem::refused("there is no directive in this reply"))),
        false => Ok(directives),
    }
}

/// What comes before the program, such as Docker's own options, is not the server's.
fn of_command(words: Vec<Placed<Word>>) -> Directives {
    let at = words.first().map_or(1, |word| word.0);
    let is_bare = words.first().is_some_and(|(_, word)| word.starts_with(b"--"));
    let is_value = |index: usize| index > 0 && words[index - 1].1.starts_with(b"-");
    let is_program = |&index: &usize| words[index].1.ends_with(b"-server") && !is_value(index);
    let start = match (0..words.len()).find(is_program) {
        _ if is_bare => 0,
        Some(program) => program + 1,
        None => return Err((at, Problem::refused("the command line must name redis-server"))),
    };
    let text = |(_, word): &Placed<Word>| String::from_utf8_lossy(word).into_owned();
    let flags = Vec::from_iter(words[start..].iter().map(text));
    if flags.first().is_some_and(|first| !first.starts_with("--")) {
        let cause = "a file that the command line names is not read; write --include before it, \
                     or give the output of CONFIG GET * instead";
        return Err((at, Problem::refused(cause)));
    }
    let is_joined = |flag: &String| {
        flag.starts_with("--") && flag.split(' ').next().is_some_and(|it| it.contains('='))
    };
    if flags.iter().any(is_joined) {
        return Err((at, Problem::refused("a server takes --name value, and not --name=value")));
    }
    let lines = flags::lines_of(&flags).map_err(|error| (at, error.into_problem()))?;
    Ok(lines.into_iter().map(|words| (at, words)).collect())
}
