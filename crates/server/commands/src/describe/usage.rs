//! A command's usage line, as the tree of arguments from which `redis-cli` draws its hints.
//!
//! `WORD` is typed as it stands and `word` stands for a value. `[a]` is optional, `<a b>` is a
//! group, `a|b` is a choice, and `a...` may be repeated.

use std::iter::Peekable;

pub struct Argument {
    /// The word that comes first, if any.
    pub token: Option<&'static str>,
    pub kind: Kind,
    pub optional: bool,
    pub repeats: bool,
}

pub enum Kind {
    /// Nothing follows the token.
    Token,
    Value(&'static str),
    OneOf(Vec<Argument>),
    Block(Vec<Argument>),
}

pub fn parse(usage: &'static str) -> Vec<Argument> {
    sequence(&mut symbols(usage).peekable())
}

fn symbols(mut rest: &'static str) -> impl Iterator<Item = &'static str> {
    std::iter::from_fn(move || {
        rest = rest.trim_start();
        let len = match rest.find(|c| " []<>|.".contains(c)) {
            Some(0) if rest.starts_with("...") => 3,
            Some(len) => len.max(1),
            None => rest.len(),
        };
        let symbol;
        (symbol, rest) = rest.split_at(len);
        (!symbol.is_empty()).then_some(symbol)
    })
}

fn sequence(symbols: &mut Peekable<impl Iterator<Item = &'static str>>) -> Vec<Argument> {
    let mut arguments: Vec<Argument> = Vec::new();
    while let Some(symbol) = symbols.next_if(|symbol| !matches!(*symbol, "|" | "]" | ">")) {
        let mut argument = match symbol {
            "[" => Argument { optional: true, ..choice(symbols) },
            "<" => choice(symbols),
            word if word.starts_with(char::is_uppercase) => {
                Argument { token: Some(word), ..Kind::Token.into() }
            }
            name => Kind::Value(name).into(),
        };
        argument.repeats |= symbols.next_if_eq(&"...").is_some();
        // A word introduces what follows it, unless that can stand alone.
        if argument.token.is_none() && !argument.optional {
            let word = arguments.pop_if(|last| matches!(last.kind, Kind::Token) && !last.optional);
            argument.token = word.and_then(|word| word.token);
        }
        arguments.push(argument);
    }
    arguments
}

/// Reads up to and including the closing bracket.
fn choice(symbols: &mut Peekable<impl Iterator<Item = &'static str>>) -> Argument {
    let mut alternatives = vec![group(sequence(symbols), Kind::Block)];
    while symbols.next() == Some("|") {
        alternatives.push(group(sequence(symbols), Kind::Block));
    }
    group(alternatives, Kind::OneOf)
}

fn group(members: Vec<Argument>, kind: fn(Vec<Argument>) -> Kind) -> Argument {
    <[Argument; 1]>::try_from(members).map_or_else(|several| kind(several).into(), |[only]| only)
}

impl From<Kind> for Argument {
    fn from(kind: Kind) -> Self {
        Self { token: None, kind, optional: false, repeats: false }
    }
}
