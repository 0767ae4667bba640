//! Random commands from `templates.txt`, which explains its own notation.

use std::collections::BTreeMap;

use fastrand::Rng;
use lastwrite_commands::{Flags, resolve};
use lastwrite_resp::{OwnedArgs, split_args};

const RARELY: u32 = 12;
const REPEATS: usize = 4;
/// None is a span short enough to end during a run, or a count that Redis would try to serve.
const AWKWARD: [&str; 9] = [
    "",
    "x",
    "0",
    "-1",
    "1.5",
    "nan",
    "9223372036854775807",
    "9223372036854775808",
    "-9223372036854775808",
];

enum Part {
    Word(String),
    Choice { usual: Vec<Vec<Part>>, rare: Vec<Vec<Part>> },
    Repeat(Box<Part>, usize),
}

#[derive(Default)]
pub struct Grammar {
    names: BTreeMap<String, Vec<Part>>,
    topics: BTreeMap<String, Vec<Vec<Part>>>,
}

impl Grammar {
    pub fn load() -> Self {
        let text = include_str!("templates.txt").replace("\n ", " ");
        let (mut grammar, mut topic) = (Self::default(), "");
        for line in text.lines().filter(|line| !line.starts_with('#')) {
            let parts = |words: &[&str]| sequence(&mut words.iter().copied()).0;
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                [] => {}
                ["==", name] => topic = name,
                [name, "=", ref words @ ..] => _ = grammar.names.insert(name.into(), parts(words)),
                ref words => grammar.topics.entry(topic.into()).or_default().push(parts(words)),
            }
        }
        grammar
    }

    pub fn topics(&self) -> impl Iterator<Item = &str> {
        self.topics.keys().map(String::as_str)
    }

    pub fn generator(&self, topics: &[&str], rng: Rng) -> Generator<'_> {
        let templates = topics.iter().flat_map(|&topic| &self.topics[topic]).collect();
        Generator { grammar: self, templates, rng }
    }
}

/// Reads up to the symbol that ends a sequence, and gives that too.
fn sequence<'a>(words: &mut impl Iterator<Item = &'a str>) -> (Vec<Part>, &'a str) {
    let mut parts = Vec::new();
    while let Some(word) = words.next() {
        let part = match word {
            ")" | "]" | "|" | "~" => return (parts, word),
            "[" => Part::Choice { usual: vec![sequence(words).0, Vec::new()], rare: Vec::new() },
            "(" => choice(words),
            _ if let Some(most) = word.strip_prefix("...") => {
                Part::Repeat(Box::new(parts.pop().unwrap()), most.parse().unwrap_or(REPEATS))
            }
            _ => Part::Word(word.to_owned()),
        };
        parts.push(part);
    }
    (parts, "")
}

fn choice<'a>(words: &mut impl Iterator<Item = &'a str>) -> Part {
    let (mut usual, mut rare, mut is_rare) = (Vec::new(), Vec::new(), false);
    loop {
        let (parts, end) = sequence(words);
        if is_rare { &mut rare } else { &mut usual }.push(parts);
        match end {
            "|" => {}
            "~" => is_rare = true,
            ")" => return Part::Choice { usual, rare },
            _ => panic!("a choice in the templates is not closed"),
        }
    }
}

pub struct Generator<'a> {
    grammar: &'a Grammar,
    templates: Vec<&'a Vec<Part>>,
    rng: Rng,
}

impl Generator<'_> {
    /// The commands that a `$name` stands for.
    pub fn commands(&mut self, name: &str) -> Vec<OwnedArgs> {
        self.lines(name).iter().map(|line| words(line).into_iter().collect()).collect()
    }

    /// As `commands`, with now and then an argument missing, added or replaced.
    pub fn garbled(&mut self, name: &str) -> Vec<OwnedArgs> {
        let mut commands = Vec::new();
        for line in self.lines(name) {
            let mut words = words(&line);
            let garbles = !line.starts_with('!') && words.len() > 1 && self.rng.u32(..RARELY) == 0;
            if garbles {
                self.garble(&mut words);
            }
            let command = OwnedArgs::from_iter(words);
            let blocks = resolve(command.args()).is_ok_and(|it| it.flags.contains(Flags::BLOCKING));
            // It might now wait for ever, which nothing does in a transaction.
            if garbles && blocks {
                commands.extend([["MULTI"].iter().collect(), command, ["EXEC"].iter().collect()]);
            } else {
                commands.push(command);
            }
        }
        commands
    }

    /// Leaves the first key as it is, since some templates depend on having theirs to themselves.
    fn garble(&mut self, words: &mut Vec<Vec<u8>>) {
        let awkward = self.rng.choice(AWKWARD).unwrap().into();
        let position = self.rng.usize(2..=words.len());
        match self.rng.u32(..5) {
            0 => words.truncate(position - 1),
            1 if position < words.len() => _ = words.remove(position),
            2 | 3 if position < words.len() => words[position] = awkward,
            _ => words.insert(position, awkward),
        }
    }

    fn lines(&mut self, name: &str) -> Vec<String> {
        let mut text = String::new();
        self.expand(&[Part::Word(name.to_owned())], &mut text);
        text.split(';').map(|line| line.trim().to_owned()).filter(|line| !line.is_empty()).collect()
    }

    fn expand(&mut self, parts: &[Part], out: &mut String) {
        for part in parts {
            match part {
                Part::Word(word) if word == "$command" => {
                    let template = *self.rng.choice(&self.templates).unwrap();
                    self.expand(template, out);
                }
                Part::Word(name) if name.starts_with('$') => {
                    self.expand(&self.grammar.names[name], out);
                }
                Part::Word(word) => self.spell(word, out),
                Part::Choice { usual, rare } => {
                    let is_rare = !rare.is_empty() && self.rng.u32(..RARELY) == 0;
                    let parts = self.rng.choice(if is_rare { rare } else { usual }).unwrap();
                    self.expand(parts, out);
                }
                Part::Repeat(part, most) => {
                    for _ in 0..self.rng.usize(1..=*most) {
                        self.expand(std::slice::from_ref(part), out);
                    }
                }
            }
        }
    }

    fn spell(&mut self, mut word: &str, out: &mut String) {
        while let Some((before, rest)) = word.split_once('{') {
            let (options, after) = rest.split_once('}').unwrap();
            *out += before;
            *out += &match options.split_once("..") {
                Some((low, high)) => {
                    self.rng.i64(low.parse::<i64>().unwrap()..=high.parse().unwrap()).to_string()
                }
                None => self.rng.choice(Vec::from_iter(options.split(','))).unwrap().to_owned(),
            };
            word = after;
        }
        out.extend([word, " "]);
    }
}

fn words(line: &str) -> Vec<Vec<u8>> {
    split_args(line.trim_start_matches('!').as_bytes()).unwrap()
}
